/* Tensors that rearrange or transform another as they are read. Each passes on a NULL source as a failure. */
#ifndef SPRIG_FORMATS_VIEWS_H
#define SPRIG_FORMATS_VIEWS_H

#include "container.h"

/* Picks rows or columns from a source that has `total` of them. The first `kept` stay where they are. The rest form
 * an array of `counts`, whose element (a, b, c) is the source's `first` + a strides[0] + b strides[1] + c strides[2].
 */
typedef struct axis_map {
    uint64_t total, kept, first;
    uint64_t counts[3], strides[3];
} axis_map;

axis_map map_range(uint64_t total, uint64_t first, uint64_t count);
/* Each head holds two runs of `width`; this picks run 0 or run 1 of every head. */
axis_map map_alternate(uint32_t heads, uint32_t width, uint32_t run);
/* Within each head, the even entries and then the odd ones. */
axis_map map_even_then_odd(uint32_t heads, uint32_t width);
/* After `kept` entries, value heads of `width` go from tiled order to grouped order. */
axis_map map_grouped_heads(const sprig_shape *shape, uint64_t kept, uint32_t width);

const sprig_tensor *view_rows(sprig_file *file, const sprig_tensor *source, axis_map map);
/* Whether runs of `width` columns can move without splitting a group or undoing a rotation. */
bool columns_can_move(const sprig_tensor *tensor, uint32_t width);
/* The map must be a permutation of runs that can move. */
const sprig_tensor *view_columns(sprig_file *file, const sprig_tensor *source, axis_map map);

typedef enum value_change { AS_STORED, PLUS_ONE, NEGATIVE_EXP } value_change;
/* The source's values as F32. */
const sprig_tensor *view_floats(sprig_file *file, const sprig_tensor *source, value_change change);
/* The source's columns as rows of F32. For small tensors: each read takes all of the source. */
const sprig_tensor *view_transposed(sprig_file *file, const sprig_tensor *source);

/* Reads rows into fresh memory. The caller frees `rows->codes`, also on failure. */
sprig_status read_aside(const sprig_tensor *source, uint32_t first, uint32_t count, sprig_rows *rows, sprig_error *err);
/* The planes from weight number `weights` on. */
sprig_rows skip_weights(sprig_encoding encoding, const sprig_rows *rows, size_t weights);
/* The largest group up to `most` that an integer encoding can have at this width, or 0 if there is none. */
uint8_t largest_group(uint32_t columns, uint8_t most);

/* Presents a matrix with each head's query rows and then its gate rows as `query` and `query_gate`. */
bool present_gated_query(sprig_file *file, const char *prefix, const sprig_tensor *both);

#endif
