/* Small pieces that several kernels use. In an mma fragment, a lane's `quad` picks rows and its `member` columns. */
#pragma once

#include "args.h"

DEVICE uint32_t lane()
{
    return threadIdx.x % WARP;
}

DEVICE uint32_t warp()
{
    return threadIdx.x / WARP;
}

DEVICE uint32_t warps()
{
    return blockDim.x / WARP;
}

DEVICE uint32_t quad()
{
    return lane() / 4;
}

DEVICE uint32_t member()
{
    return lane() % 4;
}

/* For constants, which no launch of a pass writes. The compiler may move these above await_inputs. */
template <typename T> DEVICE T fetch(const void *from)
{
    return __ldg(static_cast<const T *>(from));
}

DEVICE void copy_async_wait()
{
    copy_async_end_group();
    copy_async_wait_but<0>();
}

/* By a whole warp: one of `parts` shares of some bytes, which start at a multiple of 16. */
DEVICE void prefetch_share(const void *from, uint32_t bytes, uint32_t part, uint32_t parts)
{
    uint32_t end = bytes / 16 * 16, share = divide_up(divide_up(end, 256), parts) * 256, at = part * share;
    if (at < end) prefetch_span(static_cast<const uint8_t *>(from) + at, min(share, end - at));
}

/* By a whole block, from its last warps, which have the least to do. */
DEVICE void prefetch_upcoming(const upcoming_reads &upcoming, uint32_t part, uint32_t parts)
{
    NO_UNROLL
    for (uint32_t i = warps() - 1 - warp(); i < upcoming.count; i += warps())
        prefetch_share(upcoming.spans[i].from, upcoming.spans[i].bytes, part, parts);
}

DEVICE void unpack(float *to, float4 v)
{
    to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
}

DEVICE float4 pack(const float *x)
{
    return make_float4(x[0], x[1], x[2], x[3]);
}

DEVICE uint32_t rows_now(row_count rows)
{
    return rows.actual ? fetch<uint32_t>(rows.actual) : rows.most;
}

/* False for a row past those of the pass. */
DEVICE bool find_segment(pass_segment &s, const pass_table &pass, uint32_t row)
{
    NO_UNROLL
    for (uint32_t i = 0; i < pass.most_segments; i++) {
        s = pass.segments[i];
        if (row - s.first_row < s.rows) return true;
    }
    return false;
}

DEVICE float from_bf16(uint16_t bits)
{
    return __uint_as_float((uint32_t)bits << 16);
}

DEVICE uint32_t float_size(uint32_t type)
{
    return type == SPRIG_F32 ? 4 : 2;
}

/* Four values of a float type, aligned to their joint size. */
DEVICE void fetch_floats(float *to, uint32_t type, const uint8_t *from)
{
    if (type == SPRIG_F32) return unpack(to, fetch<float4>(from));
    uint2 words = fetch<uint2>(from);
    UNROLL
    for (int i = 0; i < 4; i++) {
        uint16_t half = (uint16_t)((i < 2 ? words.x : words.y) >> i % 2 * 16);
        to[i] = type == SPRIG_F16 ? from_f16(half) : from_bf16(half);
    }
}

/* Columns `at` to `at` + 3 of a row, with zeros past its end. ALIGNED promises that 4 divides `width`. */
template <bool ALIGNED> DEVICE void load_four(float *to, const float *row, int at, int width)
{
    if (ALIGNED) return unpack(to, at < width ? load<float4>(row + at) : make_float4(0, 0, 0, 0));
    UNROLL
    for (int i = 0; i < 4; i++)
        to[i] = at + i < width ? load<float>(row + at + i) : 0;
}

/* Where a float matrix keeps a weight. */
DEVICE const uint8_t *float_weight(const matrix &m, uint32_t row, uint32_t column)
{
    return m.tiles + ((size_t)(row / TILE_ROWS) * m.tiles_across + column / FLOAT_COLUMNS) * m.tile_bytes +
           (row % TILE_ROWS * FLOAT_COLUMNS + column % FLOAT_COLUMNS) * float_size(m.type);
}

/* Where an integer tile keeps the scales for a column. Offsets follow them. */
DEVICE uint32_t scales_offset(const matrix &m, uint32_t bits, uint32_t column)
{
    uint32_t group = column >> (__ffs((int)m.group) - 1);
    return bits / 2 * PLANE_BYTES + group * (1 + m.has_offset) * TILE_ROWS * float_size(m.scale_type);
}

/* The stored code that stands for zero. 8-bit codes are stored signed, 128 below their value. */
DEVICE float zero_code(const matrix &m, uint32_t bits)
{
    return bits == 8 ? (m.has_offset ? -128.0F : 0.0F) : m.has_offset ? 0.0F : bits == 2 ? 1.0F : 8.0F;
}

/* Products over 32 columns, of which a lane holds 8 in a row. That is not the order of the fragments, but both sides
 * share it. This makes the two A fragments from a lane's part of rows `quad` and `quad` + 8. */
DEVICE void interleave(uint4 (&fragments)[2], uint4 upper, uint4 lower)
{
    fragments[0] = make_uint4(upper.x, lower.x, upper.y, lower.y);
    fragments[1] = make_uint4(upper.z, lower.z, upper.w, lower.w);
}

/* `b` is the lane's part of column `quad` of B. */
template <int M> DEVICE void mma_bf16_32(float (&c)[M][4], const uint4 (&fragments)[M][2], uint4 b)
{
    const uint2 halves[2] = {make_uint2(b.x, b.y), make_uint2(b.z, b.w)};
    mma_bf16(c, fragments, halves);
}

/* a[r] is row quad + 8 * r of A. */
template <int M> DEVICE void mma_bf16_32(float (&c)[M][4], const uint4 (&a)[2 * M], uint4 b)
{
    uint4 fragments[M][2];
    UNROLL
    for (int m = 0; m < M; m++)
        interleave(fragments[m], a[2 * m], a[2 * m + 1]);
    mma_bf16_32(c, fragments, b);
}

DEVICE float shuffle_xor(float x, uint32_t mask)
{
    float theirs[1], mine[1] = {x};
    shuffle_xor(theirs, mine, mask);
    return theirs[0];
}

/* Over each run of LANES lanes, all of which get the same bits. */
template <uint32_t LANES, int N> DEVICE void sum_across(float (&x)[N])
{
    UNROLL
    for (uint32_t mask = 1; mask < LANES; mask *= 2) {
        float theirs[N];
        shuffle_xor(theirs, x, mask);
        UNROLL
        for (int i = 0; i < N; i++)
            x[i] += theirs[i];
    }
}

template <uint32_t LANES> DEVICE float sum_across(float x)
{
    float sum[1] = {x};
    sum_across<LANES>(sum);
    return sum[0];
}

template <uint32_t LANES> DEVICE float max_across(float x)
{
    UNROLL
    for (uint32_t mask = 1; mask < LANES; mask *= 2)
        x = fmaxf(x, shuffle_xor(x, mask));
    return x;
}

/* A barrier must come between two calls. */
DEVICE float sum_over_block(float x)
{
    SHARED(float, sums, [WARP]);
    x = sum_across<WARP>(x);
    if (lane() == 0) sums[warp()] = x;
    __syncthreads();
    float total = 0;
    for (uint32_t i = 0; i < warps(); i++)
        total += sums[i];
    return total;
}

/* True in the last of `blocks` blocks to get here, which can then read what they all wrote, with __ldcg. */
DEVICE bool is_last_to_arrive(uint32_t *arrivals, uint32_t blocks)
{
    SHARED(uint32_t, earlier, [1]);
    __syncthreads();
    if (threadIdx.x == 0) { /* Between two barriers, one thread's fences hold for the whole block. */
        __threadfence();
        earlier[0] = atomicInc(arrivals, blocks - 1); /* The last one wraps it to zero. */
        __threadfence();
    }
    __syncthreads();
    return earlier[0] == blocks - 1;
}

DEVICE float sigmoid(float x)
{
    return reciprocal_fast(1 + exp2_fast(-1.44269504F * x));
}

/* The bits of dividend / by, given a refined 1 / by, while no step leaves the normal range. `/` branches for the other
 * cases, so each division would wait for the one before. */
DEVICE float divide(float dividend, float by, float reciprocal)
{
    float rough = dividend * reciprocal;
    return fmaf(fmaf(-by, rough, dividend), reciprocal, rough);
}

/* These three are as SPRIG_VALUE_QUANTISED says, given the group's largest magnitude. An infinite one gives NaN. */
DEVICE float quantised_scale(float largest)
{
    return divide(largest, 127, 1.0F / 127);
}

DEVICE float quantising_factor(float largest)
{
    float quarter = largest / 4, rough = reciprocal_fast(quarter); /* So that the reciprocal cannot underflow. */
    float factor = divide(127.0F / 4, quarter, fmaf(rough, fmaf(-quarter, rough, 1), rough));
    return largest < 1e-30F ? 0 : factor;
}

/* 1.5 * 2^23. Floats within 2^22 of it are whole numbers, which their low bits count. */
constexpr float WHOLE_FLOAT = 12582912.0F;

/* In the low 16 bits. The sum rounds without the slow conversion unit. */
DEVICE uint32_t nearest_code(float scaled)
{
    return __float_as_uint(scaled + WHOLE_FLOAT);
}
