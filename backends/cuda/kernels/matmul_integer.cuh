/* Integer weights by int8 activations. Kernels for a few tokens and wide ones for many get their bits from the same
 * tiles. The wide ternary one is in matmul_ternary_wide.cuh. */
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

DEVICE void stage_operand(uint8_t *to, const uint8_t *from, uint32_t tiles_across)
{
    NO_UNROLL
    for (uint32_t tile = warp(); tile < STAGED_TILES; tile += warps()) {
        const uint8_t *mine = from + tile * tiles_across * OPERAND_TILE_BYTES + 16 * lane();
        UNROLL
        for (uint32_t at = 0; at < OPERAND_TILE_BYTES; at += 16 * WARP)
            if (at + 16 * lane() < OPERAND_TILE_BYTES)
                copy_async(to + tile * OPERAND_TILE_BYTES + 16 * lane() + at, mine + at);
    }
}

DEVICE void add_wide(tile_sums (&total)[WARP_TILES], const tile_sums (&run)[WARP_TILES])
{
    UNROLL
    for (int i = 0; i < 8 * WARP_TILES; i++)
        total[i / 8][i / 4 % 2][i % 4] += run[i / 8][i / 4 % 2][i % 4];
}

DEVICE void store_wide(const matmul_block &b, const tile_sums (&y)[WARP_TILES], uint32_t row_tile, uint32_t token_tile)
{
    uint32_t rows = b.is.weights.rows, row = row_tile * TILE_ROWS + quad();
    uint32_t token = token_tile * TILE_TOKENS + 2 * member();
    int rows_left = (int)(rows - row), tokens_left = (int)(b.tokens - token);
    float *out = b.is.out + (size_t)(b.first_token + token) * rows + row;
    UNROLL
    for (int t = 0; t < 2 * WARP_TILES; t++) {
        int further = t / 2 * TILE_TOKENS + t % 2, left = further < tokens_left ? rows_left : 0;
        float *to = out + (size_t)further * rows;
        UNROLL
        for (int p = 0; p < 4; p++)
            if (8 * p < left) to[8 * p] = y[t / 2][p / 2][p % 2 * 2 + t % 2];
    }
}

/* A block takes WIDE_TOKENS tokens, and a tile of rows for each pair of warps. While one tile of columns is
 * multiplied, the next one's activations travel to the other stage and its weights to registers. */
template <typename TILE> DEVICE void multiply_wide(const matmul_args &a, const matmul_block &b, uint8_t *stages)
{
    constexpr int STAGE_BYTES = STAGED_TILES * OPERAND_TILE_BYTES;
    static_assert(TILE::RUN == 1, "each tile is summed apart");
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
    stage_operand(stages, x, operand_tiles_across(m.columns));
    NO_UNROLL
    for (uint32_t at = 0; at < m.tiles_across; at++, weights += TILE::bytes(m)) {
        TILE tile = next;
        copy_async_wait();
        __syncthreads();
        if (at + 1 < m.tiles_across) {
            stage_operand(stages + (at + 1) % 2 * STAGE_BYTES, x + (at + 1) * OPERAND_TILE_BYTES,
                          operand_tiles_across(m.columns));
            next.begin(m, weights + TILE::bytes(m), true);
        }
        tile_sums y[WARP_TILES] = {};
        if (busy) tile.multiply(y, m, weights, stages + at % 2 * STAGE_BYTES + token_tile * OPERAND_TILE_BYTES);
        add_wide(total, y);
    }
    store_wide(b, total, row_tile, token_tile);
}

KERNEL(matmul_integer_wide, matmul_args, WIDE_THREADS, 1)
{
    SHARED(uint8_t, stages, [2 * STAGED_TILES * OPERAND_TILE_BYTES]);
    matmul_block b = find_block(a, WIDE_TOKENS);
    with_tile_of(b.is.weights, [&](auto tile) { multiply_wide<decltype(tile)>(a, b, stages); });
}
