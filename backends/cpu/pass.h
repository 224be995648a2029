/* A compiled program, and what its ops see of the pass that is running. */
#ifndef SPRIG_CPU_PASS_H
#define SPRIG_CPU_PASS_H

#include "cache.h"

typedef struct pass_segment {
    sprig_segment is;
    uint32_t first_row;
} pass_segment;

struct sprig_executable {
    sprig_device *device;
    const cpu_kernels *kernels;
    const sprig_program *program;
    uint8_t **data;       /* Of each value. Quantised: every row's codes, then every row's group_facts. */
    float **conv_weights; /* Of each delta op: a row of channels for each tap. */
    mapping values, thread_scratch, shared_scratch, splits;
    size_t thread_bytes, shared_bytes, split_bytes;
    bool bypasses_cache;
    double *seconds;

    uint64_t number; /* Of the pass, from 1. */
    pass_segment *segments;
    uint32_t *row_segments;
    uint32_t segment_count, rows, outputs;
};

/* What a task is given. */
typedef struct op_job {
    sprig_executable *pass;
    const sprig_op *op;
    uint32_t index; /* Of the op. */
} op_job;

static inline const sprig_value *value_of(const sprig_executable *pass, sprig_value_id id)
{
    return SPRIG_AT(pass->program->values, id);
}

static inline uint32_t rows_of(const sprig_executable *pass, sprig_value_id id)
{
    return value_of(pass, id)->outputs_only ? pass->outputs : pass->rows;
}

static inline float *float_row(const sprig_executable *pass, sprig_value_id id, size_t row)
{
    return (float *)pass->data[id] + row * value_of(pass, id)->width;
}

static inline int32_t *integer_row(const sprig_executable *pass, sprig_value_id id, size_t row)
{
    return (int32_t *)pass->data[id] + row * value_of(pass, id)->width;
}

static inline int8_t *code_row(const sprig_executable *pass, sprig_value_id id, size_t row)
{
    return (int8_t *)pass->data[id] + row * value_of(pass, id)->width;
}

static inline group_facts *facts_row(const sprig_executable *pass, sprig_value_id id, size_t row)
{
    const sprig_value *v = value_of(pass, id);
    uint32_t most_rows = v->outputs_only ? pass->program->max_outputs : pass->program->max_rows;
    return (group_facts *)code_row(pass, id, most_rows) + row * (v->width / v->group);
}

static inline void *thread_scratch(const sprig_executable *pass, uint32_t thread)
{
    return pass->thread_scratch.data + thread * pass->thread_bytes;
}

/* Runs `each` on every row of the value `id`, with enough rows in a task to outweigh handing it over. */
typedef void (*row_fn)(const op_job *job, uint32_t row, uint32_t thread);
void for_each_row(const op_job *job, sprig_value_id id, row_fn each);

void run_embed(op_job *job);
void run_prepare(op_job *job);
void run_join(op_job *job);
void run_gather(op_job *job);
void run_pick(op_job *job);
size_t pick_shared_bytes(const sprig_executable *pass, const sprig_pick_op *op);
/* Runs this op and any matmuls after it that do not need its results, and returns how many that was. */
uint32_t run_matmuls(op_job *job, uint32_t most);
size_t table_thread_bytes(const sprig_executable *pass);
/* Whether multiply_bytes takes this matrix, and the most tokens that a task may then have. */
bool takes_split(const cpu_kernels *kernels, const sprig_weight *weight);
uint32_t most_split_tokens(uint32_t columns);
size_t split_thread_bytes(const sprig_executable *pass, const sprig_matmul_op *op);
/* Some rows of a value as multiply_bytes wants them. They last until the thread's next call. */
const split_group *split_rows(const sprig_executable *pass, sprig_value_id id, uint32_t first, uint32_t count,
                              uint32_t thread);
/* What idle threads should read ahead, from op `first` on: a matmul, or NULL. */
const sprig_matmul_op *matmul_to_read_ahead(const sprig_executable *pass, uint32_t first);
bool should_bypass_cache(const sprig_executable *pass);
void run_delta(op_job *job);
size_t delta_thread_bytes(const sprig_cache *cache);
void run_attention(op_job *job);
size_t attention_thread_bytes(const sprig_cache *cache, const sprig_attention_op *op);
size_t attention_shared_bytes(const sprig_program *program, const sprig_attention_op *op);

#endif
