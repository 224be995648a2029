/* Each op as launches: one, or two for attention, or a share in a fused one. The bucket chooses between kernels that
 * give the same bits, and whatever does change the bits is chosen by shapes alone. */
#include "executable.h"

#include <math.h>

enum {
    PREFETCH_BLOCK_BYTES = 32 << 10,
    MOST_NARROW_ROWS = 32,
    LEAST_FUSED_BYTES = 32 << 10, /* Of weights, for a block to be worth its preparing. */
    ATTEND_BLOCKS = 48,           /* For one row. An RTX 3060 holds them all at once. */
    MOST_SPLITS = 24,
    LEAST_SPLITS = 4,
    MOST_SPLIT_ROWS = 64,
    MOST_SPLIT_TILES = 64,
};

typedef struct site {
    sprig_device *d;
    const sprig_executable *e;
    const op_constants *constants;
    uint32_t index, rows;
} site;

static void *address_of(const site *s, sprig_value_id id)
{
    if (!id) return NULL;
    if (s->rows == 1 && s->e->moved[id]) return s->e->moved[id];
    const sprig_value *v = value_of(s->e, id);
    return v->buffer ? v->buffer->address : s->e->storages[v->storage];
}

static uint32_t width_of(const site *s, sprig_value_id id)
{
    return value_of(s->e, id)->width;
}

static row_count rows_of(const site *s, sprig_value_id id)
{
    const uint32_t *rows = (const uint32_t *)(s->e->pass + offsetof(pass_header, rows));
    const uint32_t *outputs = (const uint32_t *)(s->e->pass + offsetof(pass_header, outputs));
    if (value_of(s->e, id)->outputs_only)
        return (row_count){outputs, (uint32_t)smaller(s->rows, s->e->program->max_outputs)};
    return (row_count){s->rows <= EXACT_ROWS ? NULL : rows, s->rows};
}

static pass_table table_of(const site *s)
{
    return (pass_table){(const pass_segment *)(s->e->pass + offsetof(pass_header, segments)),
                        (const uint32_t *)(s->e->pass + pages_offset(s->e->program)),
                        (uint32_t)smaller(s->rows, s->e->program->max_segments)};
}

static void launch(const site *s, kernel_id kernel, uint32_t x, uint32_t y, uint32_t threads, void *args)
{
    if (x && y) queue_launch(s->d, kernel, (uint32_t[]){x, y, 1}, threads, args);
}

static uint32_t row_chunk(uint32_t width, uint32_t hadamard)
{
    return (uint32_t)larger(hadamard, smaller(LEAST_ROW_CHUNK, round_up(width, TILE_COLUMNS)));
}

static void launch_embed(const site *s, const sprig_embed_op *op)
{
    embed_args args = {.rows = rows_of(s, op->out),
                       .tokens = address_of(s, op->tokens),
                       .out = address_of(s, op->out),
                       .table = op->table->is,
                       .signs = s->constants->arrays[0],
                       .hadamard = op->rotation.block};
    uint32_t chunk = row_chunk(args.table.columns, args.hadamard);
    launch(s, KERNEL_embed, divide_up(args.table.columns, chunk), args.rows.most, chunk / 4, &args);
}

static size_t most_prefetch(const sprig_device *d)
{
    return d->prefetches ? smaller(d->l2_bytes / 3, (size_t)d->sm_count * PREFETCH_BLOCK_BYTES) : 0;
}

/* Returns how many spare blocks each row needs for it. */
static uint32_t plan_prefetch(const site *s, sprig_value_id operand, prepare_args *args)
{
    const sprig_program *p = s->e->program;
    if (s->rows > EXACT_ROWS) return 0;
    for (uint32_t i = s->index + 1; i < p->op_count && SPRIG_AT(p->ops, i)->kind == SPRIG_OP_MATMUL; i++) {
        const sprig_matmul_op *next = &SPRIG_AT(p->ops, i)->matmul;
        if (next->in != operand) continue;
        const matrix *m = &next->weights[0]->is;
        args->upcoming = m->tiles;
        args->upcoming_bytes = (uint32_t)smaller(matrix_bytes(m), most_prefetch(s->d));
        break;
    }
    return divide_up(args->upcoming_bytes, s->rows * PREFETCH_BLOCK_BYTES);
}

static prepare_args describe_prepare(const site *s, const sprig_prepare_op *op, const op_constants *constants)
{
    return (prepare_args){.rows = rows_of(s, op->in),
                          .in = address_of(s, op->in),
                          .residual = address_of(s, op->residual),
                          .gate = address_of(s, op->gate),
                          .gains = constants->arrays[0],
                          .signs = constants->arrays[1],
                          .sum = address_of(s, op->sum),
                          .plain = address_of(s, op->plain),
                          .operand = address_of(s, op->operand),
                          .width = width_of(s, op->in),
                          .norm_width = op->norm_width,
                          .gate_kind = op->gate_kind,
                          .hadamard = op->rotation.block,
                          .group = op->operand ? value_of(s->e, op->operand)->group : 0,
                          .epsilon = op->epsilon};
}

static void launch_prepare(const site *s, const sprig_prepare_op *op)
{
    prepare_args args = describe_prepare(s, op, s->constants);
    kernel_id kernel = args.width % 4 || args.norm_width % 4 ? KERNEL_prepare_unaligned : KERNEL_prepare;
    uint32_t chunk = row_chunk(args.width, args.hadamard), spare = plan_prefetch(s, op->operand, &args);
    launch(s, kernel, divide_up(args.width, chunk) + spare, args.rows.most, chunk / 4, &args);
}

typedef struct matmul_plan {
    kernel_id kernel;
    uint32_t block_rows, block_tokens, threads;
} matmul_plan;

static matmul_plan plan_matmul(const site *s, const sprig_matmul_op *op, uint32_t tokens)
{
    uint32_t rows = 0, threads = SLICE_THREADS;
    for (uint32_t i = 0; i < op->count; i++)
        rows += op->weights[i]->is.rows;
    bool ternary = is_ternary(op), floats = op->weights[0]->is.type <= SPRIG_BF16, wide = tokens > MOST_NARROW_ROWS;
    if (is_thin(op)) {
        if (divide_up(rows, THIN_WIDE_ROWS) * divide_up(tokens, TILE_TOKENS) < s->d->sm_count)
            return (matmul_plan){KERNEL_matmul_thin, 1, TILE_TOKENS, threads};
        return (matmul_plan){KERNEL_matmul_thin_wide, THIN_WIDE_ROWS, TILE_TOKENS, threads};
    }
    if (floats && wide) return (matmul_plan){KERNEL_matmul_float_wide, TILE_ROWS, FLOAT_WIDE_TOKENS, threads};
    if (floats) return (matmul_plan){KERNEL_matmul_float, TILE_ROWS, TILE_TOKENS, threads};
    if (!wide)
        return (matmul_plan){ternary ? KERNEL_matmul_ternary : KERNEL_matmul_integer, TILE_ROWS, TILE_TOKENS, threads};
    /* Taller blocks share more of the activations, as long as there are plenty of them. */
    uint32_t tall_blocks = divide_up(rows, 4 * TILE_ROWS) * divide_up(tokens, WIDE_TOKENS);
    uint32_t row_tiles = tall_blocks >= 4 * s->d->sm_count ? 4 : 2;
    return (matmul_plan){ternary ? KERNEL_matmul_ternary_wide : KERNEL_matmul_integer_wide, row_tiles * TILE_ROWS,
                         WIDE_TOKENS, 2 * row_tiles * WARP};
}

static void launch_matmul(const site *s, const sprig_matmul_op *op)
{
    matmul_args args = {.rows = rows_of(s, op->in), .in = address_of(s, op->in), .count = op->count};
    matmul_plan plan = plan_matmul(s, op, args.rows.most);
    args.token_blocks = divide_up(args.rows.most, plan.block_tokens);
    uint32_t blocks = 0;
    for (uint32_t i = 0; i < op->count; i++) {
        args.products[i] = (product){op->weights[i]->is, address_of(s, op->out[i]), blocks};
        blocks += divide_up(op->weights[i]->is.rows, plan.block_rows);
    }
    launch(s, plan.kernel, blocks * args.token_blocks, 1, plan.threads, &args);
}

static void launch_fused(const site *s)
{
    const sprig_op *ops = s->e->program->ops;
    fused_args args = {.prepare = describe_prepare(s, &SPRIG_AT(ops, s->index - 1)->prepare, s->constants - 1)};
    size_t bytes = 0;
    for (uint32_t n = 0; n < fused_matmuls(s->e, s->index); n++) {
        const sprig_matmul_op *op = &SPRIG_AT(ops, s->index + n)->matmul;
        for (uint32_t i = 0; i < op->count; i++) {
            const matrix *m = &op->weights[i]->is;
            args.products[args.count++] = (product){*m, address_of(s, op->out[i]), args.jobs};
            args.jobs += n ? m->rows : divide_up(m->rows, TILE_ROWS);
            bytes += matrix_bytes(m);
        }
    }
    uint32_t blocks = (uint32_t)smaller(smaller(s->d->sm_count, args.jobs), larger(bytes / LEAST_FUSED_BYTES, 1));
    uint32_t threads = SLICE_THREADS;
    while (threads < FUSED_THREADS && 4 * threads < args.prepare.width)
        threads *= 2;
    size_t busy_warps = smaller(SLICES * args.jobs, blocks * threads / WARP);
    args.prefetch_bytes = (uint32_t)(most_prefetch(s->d) / larger(busy_warps, 1));
    launch(s, KERNEL_matmul_fused, blocks, args.prepare.rows.most, threads, &args);
}

static void launch_delta(const site *s, const sprig_delta_op *op)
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
    launch(s, c->state_width == 128 ? KERNEL_delta_128 : KERNEL_delta_256,
           args.value_heads * divide_up(args.width, DELTA_COLUMNS), args.pass.most_segments, DELTA_THREADS, &args);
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
    uint32_t splits = (uint32_t)larger(smaller(ATTEND_BLOCKS / c->kv_heads, MOST_SPLITS), LEAST_SPLITS);
    uint32_t tiles = query_tiles(s, op, QUERY_TILE);
    if (c->head_width > 256)
        return (attention_plan){int8 ? KERNEL_attend_int8_512 : KERNEL_attend_bf16_512, tiles, splits, false};
    if (s->rows <= MOST_SPLIT_ROWS && tiles * c->kv_heads <= MOST_SPLIT_TILES)
        return (attention_plan){int8 ? KERNEL_attend_int8 : KERNEL_attend_bf16, tiles, splits, true};
    return (attention_plan){int8 ? KERNEL_attend_int8_wide : KERNEL_attend_bf16_wide,
                            query_tiles(s, op, 2 * QUERY_TILE), splits, false};
}

static void launch_attention(const site *s, const sprig_attention_op *op)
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

static void launch_join(const site *s, const sprig_join_op *op)
{
    join_args args = {rows_of(s, op->out),    address_of(s, op->first), address_of(s, op->second),
                      address_of(s, op->out), width_of(s, op->first),   width_of(s, op->second)};
    launch(s, KERNEL_join, divide_up(width_of(s, op->out), COPY_THREADS), args.rows.most, COPY_THREADS, &args);
}

static void launch_gather(const site *s, const sprig_gather_op *op)
{
    gather_args args = {table_of(s), address_of(s, op->in), address_of(s, op->out), width_of(s, op->in)};
    launch(s, KERNEL_gather, divide_up(args.width, COPY_THREADS), rows_of(s, op->out).most, COPY_THREADS, &args);
}

static uint32_t pick_blocks(const sprig_pick_op *op)
{
    return (uint32_t)smaller(divide_up(op->columns, PICK_CHUNK), PICK_BLOCKS);
}

static void launch_pick(const site *s, const sprig_pick_op *op)
{
    pick_args args = {.rows = rows_of(s, op->in),
                      .in = address_of(s, op->in),
                      .id_map = op->id_map ? (const int32_t *)op->id_map->address : NULL,
                      .ids = address_of(s, op->ids),
                      .logits = address_of(s, op->logits),
                      .finalists = (uint64_t *)s->e->work.finalists,
                      .arrivals = (uint32_t *)s->e->work.arrivals,
                      .width = width_of(s, op->in),
                      .columns = op->columns,
                      .count = width_of(s, op->ids)};
    launch(s, KERNEL_pick, pick_blocks(op), args.rows.most, PICK_THREADS, &args);
}

void launch_op(sprig_device *d, const sprig_executable *e, uint32_t index, uint32_t rows)
{
    const sprig_op *op = SPRIG_AT(e->program->ops, index);
    const site s = {d, e, &e->constants[index], index, rows};
    if (rows == 1 && e->fusions[index] != UNFUSED) {
        if (e->fusions[index] != ABSORBED) launch_fused(&s);
        return;
    }
    switch (op->kind) {
    case SPRIG_OP_EMBED: launch_embed(&s, &op->embed); break;
    case SPRIG_OP_PREPARE: launch_prepare(&s, &op->prepare); break;
    case SPRIG_OP_MATMUL: launch_matmul(&s, &op->matmul); break;
    case SPRIG_OP_DELTA: launch_delta(&s, &op->delta); break;
    case SPRIG_OP_ATTENTION: launch_attention(&s, &op->attention); break;
    case SPRIG_OP_JOIN: launch_join(&s, &op->join); break;
    case SPRIG_OP_GATHER: launch_gather(&s, &op->gather); break;
    default: launch_pick(&s, &op->pick); break;
    }
}

void grow_workspace(workspace_sizes *sizes, const sprig_executable *e, const sprig_op *op, uint32_t rows)
{
    const site s = {.e = e, .rows = rows};
    size_t arrivals = 0;
    if (op->kind == SPRIG_OP_PICK) {
        arrivals = rows_of(&s, op->pick.in).most;
        size_t finalists = arrivals * pick_blocks(&op->pick) * width_of(&s, op->pick.ids);
        sizes->finalists = larger(sizes->finalists, finalists * sizeof(uint64_t));
    }
    if (op->kind == SPRIG_OP_ATTENTION && op->attention.mode != SPRIG_ATTEND_NONE) {
        const sprig_cache *c = e->program->cache;
        attention_plan plan = plan_attention(&s, &op->attention);
        arrivals = plan.splits_are_blocks ? plan.tiles * c->shape.kv_heads : 0;
        size_t partials = arrivals * plan.splits * QUERY_TILE * partial_floats(c->groups);
        sizes->partials = larger(sizes->partials, partials * sizeof(float));
        sizes->queries = larger(sizes->queries, sizeof(uint16_t) * rows * op->attention.heads * 32 * c->groups);
    }
    sizes->arrivals = larger(sizes->arrivals, arrivals * sizeof(uint32_t));
}
