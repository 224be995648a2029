/* A compiled program, and what its ops need to record themselves. */
#ifndef SPRIG_VULKAN_EXECUTABLE_H
#define SPRIG_VULKAN_EXECUTABLE_H

#include "recorder.h"
#include "storage.h"

enum { OP_CONSTANTS = 3, KEPT_RECORDINGS = 48, MOST_BUNDLE_ROWS = 4 };

/* All that a recording depends on. Positions, pages and the rest reach the shaders through the pass's tables. */
typedef struct pass_shape {
    uint32_t rows, outputs, segments;
    uint32_t bundles; /* See attend_arguments. */
    uint32_t pages;   /* A power of two, and no fewer than the longest sequence has. */
} pass_shape;

/* Where each table starts. They are uploaded together, the segments first. */
typedef struct pass_tables {
    uint64_t row_segments, output_rows, bundles, pages;
} pass_tables;

typedef struct kept_recording {
    pass_shape shape;
    recording commands;
    uint64_t last_use;
} kept_recording;

/* An op's own arrays, in the order in which its struct lists them. */
typedef struct op_constants {
    region array[OP_CONSTANTS];
} op_constants;

struct sprig_executable {
    const sprig_program *program;
    region *storage;
    op_constants *constants;
    region scratch; /* For one op at a time. */
    region tables;
    uint8_t *host_tables;
    kept_recording kept[KEPT_RECORDINGS];
    uint64_t runs;
    double *seconds;
    VkQueryPool timestamps;
};

/* One op of a pass that is being recorded. */
typedef struct op_context {
    recorder *recorder;
    const sprig_executable *executable;
    const sprig_cache *cache;
    pass_shape shape;
    pass_tables tables;
    const op_constants *constants;
} op_context;

static inline const sprig_value *value_of(const sprig_executable *e, sprig_value_id id)
{
    return SPRIG_AT(e->program->values, id);
}

static inline uint32_t value_row_bytes(const sprig_value *v)
{
    if (v->kind != SPRIG_VALUE_QUANTISED) return v->width * sizeof(float);
    return rounded(v->width + v->width / v->group * 2 * sizeof(float), 16);
}

/* 0 for no value. */
static inline uint64_t value_address(const op_context *c, sprig_value_id id)
{
    const sprig_value *v = value_of(c->executable, id);
    return id ? address_of(v->buffer ? v->buffer->memory : c->executable->storage[v->storage]) : 0;
}

static inline uint32_t value_width(const op_context *c, sprig_value_id id)
{
    return value_of(c->executable, id)->width;
}

static inline uint32_t value_rows(const op_context *c, sprig_value_id id)
{
    return value_of(c->executable, id)->outputs_only ? c->shape.outputs : c->shape.rows;
}

static inline uint64_t constant_address(const op_context *c, uint32_t index)
{
    return address_of(c->constants->array[index]);
}

static inline uint64_t table_address(const op_context *c, uint64_t offset)
{
    return address_of(c->executable->tables) + offset;
}

/* executable.c */
sprig_status executable_compile(sprig_device *device, const sprig_program *program, sprig_executable **out,
                                sprig_error *err);
void executable_destroy(sprig_device *device, sprig_executable *e);

/* pass.c */
uint64_t pass_most_table_bytes(const sprig_program *program);
/* Makes every pipeline that a pass could need. */
void pass_make_pipelines(sprig_device *device, const sprig_executable *e);
void pass_run(sprig_device *device, sprig_executable *e, const sprig_segment *segments, uint32_t count);
void pass_profile(sprig_device *device, sprig_executable *e, double *seconds);

/* op_*.c. The caller puts a barrier before each op that needs one. */
void record_embed(const op_context *c, const sprig_embed_op *op);
void record_prepare(const op_context *c, const sprig_prepare_op *op);
void record_join(const op_context *c, const sprig_join_op *op);
void record_gather(const op_context *c, const sprig_gather_op *op);
void record_pick(const op_context *c, const sprig_pick_op *op);
void record_matmul(const op_context *c, const sprig_matmul_op *op);
void record_delta(const op_context *c, const sprig_delta_op *op);
void record_attention(const op_context *c, const sprig_attention_op *op);

uint64_t pick_scratch_bytes(const sprig_pick_op *op, uint32_t rows);
uint64_t attention_scratch_bytes(const sprig_device *device, const sprig_program *program,
                                 const sprig_attention_op *op);
uint32_t attention_bundle_rows(const sprig_cache *cache);
kernel weight_kernel(const shader *code, sprig_encoding e);

#endif
