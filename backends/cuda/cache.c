/* KV pages and recurrent state, laid out as kernels/args.h says. */
#include "device.h"

#include <stdlib.h>

static sprig_cache lay_out(const sprig_cache_shape *shape)
{
    sprig_cache c = {0};
    memcpy(&c.shape, shape, smaller(shape->size, sizeof c.shape));
    const sprig_cache_shape *s = &c.shape;
    c.groups = divide_up(s->head_width, 32);
    c.half_bytes = c.groups * KV_TILE_ROWS * (s->kv_type == SPRIG_KV_INT8 ? 32 + 4 : 32 * 2);
    c.layer_bytes = (uint64_t)s->kv_heads * (SPRIG_PAGE_ROWS / KV_TILE_ROWS) * 2 * c.half_bytes;
    c.page_bytes = s->attention_layers * c.layer_bytes;
    if (!s->delta_layers) return c;

    uint64_t log_width = (2 * s->key_heads + s->value_heads) * s->delta_width + 2 * s->value_heads;
    c.taps = (uint32_t)round_up(s->taps, TAP_RUN);
    c.state_width = s->delta_width <= 128 ? 128 : 256;
    c.state_floats = round_up(s->delta_width, DELTA_COLUMNS) * c.state_width * s->value_heads;
    c.log_floats = round_up((c.taps - 1 + SPRIG_MAX_TENTATIVE) * log_width, 32);
    c.layer_floats = c.state_floats + 2 * c.log_floats;
    c.slot_floats = s->delta_layers * c.layer_floats;
    return c;
}

uint64_t cache_bytes(sprig_device *d, const sprig_cache_shape *shape)
{
    (void)d;
    sprig_cache c = lay_out(shape);
    return shape->pages * c.page_bytes + shape->slots * c.slot_floats * sizeof(float);
}

sprig_status cache_create(sprig_device *d, const sprig_cache_shape *shape, sprig_cache **out, sprig_error *err)
{
    *out = NULL;
    sprig_cache *c = malloc(sizeof *c);
    if (!c) return out_of_memory(err);
    *c = lay_out(shape);
    uint64_t page_bytes = shape->pages * c->page_bytes, slot_bytes = shape->slots * c->slot_floats * sizeof(float);
    sprig_status status = device_allocate(d, page_bytes, "the KV cache", &c->pages, err);
    if (status == SPRIG_OK) status = device_allocate(d, slot_bytes, "the recurrent state", &c->slots, err);
    if (status != SPRIG_OK) {
        cache_destroy(d, c);
        return status;
    }
    if (page_bytes) CALL(d, fill, c->pages, 0, page_bytes, d->stream);
    *out = c;
    return SPRIG_OK;
}

void cache_destroy(sprig_device *d, sprig_cache *cache)
{
    if (!cache) return;
    device_release(d, cache->pages);
    device_release(d, cache->slots);
    free(cache);
}

void cache_copy_page(sprig_device *d, sprig_cache *cache, uint32_t to, uint32_t from)
{
    uint64_t bytes = cache->page_bytes;
    queue_copy(d, cache->pages + to * bytes, cache->pages + from * bytes, bytes);
}

void cache_copy_slot(sprig_device *d, sprig_cache *cache, uint32_t to, uint32_t from)
{
    uint64_t bytes = cache->slot_floats * sizeof(float);
    queue_copy(d, cache->slots + to * bytes, cache->slots + from * bytes, bytes);
}
