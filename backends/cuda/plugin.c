/* The cuda backend's table, and its buffers. */
#include "device.h"

#include <stdlib.h>

static sprig_status buffer_create(sprig_device *d, size_t bytes, sprig_buffer **out, sprig_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out) return out_of_memory(err);
    sprig_status status = device_allocate(d, bytes, "a buffer", &(*out)->address, err);
    if (status == SPRIG_OK) return SPRIG_OK;
    free(*out);
    *out = NULL;
    return status;
}

static void buffer_destroy(sprig_device *d, sprig_buffer *buffer)
{
    if (buffer) device_release(d, buffer->address);
    free(buffer);
}

static void buffer_write(sprig_device *d, sprig_buffer *to, size_t offset, const void *from, size_t bytes)
{
    queue_upload(d, to->address + offset, from, bytes);
}

static void buffer_read(sprig_device *d, void *to, const sprig_buffer *from, size_t offset, size_t bytes)
{
    queue_download(d, to, from->address + offset, bytes);
}

static void buffer_copy(sprig_device *d, sprig_buffer *to, size_t to_offset, const sprig_buffer *from,
                        size_t from_offset, size_t bytes)
{
    queue_copy(d, to->address + to_offset, from->address + from_offset, bytes);
}

static const sprig_backend backend = {
    .size = sizeof backend,
    .ops = (2U << SPRIG_OP_PICK) - 1,
    .types = (2U << SPRIG_INT8) - 1,
    .kv_types = (2U << SPRIG_KV_INT8) - 1,
    .open = device_open,
    .close = device_close,
    .describe = device_describe,
    .wait = queue_wait,
    .measure_read_rate = device_measure_read_rate,
    .buffer_create = buffer_create,
    .buffer_destroy = buffer_destroy,
    .write = buffer_write,
    .read = buffer_read,
    .copy = buffer_copy,
    .weight_create = weight_create,
    .weight_reload = weight_reload,
    .weight_destroy = weight_destroy,
    .cache_bytes = cache_bytes,
    .cache_create = cache_create,
    .cache_destroy = cache_destroy,
    .copy_page = cache_copy_page,
    .copy_slot = cache_copy_slot,
    .compile = executable_compile,
    .executable_destroy = executable_destroy,
    .run = executable_run,
    .profile = executable_profile,
};

const sprig_plugin *sprig_plugin_entry(void)
{
    static const char *const options[] = {"device", "prefetch", "overlap", NULL};
    static sprig_plugin plugin = {
        .size = sizeof plugin, .abi = SPRIG_ABI, .kind = SPRIG_BACKEND, .options = options, .table = &backend};
    if (!plugin.name) {
        plugin.description = flavour.description;
        plugin.name = flavour.name;
    }
    return &plugin;
}
