/* What the matmuls share. A warp's sums for TILE_ROWS rows and TILE_TOKENS tokens are the C fragments of two mma:
 * y[m][i] is for row quad + 8 * (2 * m + i / 2) and token 2 * member + i % 2. */
#pragma once

#include "common.cuh"

enum { LEAST_MATMUL_THREADS = LEAST_MATMUL_WARPS * WARP, SUMS_STRIDE = TILE_ROWS + 4 };

typedef float tile_sums[2][4];

struct matmul_block {
    const product &is;
    uint32_t row_block, first_token, tokens; /* `tokens` counts from `first_token`, and is 0 for an idle block. */
};

DEVICE const product &product_with(const product *products, uint32_t count, uint32_t block)
{
    uint32_t index = 0;
    UNROLL
    for (uint32_t i = 1; i < SPRIG_MAX_PRODUCTS; i++)
        if (i < count && block >= products[i].first_block) index = i;
    return products[index];
}

DEVICE matmul_block find_block(const matmul_args &a, uint32_t block_tokens)
{
    uint32_t block = blockIdx.x / a.token_blocks, first = blockIdx.x % a.token_blocks * block_tokens;
    uint32_t rows = rows_now(a.rows);
    const product &is = product_with(a.products, a.count, block);
    return {is, block - is.first_block, first, rows > first ? min(rows - first, block_tokens) : 0};
}

/* A run's sums are SUMS_STRIDE floats for each token. */
DEVICE void store_sums(float *to, const tile_sums &y, uint32_t tokens)
{
    UNROLL
    for (uint32_t i = 0; i < 8; i++)
        if (uint32_t token = 2 * member() + i % 2; token < tokens)
            to[token * SUMS_STRIDE + quad() + i / 2 * 8] = y[i / 4][i % 4];
}

DEVICE float add_in_order(float total, const float *terms, uint32_t count, uint32_t stride)
{
    _Pragma("unroll 4") for (uint32_t i = 0; i < count; i++) total += terms[i * stride];
    return total;
}

/* For a block of up to TOKENS tokens and ROWS rows, whose warps take the runs in turn. `multiply(run, to)` stores a
 * run's sums in `room`, which holds those of BATCH runs. */
template <uint32_t TOKENS, uint32_t ROWS, uint32_t BATCH, typename MULTIPLY>
DEVICE void multiply_in_runs(const matmul_block &b, uint32_t runs, float *room, MULTIPLY multiply)
{
    constexpr uint32_t RUN_FLOATS = TOKENS * SUMS_STRIDE, TURNS = TOKENS / LEAST_MATMUL_WARPS;
    float totals[TURNS] = {};
    NO_UNROLL
    for (uint32_t first = 0, run = uniform(warp()); first < runs; first += BATCH) {
        uint32_t count = min(runs - first, BATCH);
        if (first) __syncthreads();
        NO_UNROLL
        for (; run < first + count; run += warps())
            multiply(run, room + (run - first) * RUN_FLOATS);
        __syncthreads();
        UNROLL
        for (uint32_t i = 0; i < TURNS; i++)
            if (uint32_t token = warp() + i * warps(); token < b.tokens && lane() < ROWS)
                totals[i] = add_in_order(totals[i], room + token * SUMS_STRIDE + lane(), count, RUN_FLOATS);
    }
    uint32_t rows = b.is.weights.rows, row = b.row_block * ROWS + lane();
    UNROLL
    for (uint32_t i = 0; i < TURNS; i++)
        if (uint32_t token = warp() + i * warps(); token < b.tokens && lane() < ROWS && row < rows)
            b.is.out[(size_t)(b.first_token + token) * rows + row] = totals[i];
}
