/* What the two halves of attention share: appending to the cache, and attending to it. */
#ifndef SPRIG_CPU_ATTENTION_H
#define SPRIG_CPU_ATTENTION_H

#include "pass.h"

/* A row's finished queries for one KV head. They lie in the shared scratch, by KV head and then by row. */
static inline float *query_row(const op_job *job, uint32_t kv_head, uint32_t row)
{
    const sprig_cache_shape *shape = &job->pass->program->cache->shape;
    size_t row_floats = (size_t)job->op->attention.heads / shape->kv_heads * shape->head_width;
    return (float *)job->pass->shared_scratch.data + ((size_t)kv_head * job->pass->rows + row) * row_floats;
}

/* Normalises and turns every query and key, and stores the keys and values. */
void append_rows(op_job *job);

#endif
