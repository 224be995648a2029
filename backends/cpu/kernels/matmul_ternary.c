/* Ternary weights times a few tokens, for AVX2. Without a dot-product instruction this is bound by arithmetic rather
 * than memory, and compilers add a tenth to it in copies and spills, so the loops over a group are in assembly.
 * The sums and their scaling are those of matmul_integer.c. */
#include "level.h"

#ifdef LEVEL_avx2

enum { GROUP = 128, CODE_BYTES = 8 * UNIT_BYTES, AHEAD = 1024, MOST_TOKENS = 4, LONE_TILES = 2 };

/* For each token or tile, and each half of a tile, the int16 sums of dot_small. */
typedef vi group_sums[MOST_TOKENS][TILE_VECTORS];

static const int32_t field_masks[2] = {0x03030303, 0x0c0c0c0c};

/* clang-format off */
#define SUM_OPERANDS(sums)                                                                                             \
    [a0] "=&x"((sums)[0][0]), [b0] "=&x"((sums)[0][1]), [a1] "=&x"((sums)[1][0]), [b1] "=&x"((sums)[1][1]),            \
    [a2] "=&x"((sums)[2][0]), [b2] "=&x"((sums)[2][1]), [a3] "=&x"((sums)[3][0]), [b3] "=&x"((sums)[3][1])
#define CLOBBERS "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory"
#define CLEAR(t) "vpxor %[a" #t "], %[a" #t "], %[a" #t "]\n vpxor %[b" #t "], %[b" #t "], %[b" #t "]\n"

/* ymm8 to ymm11 are the four fields' activations, ymm12 and ymm13 the masks. */
#define TWO_FIELDS(even_x, odd_x, sum, fourfold)                                                                       \
    "vpand %%ymm12, %%ymm14, %%ymm15\n"                                                                                \
    "vpmaddubsw %%" even_x ", %%ymm15, %%ymm15\n"                                                                      \
    "vpaddw %%ymm15, " sum ", " sum "\n"                                                                               \
    "vpand %%ymm13, %%ymm14, %%ymm15\n"                                                                                \
    "vpmaddubsw %%" odd_x ", %%ymm15, %%ymm15\n"                                                                       \
    "vpaddw %%ymm15, " fourfold ", " fourfold "\n"
#define HALF_UNIT(address, sum, fourfold)                                                                              \
    "vmovdqu " address ", %%ymm14\n"                                                                                   \
    TWO_FIELDS("ymm8", "ymm9", sum, fourfold)                                                                          \
    "vpsrld $4, %%ymm14, %%ymm14\n"                                                                                    \
    TWO_FIELDS("ymm10", "ymm11", sum, fourfold)

/* For a lone token, unpacking is half of the work. So odd fields stay where they are, at four times their value, and
 * get sums of their own: 32 columns of 8 * 127 just fit 16 bits. */
INLINE void sum_for_one(group_sums sums, const uint8_t *first, const uint8_t *second, const int8_t *codes)
{
    const int8_t *end = codes + GROUP;
    __asm__ volatile(
        CLEAR(0) CLEAR(1) CLEAR(2) CLEAR(3)
        "vpbroadcastd (%[masks]), %%ymm12\n"
        "vpbroadcastd 4(%[masks]), %%ymm13\n"
        "1:\n"
        "prefetcht0 %c[ahead](%[first])\n"
        "prefetcht0 %c[ahead](%[second])\n"
        "vpbroadcastd (%[codes]), %%ymm8\n"
        "vpbroadcastd 4(%[codes]), %%ymm9\n"
        "vpbroadcastd 8(%[codes]), %%ymm10\n"
        "vpbroadcastd 12(%[codes]), %%ymm11\n"
        HALF_UNIT("(%[first])", "%[a0]", "%[a2]")
        HALF_UNIT("32(%[first])", "%[b0]", "%[b2]")
        HALF_UNIT("(%[second])", "%[a1]", "%[a3]")
        HALF_UNIT("32(%[second])", "%[b1]", "%[b3]")
        "add $64, %[first]\n"
        "add $64, %[second]\n"
        "add $16, %[codes]\n"
        "cmp %[end], %[codes]\n"
        "jne 1b"
        : SUM_OPERANDS(sums), [first] "+&r"(first), [second] "+&r"(second), [codes] "+&r"(codes)
        : [end] "r"(end), [masks] "r"(field_masks), [ahead] "i"(AHEAD)
        : CLOBBERS);
    UNROLLED_FOR (int i = 0; i < LONE_TILES; i++)
        UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
            sums[i][v] = (vi)_mm256_add_epi16((raw)sums[i][v], _mm256_srai_epi16((raw)sums[LONE_TILES + i][v], 2));
}

/* ymm8 and ymm9 are the unit, ymm10 and ymm11 its field, and ymm12 the mask. */
#define TOKEN(t, field, address)                                                                                       \
    ".if " #t " < %c[tokens]\n"                                                                                        \
    "vpbroadcastd 4 * " #field address ", %%ymm13\n"                                                                   \
    "vpmaddubsw %%ymm13, %%ymm10, %%ymm14\n"                                                                           \
    "vpmaddubsw %%ymm13, %%ymm11, %%ymm15\n"                                                                           \
    "vpaddw %%ymm14, %[a" #t "], %[a" #t "]\n"                                                                         \
    "vpaddw %%ymm15, %[b" #t "], %[b" #t "]\n"                                                                         \
    ".endif\n"
#define FIELD(field)                                                                                                   \
    "vpand %%ymm12, %%ymm8, %%ymm10\n"                                                                                 \
    "vpand %%ymm12, %%ymm9, %%ymm11\n"                                                                                 \
    ".if " #field " < 3\n"                                                                                             \
    "vpsrld $2, %%ymm8, %%ymm8\n"                                                                                      \
    "vpsrld $2, %%ymm9, %%ymm9\n"                                                                                      \
    ".endif\n"                                                                                                         \
    TOKEN(0, field, "(%[codes])")                                                                                      \
    TOKEN(1, field, "(%[codes], %[columns])")                                                                          \
    TOKEN(2, field, "(%[codes], %[columns], 2)")                                                                       \
    TOKEN(3, field, "(%[codes], %[three_rows])")

/* A function of its own for each count, which has to be a constant in the source. */
#define SUM_FOR(name, count)                                                                                           \
    INLINE void name(group_sums sums, const uint8_t *units, const int8_t *codes, size_t columns)                       \
    {                                                                                                                  \
        const int8_t *end = codes + GROUP;                                                                             \
        __asm__ volatile(                                                                                              \
            CLEAR(0) CLEAR(1) CLEAR(2) CLEAR(3)                                                                        \
            "vpbroadcastd (%[masks]), %%ymm12\n"                                                                       \
            "1:\n"                                                                                                     \
            "prefetcht0 %c[ahead](%[units])\n"                                                                         \
            "vmovdqu (%[units]), %%ymm8\n"                                                                             \
            "vmovdqu 32(%[units]), %%ymm9\n"                                                                           \
            FIELD(0) FIELD(1) FIELD(2) FIELD(3)                                                                        \
            "add $64, %[units]\n"                                                                                      \
            "add $16, %[codes]\n"                                                                                      \
            "cmp %[end], %[codes]\n"                                                                                   \
            "jne 1b"                                                                                                   \
            : SUM_OPERANDS(sums), [units] "+&r"(units), [codes] "+&r"(codes)                                           \
            : [end] "r"(end), [columns] "r"(columns), [three_rows] "r"(3 * columns), [masks] "r"(field_masks),         \
              [tokens] "i"(count), [ahead] "i"(AHEAD)                                                                  \
            : CLOBBERS);                                                                                               \
    }
/* clang-format on */

SUM_FOR(sum_for_two, 2)
SUM_FOR(sum_for_three, 3)
SUM_FOR(sum_for_four, 4)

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

/* A band is a tile from each of STREAMS equal runs of the matrix. */
INLINE void multiply_band(int tokens, const integer_product *p, uint32_t band, size_t token)
{
    const sprig_weight *w = p->weight;
    const uint32_t scale_type = w->encoding.scale_type, stride = band_count(w);
    const size_t columns = w->columns, groups = columns / GROUP;
    const size_t group_bytes = CODE_BYTES + TILE_ROWS * sprig_type_bits(scale_type) / 8;
    const int8_t *codes = p->codes + token * columns;
    const group_facts *facts = p->facts + token * groups;
    const uint8_t *tiles[STREAMS];
    vf totals[STREAMS][MOST_TOKENS][TILE_VECTORS];
    UNROLLED_FOR (uint32_t s = 0; s < STREAMS; s++) {
        tiles[s] = tile_or_last(w->tiles, w->tile_bytes, w->rows, band + s * stride);
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            totals[s][t][0] = totals[s][t][1] = vf_all(0);
    }
    for (size_t at = 0; at < groups * group_bytes; at += group_bytes, codes += GROUP, facts++) {
        const size_t step = tokens == 1 ? LONE_TILES : 1;
#pragma GCC unroll 1
        for (size_t s = 0; s < STREAMS; s += step) {
            group_sums sums;
            const uint8_t *units = tiles[s] + units_at(at);
            if (tokens == 1) sum_for_one(sums, units, tiles[s + 1] + units_at(at), codes);
            if (tokens == 2) sum_for_two(sums, units, codes, columns);
            if (tokens == 3) sum_for_three(sums, units, codes, columns);
            if (tokens == 4) sum_for_four(sums, units, codes, columns);
            UNROLLED_FOR (size_t i = 0; i < step; i++)
                add_scaled(totals[s + i], tokens, sums + i, tiles[s + i] + scales_at(at, CODE_BYTES), scale_type, facts,
                           groups);
        }
    }
    for (size_t v = 0; v < STREAMS * TILE_VECTORS; v++) {
        size_t row = (band + v / TILE_VECTORS * stride) * TILE_ROWS + v % TILE_VECTORS * LANES;
        for (size_t t = 0; t < (size_t)tokens && row < w->rows; t++)
            vf_store_some(p->out + (token + t) * w->rows + row, totals[v / TILE_VECTORS][t][v % TILE_VECTORS],
                          w->rows - row);
    }
}

void multiply_ternary_avx2(const integer_product *product)
{
    for (uint32_t band = product->first_band; band < product->first_band + product->bands; band++) {
        for (uint32_t t = 0, count; t < product->tokens; t += count) {
            switch (count = next_block(product->tokens - t, MOST_TOKENS)) {
            case 1: multiply_band(1, product, band, t); break;
            case 2: multiply_band(2, product, band, t); break;
            case 3: multiply_band(3, product, band, t); break;
            default: multiply_band(MOST_TOKENS, product, band, t); break;
            }
        }
    }
}
#endif
