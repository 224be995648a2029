/* An op in a pass of up to `rows` rows, as the files that launch it see it. */
#ifndef CUDA_SITE_H
#define CUDA_SITE_H

#include "executable.h"

typedef struct site {
    sprig_device *d;
    const sprig_executable *e;
    const op_constants *constants;
    uint32_t index, rows;
} site;

static inline void *address_of(const site *s, sprig_value_id id)
{
    if (!id) return NULL;
    if (s->rows <= s->e->moved[id].most_rows) return s->e->moved[id].address;
    const sprig_value *v = value_of(s->e, id);
    return v->buffer ? v->buffer->address : s->e->storages[v->storage];
}

static inline uint32_t width_of(const site *s, sprig_value_id id)
{
    return value_of(s->e, id)->width;
}

static inline row_count rows_of(const site *s, sprig_value_id id)
{
    const uint32_t *rows = (const uint32_t *)(s->e->pass + offsetof(pass_header, rows));
    const uint32_t *outputs = (const uint32_t *)(s->e->pass + offsetof(pass_header, outputs));
    if (value_of(s->e, id)->outputs_only)
        return (row_count){outputs, (uint32_t)smaller(s->rows, s->e->program->max_outputs)};
    return (row_count){s->rows <= EXACT_ROWS ? NULL : rows, s->rows};
}

static inline pass_table table_of(const site *s)
{
    return (pass_table){(const pass_segment *)(s->e->pass + offsetof(pass_header, segments)),
                        (const uint32_t *)(s->e->pass + pages_offset(s->e->program)),
                        (uint32_t)smaller(s->rows, s->e->program->max_segments)};
}

static inline void launch(const site *s, kernel_id kernel, uint32_t x, uint32_t y, uint32_t threads, void *args)
{
    if (x && y) queue_launch(s->d, kernel, (uint32_t[]){x, y, 1}, threads, args);
}

/* launch.c */
prepare_args describe_prepare(const site *s, const sprig_prepare_op *op, const op_constants *constants);
/* The fewest that a block can have. */
uint32_t prepare_warps(const prepare_args *args);

/* launch_matmul.c */
void launch_matmul(const site *s, const sprig_matmul_op *op);
void launch_fused(const site *s);

/* launch_mixer.c */
void launch_delta(const site *s, const sprig_delta_op *op);
void launch_attention(const site *s, const sprig_attention_op *op);
void grow_for_delta(workspace_sizes *sizes, const site *s);
void grow_for_attention(workspace_sizes *sizes, const site *s, const sprig_attention_op *op);

#endif
