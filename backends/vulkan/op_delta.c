/* The delta rule: what needs no state for all rows at once, then the recurrence. */
#include "executable.h"

/* For each element of the state in each row: four multiply-adds, and as much again spent waiting. */
enum { SCAN_WORK = 8 };

void record_delta(const op_context *c, const sprig_delta_op *op)
{
    const sprig_cache_shape *s = &c->cache->shape;
    const cache_layout *bytes = &c->cache->bytes;
    uint32_t padded = rounded(s->delta_width, PADDING), layer = op->layer * bytes->delta_layer;
    struct delta_arguments arguments = {.segments = table_address(c, 0),
                                        .row_segments = table_address(c, c->tables.row_segments),
                                        .qkv = value_address(c, op->qkv),
                                        .alpha = value_address(c, op->alpha),
                                        .beta = value_address(c, op->beta),
                                        .conv = constant_address(c, 0),
                                        .decay = constant_address(c, 1),
                                        .bias = constant_address(c, 2),
                                        .mixed = address_of(c->executable->scratch),
                                        .result = value_address(c, op->out),
                                        .state_offset = layer,
                                        .history_offset = layer + bytes->state,
                                        .log_offset = layer + bytes->state + bytes->history,
                                        .mixed_bytes = bytes->mixed_row,
                                        .key_heads = s->key_heads,
                                        .value_heads = s->value_heads,
                                        .width = s->delta_width,
                                        .tiled = op->tiled,
                                        .epsilon = op->epsilon};
    launch mix = {{&shader_delta_mix, {padded, s->taps}}, 2 * s->key_heads + s->value_heads, c->shape.rows, 0};
    launch scan = {{&shader_delta_scan, {padded, s->taps}},
                   s->value_heads * padded / PADDING,
                   c->shape.segments,
                   (uint64_t)SCAN_WORK * PADDING * padded * (c->shape.rows + LOG_ROWS)};
    RECORD(c->recorder, mix, arguments);
    record_barrier(c->recorder);
    RECORD(c->recorder, scan, arguments);
}
