/* What the delta rule does to a row before it meets the state: convolution, norms and gates, and the log. Rows below 0
 * are those of the log that the previous segment wrote. */
#pragma once

#include "common.cuh"

enum { DELTA_WARPS = DELTA_THREADS / WARP };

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

/* For a wide pass, with a warp for each head of q, k and v of each row. */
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

KERNEL(delta_mix_128, delta_args, DELTA_THREADS, 4)
{
    mix_rows<128>(a);
}

KERNEL(delta_mix_256, delta_args, DELTA_THREADS, 3)
{
    mix_rows<256>(a);
}
