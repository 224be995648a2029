/* The gated delta rule. A block keeps DELTA_COLUMNS columns of one head's state in registers for a whole segment:
 * eight lanes share two columns. Rows below 0 are those of the log that the previous segment wrote, so kept rows are
 * replayed by the very code that first ran them. */
#pragma once

#include "common.cuh"

enum { DELTA_BATCH = 8, DELTA_WARPS = DELTA_THREADS / WARP };

struct delta_rows {
    const delta_args &a;
    const float *old_log; /* Just past the kept rows. */
    uint32_t first_row, channels;
    bool has_past;

    /* Rows before position 0 stand for zeros. */
    __device__ __forceinline__ bool exists(int row) const
    {
        return row >= 0 || has_past;
    }

    __device__ __forceinline__ uint32_t log_width() const
    {
        return channels + 2 * a.value_heads;
    }

    /* A row of an input that is `width` wide, and that starts at `log_column` in a log. */
    __device__ __forceinline__ const float *find(int row, const float *input, uint32_t width, uint32_t log_column) const
    {
        const float *base = row >= 0 ? input + (size_t)first_row * width : old_log + log_column;
        return base + (int64_t)row * (int)(row >= 0 ? width : log_width());
    }

    __device__ __forceinline__ const float *qkv(int row) const
    {
        return find(row, a.qkv, channels, 0);
    }

    __device__ __forceinline__ const float *alpha(int row) const
    {
        return find(row, a.alpha, a.value_heads, channels);
    }

    __device__ __forceinline__ const float *beta(int row) const
    {
        return find(row, a.beta, a.value_heads, channels + a.value_heads);
    }
};

DEVICE int kept_rows(const pass_segment &s)
{
    return s.position ? (int)s.keep : 0;
}

DEVICE float *log_of(const delta_args &a, const pass_segment &s, uint32_t which)
{
    return a.layer + s.slot * a.slot_floats + a.state_floats + which * a.log_floats;
}

DEVICE delta_rows rows_of(const delta_args &a, const pass_segment &s)
{
    delta_rows in = {a, log_of(a, s, 1 - s.log), s.first_row, (2 * a.key_heads + a.value_heads) * a.width,
                     s.position > 0};
    in.old_log += (a.taps - 1 + kept_rows(s)) * in.log_width();
    return in;
}

/* x[i] = the convolution of channel first + lane + 32 * i, through SiLU, or 0 from the `count`th on. */
template <int N> DEVICE void convolve(float (&x)[N], const delta_rows &in, int row, uint32_t first, uint32_t count)
{
    int left = (int)(count - lane());
    UNROLL
    for (int i = 0; i < N; i++)
        x[i] = 0;
    NO_UNROLL
    for (uint32_t run = 0; run < in.a.taps; run += TAP_RUN) {
        UNROLL
        for (uint32_t j = 0; j < TAP_RUN; j++) {
            const float *weights = in.a.conv + (run + j) * in.channels + first + lane();
            int tap_row = row + 1 + (int)(run + j) - (int)in.a.taps;
            const float *values = in.qkv(tap_row) + first + lane();
            int wanted = in.exists(tap_row) ? left : 0;
            UNROLL
            for (int i = 0; i < N; i++) {
                bool present = WARP * i < wanted;
                x[i] = fmaf(present ? load<float>(values + WARP * i) : 0,
                            present ? fetch<float>(weights + WARP * i) : 0, x[i]);
            }
        }
    }
    UNROLL
    for (int i = 0; i < N; i++)
        x[i] *= sigmoid(x[i]);
}

template <int WIDTH> DEVICE void mix_unit_head(float *to, const delta_rows &in, int row, uint32_t head)
{
    float x[WIDTH / WARP], squares = 0;
    convolve(x, in, row, head * in.a.width, in.a.width);
    UNROLL
    for (int i = 0; i < WIDTH / WARP; i++)
        squares = fmaf(x[i], x[i], squares);
    float scale = rsqrtf(sum_across<WARP>(squares) + in.a.epsilon);
    UNROLL
    for (int i = 0; i < WIDTH / WARP; i++)
        to[lane() + WARP * i] = x[i] * scale;
}

/* The decay of the state, and the share of the error that is corrected. */
DEVICE float2 gates_for(const delta_rows &in, int row, uint32_t head)
{
    float alpha = load<float>(in.alpha(row) + head) + fetch<float>(in.a.bias + head);
    float rate = fetch<float>(in.a.decay + head), beta = load<float>(in.beta(row) + head);
    return make_float2(expf(rate * (fmaxf(alpha, 0) + log1pf(expf(-fabsf(alpha))))), sigmoid(beta));
}

/* No block reads that log in this pass. */
DEVICE void write_log(float *log, const delta_rows &in, const pass_segment &s, uint32_t block)
{
    constexpr uint32_t IN_FLIGHT = LOG_BLOCK_COLUMNS / DELTA_THREADS;
    uint32_t history = in.a.taps - 1, first = block * LOG_BLOCK_COLUMNS + threadIdx.x, heads = in.a.value_heads;
    NO_UNROLL
    for (int row = (int)(s.rows - s.tentative - history); row < (int)s.rows; row++, log += in.log_width()) {
        const float *qkv = in.qkv(row), *alpha = in.alpha(row), *beta = in.beta(row);
        float x[IN_FLIGHT];
        UNROLL
        for (uint32_t i = 0; i < IN_FLIGHT; i++) {
            uint32_t column = first + i * DELTA_THREADS, gate = column - in.channels;
            const float *from = column < in.channels ? qkv + column
                                : gate < heads       ? alpha + gate
                                                     : beta + (gate - heads);
            x[i] = column < in.log_width() && in.exists(row) ? load<float>(from) : 0;
        }
        UNROLL
        for (uint32_t i = 0; i < IN_FLIGHT; i++)
            if (first + i * DELTA_THREADS < in.log_width()) log[first + i * DELTA_THREADS] = x[i];
    }
}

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

/* In a wide pass, a warp for each head of q, k and v of each row does what no row needs the state for. */
template <int WIDTH> DEVICE void mix_rows(const delta_args &a)
{
    pass_segment s;
    uint32_t head = blockIdx.x * DELTA_WARPS + warp(), heads = 2 * a.key_heads + a.value_heads;
    bool found = find_segment(s, a.pass, blockIdx.y);
    await_inputs();
    if (!found || head >= heads) return;
    const delta_rows in = rows_of(a, s);
    int row = (int)(blockIdx.y - s.first_row);
    float *mixed = a.mixed + (size_t)blockIdx.y * mixed_floats(a.key_heads, a.value_heads, WIDTH), v[WIDTH / WARP];
    if (head < 2 * a.key_heads) return mix_unit_head<WIDTH>(mixed + head * WIDTH, in, row, head);
    uint32_t value_head = head - 2 * a.key_heads;
    convolve(v, in, row, head * a.width, a.width);
    float2 gates = gates_for(in, row, value_head);
    UNROLL
    for (int i = 0; i < WIDTH / WARP; i++)
        mixed[head * WIDTH + lane() + WARP * i] = v[i];
    if (lane() == 0) store(mixed + heads * WIDTH + 4 * value_head, make_float4(gates.x, gates.y, 0, 0));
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

/* A row's output and the next row's error both come from one state, and so share their trip across the lanes. */
template <int WIDTH>
DEVICE void recur(float (&state)[2][WIDTH / 8], const mixed_row<WIDTH> *rows, int first, uint32_t count,
                  const delta_args &a, const pass_segment &s, delta_columns mine, float *saved)
{
    constexpr int N = WIDTH / 8;
    uint32_t column = threadIdx.x / 8 * 2, at = mine.start + column + lane() % 8, stride = a.value_heads * a.width;
    bool stores = lane() % 8 < 2 && at < a.width;
    float *out = a.out + (size_t)s.first_row * stride + mine.head * a.width + at, out_scale = rsqrtf((float)a.width);
    float key[N], query[N], recalled[2];
    load_part(key, rows[0].heads[1]);
    lane_dots(recalled, state, key);
    sum_across<8>(recalled);
    _Pragma("unroll 2") for (uint32_t i = 0; i < count; i++)
    {
        int row = first + (int)i;
        if (row == (int)(s.rows - s.tentative)) store_state(saved, state);
        float2 gates = rows[i].gates, values = load<float2>(rows[i].values + column);
        load_part(query, rows[i].heads[0]);
        UNROLL
        for (int c = 0; c < 2; c++) {
            float change = gates.y * fmaf(-gates.x, recalled[c], c ? values.y : values.x);
            UNROLL
            for (int j = 0; j < N; j++)
                state[c][j] = fmaf(key[j], change, gates.x * state[c][j]);
        }
        float dots[4];
        load_part(key, rows[min(i + 1, count - 1)].heads[1]);
        lane_dots(dots + 2, state, query);
        lane_dots(dots, state, key);
        sum_across<8>(dots);
        recalled[0] = dots[0], recalled[1] = dots[1];
        if (stores && row >= 0) out[(size_t)row * stride] = (lane() % 8 ? dots[3] : dots[2]) * out_scale;
    }
}

DEVICE void prefetch_constants(const delta_rows &in, const pass_segment &s)
{
    const delta_args &a = in.a;
    uint32_t log_bytes = s.position ? 4 * (a.taps - 1 + kept_rows(s)) * in.log_width() : 0;
    if (warp() == 0) prefetch_share(a.conv, 4 * a.taps * in.channels, blockIdx.x, gridDim.x);
    if (warp() == 1) prefetch_share(log_of(a, s, 1 - s.log), log_bytes, blockIdx.x, gridDim.x);
    if (warp() == 2 && blockIdx.x < a.value_heads) prefetch_l2((lane() ? a.decay : a.bias) + blockIdx.x);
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
    prefetch_constants(in, s);
    if (s.position && head < a.value_heads) prefetch_share(saved, 4 * WIDTH * DELTA_COLUMNS, warp(), DELTA_WARPS);
    await_inputs();
    if (head >= a.value_heads) return write_log(log_of(a, s, s.log), in, s, gridDim.x - 1 - blockIdx.x);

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
        recur(state, batches[turn], first, count, a, s, mine, saved);
    }
    if (!s.tentative) store_state(saved, state);
}

KERNEL(delta_mix_128, delta_args, DELTA_THREADS, 4)
{
    mix_rows<128>(a);
}

KERNEL(delta_mix_256, delta_args, DELTA_THREADS, 3)
{
    mix_rows<256>(a);
}

KERNEL(delta_128, delta_args, DELTA_THREADS, 4)
{
    run_delta<128>(a);
}

KERNEL(delta_256, delta_args, DELTA_THREADS, 1)
{
    run_delta<256>(a);
}
