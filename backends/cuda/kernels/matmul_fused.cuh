/* For a pass of a few rows: a prepare, the ternary matmul of its operand, and perhaps a thin matmul of its plain form,
 * with the bits of the three launches that it replaces. Each SM has at most one block, which prepares every row for
 * itself while its first weights are on their way. Blocks never wait for each other. */
#pragma once

#include "integer_tiles.cuh"
#include "prepare.cuh"

enum { CODES_PADDING = 64 };

/* The operand in shared memory: each token's codes, padded so that neighbours lie in different banks, and the totals
 * of each pair of tokens. The last token fills the mma's spare columns. */
struct short_operand {
    uint8_t *all_codes;
    float4 *all_totals;
    uint32_t tokens, chunks;

    __device__ __forceinline__ uint8_t *codes(uint32_t token, uint32_t chunk) const
    {
        return all_codes + token * (chunks * CHUNK_COLUMNS + CODES_PADDING) + chunk * CHUNK_COLUMNS;
    }

    __device__ __forceinline__ float4 *totals(uint32_t token, uint32_t chunk) const
    {
        return all_totals + (token / 2 * chunks + chunk) * CHUNK_TILES;
    }

    __device__ __forceinline__ void write(const chunk_values &x, row_chunk c) const
    {
        quantised_chunk q = quantise_chunk(x, TILE_COLUMNS);
        uint32_t chunk = c.start / CHUNK_COLUMNS, place = lane() / 16 * 64 + plane_offset(0, 4 * lane() % 64);
        UNROLL
        for (uint32_t t = 0; t < CHUNK_TILES; t++) {
            float2 total = make_float2(q.scales[t], (float)sum_over_warp(q.sums[t]));
            store(codes(c.row, chunk) + t * TILE_COLUMNS + place, q.codes[t]);
            if (lane() == 0) store(reinterpret_cast<float2 *>(totals(c.row, chunk) + t) + c.row % 2, total);
        }
    }

    __device__ __forceinline__ void multiply(tile_sums &y, const tile_run<ternary_tile> &run, uint32_t chunk) const
    {
        const uint8_t *mine = codes(min(quad(), tokens - 1), chunk) + 16 * member();
        const float4 *pair = totals(min(2 * member(), tokens - 1), chunk);
        UNROLL
        for (int t = 0; t < CHUNK_TILES; t++)
            run.tiles[t].multiply_by(y, mine + t * TILE_COLUMNS, TILE_COLUMNS / 2, load<float4>(pair + t));
    }
};

/* Tiles of ternary rows are dealt to the blocks in turn from the first, and thin rows from the last. */
struct dealt_rows {
    const product &is;
    uint32_t index;
};

DEVICE dealt_rows find_rows(const product *products, uint32_t count, uint32_t index)
{
    const product &is = product_with(products, count, index);
    return {is, index - is.first_block};
}

DEVICE dealt_rows row_tile_in(const fused_args &a, uint32_t turn)
{
    return find_rows(a.products, a.count, blockIdx.x + turn * gridDim.x);
}

DEVICE uint32_t thin_index(uint32_t turn)
{
    return (turn + 1) * gridDim.x - 1 - blockIdx.x;
}

/* The chunks of all rows are numbered in order. */
DEVICE row_chunk chunk_in_round(const fused_args &a, uint32_t first, uint32_t tokens)
{
    uint32_t mine = uniform(warp()), row = quotient(first + mine, a.chunks), width = a.prepare.width;
    return {row, mine < a.round_chunks && row < tokens ? rest_of(first + mine, a.chunks) * CHUNK_COLUMNS : width,
            width};
}

typedef float thin_sums[MOST_FUSED_THIN_ROWS][MOST_FUSED_CHUNKS];

DEVICE void multiply_thin_rows(thin_sums &sums, const fused_args &a, row_chunk c, uint32_t chunk, const chunk_values &x)
{
    NO_UNROLL
    for (uint32_t turn = 0; thin_index(turn) < a.thin_rows; turn++) {
        dealt_rows row = find_rows(a.thin, a.thin_count, thin_index(turn));
        chunk_values w;
        fetch_weights(w, row.is.weights, row.index, c);
        float sum = sum_across<WARP>(lane_dot(w, x));
        if (lane() == 0) sums[turn][chunk] = sum;
    }
}

DEVICE void store_thin_rows(const thin_sums &sums, const fused_args &a, uint32_t tokens)
{
    uint32_t from_last = blockDim.x - 1 - threadIdx.x, turn = from_last / TILE_TOKENS, token = from_last % TILE_TOKENS;
    if (token >= tokens || thin_index(turn) >= a.thin_rows) return;
    dealt_rows row = find_rows(a.thin, a.thin_count, thin_index(turn));
    uint32_t chunks = a.chunks.value;
    row.is.out[token * row.is.weights.rows + row.index] = add_in_order(0, sums[turn] + token * chunks, chunks, 1);
}

DEVICE void prepare_every_row(short_operand operand, const fused_args &a, float4 *room)
{
    SHARED(thin_sums, thin, [1]);
    const prepare_args &p = a.prepare;
    row_chunk c = chunk_in_round(a, 0, operand.tokens);
    chunk_constants constants;
    fetch_constants<true>(constants, p, c);
    await_inputs();
    if (a.prefetches_first) prefetch_upcoming(a.prepare.upcoming, blockIdx.x, gridDim.x);
    NO_UNROLL
    for (uint32_t first = 0; first < operand.tokens * a.chunks.value; first += a.round_chunks) {
        if (first) fetch_constants<true>(constants, p, c = chunk_in_round(a, first, operand.tokens));
        chunk_values x = {};
        prepare_plain<true>(x, p, c, constants.gains, blockIdx.x == 0);
        if (!c.is_idle()) {
            multiply_thin_rows(thin[0], a, c, first + warp(), x);
            apply_signs(x, constants.signs);
        }
        hadamard(x, p.hadamard, c, room);
        if (!c.is_idle()) operand.write(x, c);
        __syncthreads();
    }
    store_thin_rows(thin[0], a, operand.tokens);
}

/* The runs of a block's tiles of rows are numbered in order. */
DEVICE void begin_run(tile_run<ternary_tile> &tiles, const fused_args &a, uint32_t run)
{
    dealt_rows rows = row_tile_in(a, quotient(run, a.chunks));
    tiles.begin(rows.is.weights, rows.index, rest_of(run, a.chunks));
}

DEVICE void store_row_tiles(const fused_args &a, const float *sums, uint32_t first_turn, uint32_t turns,
                            uint32_t tokens)
{
    uint32_t most = a.most_tokens.value, chunks = a.chunks.value;
    NO_UNROLL
    for (uint32_t i = warp(); i < turns * most; i += warps()) {
        uint32_t turn = quotient(i, a.most_tokens), token = rest_of(i, a.most_tokens);
        dealt_rows tile = row_tile_in(a, first_turn + turn);
        uint32_t rows = tile.is.weights.rows, row = tile.index * TILE_ROWS + lane();
        const float *terms = sums + (turn * chunks * most + token) * SUMS_STRIDE + lane();
        if (row < rows && token < tokens)
            tile.is.out[(size_t)token * rows + row] = add_in_order(0, terms, chunks, most * SUMS_STRIDE);
    }
}

KERNEL(matmul_fused, fused_args, MOST_THREADS_IN_BLOCK, 1)
{
    SHARED(float4, room, [FUSED_SUMS * SUMS_STRIDE / 4]); /* For preparing, and then for the sums of a batch. */
    SHARED(uint8_t, codes, [MOST_FUSED_CHUNKS * CHUNK_COLUMNS + TILE_TOKENS * CODES_PADDING]);
    SHARED(float4, totals, [MOST_FUSED_CHUNKS * CHUNK_TILES]);
    uint32_t tokens = rows_now(a.prepare.rows), chunks = a.chunks.value, run = uniform(warp());
    if (!tokens) return await_inputs();
    uint32_t turns = quotient(a.row_tiles + gridDim.x - 1 - blockIdx.x, a.blocks);
    tile_run<ternary_tile> tiles = {};
    if (run < turns * chunks) begin_run(tiles, a, run);
    const short_operand operand = {codes, totals, tokens, chunks};
    prepare_every_row(operand, a, room);

    float *sums = reinterpret_cast<float *>(room);
    NO_UNROLL
    for (uint32_t first = 0; first < turns; first += a.batch) {
        uint32_t count = min(turns - first, a.batch);
        if (first) __syncthreads();
        NO_UNROLL
        for (; run < (first + count) * chunks; run += warps()) {
            tile_sums y = {};
            operand.multiply(y, tiles, rest_of(run, a.chunks));
            if (run + warps() < turns * chunks) begin_run(tiles, a, run + warps());
            store_sums(sums + (run - first * chunks) * a.most_tokens.value * SUMS_STRIDE, y, tokens);
        }
        __syncthreads();
        store_row_tiles(a, sums, first, count, tokens);
    }
    if (!a.prefetches_first) prefetch_upcoming(a.prepare.upcoming, blockIdx.x, gridDim.x);
}
