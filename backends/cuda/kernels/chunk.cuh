/* A warp's chunk of a row. A lane's value 4 * t + i is in column(t) + i. */
#pragma once

#include "common.cuh"

enum { LANE_VALUES = 4 * CHUNK_TILES };

typedef float chunk_values[LANE_VALUES];

struct row_chunk {
    uint32_t row, start, width;

    __device__ __forceinline__ uint32_t column(int t) const
    {
        return start + t * TILE_COLUMNS + 4 * lane();
    }

    /* From this lane's first. */
    __device__ __forceinline__ int columns_left() const
    {
        return (int)(width - column(0));
    }

    /* An idle warp only keeps the others company at their barriers. */
    __device__ __forceinline__ bool is_idle() const
    {
        return start >= width;
    }

    template <typename T> __device__ __forceinline__ T *row_in(T *values) const
    {
        return values + (size_t)row * width;
    }
};

DEVICE row_chunk chunk_of_this_warp(uint32_t width)
{
    return {blockIdx.y, (blockIdx.x * warps() + uniform(warp())) * CHUNK_COLUMNS, width};
}

template <bool ALIGNED> DEVICE void load_chunk(chunk_values &x, const float *values, row_chunk c)
{
    const float *mine = c.row_in(values) + c.column(0);
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++)
        load_four<ALIGNED>(x + 4 * t, mine, t * TILE_COLUMNS, c.columns_left());
}

template <bool ALIGNED> DEVICE void store_chunk(float *values, row_chunk c, const chunk_values &x)
{
    float *mine = c.row_in(values) + c.column(0);
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++) {
        int at = t * TILE_COLUMNS;
        if (ALIGNED && at < c.columns_left()) store(mine + at, pack(x + 4 * t));
        UNROLL
        for (int i = 0; i < 4; i++)
            if (!ALIGNED && at + i < c.columns_left()) mine[at + i] = x[4 * t + i];
    }
}

/* A row of a float matrix, in the chunk's columns. */
DEVICE void fetch_weights(chunk_values &w, const matrix &m, uint32_t row, row_chunk c)
{
    const uint8_t *from[CHUNK_TILES];
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++)
        from[t] = float_weight(m, row, c.column(t) < c.width ? c.column(t) : 0);
    /* One branch for all the loads, so that none waits for another. */
    if (m.type == SPRIG_F32) {
        UNROLL
        for (int t = 0; t < CHUNK_TILES; t++)
            fetch_floats(w + 4 * t, SPRIG_F32, from[t]);
    } else {
        UNROLL
        for (int t = 0; t < CHUNK_TILES; t++)
            fetch_floats(w + 4 * t, m.type == SPRIG_F16 ? SPRIG_F16 : SPRIG_BF16, from[t]);
    }
}

/* A lane's share of a dot product. `x` is zero past the end of the row. */
DEVICE float lane_dot(const chunk_values &w, const chunk_values &x)
{
    float sums[CHUNK_TILES] = {};
    UNROLL
    for (int i = 0; i < LANE_VALUES; i++)
        sums[i / 4] = fmaf(w[i], x[i], sums[i / 4]);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

DEVICE void fetch_signs(uint32_t (&to)[CHUNK_TILES], const int8_t *signs, row_chunk c)
{
    int left = signs ? c.columns_left() : 0;
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++)
        to[t] = t * TILE_COLUMNS < left ? fetch<uint32_t>(signs + c.column(0) + t * TILE_COLUMNS) : 0;
}

DEVICE void apply_signs(chunk_values &x, const uint32_t (&signs)[CHUNK_TILES])
{
    UNROLL
    for (int i = 0; i < LANE_VALUES; i++)
        x[i] = __uint_as_float(__float_as_uint(x[i]) ^ (signs[i / 4] << (24 - i % 4 * 8) & 0x80000000U));
}

template <int STRIDE> DEVICE void butterflies(chunk_values &x)
{
    UNROLL
    for (int i = 0; i < LANE_VALUES; i++) {
        if (i & STRIDE) continue;
        float sum = x[i] + x[i + STRIDE];
        x[i + STRIDE] = x[i] - x[i + STRIDE];
        x[i] = sum;
    }
}

DEVICE void butterflies_across(chunk_values &x, uint32_t mask)
{
    float theirs[LANE_VALUES], sign = lane() & mask ? -1.0F : 1.0F;
    shuffle_xor(theirs, x, mask);
    UNROLL
    for (int i = 0; i < LANE_VALUES; i++)
        x[i] = fmaf(x[i], sign, theirs[i]);
}

/* A block of at least a chunk, as published models have, runs straight through: branches would cost a third more. */
DEVICE void hadamard_in_warp(chunk_values &x, uint32_t block)
{
    float scale = rsqrtf((float)block);
    UNROLL
    for (int i = 0; i < LANE_VALUES; i++)
        x[i] *= scale;
    butterflies<1>(x);
    if (block >= CHUNK_COLUMNS) {
        butterflies<2>(x);
        UNROLL
        for (uint32_t mask = 1; mask < WARP; mask *= 2)
            butterflies_across(x, mask);
        butterflies<4>(x);
        return butterflies<8>(x);
    }
    if (block > 2) butterflies<2>(x);
    NO_UNROLL
    for (uint32_t mask = 1; mask < min(block / 4, (uint32_t)WARP); mask *= 2)
        butterflies_across(x, mask);
    if (block > TILE_COLUMNS) butterflies<4>(x);
}

/* Neighbouring warps hold a block that is wider than a chunk, and finish it through shared memory. */
DEVICE void hadamard(chunk_values &x, uint32_t block, row_chunk c, float4 *exchange)
{
    if (block > 1 && !c.is_idle()) hadamard_in_warp(x, block);
    if (block <= CHUNK_COLUMNS) return;
    uint32_t threads = block / LANE_VALUES, mine = threadIdx.x & (threads - WARP);
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++) {
        __syncthreads();
        if (!c.is_idle()) exchange[threadIdx.x] = pack(x + 4 * t);
        __syncthreads();
        unpack(x + 4 * t, make_float4(0, 0, 0, 0));
        NO_UNROLL
        for (uint32_t other = 0; other < threads && !c.is_idle(); other += WARP) {
            float theirs[4], sign = __popc(mine & other) & 1 ? -1.0F : 1.0F;
            unpack(theirs, exchange[threadIdx.x - mine + other]);
            UNROLL
            for (int i = 0; i < 4; i++)
                x[4 * t + i] = fmaf(theirs[i], sign, x[4 * t + i]);
        }
    }
}
