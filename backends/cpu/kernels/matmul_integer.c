/* 2, 4 and 8-bit weights times int8 activations. */
#include "level.h"

/* A block's sums stay in registers: VECTORS x TOKENS of them, or ONE_TOKEN_VECTORS for a lone token. */
#if LANES == 16
enum { VECTORS = 4, TOKENS = 6, ONE_TOKEN_VECTORS = 4 };
#elif LANES == 8
enum { VECTORS = 2, TOKENS = 5, ONE_TOKEN_VECTORS = 4 };
#else
enum { VECTORS = 4, TOKENS = 2 + 2 * DOT_IS_WIDE, ONE_TOKEN_VECTORS = 4 };
#endif
enum { MOST_VECTORS = 4, MOST_TOKENS = 6, AHEAD = 2048 };

/* What the compiler must know to unroll a block. `step` columns are summed as integers. A `plain` matrix has F16
 * scales, no offsets, and groups of `step`. */
typedef struct variant {
    int bits, step;
    bool plain;
} variant;

typedef struct block {
    const uint8_t *tiles;
    uint32_t rows;
    const int8_t *codes;
    const group_facts *facts;
    float *out;
} block;

INLINE vi four_bytes(const int8_t *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return vi_all(word);
}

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
    UNROLLED_FOR (int field = 0; field < 8 / k.bits; field++) {
        vi w[MOST_VECTORS];
        /* Each field loads its unit again, as keeping it would cost registers that the sums need. */
        if (tokens > 2) __asm__ volatile("" ::: "memory");
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            w[v] = vi_load(tiles[v / TILE_VECTORS] + at + v % TILE_VECTORS * sizeof(vi));
            if (k.bits < 8) w[v] = (vi)((vu)w[v] >> field * k.bits) & (k.bits == 2 ? 0x03030303 : 0x0f0f0f0f);
        }
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            vi x = four_bytes(codes + t * stride + 4 * field);
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[t][v] = k.bits == 8 ? dot_bytes(sums[t][v], w[v], x) : dot_small(sums[t][v], w[v], x);
        }
    }
}

INLINE void multiply_block(variant k, int vectors, int tokens, const sprig_weight *weight, const block *b)
{
    const uint32_t group = k.plain ? (uint32_t)k.step : weight->encoding.group;
    const uint32_t scale_type = k.plain ? SPRIG_F16 : weight->encoding.scale_type;
    const bool has_offset = !k.plain && weight->encoding.has_offset, wide = DOT_IS_WIDE || k.bits == 8;
    const size_t columns = weight->columns, facts_step = k.step < 32 ? 32 : k.step, facts_stride = columns / facts_step;
    const size_t code_bytes = group * k.bits * TILE_ROWS / 8, scale_bytes = TILE_ROWS * sprig_type_bits(scale_type) / 8;
    const size_t group_bytes = code_bytes + (has_offset ? 2 : 1) * scale_bytes;
    const int units = k.step * k.bits / 32, tile_count = vectors / TILE_VECTORS;

    const uint8_t *tiles[MOST_VECTORS];
    vf totals[MOST_TOKENS][MOST_VECTORS];
    UNROLLED_FOR (int i = 0; i < tile_count; i++)
        tiles[i] = tile_of_vector(b->tiles, weight->tile_bytes, b->rows, i * TILE_VECTORS);
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            totals[t][v] = vf_all(0);

    size_t group_at = 0, within = 0;
    for (size_t column = 0; column < columns; column += k.step) {
        const group_facts *facts = b->facts + column / facts_step;
        size_t at = units_at(group_at) + within * k.bits * TILE_ROWS / 8;
        /* Near its end, a tile's stream goes on in the tile that takes its place in the next block. */
        size_t ahead = AHEAD + (at + AHEAD < weight->tile_bytes ? 0 : (tile_count - 1) * weight->tile_bytes);
        vi sums[MOST_TOKENS][MOST_VECTORS];
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            vi start = wide ? correction(k, facts + t * facts_stride, column & 16, has_offset) : vi_all(0);
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[t][v] = vi_apart(start);
        }
#pragma GCC unroll 1
        for (size_t u = 0; u < (size_t)units; u++) {
            UNROLLED_FOR (int i = 0; i < tile_count; i++)
                __builtin_prefetch(tiles[i] + at + u * UNIT_BYTES + ahead);
            add_unit(k, vectors, tokens, sums, tiles, at + u * UNIT_BYTES, b->codes + column + u * (32 / k.bits),
                     columns);
        }
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            const uint8_t *scales = tiles[v / TILE_VECTORS] + scales_at(group_at, code_bytes);
            if (v % TILE_VECTORS == 0) __builtin_prefetch(scales + ahead);
            vf scale = vf_from_type(scale_type, scales, v % TILE_VECTORS * LANES);
            vf offset = has_offset ? vf_from_type(scale_type, scales + scale_bytes, v % TILE_VECTORS * LANES) : scale;
            UNROLLED_FOR (int t = 0; t < tokens; t++) {
                const group_facts *f = facts + t * facts_stride;
                vi sum = wide ? sums[t][v] : dot_small_total(sums[t][v]) + correction(k, f, false, has_offset);
                totals[t][v] = vf_fma(vf_from_ints(sum), scale * f->scale, totals[t][v]);
                if (has_offset) totals[t][v] = vf_fma(offset, vf_all(f->total), totals[t][v]);
            }
        }
        within += k.step;
        if (k.plain || within == group) {
            within = 0;
            group_at += group_bytes;
        }
    }
    for (int t = 0; t < tokens; t++)
        for (uint32_t v = 0; v < (uint32_t)vectors && v * LANES < b->rows; v++)
            vf_store_some(b->out + (size_t)t * weight->rows + v * LANES, totals[t][v], b->rows - v * LANES);
}

INLINE void multiply(variant k, const integer_product *p)
{
    const sprig_weight *weight = p->weight;
    size_t facts_stride = weight->columns / (k.step < 32 ? 32 : k.step);
    uint32_t block_rows = (p->tokens == 1 ? ONE_TOKEN_VECTORS : VECTORS) * LANES;
    for (uint32_t row = p->first_row, end = row + p->rows; row < end; row += block_rows) {
        for (uint32_t t = 0, count; t < p->tokens; t += count) {
            block b = {weight->tiles + row / TILE_ROWS * weight->tile_bytes, end - row,
                       p->codes + (size_t)t * weight->columns, p->facts + t * facts_stride,
                       p->out + (size_t)t * weight->rows + row};
            count = next_block(p->tokens - t, TOKENS);
            if (p->tokens == 1)
                multiply_block(k, ONE_TOKEN_VECTORS, 1, weight, &b);
            else if (count == TOKENS)
                multiply_block(k, VECTORS, TOKENS, weight, &b);
            else if (TOKENS > 5 && count == 5)
                multiply_block(k, VECTORS, 5, weight, &b);
            else if (TOKENS > 4 && count == 4)
                multiply_block(k, VECTORS, 4, weight, &b);
            else if (TOKENS > 3 && count == 3)
                multiply_block(k, VECTORS, 3, weight, &b);
            else if (TOKENS > 2)
                multiply_block(k, VECTORS, 2, weight, &b);
            else
                multiply_block(k, VECTORS, 1, weight, &b);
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
    sprig_encoding e = product->weight->encoding;
    bool plain = e.scale_type == SPRIG_F16 && !e.has_offset && e.group == (e.type == SPRIG_INT2 ? 128 : 32);
    if (e.type == SPRIG_INT2)
        (plain ? ternary : e.group == 128 ? two_bits_by_128 : e.group == 64 ? two_bits_by_64 : two_bits_by_32)(product);
    else if (e.type == SPRIG_INT4)
        (plain ? four_bits_plain : four_bits)(product);
    else
        (plain ? eight_bits_plain : e.group == 16 ? eight_bits_by_16 : eight_bits)(product);
}
