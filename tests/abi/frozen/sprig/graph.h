/* Building a program of ops from formulas. The core describes its models with the calls that it lends to drafters.
 *
 * The builder fuses steps into ops, uploads each weight once, and gives each matrix its input in the form that it
 * needs, rotated and quantised. The first mistake is kept and reported at compile time, and every call after it
 * returns 0, so formulas need no checks between them. */
#ifndef SPRIG_GRAPH_H
#define SPRIG_GRAPH_H

#include <sprig/backend.h>
#include <sprig/format.h>

typedef struct sprig_graph sprig_graph;

/* Where tensors are looked up: the name is `prefix` and then the name given to a call. `file` may be one that the
 * drafter fills in itself, with tensors of its own or renamed stored ones; only `tensors` and `rotation` are read. */
typedef struct sprig_scope {
    const sprig_file_info *file;
    const sprig_shape *shape;
    const char *prefix;
} sprig_scope;

typedef struct sprig_attention_style {
    uint32_t size;
    uint32_t layer;  /* Which of the cache's attention layers. */
    uint32_t mode;   /* sprig_attention_mode */
    bool head_norms; /* With query_norm and key_norm. */
    bool gated;      /* With query_gate. */
} sprig_attention_style;

typedef struct sprig_graph_calls {
    uint32_t size;
    /* A value that the host, or an earlier pass, has put in `buffer`. */
    sprig_value_id (*input)(sprig_graph *g, sprig_value_kind kind, uint32_t width, sprig_buffer *buffer);
    /* Leaves a value in `buffer` after each pass. */
    void (*output)(sprig_graph *g, sprig_value_id value, sprig_buffer *buffer);
    sprig_value_id (*embed)(sprig_graph *g, const sprig_scope *scope, const char *table, sprig_value_id tokens);
    sprig_value_id (*add)(sprig_graph *g, sprig_value_id a, sprig_value_id b);
    /* gains * x / sqrt(mean(x^2) + epsilon) */
    sprig_value_id (*norm)(sprig_graph *g, const sprig_scope *scope, const char *gains, sprig_value_id x);
    /* matrix . x, where the matrix must have `rows` rows. */
    sprig_value_id (*project)(sprig_graph *g, const sprig_scope *scope, const char *matrix, uint32_t rows,
                              sprig_value_id x);
    sprig_value_id (*join)(sprig_graph *g, sprig_value_id first, sprig_value_id second);
    /* Keeps the output rows only. */
    sprig_value_id (*gather)(sprig_graph *g, sprig_value_id x);
    /* The ids of the best `count` of the first `columns` values. `id_map` and `logits` may be NULL. */
    sprig_value_id (*pick)(sprig_graph *g, sprig_value_id x, uint32_t columns, uint32_t count,
                           const sprig_buffer *id_map, sprig_value_id *logits);
    /* Whole blocks, over the tensors that <sprig/format.h> names. Each takes the normed stream and returns what to
     * add to the stream; attention in the mode SPRIG_ATTEND_NONE returns 0. */
    sprig_value_id (*attention)(sprig_graph *g, const sprig_scope *layer, const sprig_attention_style *style,
                                sprig_value_id normed);
    sprig_value_id (*feed_forward)(sprig_graph *g, const sprig_scope *layer, sprig_value_id normed);
    /* Anything else, by hand. `tensor` is uploaded once, and outlives the graph. */
    sprig_value_id (*value)(sprig_graph *g, const sprig_value *value);
    void (*op)(sprig_graph *g, const sprig_op *op);
    const sprig_weight *(*weight)(sprig_graph *g, const sprig_tensor *tensor);
} sprig_graph_calls;

#endif
