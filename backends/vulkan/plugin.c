/* The vulkan backend's table, and its buffers. */
#include "executable.h"

static sprig_status buffer_create(sprig_device *device, size_t bytes, sprig_buffer **out, sprig_error *err)
{
    *out = NULL;
    sprig_buffer made;
    sprig_status status = memory_take(device, bytes, "a buffer", &made.memory, err);
    if (status) return status;
    *out = malloc(sizeof made);
    if (*out)
        **out = made;
    else
        memory_release(device, made.memory);
    return *out ? SPRIG_OK : no_memory(err);
}

static void buffer_destroy(sprig_device *device, sprig_buffer *buffer)
{
    if (buffer) memory_release(device, buffer->memory);
    free(buffer);
}

static void buffer_write(sprig_device *device, sprig_buffer *to, size_t offset, const void *from, size_t bytes)
{
    queue_write(device, region_at(to->memory, offset), from, bytes);
}

static void buffer_read(sprig_device *device, void *to, const sprig_buffer *from, size_t offset, size_t bytes)
{
    queue_read(device, to, region_at(from->memory, offset), bytes);
}

static void buffer_copy(sprig_device *device, sprig_buffer *to, size_t to_offset, const sprig_buffer *from,
                        size_t from_offset, size_t bytes)
{
    queue_copy(device, region_at(to->memory, to_offset), region_at(from->memory, from_offset), bytes);
}

static sprig_status device_wait(sprig_device *device, sprig_error *err)
{
    queue_drain(device);
    return device_status(device, err);
}

static const sprig_backend vulkan_backend = {
    .size = sizeof vulkan_backend,
    .ops = (2U << SPRIG_OP_PICK) - 1,
    .types = (2U << SPRIG_INT8) - 1,
    .kv_types = (2U << SPRIG_KV_INT8) - 1,
    .open = device_open,
    .close = device_close,
    .describe = device_describe,
    .wait = device_wait,
    .buffer_create = buffer_create,
    .buffer_destroy = buffer_destroy,
    .write = buffer_write,
    .read = buffer_read,
    .copy = buffer_copy,
    .weight_create = weight_create,
    .weight_reload = weight_reload,
    .weight_destroy = weight_destroy,
    .compile = executable_compile,
    .executable_destroy = executable_destroy,
    .run = pass_run,
    .profile = pass_profile,
    .cache_bytes = cache_bytes,
    .cache_create = cache_create,
    .cache_destroy = cache_destroy,
    .copy_page = cache_copy_page,
    .copy_slot = cache_copy_slot,
    .measure_read_rate = measure_read_rate,
};

const sprig_plugin *sprig_plugin_entry(void)
{
    static const char *const options[] = {"device", "integer_dot", "pipeline_cache", "submit_work", "timeout", NULL};
    static const sprig_plugin plugin = {.size = sizeof plugin,
                                        .abi = SPRIG_ABI,
                                        .kind = SPRIG_BACKEND,
                                        .name = "vulkan",
                                        .description = "Compute shaders for any GPU with Vulkan 1.2",
                                        .options = options,
                                        .table = &vulkan_backend};
    return &plugin;
}
