/* Integer weights by int8 activations. Each family has a kernel for a few tokens and a wide one for many, and both
 * get their bits from the same `multiply`. */
#pragma once

#include "matmul.cuh"

/* A lane's share of a tile's codes: two loads from each plane. */
template <int BITS> struct tile_codes {
    uint4 halves[BITS];

    /* `shared` if another warp of the block wants the same tile from L1. */
    __device__ __forceinline__ void fetch_codes(const uint8_t *tile, bool shared)
    {
        UNROLL
        for (int i = 0; i < BITS; i++) {
            const uint8_t *from = tile + i * PLANE_BYTES / 2 + 16 * lane();
            halves[i] = shared ? fetch<uint4>(from) : load_streaming(from);
        }
    }

    /* Fields are masked where they lie, so the sums of row quad + 8 * p come out too large by 1 / correction(p). */
    static __device__ __forceinline__ float correction(int p)
    {
        return 1.0F / (float)(1 << p * BITS % 8);
    }

    /* The A fragment for rows 16 * m and on, and columns 32 * step and on. */
    __device__ __forceinline__ uint4 fragment(int m, int step) const
    {
        uint32_t words[2][2];
        UNROLL
        for (int i = 0; i < 2; i++) {
            int field = (2 * m + i) * BITS;
            uint32_t mask = ((1U << BITS) - 1) * 0x01010101U << field % 8;
            uint4 half = halves[field / 8 * 2 + step / 2];
            words[i][0] = (step % 2 ? half.z : half.x) & mask;
            words[i][1] = (step % 2 ? half.w : half.y) & mask;
        }
        return make_uint4(words[0][0], words[1][0], words[0][1], words[1][1]);
    }
};

/* Adds one group. `totals` is the scale and the sum of codes for each of the lane's two tokens. */
template <int BITS>
DEVICE void add_group(tile_sums &y, const int (&dots)[2][4], const float (&scales)[4], float zero, float4 totals)
{
    UNROLL
    for (int i = 0; i < 8; i++) {
        float scale = i % 2 ? totals.z : totals.x, sum = i % 2 ? totals.w : totals.y;
        float exact = fmaf((float)dots[i / 4][i % 4], tile_codes<BITS>::correction(i / 2), -zero * sum);
        y[i / 4][i % 4] = fmaf(exact, scale * scales[i / 2], y[i / 4][i % 4]);
    }
}

/* 2 bits in groups of 128, with F16 scales and no offsets. */
struct ternary_tile : tile_codes<2> {
    enum { IN_FLIGHT = 4, OPERAND_BYTES = PLANE_BYTES + TOTALS_BYTES, OPERAND_STEP = OPERAND_TILE_BYTES };
    uint2 packed_scales;

    static __device__ __forceinline__ uint32_t bytes(const matrix &)
    {
        return TERNARY_TILE_BYTES;
    }

    __device__ __forceinline__ void begin(const matrix &, const uint8_t *tile, bool shared)
    {
        fetch_codes(tile, shared);
        packed_scales = fetch<uint2>(tile + PLANE_BYTES + 8 * quad());
    }

    /* A lane's codes are at `codes` and `apart` bytes further. */
    __device__ __forceinline__ void multiply_by(tile_sums &y, const uint8_t *codes, uint32_t apart, float4 totals) const
    {
        const float scales[4] = {from_f16((uint16_t)packed_scales.x), from_f16((uint16_t)(packed_scales.x >> 16)),
                                 from_f16((uint16_t)packed_scales.y), from_f16((uint16_t)(packed_scales.y >> 16))};
        uint4 a[2][4], left = load<uint4>(codes), right = load<uint4>(codes + apart);
        const uint2 b[4] = {make_uint2(left.x, left.y), make_uint2(left.z, left.w), make_uint2(right.x, right.y),
                            make_uint2(right.z, right.w)};
        UNROLL
        for (int i = 0; i < 8; i++)
            a[i / 4][i % 4] = fragment(i / 4, i % 4);
        int dots[2][4] = {};
        mma_int8<false>(dots, a, b);
        add_group<2>(y, dots, scales, 1, totals);
    }

    /* By N operand tiles that are OPERAND_BYTES apart. */
    template <int N>
    __device__ __forceinline__ void multiply(tile_sums (&y)[N], const matrix &, const uint8_t *, const uint8_t *x) const
    {
        UNROLL
        for (int n = 0; n < N; n++, x += OPERAND_BYTES)
            multiply_by(y[n], x + 16 * lane(), PLANE_BYTES / 2, load<float4>(x + PLANE_BYTES + 16 * member()));
    }
};

/* Any integer encoding, scaled every 32 columns, or every 16. */
template <int BITS> struct general_tile : tile_codes<BITS> {
    enum { IN_FLIGHT = 1, OPERAND_BYTES = OPERAND_TILE_BYTES, OPERAND_STEP = OPERAND_TILE_BYTES };

    static __device__ __forceinline__ uint32_t bytes(const matrix &m)
    {
        return m.tile_bytes;
    }

    __device__ __forceinline__ void begin(const matrix &m, const uint8_t *tile, bool shared)
    {
        this->fetch_codes(tile, shared);
        uint32_t sector = BITS / 2 * PLANE_BYTES + 32 * lane();
        if (sector < m.tile_bytes) prefetch_l2(tile + sector);
    }

    template <int N>
    __device__ __forceinline__ void multiply(tile_sums (&y)[N], const matrix &m, const uint8_t *tile,
                                             const uint8_t *x) const
    {
        uint32_t parts = BITS == 8 && m.group == 16 ? 2 : 1, size = float_size(m.scale_type);
        UNROLL
        for (int step = 0; step < 4; step++) {
            NO_UNROLL
            for (uint32_t part = 0; part < parts; part++) {
                const uint8_t *at = tile + scales_offset(m, BITS, 32 * step + 16 * part) + scale_index(quad()) * size;
                float scales[4], offsets[4] = {0, 0, 0, 0};
                fetch_floats(scales, m.scale_type, at);
                if (m.has_offset) fetch_floats(offsets, m.scale_type, at + TILE_ROWS * size);
                UNROLL
                for (int n = 0; n < N; n++) {
                    const uint8_t *operand = x + n * OPERAND_BYTES;
                    const uint4 a[2][1] = {{this->fragment(0, step)}, {this->fragment(1, step)}};
                    uint2 b[1] = {load<uint2>(operand + plane_offset(0, 32 * step) + 16 * lane())};
                    if (parts == 2) b[0] = part ? make_uint2(0, b[0].y) : make_uint2(b[0].x, 0);
                    float4 totals = load<float4>(operand + PLANE_BYTES + (1 + step) * TOTALS_BYTES + 16 * member());
                    int dots[2][4] = {};
                    mma_int8<BITS == 8>(dots, a, b);
                    add_group<BITS>(y[n], dots, scales, zero_code(m, BITS), totals);
                    UNROLL
                    for (int i = 0; i < 8; i++)
                        y[n][i / 4][i % 4] =
                            fmaf(offsets[i / 2], i % 2 ? totals.z * totals.w : totals.x * totals.y, y[n][i / 4][i % 4]);
                }
            }
        }
    }
};

DEVICE const uint8_t *operand_tiles(const matmul_args &a, const matmul_block &b)
{
    return static_cast<const uint8_t *>(a.in) +
           (size_t)(b.first_token / TILE_TOKENS) * b.is.weights.tiles_across * OPERAND_TILE_BYTES;
}

/* Takes tiles COUNT at a time while there are that many left, and starts all their loads before it needs one. */
template <typename TILE, int COUNT>
DEVICE void multiply_runs(tile_sums (&y)[1], const matrix &m, const uint8_t *&weights, const uint8_t *&x, int &left)
{
    NO_UNROLL
    for (; left >= COUNT; left -= COUNT, weights += COUNT * TILE::bytes(m), x += COUNT * TILE::OPERAND_STEP) {
        TILE tiles[COUNT];
        UNROLL
        for (int i = 0; i < COUNT; i++)
            tiles[i].begin(m, weights + i * TILE::bytes(m), false);
        UNROLL
        for (int i = 0; i < COUNT; i++)
            tiles[i].multiply(y, m, weights + i * TILE::bytes(m), x + i * TILE::OPERAND_STEP);
    }
}

struct tile_run {
    const uint8_t *weights;
    uint32_t first, count;
};

template <typename TILE> DEVICE tile_run find_slice(const matrix &m, uint32_t row_tile, uint32_t slice)
{
    uint32_t first = min(slice * slice_tiles(m), m.tiles_across);
    return {m.tiles + ((size_t)row_tile * m.tiles_across + first) * TILE::bytes(m), first,
            min(slice_tiles(m), m.tiles_across - first)};
}

template <typename TILE> DEVICE void multiply_run(tile_sums (&y)[1], const matrix &m, tile_run run, const uint8_t *x)
{
    int left = (int)run.count;
    x += run.first * TILE::OPERAND_STEP;
    multiply_runs<TILE, TILE::IN_FLIGHT>(y, m, run.weights, x, left);
    if (TILE::IN_FLIGHT > 1) multiply_runs<TILE, 1>(y, m, run.weights, x, left);
}

/* A block takes one tile of rows and one of tokens, with a warp for each slice. Nothing passes through shared memory
 * before the end. */
template <typename TILE> DEVICE void multiply_slice(tile_sums (&y)[1], const matmul_args &a, const matmul_block &b)
{
    multiply_run<TILE>(y, b.is.weights, find_slice<TILE>(b.is.weights, b.row_block, warp()), operand_tiles(a, b));
}

KERNEL(matmul_ternary, matmul_args, SLICE_THREADS, 4)
{
    matmul_block b = find_block(a, TILE_TOKENS);
    if (!b.tokens) return;
    tile_sums y[1] = {};
    multiply_slice<ternary_tile>(y, a, b);
    store_slices(y, b);
}

KERNEL(matmul_integer, matmul_args, SLICE_THREADS, 4)
{
    matmul_block b = find_block(a, TILE_TOKENS);
    if (!b.tokens) return;
    tile_sums y[1] = {};
    switch (b.is.weights.type) {
    case SPRIG_INT2: multiply_slice<general_tile<2>>(y, a, b); break;
    case SPRIG_INT4: multiply_slice<general_tile<4>>(y, a, b); break;
    default: multiply_slice<general_tile<8>>(y, a, b); break;
    }
    store_slices(y, b);
}

enum { STAGED_TILES = WIDE_TOKENS / TILE_TOKENS, WARP_TILES = STAGED_TILES / 2, WIDE_THREADS = 8 * WARP };

template <int BYTES> DEVICE void stage_operand(uint8_t *to, const uint8_t *from, uint32_t tiles_across)
{
    NO_UNROLL
    for (uint32_t tile = warp(); tile < STAGED_TILES; tile += blockDim.x / WARP) {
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
    uint32_t row_tile = b.row_block * (blockDim.x / (2 * WARP)) + warp() / 2, token_tile = warp() % 2 * WARP_TILES;
    bool busy = row_tile * TILE_ROWS < m.rows && token_tile * TILE_TOKENS < b.tokens;
    const uint8_t *weights = m.tiles + (size_t)(busy ? row_tile : 0) * m.tiles_across * TILE::bytes(m);
    const uint8_t *x = operand_tiles(a, b);
    tile_sums total[WARP_TILES] = {};
    TILE next;
    stage_operand<TILE::OPERAND_BYTES>(stages, x, m.tiles_across);
    next.begin(m, weights, true);
    NO_UNROLL
    for (uint32_t at = 0; at < m.tiles_across;) {
        tile_sums y[WARP_TILES] = {};
        NO_UNROLL
        for (uint32_t end = min(at + slice_tiles(m), m.tiles_across); at < end; at++, weights += TILE::bytes(m)) {
            TILE tile = next;
            copy_async_wait();
            __syncthreads();
            if (at + 1 < m.tiles_across) {
                stage_operand<TILE::OPERAND_BYTES>(stages + (at + 1) % 2 * STAGE_BYTES,
                                                   x + (at + 1) * OPERAND_TILE_BYTES, m.tiles_across);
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
    matmul_block b = find_block(a, WIDE_TOKENS);
    if (b.tokens) multiply_wide<ternary_tile>(a, b, stages);
}

KERNEL(matmul_integer_wide, matmul_args, WIDE_THREADS, 1)
{
    SHARED(uint8_t, stages, [2 * STAGED_TILES * OPERAND_TILE_BYTES]);
    matmul_block b = find_block(a, WIDE_TOKENS);
    if (!b.tokens) return;
    switch (b.is.weights.type) {
    case SPRIG_INT2: multiply_wide<general_tile<2>>(a, b, stages); break;
    case SPRIG_INT4: multiply_wide<general_tile<4>>(a, b, stages); break;
    default: multiply_wide<general_tile<8>>(a, b, stages); break;
    }
}
