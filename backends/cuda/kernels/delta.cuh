/* The gated delta rule. A block keeps DELTA_COLUMNS columns of one head's state in registers for a whole segment:
 * eight lanes share two columns. Kept rows are replayed from the log, by the very code that first ran them. */
#pragma once

#include "delta_inputs.cuh"

enum { DELTA_BATCH = 8 };

/* Element i of a lane's part of a column is row 32 * (i / 4) + 4 * (lane % 8) + i % 4. */
template <int N> DEVICE void load_part(float (&to)[N], const float *head)
{
    UNROLL
    for (int i = 0; i < N; i += 4)
        unpack(to + i, load<float4>(head + 8 * i + 4 * (lane() % 8)));
}

template <int N> DEVICE void lane_dots(float *dots, const float (&columns)[2][N], const float (&x)[N])
{
    UNROLL
    for (int c = 0; c < 2; c++) {
        float sums[2] = {0, 0};
        UNROLL
        for (int i = 0; i < N; i++)
            sums[i % 2] = fmaf(columns[c][i], x[i], sums[i % 2]);
        dots[c] = sums[0] + sums[1];
    }
}

template <int N> DEVICE void store_state(float *to, const float (&state)[2][N])
{
    UNROLL
    for (int i = 0; i < 2 * N; i += 4)
        store(to + i * DELTA_THREADS, pack(state[i / N] + i % N));
}

/* A block's columns: from `start` of a value head. */
struct delta_columns {
    uint32_t head, key_head, start;
};

/* What a block needs of one row. */
template <int WIDTH> struct alignas(16) mixed_row {
    float heads[2][WIDTH]; /* q, then k. */
    float values[DELTA_COLUMNS];
    float2 gates;
};

template <int WIDTH>
DEVICE void mix_batch(mixed_row<WIDTH> *to, const delta_rows &in, delta_columns mine, int first, uint32_t count)
{
    const delta_args &a = in.a;
    NO_UNROLL
    for (uint32_t task = uniform(warp()); task < 3 * count; task += DELTA_WARPS) {
        uint32_t i = task / 3, part = task % 3;
        if (part < 2) {
            mix_unit_head<WIDTH>(to[i].heads[part], in, first + (int)i, part * a.key_heads + mine.key_head);
            continue;
        }
        float v[1];
        convolve(v, in, first + (int)i, (2 * a.key_heads + mine.head) * a.width + mine.start, a.width - mine.start);
        to[i].values[lane()] = v[0];
    }
    /* The last warp has the least to do when there is one row. */
    if (uint32_t i = DELTA_THREADS - 1 - threadIdx.x; i < count) to[i].gates = gates_for(in, first + (int)i, mine.head);
}

template <int WIDTH>
DEVICE void copy_batch(mixed_row<WIDTH> *to, const delta_args &a, delta_columns mine, size_t first_row, uint32_t count)
{
    uint32_t values = (2 * a.key_heads + mine.head) * WIDTH + mine.start;
    uint32_t gates = (2 * a.key_heads + a.value_heads) * WIDTH + 4 * mine.head, at = 4 * lane();
    NO_UNROLL
    for (uint32_t i = warp(); i < count; i += DELTA_WARPS) {
        const float *from = a.mixed + (first_row + i) * mixed_floats(a.key_heads, a.value_heads, WIDTH);
        UNROLL
        for (uint32_t j = 0; j < 2 * WIDTH; j += 4 * WARP)
            copy_async(to[i].heads[j / WIDTH] + j % WIDTH + at,
                       from + (j / WIDTH * a.key_heads + mine.key_head) * WIDTH + j % WIDTH + at);
        if (at < DELTA_COLUMNS) copy_async(to[i].values + at, from + values + at);
        if (at == DELTA_COLUMNS) copy_async(&to[i].gates, from + gates);
    }
}

template <int N> DEVICE void decay(float (&state)[2][N], float factor)
{
    UNROLL
    for (int i = 0; i < 2 * N; i++)
        state[i / N][i % N] *= factor;
}

/* Each row waits for the last one's trip across the lanes. The loop has no branch, so that the output and the next
 * decay can fill that time. */
template <int WIDTH>
DEVICE void recur(float (&state)[2][WIDTH / 8], const mixed_row<WIDTH> *rows, int first, uint32_t count,
                  const delta_args &a, const pass_segment &s, delta_columns mine)
{
    constexpr int N = WIDTH / 8;
    uint32_t column = threadIdx.x / 8 * 2, at = mine.start + column + lane() % 8, stride = a.value_heads * a.width;
    uint32_t first_output = lane() % 8 < 2 && at < a.width ? max(-first, 0) : count;
    float *out = a.out + ((int64_t)s.first_row + first) * stride + mine.head * a.width + at;
    float out_scale = rsqrtf((float)a.width);
    float key[N], query[N], recalled[2];
    float2 gates = rows[0].gates;
    load_part(key, rows[0].heads[1]);
    lane_dots(recalled, state, key);
    sum_across<8>(recalled);
    decay(state, gates.x);
    _Pragma("unroll 2") for (uint32_t i = 0; i < count; i++, out += stride)
    {
        float2 values = load<float2>(rows[i].values + column);
        load_part(query, rows[i].heads[0]);
        UNROLL
        for (int c = 0; c < 2; c++) {
            float change = gates.y * fmaf(-gates.x, recalled[c], c ? values.y : values.x);
            UNROLL
            for (int j = 0; j < N; j++)
                state[c][j] = fmaf(key[j], change, state[c][j]);
        }
        const mixed_row<WIDTH> &next = rows[min(i + 1, count - 1)];
        gates = next.gates;
        load_part(key, next.heads[1]);
        lane_dots(recalled, state, key);
        sum_across<8>(recalled);
        float dots[2];
        lane_dots(dots, state, query);
        decay(state, i + 1 < count ? gates.x : 1);
        /* Even lanes sum the first column, and odd ones the second. */
        float sum = (lane() % 2 ? dots[1] : dots[0]) + shuffle_xor(lane() % 2 ? dots[0] : dots[1], 1);
        sum += shuffle_xor(sum, 2);
        sum += shuffle_xor(sum, 4);
        if (i >= first_output) *out = sum * out_scale;
    }
}

DEVICE void prefetch_all_but_inputs(const delta_rows &in, const pass_segment &s, const float *state, uint32_t floats)
{
    const delta_args &a = in.a;
    uint32_t log_bytes = s.position ? 4 * (a.taps - 1 + kept_rows(s)) * in.log_width() : 0;
    if (warp() == 0) prefetch_share(a.conv, 4 * a.taps * in.channels, blockIdx.x, gridDim.x);
    if (warp() == 1) prefetch_share(log_of(a, s, 1 - s.log), log_bytes, blockIdx.x, gridDim.x);
    if (warp() == 2 && blockIdx.x < a.value_heads) prefetch_l2((lane() ? a.decay : a.bias) + blockIdx.x);
    if (s.position && state) prefetch_share(state, 4 * floats, warp(), DELTA_WARPS);
}

template <int WIDTH> DEVICE void run_delta(const delta_args &a)
{
    constexpr int N = WIDTH / 8;
    SHARED(mixed_row<WIDTH>, batches, [2][DELTA_BATCH]);
    const pass_segment s = a.pass.segments[blockIdx.y];
    if (!s.rows) return await_inputs();
    const delta_rows in = rows_of(a, s);
    uint32_t head_blocks = divide_up(a.width, DELTA_COLUMNS), head = blockIdx.x / head_blocks;
    const delta_columns mine = {head, a.tiled ? head % a.key_heads : head / (a.value_heads / a.key_heads),
                                blockIdx.x % head_blocks * DELTA_COLUMNS};
    float *saved = a.layer + s.slot * a.slot_floats + (size_t)blockIdx.x * WIDTH * DELTA_COLUMNS;
    bool only_logs = head >= a.value_heads;
    if (MAY_START_EARLY) prefetch_all_but_inputs(in, s, only_logs ? nullptr : saved, WIDTH * DELTA_COLUMNS);
    await_inputs();
    if (only_logs) return write_log(log_of(a, s, s.log), in, s, gridDim.x - 1 - blockIdx.x);

    float state[2][N];
    saved += 4 * threadIdx.x;
    UNROLL
    for (int i = 0; i < 2 * N; i += 4)
        unpack(state[i / N] + i % N, s.position ? load<float4>(saved + i * DELTA_THREADS) : make_float4(0, 0, 0, 0));
    /* Batches take two places by turns, so that each needs one barrier and the next can be on its way. */
    NO_UNROLL
    for (int first = -kept_rows(s), turn = 0, count; first < (int)s.rows; first += count, turn ^= 1) {
        bool is_mixed = a.mixed && first >= 0;
        count = min((a.mixed && first < 0 ? 0 : (int)s.rows) - first, (int)DELTA_BATCH);
        if (!is_mixed) mix_batch(batches[turn], in, mine, first, count);
        if (is_mixed && first == 0) copy_batch(batches[turn], a, mine, s.first_row, count);
        copy_async_wait();
        __syncthreads();
        if (uint32_t next = first + count; is_mixed)
            copy_batch(batches[turn ^ 1], a, mine, s.first_row + next, min(s.rows - next, (uint32_t)DELTA_BATCH));
        /* The state is saved before the first tentative row. */
        int first_tentative = (int)(s.rows - s.tentative) - first;
        NO_UNROLL
        for (int done = 0, end; done < count; done = end) {
            if (done == first_tentative) store_state(saved, state);
            end = done < first_tentative ? min(first_tentative, count) : count;
            recur(state, batches[turn] + done, first + done, end - done, a, s, mine);
        }
    }
    if (!s.tentative) store_state(saved, state);
}

KERNEL(delta_128, delta_args, DELTA_THREADS, 4)
{
    run_delta<128>(a);
}

KERNEL(delta_256, delta_args, DELTA_THREADS, 1)
{
    run_delta<256>(a);
}
