/* Owns what is made for one device, and frees the newest first, so that each thing goes before those it refers to. */
#ifndef SPRIG_CORE_STORE_H
#define SPRIG_CORE_STORE_H

#include "pipeline/runtime.h"

typedef void (*release_fn)(const backend_device *on, void *object);

typedef struct stored {
    void *object;
    release_fn release;
    const sprig_tensor *tensor; /* That it is a copy of, or NULL. */
} stored;

/* Zero, apart from `on`, is empty. */
typedef struct device_store {
    backend_device on;
    stored *items;
    size_t count, capacity;
    uint64_t weight_bytes; /* Of all the matrices that it has uploaded. */
} device_store;

/* Takes over `object`. On failure, it has been released. */
sprig_status store_keep(device_store *store, void *object, release_fn release, sprig_error *err);
/* Frees all but the first `count` things. */
void store_rewind(device_store *store, size_t count);
/* Waits for the device and frees everything. The device stays open. */
void store_close(device_store *store);

/* Zeroed memory on the host, or NULL. */
void *store_allocate(device_store *store, size_t count, size_t size);
sprig_status store_buffer(device_store *store, size_t bytes, sprig_buffer **out, sprig_error *err);
sprig_status store_cache(device_store *store, const sprig_cache_shape *shape, sprig_cache **out, sprig_error *err);

/* Each tensor has one copy: a matrix on the device, or a vector as floats on the host. */
sprig_status store_matrix(device_store *store, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err);
sprig_status store_floats(device_store *store, const sprig_tensor *tensor, const float **out, sprig_error *err);
/* NULL unless it came from store_matrix. */
const sprig_tensor *store_tensor_of(const device_store *store, const sprig_weight *weight);

#endif
