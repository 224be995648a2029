/* Float weights by float activations. */
#pragma once

#include "chunk.cuh"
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

DEVICE void load_activations(float (&to)[8], const float *row, uint32_t at, uint32_t width)
{
    if (width % 4 == 0) {
        load_four<true>(to, row, at, width);
        load_four<true>(to + 4, row, at + 4, width);
    } else {
        load_four<false>(to, row, at, width);
        load_four<false>(to + 4, row, at + 4, width);
    }
}

/* Every type goes through the BF16 mma, whose range is that of a float. F16 weights split in two exactly. With F32
 * weights, both sides are split. */
template <uint32_t TYPE, int N>
DEVICE void multiply_float_run(tile_sums (&y)[N], const float *in, const matmul_block &b, uint32_t run)
{
    constexpr uint32_t SIZE = TYPE == SPRIG_F32 ? 4 : 2, ROW_BYTES = FLOAT_COLUMNS * SIZE,
                       BYTES = TILE_ROWS * ROW_BYTES;
    const matrix &m = b.is.weights;
    uint32_t run_tiles = divide_up(m.tiles_across, FLOAT_RUNS), width = m.columns;
    uint32_t first = run * run_tiles, end = min(first + run_tiles, m.tiles_across);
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
            load_activations(activations, in + token * width, tile * FLOAT_COLUMNS + 8 * member(), width);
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
    SHARED(float, room, [FLOAT_RUNS * N * TILE_TOKENS * SUMS_STRIDE]);
    matmul_block b = find_block(a, N * TILE_TOKENS);
    await_inputs();
    if (!b.tokens) return;
    const float *in = static_cast<const float *>(a.in);
    multiply_in_runs<N * TILE_TOKENS, TILE_ROWS, FLOAT_RUNS>(b, FLOAT_RUNS, room, [&](uint32_t run, float *to) {
        tile_sums y[N] = {};
        switch (b.is.weights.type) {
        case SPRIG_F32: multiply_float_run<SPRIG_F32>(y, in, b, run); break;
        case SPRIG_F16: multiply_float_run<SPRIG_F16>(y, in, b, run); break;
        default: multiply_float_run<SPRIG_BF16>(y, in, b, run); break;
        }
        UNROLL
        for (int n = 0; n < N; n++)
            store_sums(to + n * TILE_TOKENS * SUMS_STRIDE, y[n], TILE_TOKENS);
    });
}

KERNEL(matmul_float, matmul_args, LEAST_MATMUL_THREADS, 4)
{
    multiply_floats<1>(a);
}

KERNEL(matmul_float_wide, matmul_args, LEAST_MATMUL_THREADS, 2)
{
    multiply_floats<FLOAT_WIDE_TOKENS / TILE_TOKENS>(a);
}

/* For matrices with too few rows to spread over the card in tiles, such as the delta rule's gates. A whole block
 * shares the columns of ROWS rows. 4 must divide the width. */
template <uint32_t ROWS, uint32_t IN_FLIGHT> DEVICE void multiply_thin(const matmul_args &a)
{
    SHARED(float, room, [MOST_WARPS * TILE_TOKENS * SUMS_STRIDE]);
    matmul_block b = find_block(a, TILE_TOKENS);
    await_inputs();
    if (!b.tokens) return;
    const matrix &m = b.is.weights;
    multiply_in_runs<TILE_TOKENS, ROWS, MOST_WARPS>(
        b, divide_up(m.columns, CHUNK_COLUMNS), room, [&](uint32_t run, float *to) {
            row_chunk c = {0, run * CHUNK_COLUMNS, m.columns};
            chunk_values w[ROWS];
            UNROLL
            for (uint32_t i = 0; i < ROWS; i++)
                fetch_weights(w[i], m, b.row_block * ROWS + i, c);
            NO_UNROLL
            for (uint32_t first = 0; first < b.tokens; first += IN_FLIGHT) {
                float y[IN_FLIGHT * ROWS];
                UNROLL
                for (uint32_t token = 0; token < IN_FLIGHT; token++) {
                    chunk_values x;
                    c.row = b.first_token + min(first + token, b.tokens - 1);
                    load_chunk<true>(x, static_cast<const float *>(a.in), c);
                    UNROLL
                    for (uint32_t i = 0; i < ROWS; i++)
                        y[token * ROWS + i] = lane_dot(w[i], x);
                }
                sum_across<WARP>(y);
                UNROLL
                for (uint32_t i = 0; i < IN_FLIGHT * ROWS; i++)
                    if (lane() == 0) to[(first + i / ROWS) * SUMS_STRIDE + i % ROWS] = y[i];
            }
        });
}

KERNEL(matmul_thin, matmul_args, LEAST_MATMUL_THREADS, 4)
{
    multiply_thin<1, 4>(a);
}

KERNEL(matmul_thin_wide, matmul_args, LEAST_MATMUL_THREADS, 2)
{
    multiply_thin<THIN_WIDE_ROWS, 4>(a);
}
