/* Gives a program its memory, its constants and its pipelines. */
#include "executable.h"

typedef struct host_array {
    const void *data;
    uint64_t bytes;
} host_array;

typedef struct op_needs {
    host_array constants[OP_CONSTANTS];
    uint64_t scratch;
} op_needs;

static host_array floats(const float *data, uint64_t count)
{
    return (host_array){data, count * sizeof *data};
}

static uint32_t most_rows(const sprig_program *program, const sprig_value *value)
{
    return value->outputs_only ? program->max_outputs : program->max_rows;
}

static op_needs needs_of(const sprig_device *device, const sprig_executable *e, const sprig_op *op)
{
    const sprig_program *program = e->program;
    const sprig_cache *cache = program->cache;
    switch (op->kind) {
    case SPRIG_OP_EMBED: return (op_needs){{{op->embed.rotation.signs, op->embed.table->columns}}, 0};
    case SPRIG_OP_PREPARE: {
        const sprig_prepare_op *p = &op->prepare;
        return (op_needs){{floats(p->gains, p->norm_width), {p->rotation.signs, value_of(e, p->in)->width}}, 0};
    }
    case SPRIG_OP_DELTA: {
        const sprig_delta_op *d = &op->delta;
        return (op_needs){{floats(d->conv, (uint64_t)value_of(e, d->qkv)->width * cache->shape.taps),
                           floats(d->decay, cache->shape.value_heads), floats(d->bias, cache->shape.value_heads)},
                          program->max_rows * cache->bytes.mixed_row};
    }
    case SPRIG_OP_ATTENTION: {
        const sprig_attention_op *a = &op->attention;
        return (op_needs){{floats(a->query_gains, cache->shape.head_width),
                           floats(a->key_gains, cache->shape.head_width), floats(a->frequencies, a->rotary_width / 2)},
                          attention_scratch_bytes(device, program, a)};
    }
    case SPRIG_OP_PICK:
        return (op_needs){.scratch = pick_scratch_bytes(&op->pick, most_rows(program, value_of(e, op->pick.in)))};
    default: return (op_needs){0};
    }
}

static sprig_status provide_for_ops(sprig_device *device, sprig_executable *e, sprig_error *err)
{
    uint64_t scratch = 0;
    for (uint32_t i = 0; i < e->program->op_count; i++) {
        const sprig_op *op = SPRIG_AT(e->program->ops, i);
        op_needs needs = needs_of(device, e, op);
        scratch = most(scratch, needs.scratch);
        for (uint32_t j = 0; j < OP_CONSTANTS; j++) {
            host_array from = needs.constants[j];
            if (!from.data) continue;
            sprig_status status = memory_take(device, from.bytes, op->name, &e->constants[i].array[j], err);
            if (status) return status;
            queue_write(device, e->constants[i].array[j], from.data, from.bytes);
        }
    }
    return memory_take(device, scratch, "a pass's scratch memory", &e->scratch, err);
}

static sprig_status provide_for_values(sprig_device *device, sprig_executable *e, sprig_error *err)
{
    const sprig_program *program = e->program;
    uint64_t *bytes = calloc(program->storage_count + 1, sizeof *bytes);
    if (!bytes) return no_memory(err);
    for (uint32_t id = 1; id < program->value_count; id++) {
        const sprig_value *v = value_of(e, id);
        if (!v->buffer)
            bytes[v->storage] = most(bytes[v->storage], (uint64_t)most_rows(program, v) * value_row_bytes(v));
    }
    sprig_status status = SPRIG_OK;
    for (uint32_t i = 0; i < program->storage_count && !status; i++)
        status = memory_take(device, bytes[i], "a pass's values", &e->storage[i], err);
    free(bytes);
    return status;
}

sprig_status executable_compile(sprig_device *device, const sprig_program *program, sprig_executable **out,
                                sprig_error *err)
{
    sprig_executable *e = *out = calloc(1, sizeof *e);
    if (!e) return no_memory(err);
    uint64_t table_bytes = pass_most_table_bytes(program);
    e->program = program;
    e->storage = calloc(program->storage_count + 1, sizeof *e->storage);
    e->constants = calloc(program->op_count + 1, sizeof *e->constants);
    e->host_tables = calloc(1, table_bytes);
    sprig_status status = e->storage && e->constants && e->host_tables ? SPRIG_OK : no_memory(err);
    if (!status) status = memory_take(device, table_bytes, "a pass's tables", &e->tables, err);
    if (!status) status = provide_for_values(device, e, err);
    if (!status) status = provide_for_ops(device, e, err);
    if (!status) {
        pass_make_pipelines(device, e);
        pipeline_cache_save(device);
        status = device_status(device, err);
    }
    if (!status) return SPRIG_OK;
    executable_destroy(device, e);
    *out = NULL;
    return status;
}

void executable_destroy(sprig_device *device, sprig_executable *e)
{
    if (!e) return;
    for (uint32_t i = 0; i < KEPT_RECORDINGS; i++)
        recording_clear(device, &e->kept[i].commands);
    if (!device->may_be_running) device->vk.DestroyQueryPool(device->handle, e->timestamps, NULL);
    for (uint32_t i = 0; e->storage && i < e->program->storage_count; i++)
        memory_release(device, e->storage[i]);
    for (uint32_t i = 0; e->constants && i < e->program->op_count; i++)
        for (uint32_t j = 0; j < OP_CONSTANTS; j++)
            memory_release(device, e->constants[i].array[j]);
    memory_release(device, e->scratch);
    memory_release(device, e->tables);
    free(e->storage);
    free(e->constants);
    free(e->host_tables);
    free(e);
}
