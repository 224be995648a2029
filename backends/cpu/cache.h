/* The layout of KV pages and recurrent state. */
#ifndef SPRIG_CPU_CACHE_H
#define SPRIG_CPU_CACHE_H

#include "device.h"

/* Pages are outermost, so that memory is touched in step with the context.
 *
 * Within a page, each head of each layer has its keys as 4 tiles of 16 positions by `head_width`, then its values as
 * tiles of 16 numbers by 64 positions. An int8 cache follows those with float scales: 16 for each tile of keys and
 * group, then 64 for each group of values.
 *
 * A log row is a token's convolution inputs, alphas and betas. A log starts with the `taps - 1` rows before the
 * first tentative one. */
struct sprig_cache {
    sprig_cache_shape shape;
    uint32_t padded_width; /* head_width, in whole tiles. */
    uint32_t groups;       /* Of 32, in a head. */
    size_t key_bytes, value_bytes, head_bytes, page_bytes;
    uint32_t channels;
    size_t state_floats; /* For one head. */
    size_t log_row_floats, log_floats;
    mapping pages, states, logs;
    uint32_t *logged; /* For each slot and log, how many rows it holds. */
};

typedef struct cached_head {
    uint8_t *keys, *values;
    float *key_scales, *value_scales;
} cached_head;

static inline cached_head cache_head(const sprig_cache *c, uint32_t page, uint32_t layer, uint32_t head)
{
    uint8_t *keys = c->pages.data + page * c->page_bytes + (layer * c->shape.kv_heads + head) * c->head_bytes;
    float *scales = (float *)(keys + c->key_bytes + c->value_bytes);
    return (cached_head){keys, keys + c->key_bytes, scales, scales + SPRIG_PAGE_ROWS * c->groups};
}

static inline float *cache_state(const sprig_cache *c, size_t slot, size_t layer, size_t head)
{
    return (float *)c->states.data +
           ((slot * c->shape.delta_layers + layer) * c->shape.value_heads + head) * c->state_floats;
}

static inline float *cache_log(const sprig_cache *c, size_t slot, size_t layer, size_t log)
{
    return (float *)c->logs.data + ((slot * c->shape.delta_layers + layer) * 2 + log) * c->log_floats;
}

#endif
