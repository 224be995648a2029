/* What the matmuls share. A warp's sums for TILE_ROWS rows and TILE_TOKENS tokens are the C fragments of two mma:
 * y[m][i] is for row quad + 8 * (2 * m + i / 2) and token 2 * member + i % 2. */
#pragma once

#include "common.cuh"

typedef float tile_sums[2][4];

struct matmul_block {
    const product &is;
    uint32_t row_block, first_token, tokens; /* `tokens` counts from `first_token`, and is 0 for an idle block. */
};

DEVICE matmul_block find_block(const matmul_args &a, uint32_t block_tokens)
{
    uint32_t block = blockIdx.x / a.token_blocks, first = blockIdx.x % a.token_blocks * block_tokens, index = 0;
    UNROLL
    for (uint32_t i = 1; i < SPRIG_MAX_PRODUCTS; i++)
        if (i < a.count && block >= a.products[i].first_block) index = i;
    uint32_t rows = rows_now(a.rows);
    return {a.products[index], block - a.products[index].first_block, first,
            rows > first ? min(rows - first, block_tokens) : 0};
}

DEVICE uint32_t slice_tiles(const matrix &m)
{
    return divide_up(m.tiles_across, SLICES);
}

/* For blocks in which each warp has summed one slice of the same rows and tokens. */
template <int N> DEVICE void store_slices(const tile_sums (&y)[N], const matmul_block &b)
{
    SHARED(float, slices, [SLICES][N * TILE_TOKENS][TILE_ROWS + 4]);
    UNROLL
    for (int i = 0; i < 8 * N; i++)
        slices[warp()][i / 8 * TILE_TOKENS + 2 * member() + i % 2][quad() + i % 8 / 2 * 8] = y[i / 8][i / 4 % 2][i % 4];
    __syncthreads();
    uint32_t rows = b.is.weights.rows, row = b.row_block * TILE_ROWS + lane();
    NO_UNROLL
    for (uint32_t token = warp(); token < b.tokens && row < rows; token += SLICES) {
        float total = 0;
        UNROLL
        for (int slice = 0; slice < SLICES; slice++)
            total += slices[slice][token][lane()];
        b.is.out[(size_t)(b.first_token + token) * rows + row] = total;
    }
}
