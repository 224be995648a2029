/* Float weights by float activations. */
#pragma once

#include "matmul.cuh"

/* What rounding eight floats to `high` lost, as BF16 again: 16 bits between them. */
DEVICE uint4 rest_as_bf16(const float (&x)[8], uint4 high)
{
    const uint32_t words[4] = {high.x, high.y, high.z, high.w};
    float rest[8];
    UNROLL
    for (int i = 0; i < 8; i++)
        rest[i] = x[i] - from_bf16((uint16_t)(words[i / 2] >> i % 2 * 16));
    return pack_bf16(rest);
}

DEVICE void fetch_activations(float (&to)[8], const float *row, uint32_t at, uint32_t width)
{
    if (width % 4 == 0) {
        fetch_four<true>(to, row, at, width);
        fetch_four<true>(to + 4, row, at + 4, width);
    } else {
        fetch_four<false>(to, row, at, width);
        fetch_four<false>(to + 4, row, at + 4, width);
    }
}

/* Every type goes through the BF16 mma, whose range is that of a float. F16 weights split in two exactly. With F32
 * weights, both sides are split. */
template <uint32_t TYPE, int N> DEVICE void multiply_slice_of(tile_sums (&y)[N], const float *in, const matmul_block &b)
{
    constexpr uint32_t SIZE = TYPE == SPRIG_F32 ? 4 : 2, ROW_BYTES = FLOAT_COLUMNS * SIZE,
                       BYTES = TILE_ROWS * ROW_BYTES;
    const matrix &m = b.is.weights;
    uint32_t first = warp() * slice_tiles(m), end = min(first + slice_tiles(m), m.tiles_across), width = m.columns;
    const uint8_t *tiles = m.tiles + (size_t)b.row_block * m.tiles_across * BYTES;
    NO_UNROLL
    for (uint32_t tile = first; tile < end; tile++) {
        uint4 high[4], low[4];
        if (tile + 2 < end) prefetch_l2(tiles + (size_t)(tile + 2) * BYTES + lane() * ROW_BYTES);
        UNROLL
        for (int p = 0; p < 4; p++) {
            const uint8_t *from = tiles + (size_t)tile * BYTES + 8 * p * ROW_BYTES + 8 * SIZE * lane();
            if (TYPE == SPRIG_BF16) {
                high[p] = load_streaming(from);
                continue;
            }
            float weights[8];
            fetch_floats(weights, TYPE, from);
            fetch_floats(weights + 4, TYPE, from + 4 * SIZE);
            high[p] = pack_bf16(weights);
            low[p] = rest_as_bf16(weights, high[p]);
        }
        UNROLL
        for (uint32_t n = 0; n < N; n++) {
            float activations[8];
            size_t token = b.first_token + min(n * TILE_TOKENS + quad(), b.tokens - 1);
            fetch_activations(activations, in + token * width, tile * FLOAT_COLUMNS + 8 * member(), width);
            uint4 x = pack_bf16(activations);
            tile_sums c = {}; /* Tensor cores truncate their sums, which would add up along a long row. */
            if (TYPE == SPRIG_F32) mma_bf16_32(c, high, rest_as_bf16(activations, x));
            if (TYPE != SPRIG_BF16) mma_bf16_32(c, low, x);
            mma_bf16_32(c, high, x);
            UNROLL
            for (int i = 0; i < 8; i++)
                y[n][i / 4][i % 4] += c[i / 4][i % 4];
        }
    }
}

template <int N> DEVICE void multiply_floats(const matmul_args &a)
{
    matmul_block b = find_block(a, N * TILE_TOKENS);
    if (!b.tokens) return;
    const float *in = static_cast<const float *>(a.in);
    tile_sums y[N] = {};
    switch (b.is.weights.type) {
    case SPRIG_F32: multiply_slice_of<SPRIG_F32>(y, in, b); break;
    case SPRIG_F16: multiply_slice_of<SPRIG_F16>(y, in, b); break;
    default: multiply_slice_of<SPRIG_BF16>(y, in, b); break;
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
    for (uint32_t token = 0; token < TILE_TOKENS; token++) {
        if (token >= b.tokens) break;
        sum_across<WARP>(y[token]);
        UNROLL
        for (uint32_t i = 0; i < ROWS; i++)
            if (lane() == 0) slices[warp()][token * ROWS + i] = y[token][i];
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
