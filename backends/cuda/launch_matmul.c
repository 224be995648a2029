/* Choosing a matmul's kernel, and dealing its work to blocks. */
#include "site.h"

enum { LEAST_FUSED_BYTES = 32 << 10 }; /* Of weights, for a block to be worth its preparing. */

typedef struct matmul_plan {
    kernel_id kernel;
    uint32_t block_rows, block_tokens, threads;
} matmul_plan;

/* The fewest that take the runs in as few rounds as `most` would. */
static uint32_t warps_for(uint32_t runs, uint32_t most)
{
    return (uint32_t)larger(divide_up(runs, divide_up(runs, (uint32_t)larger(most, 1))), LEAST_MATMUL_WARPS);
}

static matmul_plan plan_matmul(const site *s, const sprig_matmul_op *op, uint32_t tokens)
{
    uint32_t rows = 0, threads = LEAST_MATMUL_WARPS * WARP;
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
    if (!wide) {
        /* A warp for each run, unless there are blocks enough to fill the card without. */
        uint32_t runs = divide_up(op->weights[0]->is.columns, ternary ? CHUNK_COLUMNS : TILE_COLUMNS);
        uint32_t blocks = divide_up(rows, TILE_ROWS) * divide_up(tokens, TILE_TOKENS);
        uint32_t warps = warps_for(runs, MOST_WARPS / divide_up(blocks, s->d->sm_count));
        return (matmul_plan){ternary ? KERNEL_matmul_ternary : KERNEL_matmul_integer, TILE_ROWS, TILE_TOKENS,
                             warps * WARP};
    }
    if (ternary) return (matmul_plan){KERNEL_matmul_ternary_wide, threads / WARP / 2 * TILE_ROWS, WIDE_TOKENS, threads};
    /* Taller blocks share more of the activations, as long as there are plenty of them. */
    uint32_t tall_blocks = divide_up(rows, 4 * TILE_ROWS) * divide_up(tokens, WIDE_TOKENS);
    uint32_t row_tiles = tall_blocks >= 4 * s->d->sm_count ? 4 : 2;
    return (matmul_plan){KERNEL_matmul_integer_wide, row_tiles * TILE_ROWS, WIDE_TOKENS, 2 * row_tiles * WARP};
}

/* Returns how many blocks of `block_rows` rows they have. */
static uint32_t list_products(product *to, const site *s, const sprig_matmul_op *op, uint32_t block_rows)
{
    uint32_t blocks = 0;
    for (uint32_t i = 0; i < op->count; i++) {
        const matrix *m = &op->weights[i]->is;
        to[i] = (product){*m, address_of(s, op->out[i]), blocks};
        blocks += divide_up(m->rows, block_rows);
    }
    return blocks;
}

void launch_matmul(const site *s, const sprig_matmul_op *op)
{
    matmul_args args = {.rows = rows_of(s, op->in), .in = address_of(s, op->in), .count = op->count};
    if (!args.rows.most) return;
    matmul_plan plan = plan_matmul(s, op, args.rows.most);
    args.token_blocks = divide_up(args.rows.most, plan.block_tokens);
    uint32_t blocks = list_products(args.products, s, op, plan.block_rows);
    launch(s, plan.kernel, blocks * args.token_blocks, 1, plan.threads, &args);
}

static size_t weight_bytes(const product *products, uint32_t count)
{
    size_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += matrix_bytes(&products[i].weights);
    return bytes;
}

/* Deals out the work, and returns the warps of a block: one for each run or chunk, as far as they go. */
static uint32_t plan_fused(fused_args *args, const sprig_device *d, size_t bytes)
{
    uint32_t chunks = divide_up(args->prepare.width, CHUNK_COLUMNS), tokens = args->prepare.rows.most;
    size_t useful = larger(smaller(smaller(d->sm_count, args->row_tiles), bytes / LEAST_FUSED_BYTES), 1);
    uint32_t blocks = (uint32_t)larger(useful, divide_up(args->thin_rows, MOST_FUSED_THIN_ROWS));
    size_t tasks = chunks * larger(divide_up(args->row_tiles, blocks), tokens);
    size_t least = larger(prepare_warps(&args->prepare), LEAST_MATMUL_WARPS);
    uint32_t warps = (uint32_t)larger(smaller(tasks, MOST_WARPS), least);
    args->chunks = divisor_of(chunks);
    args->most_tokens = divisor_of(tokens);
    args->blocks = divisor_of(blocks);
    args->round_chunks = chunks < warps ? warps / chunks * chunks : warps;
    args->batch = FUSED_SUMS / (chunks * tokens);
    return warps;
}

void launch_fused(const site *s)
{
    const sprig_op *ops = s->e->program->ops;
    const sprig_matmul_op *op = &SPRIG_AT(ops, s->index)->matmul;
    uint32_t matmuls = s->e->fusions[s->index].matmuls;
    fused_args args = {.prepare = describe_prepare(s, &SPRIG_AT(ops, s->index - 1)->prepare, s->constants - 1),
                       .count = op->count};
    if (!args.prepare.rows.most) return;
    args.row_tiles = list_products(args.products, s, op, TILE_ROWS);
    if (matmuls == 2) {
        op = &SPRIG_AT(ops, s->index + 1)->matmul;
        args.thin_count = op->count;
        args.thin_rows = list_products(args.thin, s, op, 1);
    }
    size_t bytes = weight_bytes(args.products, args.count) + weight_bytes(args.thin, args.thin_count);
    args.prefetches_first = bytes <= prefetch_room(s->d, true);
    args.prepare.upcoming = find_upcoming(s->d, s->e, s->index + matmuls, s->rows, args.prefetches_first);
    uint32_t warps = plan_fused(&args, s->d, bytes);
    launch(s, KERNEL_matmul_fused, args.blocks.value, 1, warps * WARP, &args);
}
