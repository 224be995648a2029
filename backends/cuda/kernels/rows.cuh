/* Ops that work on each row alone. blockIdx.y is the row; in embed, as in prepare, a thread holds four values of it. */
#pragma once

#include "common.cuh"

enum { MOST_ROW_THREADS = SPRIG_MAX_HADAMARD / 4 };

DEVICE uint32_t first_column()
{
    return 4 * (blockIdx.x * blockDim.x + threadIdx.x);
}

template <bool ALIGNED> DEVICE void store_four(float *row, uint32_t at, uint32_t width, const float (&x)[4])
{
    if (ALIGNED && at < width) store(row + at, pack(x));
    UNROLL
    for (uint32_t i = 0; i < 4; i++)
        if (!ALIGNED && at + i < width) row[at + i] = x[i];
}

DEVICE uint32_t fetch_signs(const int8_t *signs, uint32_t at, uint32_t width)
{
    return signs && at < width ? fetch<uint32_t>(signs + at) : 0;
}

DEVICE void apply_signs(float (&x)[4], uint32_t signs)
{
    UNROLL
    for (int i = 0; i < 4; i++)
        if (signs >> 8 * i & 0x80) x[i] = -x[i];
}

DEVICE void butterfly(float &a, float &b)
{
    float sum = a + b;
    b = a - b;
    a = sum;
}

/* Strides 1 and 2 are within a thread and those up to 64 within a warp. The rest go through shared memory, three to
 * a round. */
DEVICE void hadamard(float (&x)[4], uint32_t block, float4 *exchange)
{
    if (block < 2) return;
    butterfly(x[0], x[1]);
    butterfly(x[2], x[3]);
    if (block > 2) {
        butterfly(x[0], x[2]);
        butterfly(x[1], x[3]);
    }
    uint32_t threads = block / 4;
    for (uint32_t mask = 1; mask < min(threads, (uint32_t)WARP); mask *= 2) {
        float theirs[4], sign = lane() & mask ? -1.0F : 1.0F;
        shuffle_xor(theirs, x, mask);
        UNROLL
        for (int i = 0; i < 4; i++)
            x[i] = fmaf(x[i], sign, theirs[i]);
    }
    for (uint32_t stride = WARP; stride < threads; stride *= 8) {
        uint32_t end = min(8 * stride, threads), mine = threadIdx.x & (end - stride);
        __syncthreads();
        exchange[threadIdx.x] = pack(x);
        __syncthreads();
        x[0] = x[1] = x[2] = x[3] = 0;
        for (uint32_t other = 0; other < end; other += stride) {
            float theirs[4], sign = __popc(mine & other) & 1 ? -1.0F : 1.0F;
            unpack(theirs, exchange[threadIdx.x - mine + other]);
            UNROLL
            for (int i = 0; i < 4; i++)
                x[i] = fmaf(theirs[i], sign, x[i]);
        }
    }
    float scale = rsqrtf((float)block);
    UNROLL
    for (int i = 0; i < 4; i++)
        x[i] *= scale;
}

DEVICE void fetch_integer_weights(float (&x)[4], const matrix &m, uint32_t row, uint32_t at)
{
    const uint8_t *tile = m.tiles + ((size_t)(row / TILE_ROWS) * m.tiles_across + at / TILE_COLUMNS) * m.tile_bytes;
    uint32_t bits = 2U << (m.type - SPRIG_INT2), field = row % TILE_ROWS / 8 * bits, column = at % TILE_COLUMNS;
    uint32_t codes = fetch<uint32_t>(tile + field / 8 * PLANE_BYTES + plane_offset(row % 8, column)) >> field % 8;
    uint32_t size = float_size(m.scale_type);
    const uint8_t *scales = tile + scales_offset(m, bits, column) + scale_index(row % 8) * size;
    float factors[2] = {0, 0};
    UNROLL
    for (uint32_t plane = 0; plane < 2; plane++) {
        float four[4] = {0, 0, 0, 0};
        if (plane <= m.has_offset) fetch_floats(four, m.scale_type, scales + plane * TILE_ROWS * size);
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            if (i == row % TILE_ROWS / 8) factors[plane] = four[i];
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        int code = bits == 8 ? (int8_t)(codes >> 8 * i) : (int)(codes >> 8 * i & ((1U << bits) - 1));
        x[i] = factors[0] * ((float)code - zero_code(m, bits)) + factors[1];
    }
}

KERNEL(embed, embed_args, MOST_ROW_THREADS, 1)
{
    SHARED(float4, room, [MOST_ROW_THREADS]);
    if (blockIdx.y >= rows_now(a.rows)) return;
    const matrix &m = a.table;
    uint32_t at = first_column(), row = (uint32_t)min(max(fetch<int32_t>(a.tokens + blockIdx.y), 0), (int)m.rows - 1);
    float x[4] = {0, 0, 0, 0};
    uint32_t signs = fetch_signs(a.signs, at, m.columns);
    if (at < m.columns && m.type <= SPRIG_BF16) fetch_floats(x, m.type, float_weight(m, row, at));
    if (at < m.columns && m.type > SPRIG_BF16) fetch_integer_weights(x, m, row, at);
    hadamard(x, a.hadamard, room);
    apply_signs(x, signs);
    store_four<false>(a.out + (size_t)blockIdx.y * m.columns, at, m.columns, x);
}

KERNEL(join, join_args, COPY_THREADS, 1)
{
    uint32_t at = blockIdx.x * COPY_THREADS + threadIdx.x, width = a.first_width + a.second_width;
    size_t row = blockIdx.y;
    if (row >= rows_now(a.rows) || at >= width) return;
    a.out[row * width + at] =
        at < a.first_width ? a.first[row * a.first_width + at] : a.second[row * a.second_width + at - a.first_width];
}

KERNEL(gather, gather_args, COPY_THREADS, 1)
{
    uint32_t at = blockIdx.x * COPY_THREADS + threadIdx.x;
    for (uint32_t i = 0; i < a.pass.most_segments && at < a.width; i++) {
        const pass_segment &s = a.pass.segments[i];
        uint32_t output = blockIdx.y - s.first_output;
        if (output >= s.outputs) continue;
        size_t row = s.first_row + s.rows - s.outputs + output;
        a.out[(size_t)blockIdx.y * a.width + at] = a.in[row * a.width + at];
        return;
    }
}

/* Reads memory as the matmuls do and nothing more, to measure the rate. */
KERNEL(read_through, read_args, COPY_THREADS, 1)
{
    const uint8_t *from = a.from + (size_t)blockIdx.x * a.block_bytes;
    uint32_t seen = 0;
    _Pragma("unroll 8") for (uint32_t at = 16 * threadIdx.x; at < a.block_bytes; at += 16 * COPY_THREADS)
    {
        uint4 v = load_streaming(from + at);
        seen |= v.x | v.y | v.z | v.w;
    }
    if (seen) *a.sink = seen;
}
