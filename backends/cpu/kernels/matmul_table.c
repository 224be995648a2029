/* Ternary weights times many tokens, by table: one addition does what takes four multiplications for each token.
 *
 * A sweep builds as many tables as the first-level cache holds, and takes every row through them. A group's sum is the
 * integer that matmul_integer.c finds, and is scaled in the same way, so the bits are the same. */
#include "level.h"

#ifdef HAS_TABLES
#include "table_sweep.h"

INLINE size_t first_row_of(const integer_product *p)
{
    return (size_t)p->first_band * STREAMS * TILE_ROWS;
}

INLINE void transpose(vf v[LANES])
{
    UNROLLED_FOR (int stride = 1; stride < LANES; stride *= 2)
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            if (!(i & stride)) vf_trade(&v[i], &v[i + stride], stride);
}

/* Lanes past the last token repeat the first, and are dropped. */
static void load_group(workspace *w, group_tiles *g, const integer_product *p, size_t group)
{
    const size_t columns = p->weight->columns;
    for (size_t half = 0; half < 2; half++) {
        const int8_t *codes[LANES];
        for (size_t lane = 0; lane < LANES; lane++) {
            size_t token = half * LANES + lane < p->tokens ? half * LANES + lane : 0;
            const group_facts *facts = p->facts + token * (columns / GROUP) + group;
            codes[lane] = p->codes + token * columns + group * GROUP;
            g->token_scales[half][lane] = facts->scale;
            g->first_sums[2 * lane + half] = (uint16_t)(facts->minus_sum + (half ? 0 : LOW_BIAS));
        }
        for (size_t word = 0; word < GROUP / 4; word += LANES) {
            vf v[LANES];
            UNROLLED_FOR (size_t lane = 0; lane < LANES; lane++)
                v[lane] = vf_load(codes[lane] + 4 * word);
            transpose(v);
            UNROLLED_FOR (size_t i = 0; i < LANES; i++)
                w->activations[half][word + i] = (vi)v[i];
        }
    }
}

INLINE vh column_of(const workspace *w, size_t column)
{
    vi widened[2];
    UNROLLED_FOR (int half = 0; half < 2; half++)
        widened[half] = (vi)((vu)w->activations[half][column / 4] << (24 - column % 4 * 8)) >> 24;
    return (vh)(((vu)widened[0] & 0xffff) | (vu)widened[1] << 16);
}

/* Two columns times the codes that are the base-3 digits of `digits`. */
INLINE vh weighted(const vh x[2], int digits)
{
    return (vh)vi_apart((vi)(x[0] * (uint16_t)(digits % 3) + x[1] * (uint16_t)(digits / 3)));
}

static void build_tables(workspace *w, size_t column)
{
    for (size_t table = 0; table < 4 * TABLE_UNITS; table++) {
        vh x[FIELDS], low[9];
        UNROLLED_FOR (size_t field = 0; field < FIELDS; field++)
            x[field] = column_of(w, column + table / 4 * 16 + 4 * field + table % 4);
        UNROLLED_FOR (int i = 0; i < 9; i++)
            low[i] = weighted(x, i);
        UNROLLED_FOR (int j = 0; j < 9; j++) {
            vh high = weighted(x + 2, j);
            UNROLLED_FOR (int i = 0; i < 9; i++)
                w->tables[table][9 * j + i] = low[i] + high;
        }
    }
}

/* Sweeps leave memory idle, and what comes between them would wait for it. So each fetches a share of the next group's
 * activations, and each of the last ones fetches a token's output. */
static void fetch_with_sweep(group_tiles *g, const integer_product *p, size_t column)
{
    const size_t columns = p->weight->columns, next = column / GROUP + 1, sweeps_left = (columns - column) / SWEEP;
    for (size_t token = column % GROUP / SWEEP; token < p->tokens && next < columns / GROUP; token += GROUP / SWEEP) {
        UNROLLED_FOR (size_t at = 0; at < GROUP; at += UNIT_BYTES)
            __builtin_prefetch(p->codes + token * columns + next * GROUP + at, 0, 2);
        __builtin_prefetch(p->facts + token * (columns / GROUP) + next, 0, 2);
    }
    const bool claims = sweeps_left <= p->tokens;
    g->claimed = p->out + (claims ? p->tokens - sweeps_left : 0) * p->weight->rows + first_row_of(p);
    g->claim_step = claims ? TILE_ROWS : 0;
}

/* Each kind of sweep is a function of its own, or the compiler spills registers in all of them. */
static __attribute__((noinline)) void first_sweep(workspace *w, const group_tiles *g)
{
    sweep(w, *g, 0, true, false);
}

static __attribute__((noinline)) void second_sweep(workspace *w, const group_tiles *g)
{
    sweep(w, *g, SWEEP, false, false);
}

static __attribute__((noinline)) void middle_sweep(workspace *w, const group_tiles *g, size_t column)
{
    sweep(w, *g, DENSE ? 2 * SWEEP : column, false, false);
}

static __attribute__((noinline)) void last_sweep(workspace *w, const group_tiles *g)
{
    sweep(w, *g, GROUP - SWEEP, false, true);
}

static void add_group(workspace *w, group_tiles *g, const integer_product *p, size_t group)
{
    for (size_t column = 0; column < GROUP; column += SWEEP) {
        fetch_with_sweep(g, p, group * GROUP + column);
        build_tables(w, column);
        if (column == 0)
            first_sweep(w, g);
        else if (DENSE && column == SWEEP)
            second_sweep(w, g);
        else if (column + SWEEP < GROUP)
            middle_sweep(w, g, column);
        else
            last_sweep(w, g);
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
            UNROLLED_FOR (size_t i = 0; i < TILE_VECTORS; i++)
                transpose(v[i]);
            for (size_t t = 0; t < LANES && token + t < p->tokens; t++) {
                float *out = p->out + (token + t) * p->weight->rows + first_row;
                UNROLLED_FOR (size_t i = 0, at = row; i < TILE_VECTORS; i++, at += LANES)
                    if (at < rows) vf_store_some(out + at, v[i][t], rows - at);
            }
        }
    }
}

void AT_LEVEL(multiply_by_table)(const integer_product *product, void *scratch)
{
    const sprig_weight *weight = product->weight;
    workspace *w = scratch;
    size_t first_row = first_row_of(product), rows = product->bands * STREAMS * TILE_ROWS;
    if (rows > weight->rows - first_row) rows = weight->rows - first_row;
    const uint8_t *tiles = weight->tiles + first_row / TILE_ROWS * weight->tile_bytes;
    group_tiles g = {.tile_bytes = weight->tile_bytes,
                     .count = (rows + TILE_ROWS - 1) / TILE_ROWS,
                     .scale_type = weight->encoding.scale_type};
    const size_t code_bytes = DENSE ? DENSE_CODE_BYTES : GROUP / 4 * TILE_ROWS;
    g.group_bytes =
        DENSE ? dense_group_bytes(g.scale_type) : code_bytes + TILE_ROWS * sprig_type_bits(g.scale_type) / 8;
    memset(w->totals, 0, g.count * TILE_ROWS * sizeof *w->totals);
    for (size_t group = 0, at = 0; group < weight->columns / GROUP; group++, at += g.group_bytes) {
        g.units = tiles + units_at(at);
        g.scales = tiles + scales_at(at, code_bytes);
        load_group(w, &g, product, group);
        add_group(w, &g, product, group);
    }
    store_totals(w, product, first_row, rows);
}
#endif
