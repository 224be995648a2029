/* The sums of one group, for matmul_ternary.c. Odd fields stay where they are, at four times their value, and get sums
 * of their own: 32 columns of 8 * 127 just fit 16 bits. */
enum { MOST_SUMS = 8 };

typedef vi group_sums[MOST_SUMS][TILE_VECTORS];

INLINE int tiles_at_once(int tokens)
{
    return tokens * STREAMS <= MOST_SUMS ? STREAMS : STREAMS / 2;
}

INLINE void add_unit(int tokens, vi sums[2][MOST_SUMS], const uint8_t *const *units, const int8_t *const *rows,
                     size_t u)
{
    UNROLLED_FOR (size_t half = 0; half < 2; half++) {
        vi x[BAND_TOKENS][2];
        UNROLLED_FOR (size_t i = 0; i < 2 * (size_t)tokens; i++)
            x[i / 2][i % 2] = four_bytes(rows[i / 2] + 4 * (4 * u + 2 * half + i % 2));
        UNROLLED_FOR (int s = 0; s < tiles_at_once(tokens); s++) {
            if (!half) __builtin_prefetch(units[s] + u * UNIT_BYTES + AHEAD);
            const vi fields = (vi)((vu)vi_load(units[s] + u * UNIT_BYTES) >> 4 * half);
            UNROLLED_FOR (int odd = 0; odd < 2; odd++) {
                const vi w = fields & 0x03030303 << 2 * odd;
                UNROLLED_FOR (int t = 0, i = s * tokens; t < tokens; t++, i++)
                    sums[odd][i] = u || half ? dot_small(sums[odd][i], w, x[t][odd]) : dot_pairs(w, x[t][odd]);
            }
        }
    }
}

INLINE void sum_group(int tokens, group_sums sums, const uint8_t *const *tiles, size_t at, const int8_t *codes,
                      size_t columns)
{
    /* A register for each address: Intel's cores take an extra slot for an indexed one. */
    const uint8_t *units[STREAMS];
    const int8_t *rows[BAND_TOKENS];
    UNROLLED_FOR (int s = 0; s < tiles_at_once(tokens); s++) {
        units[s] = tiles[s] + at;
        __asm__("" : "+r"(units[s]));
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
        rows[t] = codes + t * columns;
        __asm__("" : "+r"(rows[t]));
    }
    vi apart[2][MOST_SUMS];
    UNROLLED_FOR (size_t u = 0; u < CODE_BYTES / UNIT_BYTES; u++)
        add_unit(tokens, apart, units, rows, u);
    UNROLLED_FOR (int i = 0; i < tiles_at_once(tokens) * tokens; i++)
        sums[i][0] = (vi)((vs)apart[0][i] + ((vs)apart[1][i] >> 2));
}
