/* Integer weights by int8 activations. Each family has a kernel for a few tokens and a wide one for many, and both
 * get their bits from the same tiles. */
#pragma once

#include "integer_tiles.cuh"

DEVICE const uint8_t *operand_tiles(const matmul_args &a, const matmul_block &b)
{
    return static_cast<const uint8_t *>(a.in) +
           (size_t)(b.first_token / TILE_TOKENS) * operand_tiles_across(b.is.weights.columns) * OPERAND_TILE_BYTES;
}

template <typename TILE> DEVICE void multiply_narrow(const matmul_args &a, const matmul_block &b, float *room)
{
    const matrix &m = b.is.weights;
    const uint8_t *x = operand_tiles(a, b);
    uint32_t runs = divide_up(m.tiles_across, TILE::RUN);
    tile_run<TILE> tiles = {};
    tiles.begin(m, b.row_block, min(warp(), runs - 1));
    await_inputs();
    if (!b.tokens) return;
    multiply_in_runs<TILE_TOKENS, TILE_ROWS, MOST_WARPS>(b, runs, room, [&](uint32_t run, float *to) {
        tile_sums y[1] = {};
        const uint8_t *operand = x + run * (TILE::RUN * OPERAND_TILE_BYTES);
        UNROLL
        for (int i = 0; i < TILE::RUN; i++)
            tiles.tiles[i].multiply(y, m, tiles.weights, operand + i * OPERAND_TILE_BYTES);
        if (run + warps() < runs) tiles.begin(m, b.row_block, run + warps());
        store_sums(to, y[0], b.tokens);
    });
}

KERNEL(matmul_ternary, matmul_args, MOST_THREADS_IN_BLOCK, 1)
{
    SHARED(float, room, [MOST_WARPS * TILE_TOKENS * SUMS_STRIDE]);
    multiply_narrow<ternary_tile>(a, find_block(a, TILE_TOKENS), room);
}

KERNEL(matmul_integer, matmul_args, MOST_THREADS_IN_BLOCK, 1)
{
    SHARED(float, room, [MOST_WARPS * TILE_TOKENS * SUMS_STRIDE]);
    matmul_block b = find_block(a, TILE_TOKENS);
    with_tile_of(b.is.weights, [&](auto tile) { multiply_narrow<decltype(tile)>(a, b, room); });
}

enum { STAGED_TILES = WIDE_TOKENS / TILE_TOKENS, WARP_TILES = STAGED_TILES / 2, WIDE_THREADS = 8 * WARP };

template <int BYTES> DEVICE void stage_operand(uint8_t *to, const uint8_t *from, uint32_t tiles_across)
{
    NO_UNROLL
    for (uint32_t tile = warp(); tile < STAGED_TILES; tile += warps()) {
        const uint8_t *mine = from + tile * tiles_across * OPERAND_TILE_BYTES + 16 * lane();
        UNROLL
        for (uint32_t at = 0; at < BYTES; at += 16 * WARP)
            if (at + 16 * lane() < BYTES) copy_async(to + tile * BYTES + 16 * lane() + at, mine + at);
    }
}

/* A block takes WIDE_TOKENS tokens, and a tile of rows for each pair of warps. While one tile of columns is
 * multiplied, the next one's activations travel to the other stage and its weights to registers. */
template <typename TILE> DEVICE void multiply_wide(const matmul_args &a, const matmul_block &b, uint8_t *stages)
{
    constexpr int STAGE_BYTES = STAGED_TILES * TILE::OPERAND_BYTES;
    const matrix &m = b.is.weights;
    uint32_t row_tile = b.row_block * (warps() / 2) + warp() / 2, token_tile = warp() % 2 * WARP_TILES;
    bool busy = row_tile * TILE_ROWS < m.rows && token_tile * TILE_TOKENS < b.tokens;
    const uint8_t *weights = m.tiles + (size_t)(busy ? row_tile : 0) * m.tiles_across * TILE::bytes(m);
    const uint8_t *x = operand_tiles(a, b);
    tile_sums total[WARP_TILES] = {};
    TILE next;
    next.begin(m, weights, true);
    await_inputs();
    if (!b.tokens) return;
    stage_operand<TILE::OPERAND_BYTES>(stages, x, operand_tiles_across(m.columns));
    NO_UNROLL
    for (uint32_t at = 0; at < m.tiles_across;) {
        tile_sums y[WARP_TILES] = {};
        NO_UNROLL
        for (uint32_t end = min(at + TILE::RUN, m.tiles_across); at < end; at++, weights += TILE::bytes(m)) {
            TILE tile = next;
            copy_async_wait();
            __syncthreads();
            if (at + 1 < m.tiles_across) {
                stage_operand<TILE::OPERAND_BYTES>(stages + (at + 1) % 2 * STAGE_BYTES,
                                                   x + (at + 1) * OPERAND_TILE_BYTES, operand_tiles_across(m.columns));
                next.begin(m, weights + TILE::bytes(m), true);
            }
            if (busy) tile.multiply(y, m, weights, stages + at % 2 * STAGE_BYTES + token_tile * TILE::OPERAND_BYTES);
        }
        UNROLL
        for (int i = 0; i < 8 * WARP_TILES; i++)
            total[i / 8][i / 4 % 2][i % 4] += y[i / 8][i / 4 % 2][i % 4];
    }
    UNROLL
    for (uint32_t i = 0; i < 8 * WARP_TILES; i++) {
        uint32_t token = (token_tile + i / 8) * TILE_TOKENS + 2 * member() + i % 2;
        uint32_t row = row_tile * TILE_ROWS + quad() + i % 8 / 2 * 8;
        if (token < b.tokens && row < m.rows)
            b.is.out[(size_t)(b.first_token + token) * m.rows + row] = total[i / 8][i / 4 % 2][i % 4];
    }
}

KERNEL(matmul_ternary_wide, matmul_args, WIDE_THREADS, 1)
{
    SHARED(uint8_t, stages, [2 * STAGED_TILES * ternary_tile::OPERAND_BYTES]);
    multiply_wide<ternary_tile>(a, find_block(a, WIDE_TOKENS), stages);
}

KERNEL(matmul_integer_wide, matmul_args, WIDE_THREADS, 1)
{
    SHARED(uint8_t, stages, [2 * STAGED_TILES * OPERAND_TILE_BYTES]);
    matmul_block b = find_block(a, WIDE_TOKENS);
    with_tile_of(b.is.weights, [&](auto tile) { multiply_wide<decltype(tile)>(a, b, stages); });
}
