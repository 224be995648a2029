/* Ternary weights by many tokens. A block takes WIDE_TOKENS tokens, and a tile of rows for each pair of warps. Weights
 * and activations both travel through shared memory, two tiles of columns ahead of the one that is multiplied. */
#pragma once

#include "matmul_integer.cuh"

enum { TERNARY_STAGES = 3, COPY_BYTES = 16 * WARP };

static_assert(PLANE_BYTES + TOTALS_BYTES == TERNARY_TILE_BYTES, "a stage has places of one size");

/* A stage holds the operand's tiles, and then the weights'. A thread's copy for the first tile of columns is from
 * `from` to byte `to`, and each later one is from `step` bytes further. */
struct stage_copy {
    const uint8_t *from;
    uint32_t to, step;

    template <int PIECES> __device__ __forceinline__ void start(uint8_t *stage, uint32_t at) const
    {
        UNROLL
        for (int i = 0; i < PIECES; i++)
            copy_async(stage + to + i * COPY_BYTES, from + (size_t)at * step + i * COPY_BYTES);
    }
};

DEVICE stage_copy plan_copy(const matmul_args &a, const matmul_block &b, uint32_t place, uint32_t byte)
{
    const matrix &m = b.is.weights;
    uint32_t to = place * TERNARY_TILE_BYTES + byte;
    if (place < STAGED_TILES)
        return {operand_tiles(a, b) + place * operand_tiles_across(m.columns) * OPERAND_TILE_BYTES + byte, to,
                OPERAND_TILE_BYTES};
    size_t row_tile = min(b.row_block * (warps() / 2) + place - STAGED_TILES, (m.rows - 1) / TILE_ROWS);
    return {m.tiles + row_tile * m.tiles_across * TERNARY_TILE_BYTES + byte, to, TERNARY_TILE_BYTES};
}

/* The bits of ternary_tile::multiply, for finite scales, in fewer instructions. Each dot product starts from
 * WHOLE_FLOAT, and so ends as a float with no conversion. Codes are one too high, so the activations' sum is taken off
 * first. */
DEVICE void multiply_staged(tile_sums (&y)[WARP_TILES], const uint8_t *weights, const uint8_t *x)
{
    ternary_tile tile;
    tile.halves[0] = load<uint4>(weights + 16 * lane());
    tile.halves[1] = load<uint4>(weights + PLANE_BYTES / 2 + 16 * lane());
    float scales[4];
    unpack_f16(scales, load<uint2>(weights + PLANE_BYTES + 8 * quad()));
    UNROLL
    for (int n = 0; n < WARP_TILES; n++, x += TERNARY_TILE_BYTES) {
        float4 totals = load<float4>(x + PLANE_BYTES + 16 * member());
        int dots[2][4];
        UNROLL
        for (int i = 0; i < 8; i++) {
            float start = fmaf(i % 2 ? totals.w : totals.y, -1 / ternary_tile::correction(i / 2), WHOLE_FLOAT);
            dots[i / 4][i % 4] = (int)__float_as_uint(start);
        }
        tile.add_dots(dots, x + 16 * lane(), PLANE_BYTES / 2);
        UNROLL
        for (int i = 0; i < 8; i++) {
            float scale = scales[i / 2] * ternary_tile::correction(i / 2);
            float scaled = fmaf(__uint_as_float((uint32_t)dots[i / 4][i % 4]), scale, -WHOLE_FLOAT * scale);
            y[n][i / 4][i % 4] = fmaf(scaled, i % 2 ? totals.z : totals.x, y[n][i / 4][i % 4]);
        }
    }
}

/* Two blocks of four warps fill each other's waits at barriers, which one of eight cannot. */
KERNEL(matmul_ternary_wide, matmul_args, LEAST_MATMUL_THREADS, 2)
{
    constexpr uint32_t WARPS = LEAST_MATMUL_WARPS;
    static_assert(2 * WARPS == STAGED_TILES, "each warp copies two tiles of the operand");
    constexpr uint32_t PLACES = STAGED_TILES + WARPS / 2, STAGE_BYTES = PLACES * TERNARY_TILE_BYTES;
    SHARED(uint8_t, stages, [TERNARY_STAGES * STAGE_BYTES]);
    const matmul_block b = find_block(a, WIDE_TOKENS);
    uint32_t across = b.is.weights.tiles_across, token_tile = warp() % 2 * WARP_TILES;
    /* Whole warps copy the codes, and four lanes the 64 bytes that follow those of each tile. */
    const stage_copy operand = plan_copy(a, b, warp(), 16 * lane()),
                     more_operand = plan_copy(a, b, warp() + WARPS, 16 * lane()),
                     weights = plan_copy(a, b, STAGED_TILES + warp() / 2, 16 * (threadIdx.x % (2 * WARP))),
                     tail = plan_copy(a, b, threadIdx.x / 4, PLANE_BYTES + 16 * member());
    auto copy_stage = [&](uint32_t stage, uint32_t at) {
        if (at < across) {
            operand.start<2>(stages + stage, at);
            more_operand.start<2>(stages + stage, at);
            weights.start<1>(stages + stage, at);
            if (threadIdx.x < 4 * PLACES) tail.start<1>(stages + stage, at);
        }
        copy_async_end_group();
    };
    await_inputs();
    if (!b.tokens) return;
    UNROLL
    for (uint32_t i = 0; i < TERNARY_STAGES - 1; i++)
        copy_stage(i * STAGE_BYTES, i);
    tile_sums total[WARP_TILES] = {};
    NO_UNROLL
    for (uint32_t at = 0, now = 0, spent = (TERNARY_STAGES - 1) * STAGE_BYTES; at < across;) {
        tile_sums y[WARP_TILES] = {};
        NO_UNROLL
        for (uint32_t end = min(at + ternary_tile::RUN, across); at < end; at++) {
            copy_async_wait_but<TERNARY_STAGES - 2>();
            __syncthreads();
            copy_stage(spent, at + TERNARY_STAGES - 1);
            multiply_staged(y, stages + now + (STAGED_TILES + warp() / 2) * TERNARY_TILE_BYTES,
                            stages + now + token_tile * TERNARY_TILE_BYTES);
            spent = now;
            now = now == (TERNARY_STAGES - 1) * STAGE_BYTES ? 0 : now + STAGE_BYTES;
        }
        add_wide(total, y);
    }
    store_wide(b, total, b.row_block * (WARPS / 2) + warp() / 2, token_tile);
}
