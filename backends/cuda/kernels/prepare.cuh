/* Everything between one matmul and the next. No result depends on how a row's chunks are dealt to blocks. */
#pragma once

#include "chunk.cuh"

struct chunk_constants {
    chunk_values gains; /* Not for NORM_OF_ANY_RUN. */
    uint32_t signs[CHUNK_TILES];
};

template <bool ALIGNED> DEVICE void fetch_constants(chunk_constants &to, const prepare_args &a, row_chunk c)
{
    fetch_signs(to.signs, a.signs, c);
    bool has_gains = ALIGNED && (a.norm_kind == NORM_OF_TILES || a.norm_kind == NORM_OF_ROW);
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++) {
        const float *from = a.gains + (a.norm_kind == NORM_OF_ROW ? c.column(t) : 4 * lane());
        unpack(to.gains + 4 * t, has_gains && c.column(t) < c.width ? fetch<float4>(from) : make_float4(0, 0, 0, 0));
    }
}

DEVICE float norm_scale(const prepare_args &a, float squares)
{
    return rsqrtf(fmaf(squares, a.norm_share, a.epsilon));
}

DEVICE void normalise_tiles(chunk_values &x, const prepare_args &a, row_chunk c, const chunk_values &gains)
{
    float squares[CHUNK_TILES] = {};
    UNROLL
    for (int i = 0; i < LANE_VALUES; i++)
        squares[i / 4] = fmaf(x[i], x[i], squares[i / 4]);
    sum_across<WARP>(squares);
    float scales[CHUNK_TILES];
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++) /* Past the row's end, zeros stay zero even with no epsilon. */
        scales[t] = norm_scale(a, c.column(t) < c.width ? squares[t] : 1);
    UNROLL
    for (int i = 0; i < LANE_VALUES; i++)
        x[i] = gains[i] * x[i] * scales[i / 4];
}

/* Neighbouring warps of this block hold the whole row. A barrier must come between two calls. */
DEVICE void normalise_row(chunk_values &x, const prepare_args &a, row_chunk c, const chunk_values &gains)
{
    SHARED(float, squares, [MOST_WARPS]);
    if (!c.is_idle()) {
        float sum = sum_across<WARP>(lane_dot(x, x));
        if (lane() == 0) squares[warp()] = sum;
    }
    __syncthreads();
    if (c.is_idle()) return;
    float total = 0;
    UNROLL
    for (uint32_t i = 0; i < MOST_WARPS; i++)
        total += i * CHUNK_COLUMNS < c.width ? squares[warp() - c.start / CHUNK_COLUMNS + i] : 0;
    float scale = norm_scale(a, total);
    UNROLL
    for (int i = 0; i < LANE_VALUES; i++)
        x[i] = gains[i] * x[i] * scale;
}

DEVICE float squares_of_run(const prepare_args &a, row_chunk c, uint32_t first)
{
    constexpr int IN_FLIGHT = 8;
    const float *in = c.row_in(a.in) + first + lane(),
                *residual = a.residual ? c.row_in(a.residual) + first + lane() : in;
    float squares = 0;
    NO_UNROLL
    for (int at = 0; at < (int)a.norm_width; at += IN_FLIGHT * WARP) {
        int left = (int)(a.norm_width - lane()) - at, residuals_left = a.residual ? left : 0;
        UNROLL
        for (int i = 0; i < IN_FLIGHT * WARP; i += WARP) {
            float sum =
                (i < left ? load<float>(in + at + i) : 0) + (i < residuals_left ? load<float>(residual + at + i) : 0);
            squares = fmaf(sum, sum, squares);
        }
    }
    return sum_across<WARP>(squares);
}

/* A warp sums every run that it touches for itself. */
DEVICE void normalise_any_runs(chunk_values &x, const prepare_args &a, row_chunk c)
{
    uint32_t end = min(c.start + CHUNK_COLUMNS, c.width);
    NO_UNROLL
    for (uint32_t first = c.start / a.norm_width * a.norm_width; first < end; first += a.norm_width) {
        float scale = norm_scale(a, squares_of_run(a, c, first));
        UNROLL
        for (int i = 0; i < LANE_VALUES; i++)
            if (uint32_t at = c.column(i / 4) + i % 4 - first; at < a.norm_width)
                x[i] = fetch<float>(a.gains + at) * x[i] * scale;
    }
}

/* Up to `plain`, which it leaves in x. Where several blocks do the same work, only one `stores`. */
template <bool ALIGNED>
DEVICE void prepare_plain(chunk_values &x, const prepare_args &a, row_chunk c, const chunk_values &gains, bool stores)
{
    chunk_values other = {}; /* The residual and then the gate, since there are seldom both. */
    if (!c.is_idle()) {
        load_chunk<ALIGNED>(x, a.in, c);
        if (a.residual || a.gate) load_chunk<ALIGNED>(other, a.residual ? a.residual : a.gate, c);
        if (a.residual) {
            UNROLL
            for (int i = 0; i < LANE_VALUES; i++)
                x[i] += other[i];
            if (a.gate) load_chunk<ALIGNED>(other, a.gate, c);
        }
        if (a.sum && stores) store_chunk<ALIGNED>(a.sum, c, x);
    }
    if (ALIGNED && a.norm_kind == NORM_OF_ROW) normalise_row(x, a, c, gains);
    if (c.is_idle()) return;
    if (ALIGNED && a.norm_kind == NORM_OF_TILES) normalise_tiles(x, a, c, gains);
    if (a.norm_kind == NORM_OF_ANY_RUN) normalise_any_runs(x, a, c);
    if (a.gate) {
        UNROLL
        for (int i = 0; i < LANE_VALUES; i++)
            x[i] *= sigmoid(other[i]) * (a.gate_kind == SPRIG_GATE_SILU ? other[i] : 1);
    }
    if (a.plain && stores) store_chunk<ALIGNED>(a.plain, c, x);
}

/* A lane's four codes in each tile, their scale and their sum. */
struct quantised_chunk {
    uint32_t codes[CHUNK_TILES];
    float scales[CHUNK_TILES];
    int sums[CHUNK_TILES];
};

/* Magnitudes are compared by their bits, so that a value that is not finite shows in the scale and in the product. */
DEVICE void find_largest(float (&largest)[CHUNK_TILES], const chunk_values &x, uint32_t group)
{
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++) {
        uint32_t bits = 0;
        UNROLL
        for (int i = 0; i < 4; i++)
            bits = max(bits, __float_as_uint(x[4 * t + i]) & 0x7fffffffU);
        largest[t] = __uint_as_float(group == TILE_COLUMNS ? max_over_warp(bits) : bits);
    }
    NO_UNROLL
    for (uint32_t mask = 1; group < TILE_COLUMNS && mask < group / 4; mask *= 2) {
        float theirs[CHUNK_TILES];
        shuffle_xor(theirs, largest, mask);
        UNROLL
        for (int t = 0; t < CHUNK_TILES; t++)
            largest[t] = __uint_as_float(max(__float_as_uint(largest[t]), __float_as_uint(theirs[t])));
    }
}

DEVICE quantised_chunk quantise_chunk(const chunk_values &x, uint32_t group)
{
    float largest[CHUNK_TILES];
    find_largest(largest, x, group);
    quantised_chunk q;
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++) {
        uint32_t codes[4];
        float factor = quantising_factor(largest[t]);
        UNROLL
        for (int i = 0; i < 4; i++)
            codes[i] = nearest_code(x[4 * t + i] * factor);
        q.codes[t] = __byte_perm(__byte_perm(codes[0], codes[1], 0x40), __byte_perm(codes[2], codes[3], 0x40), 0x5410);
        q.scales[t] = quantised_scale(largest[t]);
        q.sums[t] = (int16_t)(codes[0] + codes[1] + codes[2] + codes[3]);
    }
    return q;
}

DEVICE void store_quantised(const chunk_values &x, const prepare_args &a, row_chunk c)
{
    quantised_chunk q = quantise_chunk(x, a.group);
    float sums[CHUNK_TILES], sums_of_32[CHUNK_TILES];
    UNROLL
    for (int t = 0; t < CHUNK_TILES; t++)
        sums[t] = (float)sum_over_warp(q.sums[t]), sums_of_32[t] = (float)q.sums[t];
    sum_across<8>(sums_of_32);
    uint32_t tiles_across = operand_tiles_across(c.width), first = c.start / TILE_COLUMNS;
    uint32_t token = c.row % TILE_TOKENS;
    uint8_t *tile =
        static_cast<uint8_t *>(a.operand) + ((size_t)(c.row / TILE_TOKENS) * tiles_across + first) * OPERAND_TILE_BYTES;
    UNROLL
    for (uint32_t t = 0; t < CHUNK_TILES; t++, tile += OPERAND_TILE_BYTES) {
        store(tile + plane_offset(token, 4 * lane()), q.codes[t]);
        uint8_t *totals = tile + PLANE_BYTES + 8 * token;
        if (lane() % 8 == 0) store(totals + (1 + lane() / 8) * TOTALS_BYTES, make_float2(q.scales[t], sums_of_32[t]));
        if (lane() == 0) store(totals, make_float2(q.scales[t], sums[t]));
    }
}

/* Blocks past the end of a row only prefetch. */
template <bool ALIGNED> DEVICE void prepare_row(const prepare_args &a)
{
    SHARED(float4, room, [MOST_THREADS_IN_BLOCK]);
    const row_chunk c = chunk_of_this_warp(a.width);
    bool is_spare = blockIdx.x * warps() * CHUNK_COLUMNS >= a.width, has_row = blockIdx.y < rows_now(a.rows);
    if (is_spare) {
        uint32_t working = divide_up(a.width, warps() * CHUNK_COLUMNS), spare = gridDim.x - working;
        prefetch_upcoming(a.upcoming, blockIdx.y * spare + blockIdx.x - working, gridDim.y * spare);
    }
    chunk_constants constants;
    fetch_constants<ALIGNED>(constants, a, c);
    await_inputs();
    if (is_spare || !has_row) return;
    chunk_values x = {};
    prepare_plain<ALIGNED>(x, a, c, constants.gains, true);
    if (!a.operand) return;
    apply_signs(x, constants.signs);
    hadamard(x, a.hadamard, c, room);
    if (c.is_idle()) return;
    if (a.group)
        store_quantised(x, a, c);
    else
        store_chunk<ALIGNED>(static_cast<float *>(a.operand), c, x);
}

KERNEL(prepare, prepare_args, MOST_THREADS_IN_BLOCK, 1)
{
    prepare_row<true>(a);
}

KERNEL(prepare_unaligned, prepare_args, MOST_THREADS_IN_BLOCK, 1)
{
    prepare_row<false>(a);
}
