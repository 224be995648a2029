/* Ternary weights times many tokens, by table. AVX2 multiplies 32 pairs in two instructions, but one addition from a
 * table does 64: lanes are 16 tokens, and each weight byte picks one of the 81 signed sums of its four columns.
 *
 * A sweep builds the tables for 32 columns, as many as the first-level cache holds, and takes every row through them.
 * A group's sum is the integer that matmul_integer.c finds, and is scaled in the same way, so the bits are the same. */
#include "level.h"

#ifdef LEVEL_avx2

enum { GROUP = 128, SWEEP = 32, SWEEP_UNITS = 2, TABLES = 8, ENTRIES = 81, TILES_AHEAD = 8 };

typedef int16_t vs __attribute__((vector_size(32)));

typedef struct workspace {
    vs tables[TABLES][ENTRIES];
    _Alignas(64) vs sums[TABLE_ROWS]; /* Of the group so far. */
    vf totals[TABLE_ROWS][2];
} workspace;
_Static_assert(sizeof(workspace) <= TABLE_SCRATCH_BYTES, "the scratch is too small");

/* Where a tile's entries are in their tables, in 16 bits each. For each unit, the even bytes come before the odd ones,
 * and a word has two bytes of each of two rows. */
typedef struct picks {
    _Alignas(32) uint64_t words[SWEEP_UNITS][2][TILE_ROWS / 2];
} picks;

/* Lanes alternate between the first eight tokens and the last eight, which is how they are cheapest to widen. */
INLINE void load_columns(vs columns[SWEEP], const integer_product *p, size_t column)
{
    __m256i v[TABLE_TOKENS], next[TABLE_TOKENS];
    UNROLLED_FOR (uint32_t lane = 0; lane < TABLE_TOKENS; lane++) {
        size_t token = lane / 2 + lane % 2 * 8 < p->tokens ? lane / 2 + lane % 2 * 8 : 0;
        v[lane] = (__m256i)vi_load(p->codes + token * p->weight->columns + column);
    }
    UNROLLED_FOR (int round = 0; round < 4; round++) {
        UNROLLED_FOR (int i = 0; i < 8; i++) {
            next[2 * i] = _mm256_unpacklo_epi8(v[i], v[i + 8]);
            next[2 * i + 1] = _mm256_unpackhi_epi8(v[i], v[i + 8]);
        }
        UNROLLED_FOR (int i = 0; i < 16; i++)
            v[i] = next[i];
    }
    UNROLLED_FOR (int i = 0; i < 16; i++) {
        columns[i] = (vs)_mm256_cvtepi8_epi16(_mm256_castsi256_si128(v[i]));
        columns[i + 16] = (vs)_mm256_cvtepi8_epi16(_mm256_extracti128_si256(v[i], 1));
    }
}

/* Two columns times the weights that the base-3 digits of `digits` stand for. */
INLINE vs signed_sum(vs first, vs second, int digits)
{
    return first * (int16_t)(digits % 3 - 1) + second * (int16_t)(digits / 3 - 1);
}

static void build_tables(workspace *w, const integer_product *p, size_t column)
{
    vs columns[SWEEP];
    load_columns(columns, p, column);
    for (size_t table = 0; table < TABLES; table++) {
        const vs *x = columns + table / 4 * 16 + table % 4;
        vs low[9];
        UNROLLED_FOR (int i = 0; i < 9; i++)
            low[i] = (vs)vi_apart((vi)signed_sum(x[0], x[4], i));
        UNROLLED_FOR (int j = 0; j < 9; j++) {
            vs high = (vs)vi_apart((vi)signed_sum(x[8], x[12], j));
            UNROLLED_FOR (int i = 0; i < 9; i++)
                w->tables[table][9 * j + i] = low[i] + high;
        }
    }
}

INLINE void find_picks(picks *out, const uint8_t *units)
{
    const __m256i low = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 0, 0, 0, 0, 0));
    const __m256i high = _mm256_mullo_epi16(low, _mm256_set1_epi16(9));
    UNROLLED_FOR (size_t i = 0; i < 2 * SWEEP_UNITS; i++) {
        vu bytes = (vu)vi_load(units + i * sizeof bytes);
        __m256i entries = _mm256_add_epi8(_mm256_shuffle_epi8(low, (__m256i)(bytes & 0x0f0f0f0f)),
                                          _mm256_shuffle_epi8(high, (__m256i)(bytes >> 4 & 0x0f0f0f0f)));
        UNROLLED_FOR (int odd = 0; odd < 2; odd++)
            vf_store(&out->words[i / 2][odd][i % 2 * 4],
                     (vf)_mm256_maddubs_epi16(entries, _mm256_set1_epi16((int16_t)(sizeof(vs) << 8 * odd))));
    }
}

/* The empty statements keep the compiler from regrouping the address or the sums, which costs instructions. */
INLINE vs add_entry(vs sum, const vs *table, size_t offset)
{
    __asm__("" : "+r"(offset));
    sum += *(const vs *)((const uint8_t *)table + offset);
    __asm__("" : "+x"(sum));
    return sum;
}

INLINE void add_two_rows(vs sums[2], const workspace *w, const picks *from, size_t pair)
{
    UNROLLED_FOR (size_t i = 0; i < 2 * SWEEP_UNITS; i++) {
        uint64_t word = from->words[i / 2][i % 2][pair];
        __asm__("" : "+r"(word));
        UNROLLED_FOR (int row = 0; row < 2; row++, word >>= 32) {
            sums[row] = add_entry(sums[row], w->tables[i / 2 * 4 + i % 2], (uint16_t)word);
            sums[row] = add_entry(sums[row], w->tables[i / 2 * 4 + i % 2 + 2], (uint32_t)word >> 16);
        }
    }
}

/* A group of some tiles, from the first one's units and scales. */
typedef struct group_tiles {
    const uint8_t *units, *scales;
    size_t tile_bytes, count;
    uint32_t scale_type;
    vf token_scales[2];
} group_tiles;

INLINE void sweep(workspace *w, const group_tiles *g, size_t first_unit, bool starts, bool ends)
{
    const size_t tile_bytes = g->tile_bytes, count = g->count;
    const uint8_t *units = g->units + first_unit * UNIT_BYTES, *scales = g->scales;
    const vf first_scales = g->token_scales[0], last_scales = g->token_scales[1];
    /* Picks are found a tile early, since a narrow load from a wide store that is still under way is slow. */
    picks both[2];
    find_picks(&both[0], units);
    for (size_t tile = 0; tile < count; tile++, scales += tile_bytes) {
        units += tile + 1 < count ? tile_bytes : 0;
        __builtin_prefetch(units + TILES_AHEAD * tile_bytes);
        __builtin_prefetch(units + TILES_AHEAD * tile_bytes + UNIT_BYTES);
        find_picks(&both[~tile & 1], units);
        float row_scales[TILE_ROWS];
        if (ends) __builtin_prefetch(scales + TILES_AHEAD * tile_bytes);
        UNROLLED_FOR (size_t r = 0; r < TILE_ROWS * ends; r += LANES)
            vf_store(row_scales + r, vf_from_type(g->scale_type, scales, r));
        vs *kept = w->sums + tile * TILE_ROWS;
        vf(*totals)[2] = w->totals + tile * TILE_ROWS;
        __asm__ volatile("" : "+r"(kept), "+r"(totals) : "r"(row_scales) : "memory");
        UNROLLED_FOR (size_t r = 0; r < TILE_ROWS; r += 2) {
            vs sums[2] = {starts ? (vs){0} : kept[r], starts ? (vs){0} : kept[r + 1]};
            add_two_rows(sums, w, &both[tile & 1], r / 2);
            UNROLLED_FOR (size_t i = r; i < r + 2; i++) {
                if (!ends) {
                    kept[i] = sums[i - r];
                    continue;
                }
                vi first = (vi)_mm256_madd_epi16((__m256i)sums[i - r], _mm256_set1_epi32(1));
                totals[i][0] = vf_fma(vf_from_ints(first), row_scales[i] * first_scales, totals[i][0]);
                totals[i][1] = vf_fma(vf_from_ints((vi)sums[i - r] >> 16), row_scales[i] * last_scales, totals[i][1]);
            }
        }
    }
}

static void add_group(workspace *w, const integer_product *p, group_tiles *g, size_t group)
{
    size_t groups = p->weight->columns / GROUP;
    for (uint32_t t = 0; t < TABLE_TOKENS; t++)
        g->token_scales[t / LANES][t % LANES] = t < p->tokens ? p->facts[t * groups + group].scale : 0;
    for (size_t i = 0; i < GROUP / SWEEP; i++) {
        build_tables(w, p, group * GROUP + i * SWEEP);
        if (i == 0)
            sweep(w, g, 0, true, false);
        else if (i + 1 < GROUP / SWEEP)
            sweep(w, g, i * SWEEP_UNITS, false, false);
        else
            sweep(w, g, i * SWEEP_UNITS, false, true);
    }
}

/* Turns eight rows of eight tokens into eight tokens of eight rows. */
INLINE void transpose(vf v[LANES])
{
    UNROLLED_FOR (int stride = 1; stride < LANES; stride *= 2) {
        vi upper = (vi_lane_numbers() & stride) != 0;
        UNROLLED_FOR (int i = 0; i < LANES; i++) {
            if (i & stride) continue;
            vf a = v[i], b = v[i + stride];
            v[i] = _mm256_blendv_ps(a, vf_swap(b, stride), (vf)upper);
            v[i + stride] = _mm256_blendv_ps(vf_swap(a, stride), b, (vf)upper);
        }
    }
}

static void store_totals(const workspace *w, const integer_product *p, size_t first_row, size_t rows)
{
    for (size_t token = 0; token < p->tokens; token += LANES) {
        /* A whole line of each token at a time: their rows often share a set of the cache. */
        for (size_t row = 0; row < rows; row += TILE_ROWS) {
            vf v[TILE_VECTORS][LANES];
            UNROLLED_FOR (size_t i = 0; i < TILE_ROWS; i++)
                v[i / LANES][i % LANES] = w->totals[row + i][token / LANES];
            transpose(v[0]);
            transpose(v[1]);
            for (size_t t = 0; t < LANES && token + t < p->tokens; t++) {
                float *out = p->out + (token + t) * p->weight->rows + first_row + row;
                vf_store_some(out, v[0][t], rows - row);
                if (row + LANES < rows) vf_store_some(out + LANES, v[1][t], rows - row - LANES);
            }
        }
    }
}

void multiply_by_table_avx2(const integer_product *product, void *scratch)
{
    const sprig_weight *weight = product->weight;
    workspace *w = scratch;
    size_t first_row = (size_t)product->first_band * STREAMS * TILE_ROWS, rows = product->bands * STREAMS * TILE_ROWS;
    if (rows > weight->rows - first_row) rows = weight->rows - first_row;
    const uint8_t *tiles = weight->tiles + first_row / TILE_ROWS * weight->tile_bytes;
    group_tiles g = {.tile_bytes = weight->tile_bytes,
                     .count = (rows + TILE_ROWS - 1) / TILE_ROWS,
                     .scale_type = weight->encoding.scale_type};
    size_t code_bytes = GROUP / 4 * TILE_ROWS, scale_bytes = TILE_ROWS * sprig_type_bits(g.scale_type) / 8;
    memset(w->totals, 0, g.count * TILE_ROWS * sizeof *w->totals);
    for (size_t group = 0, at = 0; group < weight->columns / GROUP; group++, at += code_bytes + scale_bytes) {
        g.units = tiles + units_at(at);
        g.scales = tiles + scales_at(at, code_bytes);
        add_group(w, product, &g, group);
    }
    store_totals(w, product, first_row, rows);
}
#endif
