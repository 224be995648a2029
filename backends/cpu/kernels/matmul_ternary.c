/* Ternary weights times a few tokens, on x86 without a dot-product instruction, where that is bound by arithmetic as
 * much as by memory. The sums and their scaling are those of matmul_integer.c. */
#include "band.h"

#ifdef HAS_TERNARY

enum { GROUP = 128, CODE_BYTES = 8 * UNIT_BYTES, AHEAD = 1024 };

/* sum_group leaves the int16 sums of dot_small, for each token of tiles_at_once(tokens) tiles. */
#if LANES == 8
#include "ternary_avx2.h"
#else
#include "ternary_avx512bw.h"
#endif

INLINE void add_scaled(vf totals[][TILE_VECTORS], int tokens, vi sums[][TILE_VECTORS], const uint8_t *scales,
                       uint32_t scale_type, const group_facts *facts, size_t groups)
{
    __builtin_prefetch(scales + AHEAD);
    UNROLLED_FOR (size_t v = 0; v < TILE_VECTORS; v++) {
        const vf scale = vf_from_type(scale_type, scales, v * LANES);
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            const group_facts *f = facts + t * groups;
            vi sum = dot_small_total(sums[t][v]) + f->minus_sum;
            totals[t][v] = vf_fma(vf_from_ints(sum), scale * f->scale, totals[t][v]);
        }
    }
}

INLINE void multiply_band(int tokens, const integer_product *p, uint32_t band, size_t token)
{
    const sprig_weight *w = p->weight;
    const uint32_t scale_type = w->encoding.scale_type;
    const size_t columns = w->columns, groups = columns / GROUP;
    const size_t group_bytes = CODE_BYTES + TILE_ROWS * sprig_type_bits(scale_type) / 8;
    const int8_t *codes = p->codes + token * columns;
    const group_facts *facts = p->facts + token * groups;
    const uint8_t *tiles[STREAMS];
    band_totals totals;
    start_band(tokens, tiles, totals, p, band, token);
    for (size_t at = 0; at < groups * group_bytes; at += group_bytes, codes += GROUP, facts++) {
        const size_t step = tiles_at_once(tokens);
#pragma GCC unroll 1
        for (size_t s = 0; s < STREAMS; s += step) {
            group_sums sums;
            sum_group(tokens, sums, tiles + s, units_at(at), codes, columns);
            UNROLLED_FOR (size_t i = 0; i < step; i++)
                add_scaled(totals[s + i], tokens, sums + i * tokens, tiles[s + i] + scales_at(at, CODE_BYTES),
                           scale_type, facts, groups);
        }
    }
    store_band(tokens, totals, p, band, token);
}

void AT_LEVEL(multiply_ternary)(const integer_product *product)
{
    for (uint32_t band = product->first_band; band < product->first_band + product->bands; band++) {
        for (uint32_t t = 0, count; t < product->tokens; t += count) {
            count = next_block(product->tokens - t, BAND_TOKENS);
#define MULTIPLY(n) multiply_band(n, product, band, t)
            WITH_CONSTANT(count, 1, BAND_TOKENS, MULTIPLY);
        }
    }
}
#endif
