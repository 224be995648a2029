/* Weights and caches. Either may be larger than one allocation, so both are arrays of equal items cut into slices. */
#ifndef SPRIG_VULKAN_STORAGE_H
#define SPRIG_VULKAN_STORAGE_H

#include "device.h"

typedef struct sliced_array {
    region *slices;
    uint64_t item_bytes;
    uint32_t count, slice_items, slice_count;
} sliced_array;

/* Close it even after a failure. Items of no bytes take no memory. */
sprig_status array_open(sprig_device *device, sliced_array *array, uint32_t count, uint64_t item_bytes,
                        const char *what, sprig_error *err);
void array_close(sprig_device *device, sliced_array *array);
region array_item(const sliced_array *array, uint32_t index);

/* The layout of a tile is in shaders/weights.glsl. */
struct sprig_weight {
    uint32_t rows, columns;
    sprig_encoding encoding;
    sliced_array tiles;
};

/* The rows that one allocation holds. */
typedef struct weight_slice {
    uint64_t tiles;
    uint32_t first_row, rows;
} weight_slice;

sprig_status weight_create(sprig_device *device, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err);
sprig_status weight_reload(sprig_device *device, sprig_weight *weight, const sprig_tensor *tensor, uint32_t first,
                           uint32_t count, sprig_error *err);
void weight_destroy(sprig_device *device, sprig_weight *weight);
weight_slice weight_slice_at(const sprig_weight *weight, uint32_t index);

/* Bytes within a page and within a slot; see shaders/arguments.h. */
typedef struct cache_layout {
    uint64_t kv_half, attention_layer;
    uint64_t state, history, mixed_row, delta_layer;
} cache_layout;

struct sprig_cache {
    sprig_cache_shape shape;
    cache_layout bytes;
    sliced_array pages, slots;
};

uint64_t cache_bytes(sprig_device *device, const sprig_cache_shape *shape);
sprig_status cache_create(sprig_device *device, const sprig_cache_shape *shape, sprig_cache **out, sprig_error *err);
void cache_destroy(sprig_device *device, sprig_cache *cache);
void cache_copy_page(sprig_device *device, sprig_cache *cache, uint32_t to, uint32_t from);
void cache_copy_slot(sprig_device *device, sprig_cache *cache, uint32_t to, uint32_t from);

#endif
