/* A warp's tile of integer weights, in registers, and its product with tiles of int8 activations. */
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

    /* `totals` is the scale and the sum of codes for each of the lane's two tokens. */
    static __device__ __forceinline__ void add_group(tile_sums &y, const int (&dots)[2][4], const float (&scales)[4],
                                                     float zero, float4 totals)
    {
        UNROLL
        for (int i = 0; i < 8; i++) {
            float scale = i % 2 ? totals.z : totals.x, sum = i % 2 ? totals.w : totals.y;
            float exact = (float)dots[i / 4][i % 4];
            if (BITS < 8 || zero != 0) exact = fmaf(exact, correction(i / 2), -zero * sum);
            y[i / 4][i % 4] = fmaf(exact * scales[i / 2], scale, y[i / 4][i % 4]);
        }
    }

    /* Adds a group of 32 columns. */
    __device__ __forceinline__ void multiply_step(tile_sums &y, int step, uint2 codes, const float (&scales)[4],
                                                  float zero, float4 totals) const
    {
        const uint4 a[2][1] = {{fragment(0, step)}, {fragment(1, step)}};
        const uint2 b[1] = {codes};
        int dots[2][4] = {};
        mma_int8<BITS == 8>(dots, a, b);
        add_group(y, dots, scales, zero, totals);
    }
};

DEVICE uint2 step_codes(const uint8_t *operand, int step)
{
    uint4 two_steps = load<uint4>(operand + step / 2 * PLANE_BYTES / 2 + 16 * lane());
    return step % 2 ? make_uint2(two_steps.z, two_steps.w) : make_uint2(two_steps.x, two_steps.y);
}

DEVICE float4 step_totals(const uint8_t *operand, int step)
{
    return load<float4>(operand + PLANE_BYTES + (1 + step) * TOTALS_BYTES + 16 * member());
}

DEVICE void unpack_f16(float (&to)[4], uint2 words)
{
    UNROLL
    for (int i = 0; i < 4; i++)
        to[i] = from_f16((uint16_t)((i < 2 ? words.x : words.y) >> i % 2 * 16));
}

/* 2 bits in groups of 128, with F16 scales and no offsets. */
struct ternary_tile : tile_codes<2> {
    enum { RUN = CHUNK_TILES };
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
    __device__ __forceinline__ void add_dots(int (&dots)[2][4], const uint8_t *codes, uint32_t apart) const
    {
        uint4 a[2][4], left = load<uint4>(codes), right = load<uint4>(codes + apart);
        const uint2 b[4] = {make_uint2(left.x, left.y), make_uint2(left.z, left.w), make_uint2(right.x, right.y),
                            make_uint2(right.z, right.w)};
        UNROLL
        for (int i = 0; i < 8; i++)
            a[i / 4][i % 4] = fragment(i / 4, i % 4);
        mma_int8<false>(dots, a, b);
    }

    __device__ __forceinline__ void multiply_by(tile_sums &y, const uint8_t *codes, uint32_t apart, float4 totals) const
    {
        float scales[4];
        unpack_f16(scales, packed_scales);
        int dots[2][4] = {};
        add_dots(dots, codes, apart);
        add_group(y, dots, scales, 1, totals);
    }

    template <int N>
    __device__ __forceinline__ void multiply(tile_sums (&y)[N], const matrix &, const uint8_t *, const uint8_t *x) const
    {
        UNROLL
        for (int n = 0; n < N; n++, x += OPERAND_TILE_BYTES)
            multiply_by(y[n], x + 16 * lane(), PLANE_BYTES / 2, load<float4>(x + PLANE_BYTES + 16 * member()));
    }
};

/* 4 or 8 bits in groups of 32, with F16 scales and no offsets: Q4_0 and Q8_0. It gives the bits of a general_tile, but
 * has no branch among its loads. */
template <int BITS> struct simple_tile : tile_codes<BITS> {
    enum { RUN = 1, CODE_BYTES = BITS / 2 * PLANE_BYTES };
    uint2 packed_scales[4];

    static __device__ __forceinline__ uint32_t bytes(const matrix &)
    {
        return CODE_BYTES + 4 * 2 * TILE_ROWS;
    }

    __device__ __forceinline__ void begin(const matrix &, const uint8_t *tile, bool shared)
    {
        this->fetch_codes(tile, shared);
        UNROLL
        for (int step = 0; step < 4; step++)
            packed_scales[step] = fetch<uint2>(tile + CODE_BYTES + step * 2 * TILE_ROWS + 8 * quad());
    }

    template <int N>
    __device__ __forceinline__ void multiply(tile_sums (&y)[N], const matrix &, const uint8_t *, const uint8_t *x) const
    {
        UNROLL
        for (int i = 0; i < 4 * N; i++) {
            const uint8_t *operand = x + i % N * OPERAND_TILE_BYTES;
            float scales[4];
            unpack_f16(scales, packed_scales[i / N]);
            this->multiply_step(y[i % N], i / N, step_codes(operand, i / N), scales, BITS == 8 ? 0 : 8,
                                step_totals(operand, i / N));
        }
    }
};

/* Any integer encoding, scaled every 32 columns, or every 16. */
template <int BITS> struct general_tile : tile_codes<BITS> {
    enum { RUN = 1 };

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
                    const uint8_t *operand = x + n * OPERAND_TILE_BYTES;
                    uint2 codes = step_codes(operand, step);
                    if (parts == 2) codes = part ? make_uint2(0, codes.y) : make_uint2(codes.x, 0);
                    float4 totals = step_totals(operand, step);
                    this->multiply_step(y[n], step, codes, scales, zero_code(m, BITS), totals);
                    UNROLL
                    for (int i = 0; i < 8; i++)
                        y[n][i / 4][i % 4] =
                            fmaf(offsets[i / 2], i % 2 ? totals.z * totals.w : totals.x * totals.y, y[n][i / 4][i % 4]);
                }
            }
        }
    }
};

/* Calls `work` with an empty tile of the kind that the matrix takes, outside the ternary kernels. */
template <typename WORK> DEVICE void with_tile_of(const matrix &m, WORK work)
{
    bool simple = m.group == 32 && m.scale_type == SPRIG_F16 && !m.has_offset;
    if (m.type == SPRIG_INT2) return work(general_tile<2>{});
    if (m.type == SPRIG_INT4) return simple ? work(simple_tile<4>{}) : work(general_tile<4>{});
    return simple ? work(simple_tile<8>{}) : work(general_tile<8>{});
}

/* A run of tiles, all of whose loads start before one is needed. */
template <typename TILE> struct tile_run {
    TILE tiles[TILE::RUN];
    const uint8_t *weights;

    /* A short run is filled up with scales of zero, since a branch would hold back the operand's loads. */
    __device__ __forceinline__ void begin(const matrix &m, uint32_t row_tile, uint32_t run)
    {
        uint32_t first = run * TILE::RUN;
        weights = m.tiles + ((size_t)row_tile * m.tiles_across + first) * TILE::bytes(m);
        tiles[0].begin(m, weights, false);
        if constexpr (TILE::RUN > 1) {
            UNROLL
            for (uint32_t i = 1; i < TILE::RUN; i++) {
                tiles[i].packed_scales = make_uint2(0, 0);
                if (first + i < m.tiles_across) tiles[i].begin(m, weights + i * TILE::bytes(m), false);
            }
        }
    }
};
