/* The reference's memory: everything in the backend table but the ops. */
#include "reference.h"

#include <stdlib.h>
#include <unistd.h>

#define out_of_memory(err) sprig_fail(err, SPRIG_NO_MEMORY, "out of memory")

static sprig_status open_device(const sprig_host *host, const sprig_options *options, sprig_device **out,
                                sprig_error *err)
{
    (void)host, (void)options, (void)err;
    *out = (sprig_device *)&reference_backend; /* It has no state, so any address will do. */
    return SPRIG_OK;
}

static void close_device(sprig_device *device)
{
    (void)device;
}

/* Memory is taken only as it is touched, so it offers all that the machine has. */
static void describe(sprig_device *device, sprig_device_info *info)
{
    (void)device;
    (void)snprintf(info->name, sizeof info->name, "plain C");
    info->is_host = true;
    info->free_bytes = info->total_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    info->best_rows = 16;
}

static void weight_destroy(sprig_device *device, sprig_weight *weight)
{
    (void)device;
    free(weight);
}

static sprig_status weight_reload(sprig_device *device, sprig_weight *weight, const sprig_tensor *tensor,
                                  uint32_t first, uint32_t count, sprig_error *err)
{
    (void)device;
    const sprig_rows *all = &weight->planes;
    size_t codes = first * sprig_code_bytes(tensor->encoding, tensor->columns);
    size_t scales = first * sprig_scale_bytes(tensor->encoding, tensor->columns);
    sprig_rows slice = {(char *)all->codes + codes, (char *)all->scales + scales, (char *)all->offsets + scales};
    return tensor->read(tensor, first, count, &slice, err);
}

static size_t aligned(size_t bytes)
{
    return (bytes + 3) / 4 * 4;
}

static sprig_status weight_create(sprig_device *device, const sprig_tensor *tensor, sprig_weight **out,
                                  sprig_error *err)
{
    size_t codes = aligned(tensor->rows * sprig_code_bytes(tensor->encoding, tensor->columns));
    size_t scales = aligned(tensor->rows * sprig_scale_bytes(tensor->encoding, tensor->columns));
    sprig_weight *weight = *out = malloc(sizeof *weight + codes + 2 * scales);
    if (!weight) return out_of_memory(err);
    char *planes = (char *)(weight + 1);
    *weight = (sprig_weight){
        tensor->rows, tensor->columns, tensor->encoding, {planes, planes + codes, planes + codes + scales}};
    sprig_status status = weight_reload(device, weight, tensor, 0, tensor->rows, err);
    if (status == SPRIG_OK) return SPRIG_OK;
    free(weight);
    *out = NULL;
    return status;
}

static sprig_status buffer_create(sprig_device *device, size_t bytes, sprig_buffer **out, sprig_error *err)
{
    (void)device;
    *out = calloc(1, sizeof **out + bytes);
    if (!*out) return out_of_memory(err);
    (*out)->bytes = (uint8_t *)(*out + 1);
    return SPRIG_OK;
}

static void buffer_destroy(sprig_device *device, sprig_buffer *buffer)
{
    (void)device;
    free(buffer);
}

static void write_bytes(sprig_device *device, sprig_buffer *to, size_t offset, const void *from, size_t bytes)
{
    (void)device;
    memcpy(to->bytes + offset, from, bytes);
}

static void read_bytes(sprig_device *device, void *to, const sprig_buffer *from, size_t offset, size_t bytes)
{
    (void)device;
    memcpy(to, from->bytes + offset, bytes);
}

static void copy_bytes(sprig_device *device, sprig_buffer *to, size_t to_offset, const sprig_buffer *from,
                       size_t from_offset, size_t bytes)
{
    write_bytes(device, to, to_offset, from->bytes + from_offset, bytes);
}

static sprig_cache cache_layout(const sprig_cache_shape *s)
{
    size_t width = s->delta_width;
    sprig_cache c = {.shape = *s};
    c.page_floats = (size_t)s->attention_layers * SPRIG_PAGE_ROWS * 2 * s->kv_heads * s->head_width;
    c.snapshot_floats = s->value_heads * width * width + (2 * s->key_heads + s->value_heads) * width * s->taps;
    c.slot_floats = s->delta_layers * c.snapshot_floats * (1 + SPRIG_MAX_TENTATIVE);
    return c;
}

static uint64_t cache_bytes(sprig_device *device, const sprig_cache_shape *s)
{
    (void)device;
    sprig_cache c = cache_layout(s);
    return sizeof(float) * (s->pages * c.page_floats + s->slots * c.slot_floats);
}

static sprig_status cache_create(sprig_device *device, const sprig_cache_shape *s, sprig_cache **out, sprig_error *err)
{
    sprig_cache *c = *out = calloc(1, sizeof *c + cache_bytes(device, s));
    if (!c) return out_of_memory(err);
    *c = cache_layout(s);
    c->pages = (float *)(c + 1);
    c->slots = c->pages + s->pages * c->page_floats;
    return SPRIG_OK;
}

static void cache_destroy(sprig_device *device, sprig_cache *cache)
{
    (void)device;
    free(cache);
}

static void copy_page(sprig_device *device, sprig_cache *c, uint32_t to, uint32_t from)
{
    (void)device;
    memcpy(c->pages + to * c->page_floats, c->pages + from * c->page_floats, c->page_floats * sizeof(float));
}

static void copy_slot(sprig_device *device, sprig_cache *c, uint32_t to, uint32_t from)
{
    (void)device;
    memcpy(c->slots + to * c->slot_floats, c->slots + from * c->slot_floats, c->slot_floats * sizeof(float));
}

static void executable_destroy(sprig_device *device, sprig_executable *x)
{
    (void)device;
    for (uint32_t id = 0; x && x->values && id < x->program->value_count; id++)
        if (!value_of(x, id)->buffer) free(x->values[id]);
    if (x) free(x->values);
    free(x);
}

/* Every value has memory of its own, so a mistake in sharing storage shows. Value 0 is a row to work in. */
static sprig_status compile(sprig_device *device, const sprig_program *program, sprig_executable **out,
                            sprig_error *err)
{
    sprig_executable *x = calloc(1, sizeof *x);
    if (x) *x = (sprig_executable){.program = program, .values = calloc(program->value_count, sizeof(float *))};
    bool complete = x && x->values;
    uint32_t widest = 1;
    for (uint32_t id = 1; complete && id < program->value_count; id++) {
        const sprig_value *v = value_of(x, id);
        x->values[id] = v->buffer ? (float *)v->buffer->bytes : calloc(program->max_rows, v->width * sizeof(float));
        complete = x->values[id];
        if (v->width > widest) widest = v->width;
    }
    if (complete) x->values[0] = calloc(widest, sizeof(float));
    *out = complete && x->values[0] ? x : NULL;
    if (!*out) executable_destroy(device, x);
    return *out ? SPRIG_OK : out_of_memory(err);
}

static void run(sprig_device *device, sprig_executable *x, const sprig_segment *segments, uint32_t count)
{
    (void)device;
    *x = (sprig_executable){x->program, x->values, segments, count, 0, 0};
    for (uint32_t i = 0; i < count; i++) {
        x->rows += SPRIG_AT(segments, i)->rows;
        x->outputs += SPRIG_AT(segments, i)->outputs;
    }
    for (uint32_t i = 0; i < x->program->op_count; i++)
        reference_run_op(x, SPRIG_AT(x->program->ops, i));
}

static sprig_status wait_for_nothing(sprig_device *device, sprig_error *err)
{
    (void)device, (void)err;
    return SPRIG_OK;
}

const sprig_backend reference_backend = {
    .size = sizeof reference_backend,
    .ops = (2U << SPRIG_OP_PICK) - 1,
    .types = (2U << SPRIG_INT8) - 1,
    .kv_types = (2U << SPRIG_KV_INT8) - 1,
    .open = open_device,
    .close = close_device,
    .describe = describe,
    .weight_create = weight_create,
    .weight_reload = weight_reload,
    .weight_destroy = weight_destroy,
    .buffer_create = buffer_create,
    .buffer_destroy = buffer_destroy,
    .write = write_bytes,
    .read = read_bytes,
    .copy = copy_bytes,
    .cache_bytes = cache_bytes,
    .cache_create = cache_create,
    .cache_destroy = cache_destroy,
    .copy_page = copy_page,
    .copy_slot = copy_slot,
    .compile = compile,
    .executable_destroy = executable_destroy,
    .run = run,
    .wait = wait_for_nothing,
};
