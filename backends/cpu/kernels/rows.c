/* Steps that go along one row: norms, gates and the Hadamard transform. */
#include "level.h"

#include <math.h>

/* Runs `body` for each vector from `i`, with `n` floats left; n is a constant except in the last, short one. */
#define EACH_VECTOR(count, body)                                                                                       \
    do {                                                                                                               \
        size_t i = 0;                                                                                                  \
        for (const size_t n = LANES; i + n <= (count); i += n)                                                         \
            (body);                                                                                                    \
        const size_t n = (count)-i;                                                                                    \
        if (n) (body);                                                                                                 \
    } while (0)

void AT_LEVEL(blend)(float *out, const float *a, float a_factor, const float *b, float b_factor, size_t count)
{
    EACH_VECTOR(count,
                vf_store_some(out + i, vf_load_some(a + i, n) * a_factor + vf_load_some(b + i, n) * b_factor, n));
}

float AT_LEVEL(sum_of_squares)(const float *x, size_t count)
{
    vf sum = vf_all(0);
    EACH_VECTOR(count, sum += vf_load_some(x + i, n) * vf_load_some(x + i, n));
    return vf_total(sum);
}

void AT_LEVEL(scale)(float *out, const float *x, float factor, const float *gains, size_t count)
{
    if (gains)
        EACH_VECTOR(count, vf_store_some(out + i, vf_load_some(x + i, n) * factor * vf_load_some(gains + i, n), n));
    else
        EACH_VECTOR(count, vf_store_some(out + i, vf_load_some(x + i, n) * factor, n));
}

INLINE vf activation(vf x, uint32_t kind)
{
    return kind == SPRIG_GATE_SILU ? x * vf_sigmoid(x) : vf_sigmoid(x);
}

void AT_LEVEL(gate)(float *out, const float *x, const float *gate, uint32_t kind, size_t count)
{
    EACH_VECTOR(count, vf_store_some(out + i, vf_load_some(x + i, n) * activation(vf_load_some(gate + i, n), kind), n));
}

INLINE vf convolution(const float *const *rows, const float *weights, size_t stride, uint32_t taps, size_t i, size_t n)
{
    vf sum = vf_all(0);
    for (uint32_t t = 0; t < taps; t++)
        sum = vf_fma(vf_load_some(rows[t] + i, n), vf_load_some(weights + t * stride + i, n), sum);
    return activation(sum, SPRIG_GATE_SILU);
}

void AT_LEVEL(convolve)(float *out, const float *const *rows, const float *weights, size_t stride, uint32_t taps,
                        size_t count)
{
    if (taps == 4) {
        const float *four[4] = {rows[0], rows[1], rows[2], rows[3]};
        EACH_VECTOR(count, vf_store_some(out + i, convolution(four, weights, stride, 4, i, n), n));
    } else {
        EACH_VECTOR(count, vf_store_some(out + i, convolution(rows, weights, stride, taps, i, n), n));
    }
}

void AT_LEVEL(apply_signs)(float *out, const float *x, const int8_t *signs, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vf_store(out + i, vf_load(x + i) * vf_from_bytes(signs + i));
    for (; i < count; i++)
        out[i] = x[i] * (float)signs[i];
}

/* The butterflies of `radix` vectors that lie `stride` apart, all through a block. */
INLINE void butterflies(float *x, uint32_t block, uint32_t stride, int radix)
{
    for (uint32_t base = 0; base < block; base += radix * stride) {
        for (float *at = x + base; at < x + base + stride; at += LANES) {
            vf v[4];
            UNROLLED_FOR (int i = 0; i < radix; i += 2) {
                vf a = vf_load(at + i * stride), b = vf_load(at + (i + 1) * stride);
                v[i] = a + b;
                v[i + 1] = a - b;
            }
            UNROLLED_FOR (int i = 0; i < radix; i++)
                vf_store(at + i * stride, radix == 2 ? v[i] : i < 2 ? v[i] + v[i + 2] : v[i - 2] - v[i]);
        }
    }
}

void AT_LEVEL(hadamard)(float *out, const float *x, uint32_t block, size_t count)
{
    float factor = 1 / sqrtf((float)block);
    size_t run = block < LANES ? LANES : block;
    for (size_t base = 0; base < count; base += run) {
        for (size_t i = base; i < base + run; i += LANES) {
            vf v = vf_load_some(x + i, count - i) * factor;
            UNROLLED_FOR (int stride = 1; stride < LANES; stride *= 2) {
                vf sign = vf_select((vi_lane_numbers() & stride) != 0, vf_all(-1), vf_all(1));
                if ((uint32_t)stride < block) v = vf_fma(v, sign, vf_swap(v, stride));
            }
            vf_store_some(out + i, v, count - i);
        }
        uint32_t stride = LANES;
        for (; 4 * stride <= block; stride *= 4)
            butterflies(out + base, block, stride, 4);
        if (stride < block) butterflies(out + base, block, stride, 2);
    }
}
