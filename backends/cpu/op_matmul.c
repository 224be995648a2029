/* Cutting matmuls into tasks. */
#include "pass.h"

enum { BLOCK_ROWS = 64, TASK_BYTES = 32 << 10, MOST_PARTS = 2 * SPRIG_MAX_PRODUCTS };

typedef struct part {
    const sprig_weight *weight;
    sprig_value_id in, out;
    uint32_t task_rows, task_tokens, row_tasks, first_task;
} part;

typedef struct matmul_job {
    const sprig_executable *pass;
    part parts[MOST_PARTS];
    uint32_t part_count, task_count;
} matmul_job;

static void multiply(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    const matmul_job *job = argument;
    const sprig_executable *pass = job->pass;
    const part *p = &job->parts[job->part_count - 1];
    while (p->first_task > task)
        p--;
    const sprig_weight *w = p->weight;
    task -= p->first_task;
    uint32_t row = task % p->row_tasks * p->task_rows, rows = min_u32(p->task_rows, w->rows - row);
    uint32_t token = task / p->row_tasks * p->task_tokens,
             tokens = min_u32(p->task_tokens, rows_of(pass, p->in) - token);
    if (!sprig_is_float(w->encoding)) {
        pass->kernels->multiply_integers(&(integer_product){w, row, rows, tokens, code_row(pass, p->in, token),
                                                            facts_row(pass, p->in, token),
                                                            float_row(pass, p->out, token)});
        return;
    }
    pass->kernels->multiply_floats(&(float_product){.tiles = w->tiles + row / TILE_ROWS * w->tile_bytes,
                                                    .tile_bytes = w->tile_bytes,
                                                    .type = w->encoding.type,
                                                    .rows = rows,
                                                    .depth = w->columns,
                                                    .tokens = tokens,
                                                    .x = float_row(pass, p->in, token),
                                                    .x_stride = w->columns,
                                                    .out = float_row(pass, p->out, token) + row,
                                                    .out_stride = w->rows,
                                                    .ahead = 1024});
}

static void add_parts(matmul_job *job, const sprig_matmul_op *op)
{
    /* A task's activations should stay in the second-level cache while the weights stream past. */
    enum { ACTIVATION_BYTES = 384 << 10, TOKEN_STEP = 60 };
    uint32_t tokens = rows_of(job->pass, op->in);
    for (uint32_t i = 0; i < op->count && tokens; i++) {
        const sprig_weight *w = op->weights[i];
        size_t block_bytes = w->tile_bytes * (BLOCK_ROWS / TILE_ROWS) * tokens;
        uint32_t token_bytes = w->columns * (sprig_is_float(w->encoding) ? 4 : 1);
        uint32_t token_tasks = divide_up(tokens, max_u32(TOKEN_STEP, ACTIVATION_BYTES / token_bytes));
        part p = {w,
                  op->in,
                  op->out[i],
                  BLOCK_ROWS * max_u32(1, (uint32_t)(TASK_BYTES / block_bytes)),
                  divide_up(tokens, token_tasks),
                  0,
                  job->task_count};
        p.row_tasks = divide_up(w->rows, p.task_rows);
        job->task_count += p.row_tasks * divide_up(tokens, p.task_tokens);
        job->parts[job->part_count++] = p;
    }
}

/* Storage is shared on the promise that ops run in order, so running two at once needs their values apart. */
static bool is_apart(const matmul_job *job, const sprig_matmul_op *op)
{
    uint8_t *const *data = job->pass->data;
    for (const part *p = job->parts; p < job->parts + job->part_count; p++) {
        if (data[p->out] == data[op->in]) return false;
        for (uint32_t i = 0; i < op->count; i++)
            if (data[op->out[i]] == data[p->in] || data[op->out[i]] == data[p->out]) return false;
    }
    return true;
}

uint32_t run_matmuls(op_job *job, uint32_t most)
{
    matmul_job shared = {.pass = job->pass};
    const sprig_op *next = most > 1 ? SPRIG_AT(job->op, 1) : NULL;
    add_parts(&shared, &job->op->matmul);
    bool both = next && next->kind == SPRIG_OP_MATMUL && is_apart(&shared, &next->matmul);
    if (both) add_parts(&shared, &next->matmul);
    pool_run(job->pass->device->pool, multiply, &shared, shared.task_count);
    return both ? 2 : 1;
}
