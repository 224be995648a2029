/* Where a device's time and memory go, and how fast it could be. */
#include "decode/engine.h"
#include "model/forward.h"

sprig_status sprig_engine_profile(sprig_engine *engine, bool on, sprig_error *err)
{
    sprig_engine *e = engine;
    const sprig_backend *backend = e->on.backend;
    if (!SPRIG_HAS(backend, profile) || !backend->profile)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "backend %s cannot time its ops", e->on.name);
    if (!e->op_seconds) e->op_seconds = store_allocate(&e->store, e->graph->op_count, sizeof *e->op_seconds);
    if (!e->op_seconds) return out_of_memory(err);
    sprig_status status = engine_wait(e, err);
    if (on) memset(e->op_seconds, 0, e->graph->op_count * sizeof *e->op_seconds);
    backend->profile(e->on.device, e->graph->executable, on ? e->op_seconds : NULL);
    return status;
}

bool sprig_engine_op_time(const sprig_engine *engine, uint32_t index, sprig_op_time *out)
{
    static const char *const kinds[] = {"embed", "prepare", "matmul", "delta", "attention", "join", "gather", "pick"};
    if (!engine->op_seconds || index >= engine->graph->op_count) return false;
    const sprig_op *op = &engine->graph->ops[index];
    sprig_op_time time = {sizeof time, kinds[op->kind], op->name, engine->op_seconds[index]};
    write_sized(out, &time, sizeof time);
    return true;
}

sprig_status sprig_runtime_read_rate(sprig_runtime *runtime, const char *backend, double *rate, sprig_error *err)
{
    backend_device on;
    sprig_status status = runtime_open_device(runtime, backend, NULL, &on, err);
    if (status != SPRIG_OK) return status;
    if (SPRIG_HAS(on.backend, measure_read_rate) && on.backend->measure_read_rate)
        status = on.backend->measure_read_rate(on.device, rate, err);
    else
        status = sprig_fail(err, SPRIG_UNAVAILABLE, "backend %s cannot measure its read rate", on.name);
    on.backend->close(on.device);
    return status;
}

sprig_status sprig_model_memory(sprig_runtime *runtime, const sprig_model *model, sprig_sequence_memory *out,
                                sprig_error *err)
{
    backend_device on;
    sprig_status status = runtime_open_device(runtime, NULL, NULL, &on, err);
    if (status != SPRIG_OK) return status;
    const sprig_shape *shape = model->info.model ? model->info.model : model->info.head;
    sprig_cache_shape cache = forward_cache_shape(shape, runtime_config(runtime)->kv_type);
    status = engine_check_kv_type(&on, cache.kv_type, err);
    if (status == SPRIG_OK) {
        cache_costs costs = budget_cache_costs(&on, cache);
        sprig_sequence_memory memory = {sizeof memory, on.name, costs.slot, costs.page / SPRIG_PAGE_ROWS};
        write_sized(out, &memory, sizeof memory);
    }
    on.backend->close(on.device);
    return status;
}
