/* Ternary weights times many tokens, on Intel's matrix unit. It finds a group's sums for 16 tokens and a tile, which
 * are then scaled as in matmul_integer.c, so the bits are the same. */
#include "level.h"

#ifdef HAS_AMX
#ifndef SIMD_STAND_IN
#include "amx.h"
#endif

enum { GROUP = 128, UNITS = 8, FIELDS = 4, CODE_BYTES = UNITS * UNIT_BYTES, TILES = 2 };
enum { BLOCK = AMX_FEWEST_TOKENS, MOST_BLOCKS = AMX_MOST_TOKENS / BLOCK };

/* The unit's registers. A group's codes fill two. */
#define SUMS_0 0
#define SUMS_1 1
#define TOKENS_LOW 2
#define TOKENS_HIGH 3
#define TILE_0_LOW 4
#define TILE_0_HIGH 5
#define TILE_1_LOW 6
#define TILE_1_HIGH 7

typedef int8_t vb __attribute__((vector_size(4 * LANES)));

/* A group of two tiles. With a byte for each weight, a unit's field is a row of one of the unit's registers. */
typedef struct unpacked {
    vb weights[TILES][UNITS * FIELDS];
    vf scales[TILES];
} unpacked;

typedef float group_scales[AMX_MOST_TOKENS];
_Static_assert(sizeof(group_scales) <= GROUP * sizeof(float), "the scratch is too small");
typedef vi block_sums[TILES][BLOCK];
typedef vf block_totals[TILES][BLOCK];

INLINE void unpack(unpacked *out, const sprig_weight *weight, const uint8_t *const *tiles, size_t group)
{
    const uint32_t scale_type = weight->encoding.scale_type;
    const size_t at = group * (CODE_BYTES + TILE_ROWS * sprig_type_bits(scale_type) / 8);
    UNROLLED_FOR (int i = 0; i < TILES; i++) {
        UNROLLED_FOR (size_t u = 0; u < UNITS; u++) {
            const vu unit = (vu)vi_load(tiles[i] + units_at(at) + u * UNIT_BYTES);
            UNROLLED_FOR (size_t field = 0; field < FIELDS; field++)
                out->weights[i][u * FIELDS + field] = (vb)(unit >> 2 * field & 0x03030303) - 1;
        }
        out->scales[i] = vf_from_type(scale_type, tiles[i] + scales_at(at, CODE_BYTES), 0);
        UNROLLED_FOR (size_t line = 0; line <= UNITS + 1; line++)
            __builtin_prefetch(tiles[i] + TILES * weight->tile_bytes + at + line * UNIT_BYTES, 0, 2);
    }
}

INLINE void start_sums(const int8_t *codes, size_t columns)
{
    AMX_LOAD_ONCE(TOKENS_LOW, codes, columns);
    AMX_LOAD_ONCE(TOKENS_HIGH, codes + GROUP / 2, columns);
    AMX_ZERO(SUMS_0);
    AMX_ZERO(SUMS_1);
    AMX_DOT(SUMS_0, TOKENS_LOW, TILE_0_LOW);
    AMX_DOT(SUMS_1, TOKENS_LOW, TILE_1_LOW);
    AMX_DOT(SUMS_0, TOKENS_HIGH, TILE_0_HIGH);
    AMX_DOT(SUMS_1, TOKENS_HIGH, TILE_1_HIGH);
}

INLINE void add_scaled(block_totals totals, block_sums sums, const unpacked *w, const float *token_scales)
{
    const vf scales[TILES] = {w->scales[0], w->scales[1]};
    UNROLLED_FOR (size_t t = 0; t < BLOCK; t++) {
        const float token_scale = token_scales[t];
        UNROLLED_FOR (int i = 0; i < TILES; i++)
            totals[i][t] = vf_fma(vf_from_ints(sums[i][t]), scales[i] * token_scale, totals[i][t]);
    }
}

/* The last block overlaps the one before, rather than read past the tokens. */
INLINE size_t first_token(const integer_product *p, size_t block)
{
    return (block + 1) * BLOCK <= p->tokens ? block * BLOCK : p->tokens - BLOCK;
}

/* The lines that a block's results go to are a whole row apart, so each group asks for some of them. */
INLINE void fetch_outputs(const integer_product *p, uint32_t tile, size_t block, size_t group, size_t groups)
{
    for (size_t t = group; t < BLOCK; t += groups)
        UNROLLED_FOR (size_t i = 0; i < TILES; i++)
            __builtin_prefetch(p->out + (first_token(p, block) + t) * p->weight->rows + (tile + i) * TILE_ROWS, 1, 2);
}

/* A group's weights stay in the unit's registers while the tokens go by. As the unit works on a block, the vector units
 * scale the one before, or unpack the next group. */
static void multiply_tiles(const integer_product *p, uint32_t tile, group_scales *token_scales)
{
    const sprig_weight *weight = p->weight;
    const size_t columns = weight->columns, groups = columns / GROUP, blocks = (p->tokens + BLOCK - 1) / BLOCK;
    const uint8_t *tiles[TILES];
    UNROLLED_FOR (uint32_t i = 0; i < TILES; i++)
        tiles[i] = tile_or_last(weight->tiles, weight->tile_bytes, weight->rows, tile + i);
    unpacked both[2];
    block_sums sums;
    block_totals totals[MOST_BLOCKS];
    memset(totals, 0, blocks * sizeof *totals);
    unpack(&both[0], weight, tiles, 0);
    for (size_t group = 0; group < groups; group++) {
        const unpacked *w = &both[group & 1];
        AMX_LOAD(TILE_0_LOW, w->weights[0]);
        AMX_LOAD(TILE_1_LOW, w->weights[1]);
        AMX_LOAD(TILE_0_HIGH, w->weights[0] + BLOCK);
        AMX_LOAD(TILE_1_HIGH, w->weights[1] + BLOCK);
        for (size_t block = 0; block <= blocks; block++) {
            if (block < blocks) start_sums(p->codes + first_token(p, block) * columns + group * GROUP, columns);
            if (block)
                add_scaled(totals[block - 1], sums, w, token_scales[group] + first_token(p, block - 1));
            else if (group + 1 < groups)
                unpack(&both[~group & 1], weight, tiles, group + 1);
            if (block == blocks) break;
            fetch_outputs(p, tile, block, group, groups);
            AMX_STORE(SUMS_0, sums[0]);
            AMX_STORE(SUMS_1, sums[1]);
        }
    }
    for (size_t t = 0; t < blocks * BLOCK; t++) {
        float *out = p->out + (first_token(p, t / BLOCK) + t % BLOCK) * weight->rows;
        UNROLLED_FOR (size_t i = 0, row = (size_t)tile * TILE_ROWS; i < TILES; i++, row += TILE_ROWS)
            if (row < weight->rows) vf_store_some(out + row, totals[t / BLOCK][i][t % BLOCK], weight->rows - row);
    }
}

void AT_LEVEL(multiply_by_amx)(const integer_product *product, void *scratch)
{
    const size_t groups = product->weight->columns / GROUP;
    const uint32_t end = (product->first_band + product->bands) * STREAMS;
    group_scales *token_scales = scratch;
    for (size_t t = 0; t < product->tokens; t++)
        for (size_t group = 0; group < groups; group++)
            token_scales[group][t] = product->facts[t * groups + group].scale;
    amx_begin();
    for (uint32_t tile = product->first_band * STREAMS; tile < end; tile += TILES)
        multiply_tiles(product, tile, token_scales);
    amx_end();
}
#endif
