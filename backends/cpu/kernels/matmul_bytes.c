/* 8-bit weights times several tokens on AVX2, with the sums and scaling of matmul_integer.c.
 *
 * The multiply takes one unsigned factor, and saturates if that is above 128. So it is given the activation's size,
 * and the sign moves over to the weight. An XOR does that on a port that the multiplies leave free, but gives -w - 1
 * for -w; the sums start from what that loses. */
#include "band.h"

#ifdef HAS_BYTES

enum { GROUP = SPLIT_COLUMNS, UNITS = GROUP / 4, CODE_BYTES = UNITS * UNIT_BYTES, AHEAD = 1024 };

void AT_LEVEL(split_signs)(split_group *split, const int8_t *codes, const group_facts *facts, size_t count)
{
    for (size_t at = 0; at < count; at += GROUP, split++, facts++) {
        const raw x = (raw)vi_load(codes + at), sizes = _mm256_abs_epi8(x), negative = _mm256_cmpgt_epi8((raw){0}, x);
        vf_store(split->sizes, (vf)sizes);
        vf_store(split->flips, (vf)(negative ^ _mm256_set1_epi8(INT8_MIN)));
        const raw sums = _mm256_sad_epu8(sizes & negative, (raw){0});
        split->negatives = (int32_t)(sums[0] + sums[1] + sums[2] + sums[3]);
        split->scale = facts->scale;
    }
}

/* In assembly, as a Zen 3 spreads the instructions over its ports best when they come in pairs. */
INLINE void add_unit(vi sums[TILE_VECTORS], const vi unit[TILE_VECTORS], vi flips, vi sizes)
{
    vi a, b;
    __asm__ volatile("vpxor %[flips], %[unit_a], %[a]\n"
                     "vpxor %[flips], %[unit_b], %[b]\n"
                     "vpmaddubsw %[a], %[sizes], %[a]\n"
                     "vpmaddubsw %[b], %[sizes], %[b]\n"
                     "vpmaddwd %[ones], %[a], %[a]\n"
                     "vpmaddwd %[ones], %[b], %[b]\n"
                     "vpaddd %[a], %[sum_a], %[sum_a]\n"
                     "vpaddd %[b], %[sum_b], %[sum_b]"
                     : [sum_a] "+x"(sums[0]), [sum_b] "+x"(sums[1]), [a] "=&x"(a), [b] "=&x"(b)
                     : [flips] "x"(flips), [sizes] "x"(sizes), [unit_a] "x"(unit[0]), [unit_b] "x"(unit[1]),
                       [ones] "x"(_mm256_set1_epi16(1)));
}

/* The group that starts `at` bytes into tile `stream`. Memory is quickest if the streams are asked for in turn, so each
 * tile prefetches a share of every stream's group. */
INLINE void add_group(int tokens, vf totals[][TILE_VECTORS], const uint8_t *const *tiles, size_t stream, size_t at,
                      const split_group *const *x, uint32_t scale_type)
{
    const uint8_t *units = tiles[stream] + units_at(at), *scales = tiles[stream] + scales_at(at, CODE_BYTES);
    const size_t share = at + AHEAD + stream * (CODE_BYTES / STREAMS);
    vi sums[BAND_TOKENS][TILE_VECTORS];
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
            sums[t][v] = vi_apart(vi_all(x[t]->negatives));
    UNROLLED_FOR (size_t u = 0; u < UNITS; u++) {
        __builtin_prefetch(tiles[u % STREAMS] + share + u / STREAMS * UNIT_BYTES);
        const vi unit[TILE_VECTORS] = {vi_load(units + u * UNIT_BYTES), vi_load(units + u * UNIT_BYTES + sizeof(vi))};
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            add_unit(sums[t], unit, four_bytes(x[t]->flips + 4 * u), four_bytes(x[t]->sizes + 4 * u));
    }
    __builtin_prefetch(tiles[stream] + at + AHEAD + CODE_BYTES);
    UNROLLED_FOR (size_t v = 0; v < TILE_VECTORS; v++) {
        const vf scale = vf_from_type(scale_type, scales, v * LANES);
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            totals[t][v] = vf_fma(vf_from_ints(sums[t][v]), scale * x[t]->scale, totals[t][v]);
    }
}

INLINE void multiply_band(int tokens, const integer_product *p, const split_group *activations, uint32_t band,
                          size_t token)
{
    const uint32_t scale_type = p->weight->encoding.scale_type;
    const size_t groups = p->weight->columns / GROUP;
    const size_t group_bytes = CODE_BYTES + TILE_ROWS * sprig_type_bits(scale_type) / 8;
    const split_group *x[BAND_TOKENS];
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        x[t] = activations + (token + t) * groups;
    const uint8_t *tiles[STREAMS];
    band_totals totals;
    start_band(tokens, tiles, totals, p, band, token);
    for (size_t at = 0; at < groups * group_bytes; at += group_bytes) {
#pragma GCC unroll 1
        for (size_t s = 0; s < STREAMS; s++) {
            /* Activations hoisted out of this loop would only be copied to the stack. */
            __asm__ volatile("" ::: "memory");
            add_group(tokens, totals[s], tiles, s, at, x, scale_type);
        }
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            x[t]++;
    }
    store_band(tokens, totals, p, band, token);
}

void AT_LEVEL(multiply_bytes)(const integer_product *product, const split_group *activations)
{
    for (uint32_t band = product->first_band; band < product->first_band + product->bands; band++) {
        for (uint32_t t = 0, count; t < product->tokens; t += count) {
            count = next_block(product->tokens - t, BAND_TOKENS);
#define MULTIPLY(n) multiply_band(n, product, activations, band, t)
            WITH_CONSTANT(count, 1, BAND_TOKENS, MULTIPLY);
        }
    }
}
#endif
