/* 2, 4 and 8-bit weights times int8 activations. */
#include "level.h"

/* A block's sums stay in registers: at most VECTORS x TOKENS of them, or MOST_VECTORS for a lone token. */
#if LANES == 16
enum { VECTORS = 4, TOKENS = 5 + DOT_IS_WIDE };
#elif LANES == 8
enum { VECTORS = 2, TOKENS = 5 };
#else
enum { VECTORS = 4, TOKENS = 2 + 2 * DOT_IS_WIDE };
#endif
enum { MOST_VECTORS = 4, MOST_TOKENS = 6, NARROW_AHEAD = 1024 };

/* Intel's cores shift on a port that the products need. So up to this many tokens, 2-bit tiles go one at a time. */
enum { MOST_UNSHIFTED = LANES == 16 && DOT_IS_WIDE && !ONE_STREAM ? 4 : 0 };

/* What the compiler must know to unroll a block. `step` columns are summed as integers. A `plain` matrix has F16
 * scales, no offsets, and groups of `step`. */
typedef struct variant {
    int bits, step;
    bool plain;
} variant;

/* Tiles `stride` apart from `tile`, and tokens from `token`. */
typedef struct block {
    uint32_t tile, stride, token;
} block;

/* The codes' zero point, times the activations' sum: what the integer sums start from. */
INLINE vi correction(variant k, const group_facts *facts, bool second_half, bool has_offset)
{
    int32_t minus_sum = k.step > 16   ? facts->minus_sum
                        : second_half ? facts->minus_sum - facts->minus_first_sum
                                      : facts->minus_first_sum;
    int zero = has_offset ? 0 : k.bits == 2 ? 1 : 1 << (k.bits - 1);
    return vi_all(minus_sum) * (zero - (k.bits == 8) * DOT_BYTES_BIAS);
}

INLINE void add_unit(variant k, int vectors, int tokens, vi sums[MOST_TOKENS][MOST_VECTORS],
                     const uint8_t *const *tiles, size_t at, const int8_t *codes, size_t stride)
{
    /* Left to itself, the compiler keeps an address on the stack for every field of every token. */
    const int8_t *rows[MOST_TOKENS];
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
        rows[t] = codes + t * stride;
        if (tokens > 1) __asm__("" : "+r"(rows[t]));
    }
    UNROLLED_FOR (int field = 0; field < 8 / k.bits; field++) {
        vi w[MOST_VECTORS];
        /* Each field loads its unit again, as keeping it would cost registers that the sums need. */
        if (tokens > 2) __asm__ volatile("" ::: "memory");
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            w[v] = vi_load(tiles[v / TILE_VECTORS] + at + v % TILE_VECTORS * sizeof(vi));
            if (k.bits < 8) w[v] = (vi)((vu)w[v] >> field * k.bits) & (k.bits == 2 ? 0x03030303 : 0x0f0f0f0f);
        }
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            vi x = four_bytes(rows[t] + 4 * field);
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[t][v] = k.bits == 8 ? dot_bytes(sums[t][v], w[v], x) : dot_small(sums[t][v], w[v], x);
        }
    }
}

/* A lone vector would wait for its own sums. So each field of a unit has one, which also saves shifting it down. */
INLINE void add_lone_units(variant k, int tokens, vi sums[MOST_TOKENS][MOST_VECTORS], const uint8_t *units,
                           const int8_t *codes, size_t stride)
{
    const int fields = 8 / k.bits;
    const uint32_t mask = 0x01010101U * ((1U << k.bits) - 1);
    const int8_t *rows[MOST_TOKENS];
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
        rows[t] = codes + t * stride;
        __asm__("" : "+r"(rows[t]));
        UNROLLED_FOR (int field = 1; field < fields; field++)
            sums[t][field] = vi_all(0);
    }
    UNROLLED_FOR (int u = 0; u < k.step * k.bits / 32; u++) {
        if (!ONE_STREAM) __builtin_prefetch(units + u * UNIT_BYTES + NARROW_AHEAD);
        const vu unit = (vu)vi_load(units + u * UNIT_BYTES);
        UNROLLED_FOR (int field = 0; field < fields; field++)
            UNROLLED_FOR (int t = 0; t < tokens; t++)
                sums[t][field] = dot_bytes_at(sums[t][field], (vi)(unit & mask << field * k.bits),
                                              rows[t] + 4 * (u * fields + field));
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int field = 1; field < fields; field++)
            sums[t][0] += sums[t][field] >> field * k.bits;
}

/* Where the `step` columns from `column` are in each tile. */
typedef struct place {
    size_t column, units, scales, offsets;
    ptrdiff_t ahead;
    uint32_t scale_type;
    bool has_offset, fetches_near;
} place;

/* One stream is prefetched only where the core fetches near: it would disturb a Zen 4's own prefetcher. */
INLINE void fetch_lone_step(const uint8_t *tile, place at, size_t units)
{
    if (!at.fetches_near) return;
    UNROLLED_FOR (size_t u = 0; u < units; u++)
        fetch_line(tile + at.units + u * UNIT_BYTES + NEAR_AHEAD, true);
    fetch_line(tile + at.scales + NEAR_AHEAD, true);
}

INLINE void add_step(variant k, int vectors, int tokens, vf totals[MOST_TOKENS][STREAMS * TILE_VECTORS], size_t first,
                     const uint8_t *const *tiles, place at, const int8_t *codes, const group_facts *facts,
                     size_t columns)
{
    const bool wide = DOT_IS_WIDE || k.bits == 8;
    const size_t facts_stride = columns / (k.step < 32 ? 32 : k.step), units = k.step * k.bits / 32;
    vi sums[MOST_TOKENS][MOST_VECTORS];
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
        vi start = wide ? correction(k, facts + t * facts_stride, at.column & 16, at.has_offset) : vi_all(0);
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[t][v] = vi_apart(start);
    }
    if (vectors == 1 && ONE_STREAM) fetch_lone_step(tiles[0], at, units);
    if (vectors == 1) add_lone_units(k, tokens, sums, tiles[0] + at.units, codes, columns);
#pragma GCC unroll 1
    for (size_t u = 0; u < units && vectors > 1; u++) {
        UNROLLED_FOR (int i = 0; i < vectors / TILE_VECTORS; i++)
            fetch_ahead(tiles, vectors, i, at.units + u * UNIT_BYTES, UNIT_BYTES, at.ahead, false);
        add_unit(k, vectors, tokens, sums, tiles, at.units + u * UNIT_BYTES, codes + u * (32 / k.bits), columns);
    }
    /* Where branches follow that loop, GCC would otherwise copy the sums in each turn of it. */
    if (!k.plain)
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[t][v] = vi_apart(sums[t][v]);
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        const uint8_t *tile = tiles[v / TILE_VECTORS];
        size_t lane = v % TILE_VECTORS * LANES;
        if (!lane && (vectors > 1 || !ONE_STREAM))
            fetch_ahead(tiles, vectors, v / TILE_VECTORS, at.scales, UNIT_BYTES, at.ahead, false);
        vf scale = vf_from_type(at.scale_type, tile + at.scales, lane);
        vf offset = at.has_offset ? vf_from_type(at.scale_type, tile + at.offsets, lane) : scale;
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            const group_facts *f = facts + t * facts_stride;
            vf *total = &totals[t][first + v];
            vi sum = wide ? sums[t][v] : dot_small_total(sums[t][v]) + correction(k, f, false, at.has_offset);
            *total = vf_fma(vf_from_ints(sum), scale * f->scale, *total);
            if (at.has_offset) *total = vf_fma(offset, vf_all(f->total), *total);
        }
    }
}

INLINE void multiply_block(variant k, int tile_count, int tokens, const integer_product *p, block b)
{
    const sprig_weight *weight = p->weight;
    const uint32_t group = k.plain ? (uint32_t)k.step : weight->encoding.group;
    const int most_vectors = k.bits == 2 && tokens <= MOST_UNSHIFTED ? 1 : tokens == 1 ? MOST_VECTORS : VECTORS;
    const int vectors = tile_count * TILE_VECTORS < most_vectors ? tile_count * TILE_VECTORS : most_vectors;
    const size_t columns = weight->columns, facts_step = k.step < 32 ? 32 : k.step;
    const int8_t *codes = p->codes + b.token * columns;
    const group_facts *facts = p->facts + b.token * (columns / facts_step);
    place at = {.ahead = ONE_STREAM              ? VECTORS * (ptrdiff_t)weight->tile_bytes
                         : tile_count == STREAMS ? NARROW_AHEAD
                                                 : 2048,
                .scale_type = k.plain ? SPRIG_F16 : weight->encoding.scale_type,
                .has_offset = !k.plain && weight->encoding.has_offset,
                .fetches_near = p->fetches_near};
    const size_t code_bytes = group * k.bits * TILE_ROWS / 8;
    const size_t scale_bytes = TILE_ROWS * sprig_type_bits(at.scale_type) / 8;

    const uint8_t *tiles[STREAMS];
    vf totals[MOST_TOKENS][STREAMS * TILE_VECTORS];
    UNROLLED_FOR (int s = 0; s < tile_count; s++)
        tiles[s] = tile_or_last(weight->tiles, weight->tile_bytes, weight->rows, b.tile + s * b.stride);
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < tile_count * TILE_VECTORS; v++)
            totals[t][v] = vf_all(0);
    /* Totals are needed once a step, and belong in memory when registers are short. */
    if (tokens > 2 && vectors > 1) __asm__ volatile("" ::"r"(totals) : "memory");

    for (size_t group_at = 0, within = 0; at.column < columns; at.column += k.step) {
        at.units = units_at(group_at) + within * k.bits * TILE_ROWS / 8;
        at.scales = scales_at(group_at, code_bytes);
        at.offsets = at.scales + scale_bytes;
#pragma GCC unroll 1
        for (size_t s = 0; s < (size_t)tile_count; s += vectors / TILE_VECTORS) {
            /* Activations hoisted out of this loop would only be copied to the stack. */
            if (tile_count * TILE_VECTORS > vectors) __asm__ volatile("" ::: "memory");
            add_step(k, vectors, tokens, totals, s * TILE_VECTORS, tiles + s, at, codes + at.column,
                     facts + at.column / facts_step, columns);
        }
        within += k.step;
        if (k.plain || within == group) {
            within = 0;
            group_at += code_bytes + (at.has_offset ? 2 : 1) * scale_bytes;
        }
    }
    for (size_t v = 0; v < (size_t)tile_count * TILE_VECTORS; v++) {
        size_t row = (b.tile + v / TILE_VECTORS * b.stride) * TILE_ROWS + v % TILE_VECTORS * LANES;
        for (size_t t = 0; t < (size_t)tokens && row < weight->rows; t++)
            vf_store_some(p->out + (b.token + t) * weight->rows + row, totals[t][v], weight->rows - row);
    }
}

INLINE void multiply_some(variant k, int tile_count, int fewest, int most, uint32_t tokens, const integer_product *p,
                          block b)
{
#define MULTIPLY(n) multiply_block(k, tile_count, n, p, b)
    WITH_CONSTANT(tokens, fewest, most, MULTIPLY);
}

/* A narrow pass waits for memory, so a block takes a lone tile, or one from each of STREAMS equal runs of the matrix.
 * A wide one takes tiles in order, and keeps them in the first-level cache while the tokens go by. */
INLINE void multiply(variant k, const integer_product *p)
{
    enum { TILES = VECTORS / TILE_VECTORS, NARROW_TILES = ONE_STREAM ? 1 : STREAMS };
    const int most_narrow = k.bits == 2 && MOST_UNSHIFTED > 0 ? MOST_UNSHIFTED
                            : k.bits == 2 || TOKENS < 4       ? 2
                            : k.bits == 8 && ONE_STREAM       ? TOKENS
                                                              : 4;
    /* AVX2 has no registers for a fifth token beside what a plain variant keeps in them. */
    const int most_wide = LANES == 8 && !DOT_IS_WIDE && k.plain ? 4 : TOKENS;
    const bool narrow = p->tokens <= (uint32_t)most_narrow;
    const uint32_t end = (p->first_band + p->bands) * STREAMS;
    for (uint32_t tile = p->first_band * STREAMS; tile < end; tile += narrow ? NARROW_TILES : TILES) {
        for (uint32_t t = 0, count; t < p->tokens; t += count) {
            count = next_block(p->tokens - t, most_wide);
            if (narrow)
                multiply_some(k, NARROW_TILES, 1, most_narrow, count, p,
                              (block){tile / NARROW_TILES, band_count(p->weight), t});
            else
                multiply_some(k, TILES, (most_wide + 1) / 2, most_wide, count, p, (block){tile, 1, t});
        }
    }
}

#define VARIANT(name, ...)                                                                                             \
    __attribute__((noinline)) static void name(const integer_product *p)                                               \
    {                                                                                                                  \
        multiply((variant){__VA_ARGS__}, p);                                                                           \
    }

VARIANT(ternary, 2, 128, true)
VARIANT(two_bits_by_128, 2, 128, false)
VARIANT(two_bits_by_64, 2, 64, false)
VARIANT(two_bits_by_32, 2, 32, false)
VARIANT(four_bits_plain, 4, 32, true)
VARIANT(four_bits, 4, 32, false)
VARIANT(eight_bits_plain, 8, 32, true)
VARIANT(eight_bits, 8, 32, false)
VARIANT(eight_bits_by_16, 8, 16, false)

void AT_LEVEL(multiply_integers)(const integer_product *product)
{
#ifdef HAS_DENSE
    if (product->weight->dense) {
        AT_LEVEL(multiply_dense)(product);
        return;
    }
#endif
#ifdef HAS_TERNARY
    /* With AVX-512's registers, the blocks here are as good from four tokens on. */
    if (product->weight->ternary && (LANES == 8 || product->tokens < 4)) {
        AT_LEVEL(multiply_ternary)(product);
        return;
    }
#endif
    sprig_encoding e = product->weight->encoding;
    bool plain = e.scale_type == SPRIG_F16 && !e.has_offset && e.group == (e.type == SPRIG_INT2 ? 128 : 32);
    if (e.type == SPRIG_INT2)
        (plain ? ternary : e.group == 128 ? two_bits_by_128 : e.group == 64 ? two_bits_by_64 : two_bits_by_32)(product);
    else if (e.type == SPRIG_INT4)
        (plain ? four_bits_plain : four_bits)(product);
    else
        (plain ? eight_bits_plain : e.group == 16 ? eight_bits_by_16 : eight_bits)(product);
}
