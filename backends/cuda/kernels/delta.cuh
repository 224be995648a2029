/* The gated delta rule. A block keeps DELTA_COLUMNS columns of one head's state in registers for a whole segment:
 * eight lanes share two columns. Rows below 0 are those of the log that the previous segment wrote, so kept rows are
 * replayed by the very code that first ran them. */
#pragma once

#include "common.cuh"

enum { DELTA_BATCH = 16 };

struct delta_rows {
    const delta_args &a;
    const float *old_log; /* Just past the kept rows, or NULL at position 0. */
    uint32_t first_row, channels;

    __device__ __forceinline__ uint32_t log_width() const
    {
        return channels + 2 * a.value_heads;
    }

    /* A row of an input that is `width` wide, and that starts at `log_column` in a log. NULL stands for zeros. */
    __device__ __forceinline__ const float *find(int row, const float *input, uint32_t width, uint32_t log_column) const
    {
        if (row >= 0) return input + (size_t)(first_row + row) * width;
        return old_log ? old_log + row * (int)log_width() + log_column : nullptr;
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

/* x[i] = the convolution of channel first + lane + 32 * i, through SiLU, or 0 from the `count`th on. */
template <int N> DEVICE void convolve(float (&x)[N], const delta_rows &in, int row, uint32_t first, uint32_t count)
{
    UNROLL
    for (int i = 0; i < N; i++)
        x[i] = 0;
    NO_UNROLL
    for (uint32_t run = 0; run < in.a.taps; run += TAP_RUN) {
        const float *rows[TAP_RUN]; /* Found first, so that no branch comes between the loads. */
        UNROLL
        for (uint32_t j = 0; j < TAP_RUN; j++)
            rows[j] = in.qkv(row + 1 + (int)(run + j) - (int)in.a.taps);
        UNROLL
        for (uint32_t j = 0; j < TAP_RUN; j++) {
            const float *weights = in.a.conv + (run + j) * in.channels;
            UNROLL
            for (uint32_t i = 0; i < N; i++) {
                uint32_t channel = first + min(lane() + WARP * i, count - 1);
                x[i] = fmaf(rows[j] ? fetch<float>(rows[j] + channel) : 0, fetch<float>(weights + channel), x[i]);
            }
        }
    }
    UNROLL
    for (uint32_t i = 0; i < N; i++)
        x[i] = lane() + WARP * i < count ? x[i] * sigmoid(x[i]) : 0;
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
    float alpha = fetch<float>(in.alpha(row) + head) + fetch<float>(in.a.bias + head);
    float rate = fetch<float>(in.a.decay + head), beta = fetch<float>(in.beta(row) + head);
    return make_float2(expf(rate * (fmaxf(alpha, 0) + log1pf(expf(-fabsf(alpha))))), sigmoid(beta));
}

/* All the segment's blocks share this. No block reads that log in this pass. */
DEVICE void write_log(float *log, const delta_rows &in, const pass_segment &s)
{
    uint32_t history = in.a.taps - 1, width = in.log_width(), count = (history + s.tentative) * width;
    NO_UNROLL
    for (uint32_t i = blockIdx.x * DELTA_THREADS + threadIdx.x; i < count; i += gridDim.x * DELTA_THREADS) {
        int row = (int)(s.rows - s.tentative + i / width) - (int)history;
        uint32_t column = i % width, gate = column - in.channels, heads = in.a.value_heads;
        const float *from = column < in.channels ? in.qkv(row) : gate < heads ? in.alpha(row) : in.beta(row);
        log[i] = from ? fetch<float>(from + (column < in.channels ? column : gate < heads ? gate : gate - heads)) : 0;
    }
}

/* Element i of a lane's part of a column is row 32 * (i / 4) + 4 * (lane % 8) + i % 4. */
template <int N> DEVICE void load_part(float (&to)[N], const float *head)
{
    UNROLL
    for (int i = 0; i < N; i += 4)
        unpack(to + i, load<float4>(head + 8 * i + 4 * (lane() % 8)));
}

template <int N> DEVICE void column_dots(float (&dots)[2], const float (&columns)[2][N], const float (&x)[N])
{
    UNROLL
    for (int c = 0; c < 2; c++) {
        float sums[4] = {0, 0, 0, 0};
        UNROLL
        for (int i = 0; i < N; i++)
            sums[i % 4] = fmaf(columns[c][i], x[i], sums[i % 4]);
        dots[c] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    sum_across<8>(dots);
}

template <int N> DEVICE void store_state(float *to, const float (&state)[2][N])
{
    UNROLL
    for (int i = 0; i < 2 * N; i += 4)
        store(to + i * DELTA_THREADS, pack(state[i / N] + i % N));
}

template <int WIDTH> DEVICE void run_delta(const delta_args &a)
{
    constexpr int N = WIDTH / 8;
    SHARED(float, heads, [DELTA_BATCH][2][WIDTH]); /* q, then k. */
    SHARED(float, values, [DELTA_BATCH][DELTA_COLUMNS]);
    SHARED(float2, gates, [DELTA_BATCH]);
    const pass_segment s = a.pass.segments[blockIdx.y];
    if (!s.rows) return;
    uint32_t head_blocks = divide_up(a.width, DELTA_COLUMNS), head = blockIdx.x / head_blocks;
    uint32_t start = blockIdx.x % head_blocks * DELTA_COLUMNS, column = threadIdx.x / 8 * 2;
    uint32_t key_head = a.tiled ? head % a.key_heads : head / (a.value_heads / a.key_heads);
    int kept = s.position ? (int)s.keep : 0, certain = (int)(s.rows - s.tentative);

    float *layer = a.layer + s.slot * a.slot_floats, *logs = layer + a.state_floats;
    delta_rows in = {a, nullptr, s.first_row, (2 * a.key_heads + a.value_heads) * a.width};
    if (s.position) in.old_log = logs + (1 - s.log) * a.log_floats + (a.taps - 1 + kept) * in.log_width();
    float *saved = layer + (size_t)blockIdx.x * WIDTH * DELTA_COLUMNS + 4 * threadIdx.x;
    float state[2][N];
    UNROLL
    for (int i = 0; i < 2 * N; i += 4)
        unpack(state[i / N] + i % N, s.position ? load<float4>(saved + i * DELTA_THREADS) : make_float4(0, 0, 0, 0));
    write_log(logs + s.log * a.log_floats, in, s); /* While the state is on its way. */

    float out_scale = rsqrtf((float)a.width);
    NO_UNROLL
    for (int first = -kept; first < (int)s.rows; first += DELTA_BATCH) {
        uint32_t count = (uint32_t)min((int)s.rows - first, (int)DELTA_BATCH);
        __syncthreads();
        NO_UNROLL
        for (uint32_t task = warp(); task < 3 * count; task += DELTA_THREADS / WARP) {
            uint32_t i = task / 3, part = task % 3;
            if (part < 2) {
                mix_unit_head<WIDTH>(heads[i][part], in, first + (int)i, part * a.key_heads + key_head);
                continue;
            }
            float v[1];
            convolve(v, in, first + (int)i, (2 * a.key_heads + head) * a.width + start, a.width - start);
            values[i][lane()] = v[0];
        }
        /* The last warp has the least to do when there is one row. */
        if (uint32_t i = DELTA_THREADS - 1 - threadIdx.x; i < count) gates[i] = gates_for(in, first + (int)i, head);
        __syncthreads();

        NO_UNROLL
        for (uint32_t i = 0; i < count; i++) {
            int row = first + (int)i;
            if (row == certain) store_state(saved, state);
            float x[N], dots[2], decay = gates[i].x;
            load_part(x, heads[i][1]);
            column_dots(dots, state, x);
            UNROLL
            for (int c = 0; c < 2; c++) {
                float change = gates[i].y * fmaf(-decay, dots[c], values[i][column + c]);
                UNROLL
                for (int j = 0; j < N; j++)
                    state[c][j] = fmaf(x[j], change, decay * state[c][j]);
            }
            if (row < 0) continue;
            load_part(x, heads[i][0]);
            column_dots(dots, state, x);
            uint32_t at = start + column + lane() % 8;
            if (lane() % 8 < 2 && at < a.width)
                a.out[((size_t)(s.first_row + row) * a.value_heads + head) * a.width + at] =
                    (lane() % 8 ? dots[1] : dots[0]) * out_scale;
        }
    }
    if (!s.tentative) store_state(saved, state);
}

KERNEL(delta_128, delta_args, DELTA_THREADS, 3)
{
    run_delta<128>(a);
}

KERNEL(delta_256, delta_args, DELTA_THREADS, 1)
{
    run_delta<256>(a);
}
