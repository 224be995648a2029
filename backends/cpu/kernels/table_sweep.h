/* The inner loops of matmul_table.c: taking every row through some columns. A lane holds the 16-bit sums of two tokens,
 * LANES apart, and each weight byte picks one of the 81 sums of its four columns.
 *
 * The first-level cache holds tables for 32 columns at AVX2's width, and for 16 at AVX-512's. With VNNI another 16 are
 * multiplied meanwhile, by units that looking up leaves idle. */
#ifndef SPRIG_CPU_TABLE_SWEEP_H
#define SPRIG_CPU_TABLE_SWEEP_H

#include "level.h"
#ifdef HAS_DENSE
#include "dense.h"
#endif

enum { GROUP = 128, ENTRIES = 81, FIELDS = 4, TILES_AHEAD = 3 };
enum { MULTIPLIES = DOT_IS_WIDE, TABLE_UNITS = LANES == 16 ? 1 : 2, ROWS_AT_ONCE = MULTIPLIES ? 4 : 2 };
enum { SWEEP = 16 * (TABLE_UNITS + MULTIPLIES) };

#ifdef HAS_DENSE
enum { DENSE = 1 };
#else
enum { DENSE = 0 };
#endif

/* Products are added to a whole lane, so its low half is kept from borrowing from the high one. A group with a NaN
 * needs all of this: its codes may be -128, and nothing is subtracted for their sum. */
enum { LOW_BIAS = MULTIPLIES ? 0x8000 : 0 };

typedef uint16_t vh __attribute__((vector_size(4 * LANES)));

/* A tile's weights for one sweep. */
typedef struct unpacked {
    /* Where its entries are in their tables, in 16 bits each. For each unit, the even bytes come before the odd ones,
     * and a word has two bytes of each of two rows. */
    _Alignas(vi) uint64_t picks[TABLE_UNITS][2][TILE_ROWS / 2];
    int32_t codes[FIELDS][TILE_ROWS]; /* Of the unit that is multiplied. */
    float scales[TILE_ROWS];          /* Only in a group's last sweep. */
} unpacked;

typedef struct workspace {
    unpacked tiles[2]; /* The one in use and the next, in turn. */
    vh tables[4 * TABLE_UNITS][ENTRIES];
    vi activations[2][GROUP / 4];     /* Of the low tokens and the high ones, four columns to a lane. */
    _Alignas(64) vh sums[TABLE_ROWS]; /* Of the group so far. */
    vf totals[TABLE_ROWS][2];
} workspace;
_Static_assert(sizeof(workspace) <= TABLE_SCRATCH_BYTES(2 * LANES), "the scratch is too small");

/* A group of some tiles, from the first one's units and scales. */
typedef struct group_tiles {
    const uint8_t *units, *scales;
    size_t tile_bytes, group_bytes, count;
    uint32_t scale_type;
    const float *claimed; /* The next sweep fetches a line of this for each tile, to be written. */
    size_t claim_step;
    vf token_scales[2];
    vh first_sums;
} group_tiles;

INLINE void store_picks(unpacked *out, size_t vector, vi entries)
{
    UNROLLED_FOR (int odd = 0; odd < 2; odd++)
        vf_store(&out->picks[vector / TILE_VECTORS][odd][vector % TILE_VECTORS * LANES / 2],
                 (vf)dot_pairs(entries, vi_all(0x10001 * (int32_t)sizeof(vh) << 8 * odd)));
}

/* Weights come to the second-level cache a group early, and to the first, which the tables need, only just in time. */
INLINE void fetch_for_later(const uint8_t *line, const group_tiles *g, bool first_use)
{
    __builtin_prefetch(line + TILES_AHEAD * g->tile_bytes);
    if (first_use) __builtin_prefetch(line + g->group_bytes, 0, 2);
}

#ifdef HAS_DENSE
#define LOW_PAIR(i) ((i) % 9)
#define HIGH_PAIR(i) ((i) % 9 * 9)

/* Each sweep looks up four digits of one unit. It multiplies the fifth, and three fields from the rest of the group. */
INLINE void unpack_codes(unpacked *out, const uint8_t *group, size_t column, const group_tiles *g)
{
    static const uint8_t low[UNIT_BYTES] = {TABLE_OF(LOW_PAIR)}, high[UNIT_BYTES] = {TABLE_OF(HIGH_PAIR)};
    const digit_tables tables = load_digit_tables();
    const size_t index = column / SWEEP;
    const uint8_t *own_at = group + index * UNIT_BYTES, *other_at = group + (GROUP / SWEEP + index % 2) * UNIT_BYTES;
    fetch_for_later(own_at, g, true);
    fetch_for_later(other_at, g, index < 2);
    if (index == 2) fetch_for_later(group + DENSE_UNITS * UNIT_BYTES, g, true);
    const opened_unit own = open_unit(&tables, own_at), other = open_unit(&tables, other_at);
    store_picks(out, 0, vi_look_up_64(vi_load(low), own.bytes) + vi_look_up_64(vi_load(high), own.r));
    vf_store(out->codes[0], (vf)digit_of(&tables, own, 4));
    UNROLLED_FOR (int i = 0; i < 3; i++)
        vf_store(out->codes[1 + i], (vf)(index < 2 ? digit_of(&tables, other, 2 + i)
                                         : i < 2   ? digit_of(&tables, other, i)
                                                   : tail_field(group, (int)index % 2)));
}
#else
INLINE void unpack_codes(unpacked *out, const uint8_t *group, size_t column, const group_tiles *g)
{
    static const uint8_t low[16] = {0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8};
    static const uint8_t high[16] = {0, 9, 18, 0, 27, 36, 45, 0, 54, 63, 72};
    const uint8_t *units = group + column / 16 * UNIT_BYTES;
    UNROLLED_FOR (size_t at = 0; at < SWEEP / 16 * UNIT_BYTES; at += UNIT_BYTES)
        fetch_for_later(units + at, g, true);
    UNROLLED_FOR (size_t i = 0; i < TABLE_UNITS * TILE_VECTORS; i++) {
        vu bytes = (vu)vi_load(units + i * sizeof bytes);
        store_picks(out, i,
                    vi_look_up(low, (vi)(bytes & 0x0f0f0f0f)) + vi_look_up(high, (vi)(bytes >> 4 & 0x0f0f0f0f)));
    }
    UNROLLED_FOR (int field = 0; field < FIELDS * MULTIPLIES; field++)
        vf_store(out->codes[field], (vf)((vu)vi_load(units + UNIT_BYTES) >> 2 * field & 0x03030303));
}
#endif

INLINE void unpack(unpacked *out, const uint8_t *units, size_t column, const group_tiles *g, bool with_scales)
{
    unpack_codes(out, units, column, g);
    if (!with_scales) return;
    const uint8_t *scales = units + (DENSE ? DENSE_CODE_BYTES : g->scales - g->units);
    fetch_for_later(scales, g, !DENSE);
    UNROLLED_FOR (size_t r = 0; r < TILE_ROWS; r += LANES)
        vf_store(out->scales + r, vf_from_type(g->scale_type, scales, r));
}

/* The empty statements keep the compiler from regrouping the address or the sums, which costs instructions. */
INLINE vh add_entry(vh sum, const vh *table, size_t offset)
{
    __asm__("" : "+r"(offset));
    return (vh)vi_apart((vi)(sum + *(const vh *)((const uint8_t *)table + offset)));
}

/* The high tokens' products are left in `high`. */
INLINE void add_rows(vh sums[ROWS_AT_ONCE], vi high[ROWS_AT_ONCE], const workspace *w, const unpacked *from, size_t row,
                     vi x[2][FIELDS])
{
    UNROLLED_FOR (size_t i = 0; i < 2 * TABLE_UNITS; i++) {
        uint64_t words[ROWS_AT_ONCE / 2];
        UNROLLED_FOR (size_t pair = 0; pair < ROWS_AT_ONCE / 2; pair++) {
            words[pair] = from->picks[i / 2][i % 2][row / 2 + pair];
            __asm__("" : "+r"(words[pair]));
        }
        UNROLLED_FOR (size_t field = 2 * i; field < (2 * i + 2) * MULTIPLIES; field++) {
            UNROLLED_FOR (size_t r = 0; r < ROWS_AT_ONCE; r++) {
                vi codes = vi_all(from->codes[field][row + r]);
                sums[r] = (vh)dot_bytes((vi)sums[r], codes, x[0][field]);
                high[r] = dot_bytes(high[r], codes, x[1][field]);
            }
        }
        UNROLLED_FOR (size_t r = 0; r < ROWS_AT_ONCE; words[r++ / 2] >>= 32) {
            sums[r] = add_entry(sums[r], w->tables[i / 2 * 4 + i % 2], (uint16_t)words[r / 2]);
            sums[r] = add_entry(sums[r], w->tables[i / 2 * 4 + i % 2 + 2], (uint32_t)words[r / 2] >> 16);
        }
    }
}

INLINE vf low_sums(vh sums)
{
    /* The bits of 2^23 make a float of a small whole number, and subtracting takes the bias with it. */
    if (MULTIPLIES) return (vf)(((vi)sums & 0xffff) | 0x4b000000) - (0x1p23F + LOW_BIAS);
    return vf_from_ints(vi_low_halves((vi)sums));
}

/* Loads limit this loop, so it has few enough variables to keep them in registers. */
INLINE void sweep(workspace *w, group_tiles g, size_t column, bool starts, bool ends)
{
    vi x[2][FIELDS];
    UNROLLED_FOR (int i = 0; i < 2 * FIELDS * MULTIPLIES; i++)
        x[i / FIELDS][i % FIELDS] = w->activations[i / FIELDS][column / 4 + FIELDS + i % FIELDS];
    const uint8_t *units = g.units, *last = units + (g.count - 1) * g.tile_bytes;
    vh *kept = w->sums;
    vf(*totals)[2] = w->totals;
    /* A tile is unpacked early, since a narrow load from a wide store that is still under way is slow. */
    unpacked *next = &w->tiles[0], *from = &w->tiles[1];
    unpack(next, units, column, &g, ends);
    for (bool more = true; more; kept += TILE_ROWS, totals += TILE_ROWS, g.claimed += g.claim_step) {
        if (g.claim_step) __builtin_prefetch(g.claimed, 1, 2);
        unpacked *used = from;
        from = next, next = used;
        more = units != last;
        units += more ? g.tile_bytes : 0;
        unpack(next, units, column, &g, ends);
        __asm__ volatile("" : "+r"(w), "+r"(from), "+r"(kept) : : "memory");
        UNROLLED_FOR (size_t row = 0; row < TILE_ROWS; row += ROWS_AT_ONCE) {
            vh sums[ROWS_AT_ONCE];
            vi high[ROWS_AT_ONCE];
            UNROLLED_FOR (size_t r = 0; r < ROWS_AT_ONCE; r++) {
                sums[r] = starts ? g.first_sums : kept[row + r];
                high[r] = vi_all(0);
            }
            add_rows(sums, high, w, from, row, x);
            UNROLLED_FOR (size_t r = 0, at = row; r < ROWS_AT_ONCE; r++, at++) {
                if (!ends) {
                    kept[at] = sums[r] + (vh)((vu)high[r] << 16);
                    continue;
                }
                vf high_sums = vf_from_ints(((vi)sums[r] >> 16) + high[r]);
                totals[at][0] = vf_fma(low_sums(sums[r]), from->scales[at] * g.token_scales[0], totals[at][0]);
                totals[at][1] = vf_fma(high_sums, from->scales[at] * g.token_scales[1], totals[at][1]);
            }
        }
    }
}

#endif
