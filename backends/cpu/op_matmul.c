/* Cutting matmuls into tasks. */
#include "pass.h"

enum { BAND_ROWS = STREAMS * TILE_ROWS, TASK_BYTES = 32 << 10, MOST_PARTS = 4 * SPRIG_MAX_PRODUCTS };

/* Some tokens times one matrix. */
typedef struct part {
    const sprig_weight *weight;
    sprig_value_id in, out;
    uint32_t first_token, end_token;
    bool by_table;
    uint32_t task_bands, task_tokens, first_task;
} part;

typedef struct matmul_job {
    const sprig_executable *pass;
    part parts[MOST_PARTS];
    uint32_t part_count, task_count;
} matmul_job;

static void multiply(void *argument, uint32_t task, uint32_t thread)
{
    const matmul_job *job = argument;
    const sprig_executable *pass = job->pass;
    const part *p = &job->parts[job->part_count - 1];
    while (p->first_task > task)
        p--;
    const sprig_weight *w = p->weight;
    task -= p->first_task;
    /* Neighbouring tasks share what is larger and stays in the cache: the weights, if they go by table. */
    uint32_t row_tasks = divide_up(band_count(w), p->task_bands);
    uint32_t token_tasks = divide_up(p->end_token - p->first_token, p->task_tokens);
    uint32_t band = (p->by_table ? task / token_tasks : task % row_tasks) * p->task_bands;
    uint32_t token = p->first_token + (p->by_table ? task % token_tasks : task / row_tasks) * p->task_tokens;
    uint32_t bands = min_u32(p->task_bands, band_count(w) - band),
             tokens = min_u32(p->task_tokens, p->end_token - token);
    float *out = float_row(pass, p->out, token);
    if (sprig_is_float(w->encoding)) {
        pass->kernels->multiply_floats(&(float_product){.tiles = w->tiles + band * STREAMS * w->tile_bytes,
                                                        .tile_bytes = w->tile_bytes,
                                                        .type = w->encoding.type,
                                                        .rows = min_u32(bands * BAND_ROWS, w->rows - band * BAND_ROWS),
                                                        .depth = w->columns,
                                                        .tokens = tokens,
                                                        .x = float_row(pass, p->in, token),
                                                        .x_stride = w->columns,
                                                        .out = out + band * BAND_ROWS,
                                                        .out_stride = w->rows,
                                                        .ahead = 1024});
        return;
    }
    integer_product product = {w,  band, bands, tokens, code_row(pass, p->in, token), facts_row(pass, p->in, token),
                               out};
    if (p->by_table)
        pass->kernels->multiply_by_table(&product, thread_scratch(pass, thread));
    else
        pass->kernels->multiply_integers(&product);
}

static void add_part(matmul_job *job, part p)
{
    /* A task's activations should stay in the second-level cache while the weights stream past. */
    enum { ACTIVATION_BYTES = 384 << 10, TOKEN_STEP = 60 };
    const sprig_weight *w = p.weight;
    uint32_t tokens = p.end_token - p.first_token, bands = band_count(w);
    if (!tokens) return;
    if (p.by_table) {
        p.task_tokens = TABLE_TOKENS;
        /* As few as leave no thread idle, since each task builds the tables anew. */
        uint32_t for_threads = divide_up(job->pass->device->threads, divide_up(tokens, TABLE_TOKENS));
        p.task_bands = divide_up(bands, max_u32(for_threads, divide_up(bands, TABLE_ROWS / BAND_ROWS)));
    } else {
        uint32_t token_bytes = w->columns * (sprig_is_float(w->encoding) ? 4 : 1);
        p.task_tokens = divide_up(tokens, divide_up(tokens, max_u32(TOKEN_STEP, ACTIVATION_BYTES / token_bytes)));
        p.task_bands = max_u32(1, (uint32_t)(TASK_BYTES / (STREAMS * w->tile_bytes * tokens)));
    }
    p.first_task = job->task_count;
    job->task_count += divide_up(bands, p.task_bands) * divide_up(tokens, p.task_tokens);
    job->parts[job->part_count++] = p;
}

/* How many of the tokens go by table. Tables repay their building only over enough rows, and nearly full. */
static uint32_t tokens_by_table(const sprig_executable *pass, const sprig_weight *w, uint32_t tokens)
{
    enum { FEWEST_ROWS = 384, FEWEST_TOKENS = 12 };
    if (!pass->kernels->multiply_by_table || !w->ternary || w->rows < FEWEST_ROWS) return 0;
    return tokens % TABLE_TOKENS < FEWEST_TOKENS ? tokens - tokens % TABLE_TOKENS : tokens;
}

static void add_parts(matmul_job *job, const sprig_matmul_op *op)
{
    uint32_t tokens = rows_of(job->pass, op->in);
    for (uint32_t i = 0; i < op->count; i++) {
        const sprig_weight *w = op->weights[i];
        uint32_t tabled = tokens_by_table(job->pass, w, tokens);
        add_part(job, (part){w, op->in, op->out[i], 0, tabled, .by_table = true});
        add_part(job, (part){w, op->in, op->out[i], tabled, tokens, .by_table = false});
    }
}

/* Storage is shared on the promise that ops run in order, so running two at once needs their values apart. */
static bool overwrites(const sprig_executable *pass, const sprig_matmul_op *op, const sprig_matmul_op *other)
{
    for (uint32_t i = 0; i < op->count; i++) {
        if (pass->data[op->out[i]] == pass->data[other->in]) return true;
        for (uint32_t j = 0; j < other->count; j++)
            if (pass->data[op->out[i]] == pass->data[other->out[j]]) return true;
    }
    return false;
}

uint32_t run_matmuls(op_job *job, uint32_t most)
{
    matmul_job shared = {.pass = job->pass};
    const sprig_op *op = job->op, *next = most > 1 ? SPRIG_AT(op, 1) : NULL;
    bool both = next && next->kind == SPRIG_OP_MATMUL && !overwrites(job->pass, &op->matmul, &next->matmul) &&
                !overwrites(job->pass, &next->matmul, &op->matmul);
    /* The second is as a rule a delta layer's gates: two slow tasks, which should not be the last to start. */
    if (both) add_parts(&shared, &next->matmul);
    add_parts(&shared, &op->matmul);
    pool_run(job->pass->device->pool, multiply, &shared, shared.task_count);
    return both ? 2 : 1;
}
