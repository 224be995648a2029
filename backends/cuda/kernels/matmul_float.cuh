/* Float weights by float activations. */
#pragma once

#include "matmul.cuh"

/* Eight floats as BF16, and what that rounding lost as BF16 again: 16 bits between them. */
struct split_bf16 {
    uint4 high, low;
};

DEVICE split_bf16 split(const float (&x)[8])
{
    uint4 high = pack_bf16(x);
    const uint32_t words[4] = {high.x, high.y, high.z, high.w};
    float rest[8];
    UNROLL
    for (int i = 0; i < 8; i++)
        rest[i] = x[i] - from_bf16((uint16_t)(words[i / 2] >> i % 2 * 16));
    return {high, pack_bf16(rest)};
}

DEVICE void fetch_activations(float *to, const float *row, uint32_t at, uint32_t width)
{
    if (width % 4 == 0)
        fetch_four<true>(to, row, at, width);
    else
        fetch_four<false>(to, row, at, width);
}

/* Every type goes through the BF16 mma, whose range is that of a float. F16 weights split in two exactly. With F32
 * weights, both sides are split. */
template <int N> DEVICE void multiply_floats(const matmul_args &a)
{
    matmul_block b = find_block(a, N * TILE_TOKENS);
    if (!b.tokens) return;
    const matrix &m = b.is.weights;
    tile_sums y[N] = {};
    uint32_t first = warp() * slice_tiles(m), end = min(first + slice_tiles(m), m.tiles_across);
    NO_UNROLL
    for (uint32_t tile = first; tile < end; tile++) {
        uint32_t column = tile * FLOAT_COLUMNS + 8 * member();
        split_bf16 w[4] = {};
        if (tile + 2 < end) prefetch_l2(float_weight(m, b.row_block * TILE_ROWS + lane(), (tile + 2) * FLOAT_COLUMNS));
        UNROLL
        for (int p = 0; p < 4; p++) {
            const uint8_t *from = float_weight(m, b.row_block * TILE_ROWS + quad() + 8 * p, column);
            if (m.type == SPRIG_BF16) {
                w[p].high = load_streaming(from);
                continue;
            }
            float weights[8];
            fetch_floats(weights, m.type, from);
            fetch_floats(weights + 4, m.type, from + 4 * float_size(m.type));
            w[p] = split(weights);
        }
        UNROLL
        for (uint32_t n = 0; n < N; n++) {
            size_t token = b.first_token + min(n * TILE_TOKENS + quad(), b.tokens - 1);
            const float *row = static_cast<const float *>(a.in) + token * m.columns;
            float activations[8];
            fetch_activations(activations, row, column, m.columns);
            fetch_activations(activations + 4, row, column + 4, m.columns);
            split_bf16 x = split(activations);
            UNROLL
            for (int i = 0; i < 2; i++) {
                /* Tensor cores truncate their sums, which would add up along a long row. */
                float c[4] = {0, 0, 0, 0};
                if (m.type == SPRIG_F32) mma_bf16_32(c, w[2 * i].high, w[2 * i + 1].high, x.low);
                if (m.type != SPRIG_BF16) mma_bf16_32(c, w[2 * i].low, w[2 * i + 1].low, x.high);
                mma_bf16_32(c, w[2 * i].high, w[2 * i + 1].high, x.high);
                UNROLL
                for (int j = 0; j < 4; j++)
                    y[n][i][j] += c[j];
            }
        }
    }
    store_slices(y, b);
}

KERNEL(matmul_float, matmul_args, SLICE_THREADS, 4)
{
    multiply_floats<1>(a);
}

KERNEL(matmul_float_wide, matmul_args, SLICE_THREADS, 2)
{
    multiply_floats<FLOAT_WIDE_TOKENS / TILE_TOKENS>(a);
}

/* For matrices with too few rows to spread over the card in tiles, such as the delta rule's gates. A whole block
 * shares the columns of ROWS rows. 4 must divide the width. */
template <uint32_t ROWS, uint32_t IN_FLIGHT> DEVICE void multiply_thin(const matmul_args &a)
{
    SHARED(float, slices, [SLICES][TILE_TOKENS * ROWS]);
    matmul_block b = find_block(a, TILE_TOKENS);
    if (!b.tokens) return;
    const matrix &m = b.is.weights;
    const float *in = static_cast<const float *>(a.in) + (size_t)b.first_token * m.columns;
    constexpr uint32_t STRIDE = 4 * SLICE_THREADS;
    float y[TILE_TOKENS][ROWS] = {};
    NO_UNROLL
    for (uint32_t at = 4 * threadIdx.x; at < m.columns; at += IN_FLIGHT * STRIDE) {
        float w[IN_FLIGHT][ROWS][4] = {};
        UNROLL
        for (uint32_t i = 0; i < IN_FLIGHT * ROWS; i++)
            if (uint32_t column = at + i / ROWS * STRIDE; column < m.columns)
                fetch_floats(w[i / ROWS][i % ROWS], m.type, float_weight(m, b.row_block * ROWS + i % ROWS, column));
        UNROLL
        for (uint32_t token = 0; token < TILE_TOKENS; token++) {
            if (token >= b.tokens) break;
            UNROLL
            for (uint32_t i = 0; i < IN_FLIGHT; i++) {
                float x[4];
                fetch_four<true>(x, in + token * m.columns, at + i * STRIDE, m.columns);
                UNROLL
                for (uint32_t j = 0; j < 4 * ROWS; j++)
                    y[token][j / 4] = fmaf(w[i][j / 4][j % 4], x[j % 4], y[token][j / 4]);
            }
        }
    }
    UNROLL
    for (uint32_t i = 0; i < TILE_TOKENS * ROWS; i++) {
        if (i / ROWS >= b.tokens) break;
        float sum = sum_across<WARP>(y[i / ROWS][i % ROWS]);
        if (lane() == 0) slices[warp()][i] = sum;
    }
    __syncthreads();
    uint32_t token = threadIdx.x / ROWS, row = b.row_block * ROWS + threadIdx.x % ROWS;
    if (token >= b.tokens || row >= m.rows) return;
    float total = 0;
    UNROLL
    for (int slice = 0; slice < SLICES; slice++)
        total += slices[slice][threadIdx.x];
    b.is.out[(size_t)(b.first_token + token) * m.rows + row] = total;
}

KERNEL(matmul_thin, matmul_args, SLICE_THREADS, 4)
{
    multiply_thin<1, 4>(a);
}

KERNEL(matmul_thin_wide, matmul_args, SLICE_THREADS, 2)
{
    multiply_thin<THIN_WIDE_ROWS, 1>(a);
}
