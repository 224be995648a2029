/* Cutting matmuls into tasks. */
#include "pass.h"

enum { BAND_ROWS = STREAMS * TILE_ROWS, TASK_BYTES = 32 << 10, MOST_PARTS = 4 * SPRIG_MAX_PRODUCTS };

/* A task's share of a part. */
typedef struct piece {
    uint32_t band, bands, token, tokens;
} piece;

/* Some tokens times one matrix, cut into tasks of `task_bands` by `task_tokens`. */
typedef struct part part;
struct part {
    const sprig_weight *weight;
    sprig_value_id in, out;
    uint32_t first_token, tokens;
    void (*multiply)(const sprig_executable *pass, const part *p, piece is, uint32_t thread);
    bool tokens_first; /* Neighbouring tasks share the weights, rather than the activations. */
    bool joins;        /* One call may do several tasks that share the activations. */
    uint32_t task_bands, task_tokens, first_task;
};

typedef struct matmul_job {
    const sprig_executable *pass;
    part parts[MOST_PARTS];
    uint32_t part_count, task_count;
} matmul_job;

static void multiply_floats(const sprig_executable *pass, const part *p, piece is, uint32_t thread)
{
    (void)thread;
    const sprig_weight *w = p->weight;
    uint32_t row = is.band * BAND_ROWS;
    pass->kernels->multiply_floats(&(float_product){.tiles = w->tiles + row / TILE_ROWS * w->tile_bytes,
                                                    .tile_bytes = w->tile_bytes,
                                                    .type = w->encoding.type,
                                                    .rows = min_u32(is.bands * BAND_ROWS, w->rows - row),
                                                    .depth = w->columns,
                                                    .tokens = is.tokens,
                                                    .x = float_row(pass, p->in, is.token),
                                                    .x_stride = w->columns,
                                                    .out = float_row(pass, p->out, is.token) + row,
                                                    .out_stride = w->rows});
}

static integer_product product_of(const sprig_executable *pass, const part *p, piece is)
{
    return (integer_product){.weight = p->weight,
                             .first_band = is.band,
                             .bands = is.bands,
                             .tokens = is.tokens,
                             .fetches_near = pass->device->fetches_near,
                             .bypasses_cache = pass->bypasses_cache,
                             .codes = code_row(pass, p->in, is.token),
                             .facts = facts_row(pass, p->in, is.token),
                             .out = float_row(pass, p->out, is.token)};
}

static void multiply_integers(const sprig_executable *pass, const part *p, piece is, uint32_t thread)
{
    (void)thread;
    integer_product product = product_of(pass, p, is);
    pass->kernels->multiply_integers(&product);
}

static void multiply_bytes(const sprig_executable *pass, const part *p, piece is, uint32_t thread)
{
    integer_product product = product_of(pass, p, is);
    pass->kernels->multiply_bytes(&product, split_rows(pass, p->in, is.token, is.tokens, thread));
}

static void multiply_by_table(const sprig_executable *pass, const part *p, piece is, uint32_t thread)
{
    integer_product product = product_of(pass, p, is);
    pass->kernels->multiply_by_table(&product, thread_scratch(pass, thread));
}

static void multiply_by_amx(const sprig_executable *pass, const part *p, piece is, uint32_t thread)
{
    integer_product product = product_of(pass, p, is);
    if (is.tokens < AMX_FEWEST_TOKENS)
        pass->kernels->multiply_integers(&product);
    else
        pass->kernels->multiply_by_amx(&product, thread_scratch(pass, thread));
}

static uint32_t run_tasks(void *argument, uint32_t task, uint32_t most, uint32_t thread)
{
    const matmul_job *job = argument;
    const part *p = &job->parts[job->part_count - 1];
    while (p->first_task > task)
        p--;
    task -= p->first_task;
    uint32_t bands = band_count(p->weight);
    uint32_t inner = p->tokens_first ? divide_up(p->tokens, p->task_tokens) : divide_up(bands, p->task_bands);
    uint32_t band = (p->tokens_first ? task / inner : task % inner) * p->task_bands;
    uint32_t token = (p->tokens_first ? task % inner : task / inner) * p->task_tokens;
    uint32_t joined = p->joins ? min_u32(most, inner - task % inner) : 1;
    piece is = {band, min_u32(joined * p->task_bands, bands - band), p->first_token + token,
                min_u32(p->task_tokens, p->tokens - token)};
    p->multiply(job->pass, p, is, thread);
    return joined;
}

/* Into as few tasks as leave no thread idle, since each builds the tables anew. A small matrix stays whole, so the
 * self-check reaches the tables with any number of threads. */
static part cut_for_table(part p, const sprig_device *device)
{
    uint32_t bands = band_count(p.weight);
    p.multiply = multiply_by_table;
    p.tokens_first = true;
    p.task_tokens = device->kernels->table_tokens;
    uint32_t worth_sharing = (uint32_t)(bands * STREAMS * p.weight->tile_bytes / (2 * TASK_BYTES));
    uint32_t for_threads = min_u32(worth_sharing, divide_up(device->threads, divide_up(p.tokens, p.task_tokens)));
    p.task_bands = divide_up(bands, max_u32(for_threads, divide_up(bands, TABLE_ROWS / BAND_ROWS)));
    return p;
}

/* Each task gathers its tokens' scales anew, which a few bands repay. */
static part cut_for_amx(part p, uint32_t threads)
{
    enum { MOST_BANDS = 4, TASKS_A_THREAD = 4 };
    p.multiply = multiply_by_amx;
    p.task_tokens = AMX_MOST_TOKENS;
    p.task_bands = min_u32(MOST_BANDS, divide_up(band_count(p.weight), TASKS_A_THREAD * threads));
    return p;
}

/* A task's activations should stay in the second-level cache while the weights stream past. */
static part cut_for_streaming(part p, const cpu_kernels *kernels)
{
    enum { ACTIVATION_BYTES = 384 << 10, TOKEN_STEP = 60 };
    bool floats = sprig_is_float(p.weight->encoding);
    uint32_t most_tokens = max_u32(TOKEN_STEP, ACTIVATION_BYTES / (p.weight->columns * (floats ? 4 : 1)));
    p.multiply = floats ? multiply_floats : multiply_integers;
    /* A lone token waits for memory with either kernel. */
    if (p.tokens > 1 && takes_split(kernels, p.weight)) {
        most_tokens = most_split_tokens(p.weight->columns);
        p.multiply = multiply_bytes;
    }
    p.joins = true;
    p.task_tokens = divide_up(p.tokens, divide_up(p.tokens, most_tokens));
    p.task_bands = max_u32(1, (uint32_t)(TASK_BYTES / (STREAMS * p.weight->tile_bytes * p.tokens)));
    return p;
}

static void add_part(matmul_job *job, part p)
{
    p.first_task = job->task_count;
    job->task_count += divide_up(band_count(p.weight), p.task_bands) * divide_up(p.tokens, p.task_tokens);
    job->parts[job->part_count++] = p;
}

/* How many of the tokens would fill tables by three quarters or more. */
static uint32_t tokens_for_tables(const cpu_kernels *kernels, uint32_t tokens)
{
    if (!kernels->multiply_by_table) return 0;
    uint32_t rest = tokens % kernels->table_tokens;
    return 4 * rest >= 3 * kernels->table_tokens ? tokens : tokens - rest;
}

size_t table_thread_bytes(const sprig_executable *pass)
{
    const cpu_kernels *k = pass->kernels;
    return tokens_for_tables(k, pass->program->max_rows) ? TABLE_SCRATCH_BYTES((size_t)k->table_tokens) : 0;
}

static void add_parts(matmul_job *job, const sprig_matmul_op *op)
{
    const sprig_device *device = job->pass->device;
    uint32_t tokens = rows_of(job->pass, op->in);
    for (uint32_t i = 0; i < op->count; i++) {
        part first = {op->weights[i], op->in, op->out[i], .tokens = tokens}, rest = first;
        if (first.weight->ternary && device->kernels->multiply_by_amx && tokens >= AMX_FEWEST_TOKENS) {
            add_part(job, cut_for_amx(first, device->threads));
            continue;
        }
        first.tokens = first.weight->ternary ? tokens_for_tables(device->kernels, tokens) : 0;
        if (first.tokens) first = cut_for_table(first, device);
        if (first.tokens && first.task_bands * BAND_ROWS >= device->kernels->fewest_table_rows) {
            add_part(job, first);
            rest.first_token = first.tokens;
            rest.tokens -= first.tokens;
        }
        if (rest.tokens) add_part(job, cut_for_streaming(rest, device->kernels));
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
    pool_set_chore(job->pass->device->pool, matmul_to_read_ahead(job->pass, job->index + 1 + both));
    pool_run_joined(job->pass->device->pool, run_tasks, &shared, shared.task_count);
    return both ? 2 : 1;
}
