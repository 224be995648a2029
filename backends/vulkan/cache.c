/* KV pages and recurrent state. */
#include "storage.h"

_Static_assert(PAGE_ROWS == SPRIG_PAGE_ROWS && LOG_ROWS == SPRIG_MAX_TENTATIVE, "the shaders' sizes are stale");

static cache_layout layout_of(const sprig_cache_shape *s)
{
    uint64_t head = rounded(s->head_width, PADDING), delta = rounded(s->delta_width, PADDING);
    uint64_t heads = 2 * (uint64_t)s->key_heads + s->value_heads;
    cache_layout bytes = {
        .kv_half = PAGE_ROWS * (s->kv_type == SPRIG_KV_INT8 ? head + head / 32 * sizeof(float) : 2 * head),
        .state = sizeof(float) * s->value_heads * delta * delta,
        .history = rounded(sizeof(float) * (most(s->taps, 1) - 1) * heads * s->delta_width, 16),
        .mixed_row = rounded(sizeof(float) * (heads * delta + 2 * s->value_heads), 16),
    };
    bytes.attention_layer = 2 * s->kv_heads * bytes.kv_half;
    bytes.delta_layer = bytes.state + bytes.history + 2 * LOG_ROWS * (2 * bytes.mixed_row);
    return bytes;
}

uint64_t cache_bytes(sprig_device *device, const sprig_cache_shape *shape)
{
    (void)device;
    cache_layout bytes = layout_of(shape);
    return bytes.attention_layer * shape->attention_layers * shape->pages +
           bytes.delta_layer * shape->delta_layers * shape->slots;
}

sprig_status cache_create(sprig_device *device, const sprig_cache_shape *shape, sprig_cache **out, sprig_error *err)
{
    sprig_cache *cache = *out = calloc(1, sizeof *cache);
    if (!cache) return no_memory(err);
    memcpy(&cache->shape, shape, least(shape->size, sizeof cache->shape));
    cache->bytes = layout_of(shape);
    uint64_t page = cache->bytes.attention_layer * shape->attention_layers;
    uint64_t slot = cache->bytes.delta_layer * shape->delta_layers;
    sprig_status status = array_open(device, &cache->pages, shape->pages, page, "the KV cache", err);
    if (!status) status = array_open(device, &cache->slots, shape->slots, slot, "the recurrent state", err);
    if (!status) return SPRIG_OK;
    cache_destroy(device, cache);
    *out = NULL;
    return status;
}

void cache_destroy(sprig_device *device, sprig_cache *cache)
{
    if (!cache) return;
    array_close(device, &cache->pages);
    array_close(device, &cache->slots);
    free(cache);
}

static void copy_item(sprig_device *device, const sliced_array *array, uint32_t to, uint32_t from)
{
    if (to != from) queue_copy(device, array_item(array, to), array_item(array, from), array->item_bytes);
}

void cache_copy_page(sprig_device *device, sprig_cache *cache, uint32_t to, uint32_t from)
{
    copy_item(device, &cache->pages, to, from);
}

void cache_copy_slot(sprig_device *device, sprig_cache *cache, uint32_t to, uint32_t from)
{
    copy_item(device, &cache->slots, to, from);
}
