/* Ops that work on each row alone. blockIdx.y is the row. */
#pragma once

#include "chunk.cuh"

DEVICE void fetch_integer_weights(float *x, const matrix &m, uint32_t row, uint32_t at)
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

KERNEL(embed, embed_args, MOST_THREADS_IN_BLOCK, 1)
{
    SHARED(float4, room, [MOST_THREADS_IN_BLOCK]);
    await_inputs();
    if (blockIdx.y >= rows_now(a.rows)) return;
    const matrix &m = a.table;
    const row_chunk c = chunk_of_this_warp(m.columns);
    uint32_t row = (uint32_t)min(max(load<int32_t>(a.tokens + blockIdx.y), 0), (int)m.rows - 1), signs[CHUNK_TILES];
    chunk_values x = {};
    fetch_signs(signs, a.signs, c);
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++) {
        uint32_t at = c.column(t);
        if (at < m.columns && m.type <= SPRIG_BF16) fetch_floats(x + 4 * t, m.type, float_weight(m, row, at));
        if (at < m.columns && m.type > SPRIG_BF16) fetch_integer_weights(x + 4 * t, m, row, at);
    }
    hadamard(x, a.hadamard, c, room);
    apply_signs(x, signs);
    store_chunk<false>(a.out, c, x);
}

KERNEL(join, join_args, COPY_THREADS, 1)
{
    uint32_t at = blockIdx.x * COPY_THREADS + threadIdx.x, width = a.first_width + a.second_width;
    size_t row = blockIdx.y;
    await_inputs();
    if (row >= rows_now(a.rows) || at >= width) return;
    a.out[row * width + at] =
        at < a.first_width ? a.first[row * a.first_width + at] : a.second[row * a.second_width + at - a.first_width];
}

KERNEL(gather, gather_args, COPY_THREADS, 1)
{
    uint32_t at = blockIdx.x * COPY_THREADS + threadIdx.x;
    await_inputs();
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
    await_inputs();
    _Pragma("unroll 8") for (uint32_t at = 16 * threadIdx.x; at < a.block_bytes; at += 16 * COPY_THREADS)
    {
        uint4 v = load_streaming(from + at);
        seen |= v.x | v.y | v.z | v.w;
    }
    if (seen) *a.sink = seen;
}
