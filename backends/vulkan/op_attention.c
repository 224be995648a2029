/* Attention: append to the cache, sum each split of the pages, and merge the splits. Scratch memory holds the turned
 * queries, then the partial sums of as many bundles as fit; a wide pass goes through them in batches. */
#include "executable.h"

#include <math.h>

/* ATTEND_WORK is for each value of a query at each position: two multiply-adds, at half a matmul's rate. */
enum { PARTIALS_BYTES = 32 << 20, ATTEND_WORK = 4, SHARED_QUERY_FLOATS = 4096 };

static uint32_t padded_head(const sprig_cache *cache)
{
    return rounded(cache->shape.head_width, PADDING);
}

uint32_t attention_bundle_rows(const sprig_cache *cache)
{
    bool fits = !cache || MOST_BUNDLE_ROWS * ATTENTION_HEADS * padded_head(cache) <= SHARED_QUERY_FLOATS;
    return fits ? MOST_BUNDLE_ROWS : MOST_BUNDLE_ROWS / 2;
}

static uint64_t queries_bytes(const sprig_program *program, const sprig_attention_op *op)
{
    return sizeof(float) * program->max_rows * op->heads * padded_head(program->cache);
}

/* For one row and one split. */
static uint64_t partials_bytes(const sprig_cache *cache, const sprig_attention_op *op)
{
    return sizeof(float) * op->heads * (padded_head(cache) + 4);
}

uint64_t attention_scratch_bytes(const sprig_device *device, const sprig_program *program, const sprig_attention_op *op)
{
    if (op->mode == SPRIG_ATTEND_NONE) return 0;
    uint64_t bundle = partials_bytes(program->cache, op) * ATTENTION_SPLITS * attention_bundle_rows(program->cache);
    uint64_t room = least(PARTIALS_BYTES, memory_largest_region(device) / 2);
    return queries_bytes(program, op) + bundle * least(program->max_rows, most(room / bundle, 1));
}

static kernel cache_kernel(const shader *code, const sprig_cache *cache)
{
    return (kernel){code, {padded_head(cache), cache->shape.kv_type == SPRIG_KV_INT8}};
}

static void record_append(const op_context *c, const sprig_attention_op *op, struct kv_layer layer)
{
    uint32_t width = c->cache->shape.head_width;
    struct append_arguments arguments = {.segments = table_address(c, 0),
                                         .row_segments = table_address(c, c->tables.row_segments),
                                         .query = value_address(c, op->query),
                                         .key = value_address(c, op->key),
                                         .value = value_address(c, op->value),
                                         .query_gains = constant_address(c, 0),
                                         .key_gains = constant_address(c, 1),
                                         .frequencies = constant_address(c, 2),
                                         .queries = address_of(c->executable->scratch),
                                         .layer = layer,
                                         .width = width,
                                         .rotary_width = op->rotary_width,
                                         .epsilon = op->epsilon,
                                         .query_scale = (float)(M_LOG2E / sqrt(width))};
    launch grid = {cache_kernel(&shader_append, c->cache), 2 * layer.kv_heads + (op->query ? op->heads : 0),
                   c->shape.rows, 0};
    RECORD(c->recorder, grid, arguments);
}

static void record_batches(const op_context *c, const sprig_attention_op *op, struct kv_layer layer)
{
    const sprig_executable *e = c->executable;
    uint32_t rows = c->shape.bundles == c->shape.rows ? 1 : attention_bundle_rows(c->cache);
    uint32_t splits = least(c->shape.pages, ATTENTION_SPLITS);
    uint64_t queries = queries_bytes(e->program, op);
    uint64_t room = attention_scratch_bytes(c->recorder->device, e->program, op) - queries;
    uint64_t batch = room / (partials_bytes(c->cache, op) * rows * splits);
    struct attend_arguments arguments = {.segments = table_address(c, 0),
                                         .row_segments = table_address(c, c->tables.row_segments),
                                         .queries = address_of(e->scratch),
                                         .partials = address_of(e->scratch) + queries,
                                         .result = value_address(c, op->out),
                                         .layer = layer,
                                         .width = c->cache->shape.head_width,
                                         .bundle_rows = rows,
                                         .splits = splits,
                                         .window = op->window,
                                         .both_ways = op->mode == SPRIG_ATTEND_BLOCK};
    uint64_t page_work = (uint64_t)ATTEND_WORK * MOST_BUNDLE_ROWS * ATTENTION_HEADS * padded_head(c->cache) * PAGE_ROWS;
    launch attend = {cache_kernel(&shader_attend, c->cache),
                     layer.kv_heads * splits * steps_in(op->heads / layer.kv_heads, ATTENTION_HEADS), 0,
                     page_work * (c->shape.pages / splits)};
    launch merge = {{&shader_merge, {padded_head(c->cache)}}, op->heads * rows, 0, 0};
    attend.kernel.constants[2] = rows;
    for (uint64_t first = 0; first < c->shape.bundles; first += batch) {
        arguments.bundles = table_address(c, c->tables.bundles + first * sizeof(uint32_t));
        attend.y = merge.y = least(batch, c->shape.bundles - first);
        record_barrier(c->recorder);
        RECORD(c->recorder, attend, arguments);
        record_barrier(c->recorder);
        RECORD(c->recorder, merge, arguments);
    }
}

void record_attention(const op_context *c, const sprig_attention_op *op)
{
    const sprig_cache *cache = c->cache;
    struct kv_layer layer = {op->layer * cache->bytes.attention_layer, cache->bytes.kv_half, op->heads,
                             cache->shape.kv_heads};
    record_append(c, op, layer);
    if (op->mode != SPRIG_ATTEND_NONE) record_batches(c, op, layer);
}
