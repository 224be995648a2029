/* The program builder. <sprig/graph.h> describes the calls that drafters share. */
#ifndef SPRIG_CORE_GRAPH_H
#define SPRIG_CORE_GRAPH_H

#include "model/store.h"
#include <sprig/graph.h>

struct sprig_graph {
    device_store *store; /* With no device, names and shapes are checked and no weights are read. */
    sprig_op *ops;
    sprig_value *values;
    size_t op_count, op_capacity, value_count, value_capacity;
    uint64_t matrix_bytes; /* What a pass with an output row reads. */
    sprig_status status;
    sprig_error error;
    sprig_program program;
    sprig_executable *executable;
};

#define graph_fail(g, failure, ...)                                                                                    \
    ((g)->status == SPRIG_OK ? (void)((g)->status = sprig_fail(&(g)->error, failure, __VA_ARGS__)) : (void)0)

extern const sprig_graph_calls graph_calls;

/* graph.c: values, ops and weights. */
/* The store owns it. Never NULL: out of memory, it has already failed. */
sprig_graph *graph_open(device_store *store);
/* Zeroed memory that lives as long as the graph; NULL after a failure. */
void *graph_allocate(sprig_graph *g, size_t bytes);
sprig_value_id graph_value(sprig_graph *g, const sprig_value *value);
/* A new float value with the rows of `like`. */
sprig_value_id graph_floats(sprig_graph *g, const char *name, uint32_t width, sprig_value_id like);
uint32_t graph_width(sprig_graph *g, sprig_value_id value);
void graph_op(sprig_graph *g, const sprig_op *op);
const sprig_tensor *file_tensor(const sprig_file_info *file, const char *prefix, const char *name);
const sprig_tensor *graph_tensor(sprig_graph *g, const sprig_scope *scope, const char *name, uint32_t rows,
                                 uint32_t columns);
const sprig_weight *graph_weight(sprig_graph *g, const sprig_tensor *tensor);
const float *graph_vector(sprig_graph *g, const sprig_scope *scope, const char *name, uint32_t rows, uint32_t columns);

/* formulas.c: the steps of a forward pass, fused into ops as they are added. */
sprig_value_id graph_input(sprig_graph *g, sprig_value_kind kind, uint32_t width, sprig_buffer *buffer);
void graph_output(sprig_graph *g, sprig_value_id value, sprig_buffer *buffer);
sprig_value_id graph_embed(sprig_graph *g, const sprig_scope *scope, const char *table, sprig_value_id tokens);
sprig_value_id graph_add(sprig_graph *g, sprig_value_id a, sprig_value_id b);
sprig_value_id graph_norm(sprig_graph *g, const sprig_scope *scope, const char *gains, sprig_value_id x);
/* Adds a prepare op, and returns its `plain` value. */
sprig_value_id graph_prepare(sprig_graph *g, const char *name, sprig_prepare_op prepare);
sprig_value_id graph_multiply(sprig_graph *g, const sprig_file_info *file, const sprig_tensor *matrix,
                              sprig_value_id x);
sprig_value_id graph_project(sprig_graph *g, const sprig_scope *scope, const char *matrix, uint32_t rows,
                             sprig_value_id x);
sprig_value_id graph_join(sprig_graph *g, sprig_value_id first, sprig_value_id second);
sprig_value_id graph_gather(sprig_graph *g, sprig_value_id x);
sprig_value_id graph_pick(sprig_graph *g, sprig_value_id x, uint32_t columns, uint32_t count,
                          const sprig_buffer *id_map, sprig_value_id *logits);

/* blocks.c */
sprig_value_id block_attention(sprig_graph *g, const sprig_scope *layer, const sprig_attention_style *given,
                               sprig_value_id normed);
sprig_value_id block_delta_net(sprig_graph *g, const sprig_scope *layer, uint32_t cache_layer, sprig_value_id normed);
sprig_value_id block_feed_forward(sprig_graph *g, const sprig_scope *layer, sprig_value_id normed);

/* program.c: checks the ops against the cache's shape, shares out storage, and compiles. `limits` gives the
 * program's cache and its maxima, and `cache` is that cache's shape or NULL. */
sprig_status graph_compile(sprig_graph *g, const sprig_program *limits, const sprig_cache_shape *cache,
                           sprig_error *err);

#endif
