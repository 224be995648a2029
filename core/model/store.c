#include "model/store.h"

#include "common.h"
#include "model/tensors.h"

static void release_memory(const backend_device *on, void *memory)
{
    (void)on;
    free(memory);
}

static void release_buffer(const backend_device *on, void *buffer)
{
    on->backend->buffer_destroy(on->device, buffer);
}

static void release_cache(const backend_device *on, void *cache)
{
    on->backend->cache_destroy(on->device, cache);
}

static void release_matrix(const backend_device *on, void *matrix)
{
    on->backend->weight_destroy(on->device, matrix);
}

sprig_status store_keep(device_store *store, void *object, release_fn release, sprig_error *err)
{
    if (!array_reserve(&store->items, &store->capacity, store->count + 1, sizeof *store->items)) {
        release(&store->on, object);
        return out_of_memory(err);
    }
    store->items[store->count++] = (stored){object, release, NULL};
    return SPRIG_OK;
}

void store_rewind(device_store *store, size_t count)
{
    for (; store->count > count; store->count--)
        store->items[store->count - 1].release(&store->on, store->items[store->count - 1].object);
}

void store_close(device_store *store)
{
    sprig_error ignored;
    if (store->on.backend) (void)store->on.backend->wait(store->on.device, &ignored);
    store_rewind(store, 0);
    free(store->items);
}

void *store_allocate(device_store *store, size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    return memory && store_keep(store, memory, release_memory, NULL) == SPRIG_OK ? memory : NULL;
}

sprig_status store_buffer(device_store *store, size_t bytes, sprig_buffer **out, sprig_error *err)
{
    sprig_status status = store->on.backend->buffer_create(store->on.device, bytes, out, err);
    return status == SPRIG_OK ? store_keep(store, *out, release_buffer, err) : status;
}

sprig_status store_cache(device_store *store, const sprig_cache_shape *shape, sprig_cache **out, sprig_error *err)
{
    sprig_status status = store->on.backend->cache_create(store->on.device, shape, out, err);
    return status == SPRIG_OK ? store_keep(store, *out, release_cache, err) : status;
}

static void *copy_of(const device_store *store, const sprig_tensor *tensor, release_fn kind)
{
    for (size_t i = 0; i < store->count; i++)
        if (store->items[i].tensor == tensor && store->items[i].release == kind) return store->items[i].object;
    return NULL;
}

sprig_status store_matrix(device_store *store, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err)
{
    if (!(store->on.backend->types >> tensor->encoding.type & 1))
        return sprig_fail(err, SPRIG_UNSUPPORTED, "backend %s does not implement the %u-bit weights of %s",
                          store->on.name, sprig_type_bits(tensor->encoding.type), tensor->name);
    *out = copy_of(store, tensor, release_matrix);
    if (*out) return SPRIG_OK;
    sprig_status status = store->on.backend->weight_create(store->on.device, tensor, out, err);
    if (status == SPRIG_OK) status = store_keep(store, *out, release_matrix, err);
    if (status != SPRIG_OK) return status;
    store->items[store->count - 1].tensor = tensor;
    store->weight_bytes += sprig_tensor_bytes(tensor);
    return SPRIG_OK;
}

sprig_status store_floats(device_store *store, const sprig_tensor *tensor, const float **out, sprig_error *err)
{
    *out = copy_of(store, tensor, release_memory);
    if (*out) return SPRIG_OK;
    float *floats = store_allocate(store, (size_t)tensor->rows * tensor->columns, sizeof *floats);
    sprig_status status = floats ? tensor_read_floats(tensor, 0, tensor->rows, floats, err) : out_of_memory(err);
    if (status != SPRIG_OK) return status;
    store->items[store->count - 1].tensor = tensor;
    *out = floats;
    return SPRIG_OK;
}

const sprig_tensor *store_tensor_of(const device_store *store, const sprig_weight *weight)
{
    for (size_t i = 0; i < store->count; i++)
        if (store->items[i].object == weight && store->items[i].release == release_matrix)
            return store->items[i].tensor;
    return NULL;
}
