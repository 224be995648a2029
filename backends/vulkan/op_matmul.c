/* Matrices of one encoding share a dispatch. */
#include "executable.h"

/* Past MOST_NARROW_ROWS, reading the weights again for every few rows costs more than a part-filled wide tile. */
enum { MOST_NARROW_ROWS = 2 * NARROW_TOKENS, TOKENS_CONSTANT = 4, ALIGNED_CONSTANT, THREADS_CONSTANT };
/* A workgroup of matvec.comp is a multiple of 64 threads, and has at most 16 KiB of shared memory. */
enum { QUADS = TILE_ROWS / 4, FEWEST_SLICES = 64 / QUADS, MOST_SLICES = 32, MOST_TOKEN_SLICES = 128 };

kernel weight_kernel(const shader *code, sprig_encoding e)
{
    if (sprig_is_float(e)) return (kernel){code, {e.type, 0, 0, PADDING}};
    return (kernel){code, {e.type, e.scale_type, e.has_offset, e.group}};
}

static bool same_encoding(sprig_encoding a, sprig_encoding b)
{
    return sprig_is_float(a) ? a.type == b.type : memcmp(&a, &b, sizeof a) == 0;
}

static const shader *shader_for(const sprig_device *device, sprig_encoding e, bool wide)
{
    if (sprig_is_float(e)) return wide ? &shader_matmul_float : &shader_matvec_float;
    if (device->integer_dot) return wide ? &shader_matmul_dot : &shader_matvec_dot;
    return wide ? &shader_matmul_plain : &shader_matvec_plain;
}

/* A round waits for memory once, so there are as few as can be, evenly filled. This changes no sum. */
static uint32_t narrow_threads(const sprig_weight *weight, uint32_t tokens)
{
    uint32_t blocks = steps_in(weight->columns, sprig_is_float(weight->encoding) ? FLOAT_BLOCK : INTEGER_BLOCK);
    uint32_t rounds = steps_in(blocks, least(MOST_SLICES, MOST_TOKEN_SLICES / tokens));
    return QUADS * rounded(steps_in(blocks, rounds), FEWEST_SLICES);
}

/* Launches the products gathered so far, all of which are encoded as `like` is, and forgets them. */
static void launch_products(const op_context *c, const sprig_weight *like, struct matmul_arguments *arguments)
{
    bool wide = arguments->tokens > MOST_NARROW_ROWS;
    uint32_t thread_tokens = least(power_of_two_from(arguments->tokens), NARROW_TOKENS);
    uint32_t tokens = wide ? WIDE_TOKENS : thread_tokens, rows = (wide ? WIDE_TILES : 1) * TILE_ROWS;
    /* A narrow pass waits for memory, which takes as long as the arithmetic for a few tokens would. */
    launch grid = {weight_kernel(shader_for(c->recorder->device, like->encoding, wide), like->encoding), 0,
                   steps_in(arguments->tokens, tokens), (uint64_t)rows * like->columns * most(tokens, NARROW_TOKENS)};
    grid.kernel.constants[TOKENS_CONSTANT] = thread_tokens;
    grid.kernel.constants[ALIGNED_CONSTANT] = like->columns % PADDING == 0;
    if (!wide) grid.kernel.constants[THREADS_CONSTANT] = narrow_threads(like, tokens);
    for (uint32_t i = 0; i < MATMUL_PRODUCTS; i++)
        grid.x += steps_in(arguments->products[i].rows, rows);
    arguments->columns = like->columns;
    arguments->tile_bytes = like->tiles.item_bytes;
    RECORD(c->recorder, grid, *arguments);
    memset(arguments->products, 0, sizeof arguments->products);
}

void record_matmul(const op_context *c, const sprig_matmul_op *op)
{
    struct matmul_arguments arguments = {.source = value_address(c, op->in),
                                         .source_bytes = value_row_bytes(value_of(c->executable, op->in)),
                                         .tokens = value_rows(c, op->in)};
    const sprig_weight *like = op->weights[0];
    uint32_t gathered = 0;
    for (uint32_t i = 0; i < op->count; i++) {
        const sprig_weight *weight = op->weights[i];
        for (uint32_t s = 0; s < weight->tiles.slice_count; s++) {
            if (gathered == MATMUL_PRODUCTS || !same_encoding(weight->encoding, like->encoding)) {
                launch_products(c, like, &arguments);
                like = weight;
                gathered = 0;
            }
            weight_slice slice = weight_slice_at(weight, s);
            arguments.products[gathered++] =
                (struct matmul_product){slice.tiles, value_address(c, op->out[i]) + slice.first_row * sizeof(float),
                                        slice.rows, weight->rows * sizeof(float)};
        }
    }
    launch_products(c, like, &arguments);
}
