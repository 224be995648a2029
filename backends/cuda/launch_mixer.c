/* The launches of the two ops that mix a sequence's rows: the delta rule and attention. */
#include "site.h"

#include <math.h>

enum {
    ATTEND_BLOCKS_PER_SM = 2, /* For one row. */
    LEAST_SPLITS = 4,
    MOST_SPLIT_ROWS = 64,
    MOST_SPLIT_TILES = 64,
};

/* A pass that verifies drafts is too short to gain by another launch. */
static bool mixes_first(const site *s)
{
    return s->rows > 1 + SPRIG_MAX_TENTATIVE;
}

void grow_for_delta(workspace_sizes *sizes, const site *s)
{
    const sprig_cache *c = s->e->program->cache;
    size_t floats = mixed_floats(c->shape.key_heads, c->shape.value_heads, c->state_width);
    if (mixes_first(s)) sizes->mixed = larger(sizes->mixed, s->rows * floats * sizeof(float));
}

void launch_delta(const site *s, const sprig_delta_op *op)
{
    const sprig_cache *c = s->e->program->cache;
    delta_args args = {.pass = table_of(s),
                       .qkv = address_of(s, op->qkv),
                       .alpha = address_of(s, op->alpha),
                       .beta = address_of(s, op->beta),
                       .conv = s->constants->arrays[0],
                       .decay = s->constants->arrays[1],
                       .bias = s->constants->arrays[2],
                       .out = address_of(s, op->out),
                       .layer = (float *)c->slots + op->layer * c->layer_floats,
                       .slot_floats = c->slot_floats,
                       .state_floats = c->state_floats,
                       .log_floats = c->log_floats,
                       .key_heads = c->shape.key_heads,
                       .value_heads = c->shape.value_heads,
                       .width = c->shape.delta_width,
                       .taps = c->taps,
                       .tiled = op->tiled,
                       .epsilon = op->epsilon};
    bool narrow_heads = c->state_width == 128;
    uint32_t heads = 2 * args.key_heads + args.value_heads;
    if (mixes_first(s)) {
        args.mixed = (float *)s->e->work.mixed;
        launch(s, narrow_heads ? KERNEL_delta_mix_128 : KERNEL_delta_mix_256, divide_up(heads, DELTA_THREADS / WARP),
               s->rows, DELTA_THREADS, &args);
    }
    uint32_t log_blocks = divide_up(heads * args.width + 2 * args.value_heads, LOG_BLOCK_COLUMNS);
    launch(s, narrow_heads ? KERNEL_delta_128 : KERNEL_delta_256,
           args.value_heads * divide_up(args.width, DELTA_COLUMNS) + log_blocks, args.pass.most_segments, DELTA_THREADS,
           &args);
}

typedef struct attention_plan {
    kernel_id kernel;
    uint32_t tiles, splits;
    bool splits_are_blocks;
} attention_plan;

/* Each segment may end in a tile that it does not fill. */
static uint32_t query_tiles(const site *s, const sprig_attention_op *op, uint32_t tile)
{
    uint32_t pairs = s->rows * (op->heads / s->e->program->cache->shape.kv_heads);
    return (pairs + table_of(s).most_segments * (tile - 1)) / tile;
}

static attention_plan plan_attention(const site *s, const sprig_attention_op *op)
{
    const sprig_cache_shape *c = &s->e->program->cache->shape;
    bool int8 = c->kv_type == SPRIG_KV_INT8;
    uint32_t splits =
        (uint32_t)larger(smaller(ATTEND_BLOCKS_PER_SM * s->d->sm_count / c->kv_heads, MOST_SPLITS), LEAST_SPLITS);
    uint32_t tiles = query_tiles(s, op, QUERY_TILE);
    if (c->head_width > 256)
        return (attention_plan){int8 ? KERNEL_attend_int8_512 : KERNEL_attend_bf16_512, tiles, splits, false};
    if (s->rows <= MOST_SPLIT_ROWS && tiles * c->kv_heads <= MOST_SPLIT_TILES)
        return (attention_plan){int8 ? KERNEL_attend_int8 : KERNEL_attend_bf16, tiles, splits, true};
    return (attention_plan){int8 ? KERNEL_attend_int8_wide : KERNEL_attend_bf16_wide,
                            query_tiles(s, op, 2 * QUERY_TILE), splits, false};
}

void grow_for_attention(workspace_sizes *sizes, const site *s, const sprig_attention_op *op)
{
    if (op->mode == SPRIG_ATTEND_NONE) return;
    const sprig_cache *c = s->e->program->cache;
    attention_plan plan = plan_attention(s, op);
    size_t arrivals = plan.splits_are_blocks ? plan.tiles * c->shape.kv_heads : 0;
    size_t partials = arrivals * plan.splits * QUERY_TILE * partial_floats(c->groups);
    sizes->arrivals = larger(sizes->arrivals, arrivals * sizeof(uint32_t));
    sizes->partials = larger(sizes->partials, partials * sizeof(float));
    sizes->queries = larger(sizes->queries, sizeof(uint16_t) * s->rows * op->heads * 32 * c->groups);
}

void launch_attention(const site *s, const sprig_attention_op *op)
{
    const sprig_cache *c = s->e->program->cache;
    attention_plan plan = plan_attention(s, op);
    attention_args args = {.pass = table_of(s),
                           .query = address_of(s, op->query),
                           .key = address_of(s, op->key),
                           .value = address_of(s, op->value),
                           .query_gains = s->constants->arrays[0],
                           .key_gains = s->constants->arrays[1],
                           .frequencies = s->constants->arrays[2],
                           .out = address_of(s, op->out),
                           .layer = (uint8_t *)c->pages + op->layer * c->layer_bytes,
                           .queries = (uint16_t *)s->e->work.queries,
                           .partials = (float *)s->e->work.partials,
                           .arrivals = (uint32_t *)s->e->work.arrivals,
                           .page_bytes = c->page_bytes,
                           .half_bytes = c->half_bytes,
                           .is_int8 = c->shape.kv_type == SPRIG_KV_INT8,
                           .heads = op->mode == SPRIG_ATTEND_NONE ? 0 : op->heads,
                           .kv_heads = c->shape.kv_heads,
                           .width = c->shape.head_width,
                           .groups = c->groups,
                           .rotary_width = op->rotary_width,
                           .window = op->window,
                           .sees_segment = op->mode == SPRIG_ATTEND_BLOCK,
                           .splits = plan.splits,
                           .epsilon = op->epsilon,
                           .score_scale = (float)(M_LOG2E / sqrt(c->shape.head_width))};
    launch(s, KERNEL_append, 2 * args.kv_heads + args.heads, s->rows, 32 * c->groups, &args);
    uint32_t grid[] = {plan.tiles, args.kv_heads, plan.splits_are_blocks ? plan.splits : 1};
    if (args.heads) queue_launch(s->d, plan.kernel, grid, ATTEND_THREADS, &args);
}
