/* Opening, starting and closing the configured drafters. */
#include "decode/engine.h"
#include "model/forward.h"

#include <limits.h>

void drafter_switch_off(drafter *d, const char *reason)
{
    d->is_on = d->is_weighed = false;
    engine_log(d->engine, SPRIG_LOG_WARNING, "going on without drafter %s: %s", d->name, reason);
}

static sprig_status check_needs(drafter *d, sprig_error *err)
{
    const sprig_drafter_needs *needs = &d->needs;
    if (needs->tap_count > SPRIG_MAX_TAPS)
        return sprig_fail(err, SPRIG_INVALID, "drafter %s taps more than %d layers", d->name, SPRIG_MAX_TAPS);
    for (uint32_t i = 0; i < needs->tap_count; i++)
        if (needs->taps[i] != SPRIG_TAP_FINAL && needs->taps[i] >= d->engine->model->shape.layers)
            return sprig_fail(err, SPRIG_INVALID, "drafter %s taps layer %u, but the model has %u", d->name,
                              needs->taps[i], d->engine->model->shape.layers);
    if (!needs->shape) return SPRIG_OK;
    sprig_shape shape;
    read_sized(&shape, sizeof shape, needs->shape);
    sprig_status status = shape_check(&shape, true, d->name, err);
    if (status != SPRIG_OK) return sprig_fail(err, status, "drafter %s", err ? err->message : "");
    d->cache_shape = forward_cache_shape(&shape, d->engine->cache_shape.kv_type);
    return SPRIG_OK;
}

/* A drafter that opens is counted. */
static sprig_status open_drafter(drafter *d, sprig_error *err)
{
    const sprig_plugin *plugin = NULL;
    const plugin_choice *named = &d->choice->plugin;
    sprig_status status = runtime_load(d->engine->runtime, SPRIG_DRAFTER, named->name, named->options, &plugin, err);
    if (status != SPRIG_OK) return status;
    d->name = plugin->name;
    read_sized(&d->calls, sizeof d->calls, plugin->table);
    if (!d->calls.propose || !d->choice->draft_tokens || d->engine->limits.scoring) return SPRIG_OK;

    char head[PATH_MAX];
    if (d->choice->head) status = runtime_locate_head(d->engine->runtime, d->choice->head, head, sizeof head, err);
    if (status != SPRIG_OK) return status;
    target_fill(d);
    sprig_drafter_settings settings = {sizeof settings, d->choice->head ? head : NULL, named->options};
    sprig_error error = {"it gave no reason"};
    d->needs.size = sizeof d->needs;
    status = d->calls.open ? d->calls.open(&d->target, &settings, &d->needs, &d->self, &error) : SPRIG_OK;
    if (status == SPRIG_UNAVAILABLE) {
        engine_log(d->engine, SPRIG_LOG_INFO, "going on without drafter %s: %s", d->name, error.message);
        return SPRIG_OK;
    }
    if (status != SPRIG_OK) return sprig_fail(err, status, "drafter %s: %s", d->name, error.message);
    d->engine->drafter_count++;
    return check_needs(d, err);
}

sprig_status drafters_open(sprig_engine *e, sprig_error *err)
{
    const choice_list *chosen = &runtime_config(e->runtime)->drafter_list;
    e->drafters = store_allocate(&e->store, chosen->count, sizeof *e->drafters);
    if (!e->drafters) return out_of_memory(err);
    for (uint32_t i = 0; i < chosen->count; i++) {
        drafter *d = &e->drafters[e->drafter_count];
        *d = (drafter){.engine = e, .choice = &chosen->items[i]};
        size_t before = e->store.count;
        sprig_status status = open_drafter(d, err);
        if (d == &e->drafters[e->drafter_count]) store_rewind(&e->store, before);
        if (status != SPRIG_OK) return status;
    }
    return SPRIG_OK;
}

static sprig_status start_drafter(drafter *d, sprig_error *err)
{
    sprig_engine *e = d->engine;
    if (d->cache_shape.size) {
        sprig_status status = store_cache(&e->store, &d->cache_shape, &d->cache, err);
        if (status != SPRIG_OK) return status;
    }
    d->memory = (sprig_drafter_memory){sizeof d->memory, e->cache_shape.slots, e->limits.jobs, e->max_rows, {NULL}};
    for (uint32_t i = 0; i < d->needs.tap_count; i++)
        d->memory.taps[i] = engine_tap(e, d->needs.taps[i]);
    return d->calls.start ? d->calls.start(d->self, &d->memory, err) : SPRIG_OK;
}

sprig_status drafters_start(sprig_engine *e, sprig_error *err)
{
    for (drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++) {
        sprig_error error = {"it gave no reason"};
        sprig_status status = start_drafter(d, &error);
        if (status == SPRIG_UNAVAILABLE) {
            drafter_switch_off(d, error.message);
            continue;
        }
        if (status != SPRIG_OK) return sprig_fail(err, status, "drafter %s: %s", d->name, error.message);
        d->is_on = true;
        list_append(e->drafter_names, sizeof e->drafter_names, ",", d->name);
    }
    return SPRIG_OK;
}

void drafters_close(sprig_engine *e)
{
    for (uint32_t i = e->drafter_count; i > 0; i--)
        if (e->drafters[i - 1].calls.close) e->drafters[i - 1].calls.close(e->drafters[i - 1].self);
}

void drafters_restore(sprig_engine *e, uint32_t to, uint32_t from, uint32_t length)
{
    for (drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++)
        if (d->is_on && d->calls.restore) d->calls.restore(d->self, to, from, length);
}

void drafters_release(sprig_engine *e, uint32_t slot)
{
    for (drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++)
        if (d->is_on && d->calls.release) d->calls.release(d->self, slot);
}
