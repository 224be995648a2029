/* What the two halves of attention share: appending to the cache, and attending to it. */
#ifndef SPRIG_CPU_ATTENTION_H
#define SPRIG_CPU_ATTENTION_H

#include "pass.h"

static inline size_t query_code_bytes(const sprig_program *program, const sprig_attention_op *op)
{
    return round_up(sizeof(int16_t) * program->max_rows * op->heads * program->cache->padded_width, 64);
}

/* The finished queries for one KV head, from a row on. Their codes and then their scales lie in the shared scratch, by
 * KV head and then by row. */
static inline rounded_rows queries_from(const op_job *job, uint32_t kv_head, uint32_t row)
{
    const sprig_program *program = job->pass->program;
    const sprig_attention_op *op = &job->op->attention;
    const size_t first = ((size_t)kv_head * job->pass->rows + row) * (op->heads / program->cache->shape.kv_heads);
    const size_t width = program->cache->padded_width;
    uint8_t *scratch = job->pass->shared_scratch.data;
    return (rounded_rows){(int16_t *)scratch + first * width,
                          (float *)(scratch + query_code_bytes(program, op)) + first, width};
}

/* Normalises and turns every query and key, and stores the keys and values. */
void append_rows(op_job *job);

#endif
