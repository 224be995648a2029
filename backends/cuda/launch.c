/* Each op as launches: one or two, or a share in a fused one. The bucket chooses between kernels that
 * give the same bits, and whatever does change the bits is chosen by the shapes and the card alone. */
#include "site.h"

/* For a block that must hold `together` columns of a row. */
static uint32_t row_warps(uint32_t width, uint32_t together)
{
    return (uint32_t)larger(divide_up(together, CHUNK_COLUMNS), smaller(divide_up(width, CHUNK_COLUMNS), 4));
}

static void launch_embed(const site *s, const sprig_embed_op *op)
{
    embed_args args = {.rows = rows_of(s, op->out),
                       .tokens = address_of(s, op->tokens),
                       .out = address_of(s, op->out),
                       .table = op->table->is,
                       .signs = s->constants->arrays[0],
                       .hadamard = op->rotation.block};
    uint32_t warps = row_warps(args.table.columns, args.hadamard);
    launch(s, KERNEL_embed, divide_up(args.table.columns, warps * CHUNK_COLUMNS), args.rows.most, warps * WARP, &args);
}

static norm_kind norm_kind_of(uint32_t norm_width, uint32_t width)
{
    if (!norm_width) return NORM_NONE;
    if (norm_width == TILE_COLUMNS) return NORM_OF_TILES;
    return norm_width == width && width % 4 == 0 && width <= MOST_WARPS * CHUNK_COLUMNS ? NORM_OF_ROW : NORM_OF_ANY_RUN;
}

uint32_t prepare_warps(const prepare_args *args)
{
    return row_warps(args->width, args->norm_kind == NORM_OF_ROW ? args->width : args->hadamard);
}

prepare_args describe_prepare(const site *s, const sprig_prepare_op *op, const op_constants *constants)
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
                          .norm_kind = norm_kind_of(op->norm_width, width_of(s, op->in)),
                          .norm_width = op->norm_width,
                          .gate_kind = op->gate_kind,
                          .hadamard = op->rotation.block,
                          .group = op->operand ? value_of(s->e, op->operand)->group : 0,
                          .epsilon = op->epsilon,
                          .norm_share = op->norm_width ? 1.0F / (float)op->norm_width : 0};
}

static size_t upcoming_bytes(const upcoming_reads *reads)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < reads->count; i++)
        bytes += reads->spans[i].bytes;
    return bytes;
}

static void launch_prepare(const site *s, const sprig_prepare_op *op)
{
    prepare_args args = describe_prepare(s, op, s->constants);
    args.upcoming = find_upcoming(s->d, s->e, s->index, s->rows, false);
    size_t spare = upcoming_bytes(&args.upcoming) / PREFETCH_BLOCK_BYTES;
    uint32_t warps = prepare_warps(&args);
    launch(s, args.width % 4 ? KERNEL_prepare_unaligned : KERNEL_prepare,
           divide_up(args.width, warps * CHUNK_COLUMNS) + divide_up((uint32_t)spare, s->rows), args.rows.most,
           warps * WARP, &args);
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
    if (rows <= e->fusions[index].most_rows) {
        if (e->fusions[index].matmuls) launch_fused(&s);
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

void grow_workspace(workspace_sizes *sizes, sprig_device *d, const sprig_executable *e, uint32_t index, uint32_t rows)
{
    const sprig_op *op = SPRIG_AT(e->program->ops, index);
    const site s = {.d = d, .e = e, .rows = rows};
    if (op->kind == SPRIG_OP_DELTA) grow_for_delta(sizes, &s);
    if (op->kind == SPRIG_OP_ATTENTION) grow_for_attention(sizes, &s, &op->attention);
    if (op->kind != SPRIG_OP_PICK) return;
    size_t picked = rows_of(&s, op->pick.in).most;
    size_t finalists = picked * pick_blocks(&op->pick) * width_of(&s, op->pick.ids);
    sizes->finalists = larger(sizes->finalists, finalists * sizeof(uint64_t));
    sizes->arrivals = larger(sizes->arrivals, picked * sizeof(uint32_t));
}
