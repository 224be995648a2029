/* Dense ternary weights times int8 activations. A group's sum is the integer that matmul_integer.c finds, and is scaled
 * in the same way, so the bits are the same. */
#include "level.h"

#ifdef HAS_DENSE
#include "dense.h"

enum { GROUP = 128, MOST_TILES = 4, MOST_TOKENS = 6, MOST_KEPT_TOTALS = 6 };

/* Several tiles at once need the next block fetched whole, which is wasted wherever a thread's run ends. A lone tile is
 * one stream, fetched NEAR_AHEAD bytes on. It would wait for its own sums, so each token has three in turn. */
enum { MOST_LONE_TOKENS = 4 };

/* What the compiler must know to unroll a block. */
typedef struct variant {
    int tiles, tokens;
    bool bypasses_cache;
} variant;

/* Where a block is in its tiles, in its tokens' codes, and in what it fetches. */
typedef struct cursor {
    const uint8_t *groups[MOST_TILES], *next;
    const int8_t *codes[MOST_TOKENS];
} cursor;

typedef vi block_sums[MOST_TOKENS][MOST_TILES];

INLINE void add_field(variant k, block_sums sums, const vi *weights, const cursor *at, size_t field)
{
    UNROLLED_FOR (int t = 0; t < k.tokens; t++) {
        /* With dot_bytes_at, GCC would leave a lone tile's sums in memory. */
        const vi x = four_bytes(at->codes[t] + 4 * field);
        UNROLLED_FOR (int i = 0; i < k.tiles; i++)
            sums[t][i] = dot_bytes(sums[t][i], weights[i], x);
        if (k.tiles == 1) {
            const vi busy = sums[t][0];
            sums[t][0] = sums[t][1], sums[t][1] = sums[t][2], sums[t][2] = busy;
        }
    }
}

/* Memory is fetched in the order of its addresses, as fast as the block is read. */
INLINE void fetch_next(variant k, const cursor *at, size_t unit)
{
    UNROLLED_FOR (int i = 0; i < k.tiles; i++) {
        const uint8_t *line = at->next + (unit * k.tiles + i) * UNIT_BYTES;
        if (k.bypasses_cache)
            __builtin_prefetch(line, 0, 0);
        else
            fetch_line(line, k.tiles == 1);
    }
}

INLINE void add_group(variant k, block_sums sums, const digit_tables *tables, const cursor *at)
{
    vi weights[MOST_TILES];
    if (k.tiles == 1)
        UNROLLED_FOR (int t = 0; t < k.tokens; t++)
            sums[t][1] = sums[t][2] = vi_all(0);
    UNROLLED_FOR (size_t u = 0; u < DENSE_UNITS; u++) {
        fetch_next(k, at, u);
        opened_unit units[MOST_TILES];
        UNROLLED_FOR (int i = 0; i < k.tiles; i++)
            units[i] = open_unit(tables, at->groups[i] + u * UNIT_BYTES);
        UNROLLED_FOR (int digit = 0; digit < DIGITS; digit++) {
            UNROLLED_FOR (int i = 0; i < k.tiles; i++)
                weights[i] = digit_of(tables, units[i], digit);
            add_field(k, sums, weights, at, digit_fields[u][digit]);
        }
    }
    fetch_next(k, at, DENSE_UNITS);
    UNROLLED_FOR (int field = 0; field < TAIL_FIELDS; field++) {
        UNROLLED_FOR (int i = 0; i < k.tiles; i++)
            weights[i] = tail_field(at->groups[i], field);
        add_field(k, sums, weights, at, tail_fields[field]);
    }
    if (k.tiles == 1)
        UNROLLED_FOR (int t = 0; t < k.tokens; t++)
            sums[t][0] += sums[t][1] + sums[t][2];
}

#define FOR_EACH_SUM(k)                                                                                                \
    UNROLLED_FOR (size_t t = 0; t < (size_t)(k).tokens; t++)                                                           \
        UNROLLED_FOR (size_t i = 0; i < (size_t)(k).tiles; i++)

INLINE void multiply_block(variant k, uint32_t scale_type, const integer_product *p, uint32_t tile, size_t token)
{
    const sprig_weight *w = p->weight;
    const size_t groups = w->columns / GROUP, group_bytes = dense_group_bytes(scale_type);
    const digit_tables tables = load_digit_tables();
    cursor at;
    UNROLLED_FOR (int i = 0; i < k.tiles; i++)
        at.groups[i] = tile_or_last(w->tiles, w->tile_bytes, w->rows, tile + i);
    UNROLLED_FOR (int t = 0; t < k.tokens; t++)
        at.codes[t] = p->codes + (token + t) * w->columns;
    at.next = at.groups[0] + (k.tiles == 1 ? NEAR_AHEAD : k.tiles * w->tile_bytes);
    vf totals[MOST_TOKENS][MOST_TILES];
    FOR_EACH_SUM (k)
        totals[t][i] = vf_all(0);

    for (const group_facts *facts = p->facts + token * groups, *end = facts + groups; facts < end; facts++) {
        block_sums sums;
        FOR_EACH_SUM (k)
            sums[t][i] = vi_apart(vi_all(facts[t * groups].minus_sum));
        add_group(k, sums, &tables, &at);
        if (scale_type == SPRIG_F32) fetch_next(k, &at, DENSE_UNITS + 1);
        /* Totals are needed once a group, and belong in memory when registers are short. */
        if (k.tokens * k.tiles > MOST_KEPT_TOTALS) __asm__ volatile("" ::"r"(totals) : "memory");
        vf scales[MOST_TILES];
        UNROLLED_FOR (int i = 0; i < k.tiles; at.groups[i++] += group_bytes)
            scales[i] = vf_from_type(scale_type, at.groups[i] + DENSE_CODE_BYTES, 0);
        FOR_EACH_SUM (k)
            totals[t][i] = vf_fma(vf_from_ints(sums[t][i]), scales[i] * facts[t * groups].scale, totals[t][i]);
        UNROLLED_FOR (int t = 0; t < k.tokens; t++) {
            at.codes[t] += GROUP;
            /* Left to itself, the compiler keeps an address on the stack for every field of every token. */
            __asm__("" : "+r"(at.codes[t]));
        }
        at.next += k.tiles * group_bytes;
    }
    FOR_EACH_SUM (k) {
        const size_t row = (tile + i) * TILE_ROWS;
        if (row < w->rows) vf_store_some(p->out + (token + t) * w->rows + row, totals[t][i], w->rows - row);
    }
}

/* Only a pass of one or two tokens has a block of so few. */
INLINE int tiles_for(uint32_t tokens)
{
    return tokens <= 2 ? MOST_TILES : 2;
}

/* Tiles stay in the first-level cache while the tokens go by. */
INLINE void multiply_blocks(uint32_t scale_type, const integer_product *p)
{
    const uint32_t end = (p->first_band + p->bands) * STREAMS;
    for (uint32_t tile = p->first_band * STREAMS; tile < end; tile += tiles_for(p->tokens)) {
        for (uint32_t token = 0, count; token < p->tokens; token += count) {
            count = next_block(p->tokens - token, MOST_TOKENS);
#define MULTIPLY(n) multiply_block((variant){tiles_for(n), n, false}, scale_type, p, tile, token)
            WITH_CONSTANT(count, 1, MOST_TOKENS, MULTIPLY);
        }
    }
}

INLINE void multiply_lone_tiles(uint32_t scale_type, bool bypasses_cache, const integer_product *p)
{
    const uint32_t end = (p->first_band + p->bands) * STREAMS;
    for (uint32_t tile = p->first_band * STREAMS; tile < end && tile * TILE_ROWS < p->weight->rows; tile++) {
#define MULTIPLY_LONE(n) multiply_block((variant){1, n, bypasses_cache}, scale_type, p, tile, 0)
        WITH_CONSTANT(p->tokens, 1, MOST_LONE_TOKENS, MULTIPLY_LONE);
    }
}

INLINE void multiply(uint32_t scale_type, const integer_product *p)
{
    if (!p->fetches_near || p->tokens > MOST_LONE_TOKENS)
        multiply_blocks(scale_type, p);
    else if (p->bypasses_cache)
        multiply_lone_tiles(scale_type, true, p);
    else
        multiply_lone_tiles(scale_type, false, p);
}

void AT_LEVEL(multiply_dense)(const integer_product *product)
{
    const uint32_t scale_type = product->weight->encoding.scale_type;
    if (scale_type == SPRIG_F16)
        multiply(SPRIG_F16, product);
    else
        multiply(scale_type, product);
}
#endif
