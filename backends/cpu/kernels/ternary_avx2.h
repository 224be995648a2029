/* The sums of one group, for matmul_ternary.c. Compilers add a tenth to these loops in copies and spills, so they are
 * in assembly. */
enum { LONE_TILES = 2, MOST_SUMS = BAND_TOKENS };

typedef vi group_sums[MOST_SUMS][TILE_VECTORS];

INLINE int tiles_at_once(int tokens)
{
    return tokens == 1 ? LONE_TILES : 1;
}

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

INLINE void sum_group(int tokens, group_sums sums, const uint8_t *const *tiles, size_t at, const int8_t *codes,
                      size_t columns)
{
    if (tokens == 1) sum_for_one(sums, tiles[0] + at, tiles[1] + at, codes);
    if (tokens == 2) sum_for_two(sums, tiles[0] + at, codes, columns);
    if (tokens == 3) sum_for_three(sums, tiles[0] + at, codes, columns);
    if (tokens == 4) sum_for_four(sums, tiles[0] + at, codes, columns);
}
