/* Opening and closing an engine. */
#include "decode/engine.h"

#include "check/check.h"
#include "model/forward.h"

#include <time.h>

enum { MOST_CHUNK = 8192 };

double engine_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

sprig_status engine_wait(sprig_engine *e, sprig_error *err)
{
    if (e->failure == SPRIG_OK) e->failure = e->on.backend->wait(e->on.device, &e->failure_reason);
    if (e->failure == SPRIG_OK) return SPRIG_OK;
    for (uint32_t i = 0; i < e->job_count; i++)
        job_fail(e->jobs[i], e->failure_reason.message);
    return sprig_fail(err, e->failure, "%s", e->failure_reason.message);
}

sprig_buffer *engine_tap(const sprig_engine *e, uint32_t layer)
{
    for (size_t i = 0; i < e->tap_count; i++)
        if (e->taps[i].layer == layer) return e->taps[i].buffer;
    return NULL;
}

sprig_status engine_check_tokens(const sprig_engine *e, const int32_t *tokens, uint32_t count, sprig_error *err)
{
    if (!count) return sprig_fail(err, SPRIG_INVALID, "the prompt has no tokens");
    for (uint32_t i = 0; i < count; i++)
        if ((uint32_t)tokens[i] >= e->model->shape.vocabulary)
            return sprig_fail(err, SPRIG_INVALID, "token %u has the id %d, but the model's ids go from 0 to %u", i + 1,
                              tokens[i], e->model->shape.vocabulary - 1);
    return SPRIG_OK;
}

sprig_status engine_check_kv_type(const backend_device *on, sprig_kv_type kv_type, sprig_error *err)
{
    if (on->backend->kv_types >> kv_type & 1) return SPRIG_OK;
    return sprig_fail(err, SPRIG_UNSUPPORTED, "backend %s does not implement this kv_dtype", on->name);
}

static sprig_status choose_device(sprig_engine *e, sprig_error *err)
{
    sprig_kv_type kv_type = runtime_config(e->runtime)->kv_type;
    sprig_status status = runtime_open_device(e->runtime, NULL, check_on_first_use, &e->on, err);
    if (status == SPRIG_OK) status = engine_check_kv_type(&e->on, kv_type, err);
    if (status != SPRIG_OK) return status;
    e->store.on = e->on;
    e->device.size = sizeof e->device;
    e->on.backend->describe(e->on.device, &e->device);
    e->cache_shape = forward_cache_shape(&e->model->shape, kv_type);
    return SPRIG_OK;
}

static sprig_status load_vocabulary(sprig_engine *e, sprig_error *err)
{
    sprig_status status = sprig_model_vocabulary(e->model, &e->vocabulary, err);
    if (e->vocabulary && !e->vocabulary->count) e->vocabulary = NULL;
    e->columns = e->vocabulary ? e->vocabulary->count : e->model->shape.vocabulary;
    e->picks = min_u32(SPRIG_MAX_PICKS, e->columns);
    return status == SPRIG_UNAVAILABLE ? SPRIG_OK : status;
}

static sprig_status size_passes(sprig_engine *e, sprig_error *err)
{
    uint32_t jobs = e->limits.jobs, widest = e->drafter_count ? 1 + SPRIG_MAX_DRAFTS : 1;
    e->info.chunk = min_u32(e->limits.chunk ? e->limits.chunk : max_u32(e->device.best_rows, 1), MOST_CHUNK);
    e->max_rows = max_u32(e->info.chunk, widest) + (jobs - 1) * widest;
    e->max_outputs = e->limits.scoring ? e->max_rows : jobs * widest;

    device_store *store = &e->store;
    size_t columns = e->model->shape.vocabulary, best = (size_t)e->max_outputs * e->picks;
    e->host_tokens = store_allocate(store, e->max_rows, sizeof *e->host_tokens);
    e->host_best_ids = store_allocate(store, best, sizeof *e->host_best_ids);
    e->host_best_logits = store_allocate(store, best, sizeof *e->host_best_logits);
    e->host_logits = store_allocate(store, (size_t)jobs * widest, columns * sizeof *e->host_logits);
    e->masked_row = store_allocate(store, columns, sizeof *e->masked_row);
    e->turns = store_allocate(store, jobs, sizeof *e->turns);
    e->segments = store_allocate(store, jobs, sizeof *e->segments);
    e->proposals = store_allocate(store, jobs, sizeof *e->proposals);
    e->commits = store_allocate(store, jobs, sizeof *e->commits);
    e->jobs = store_allocate(store, jobs, sizeof(sprig_job *));
    if (!e->host_tokens || !e->host_best_ids || !e->host_best_logits || !e->host_logits || !e->masked_row ||
        !e->turns || !e->segments || !e->proposals || !e->commits || !e->jobs)
        return out_of_memory(err);

    sprig_buffer **buffers[] = {&e->tokens, &e->logits, &e->best_ids, &e->best_logits};
    size_t numbers[] = {e->max_rows, e->max_outputs * columns, best, best};
    sprig_status status = SPRIG_OK;
    for (size_t i = 0; i < 4 && status == SPRIG_OK; i++)
        status = store_buffer(store, 4 * numbers[i], buffers[i], err);
    return status;
}

static sprig_status add_tap(sprig_engine *e, uint32_t layer, sprig_error *err)
{
    if (engine_tap(e, layer)) return SPRIG_OK;
    tap *t = &e->taps[e->tap_count++];
    t->layer = layer;
    return store_buffer(&e->store, sizeof(float) * e->max_rows * e->model->shape.width, &t->buffer, err);
}

static sprig_status add_taps(sprig_engine *e, sprig_error *err)
{
    e->taps = store_allocate(&e->store, 1 + e->drafter_count * SPRIG_MAX_TAPS, sizeof *e->taps);
    if (!e->taps) return out_of_memory(err);
    sprig_status status = e->limits.scoring ? add_tap(e, SPRIG_TAP_FINAL, err) : SPRIG_OK;
    for (const drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++)
        for (uint32_t i = 0; i < d->needs.tap_count && status == SPRIG_OK; i++)
            status = add_tap(e, d->needs.taps[i], err);
    return status;
}

/* Describing the pass is what loads the weights. */
static sprig_status describe_pass(sprig_engine *e, sprig_error *err)
{
    const sprig_file_info *file = &e->model->info;
    sprig_graph *g = e->graph = graph_open(&e->store);
    sprig_value_id *streams = graph_allocate(g, file->model->layers * sizeof *streams);
    if (!streams) return out_of_memory(err);

    bool every_row = engine_tap(e, SPRIG_TAP_FINAL) || engine_tap(e, file->model->layers - 1);
    sprig_value_id tokens = graph_input(g, SPRIG_VALUE_INTEGER, 1, e->tokens), best_logits = 0;
    sprig_value_id hidden = forward_hidden(g, file, tokens, streams, !every_row);
    sprig_value_id logits = forward_logits(g, file, every_row ? graph_gather(g, hidden) : hidden);
    graph_output(g, logits, e->logits);
    if (!e->limits.scoring) {
        graph_output(g, graph_pick(g, logits, e->columns, e->picks, NULL, &best_logits), e->best_ids);
        graph_output(g, best_logits, e->best_logits);
    }
    for (size_t i = 0; i < e->tap_count; i++)
        graph_output(g, e->taps[i].layer == SPRIG_TAP_FINAL ? hidden : streams[e->taps[i].layer], e->taps[i].buffer);
    return g->status == SPRIG_OK ? SPRIG_OK : sprig_fail(err, g->status, "%s", g->error.message);
}

static sprig_status compile_pass(sprig_engine *e, sprig_error *err)
{
    sprig_status status = store_cache(&e->store, &e->cache_shape, &e->cache, err);
    if (status != SPRIG_OK) return status;
    sprig_program limits = {.cache = e->cache,
                            .max_rows = e->max_rows,
                            .max_outputs = e->max_outputs,
                            .max_segments = e->limits.jobs,
                            .max_positions = e->info.context};
    return graph_compile(e->graph, &limits, &e->cache_shape, err);
}

static sprig_status start(sprig_engine *e, sprig_error *err)
{
    if (!e->model->info.model)
        return sprig_fail(err, SPRIG_INVALID, "%s holds a draft head, not a model; give it as `head`", e->model->path);
    if (e->limits.jobs > CONFIG_MAX_JOBS)
        return sprig_fail(err, SPRIG_INVALID, "%u jobs at once are too many; the limit is %d", e->limits.jobs,
                          CONFIG_MAX_JOBS);
    uint32_t longest = min_u32(e->model->shape.context, runtime_config(e->runtime)->context);
    if (e->limits.prompt_tokens > longest) return prompt_too_long(e->limits.prompt_tokens, longest, err);
    static sprig_status (*const steps[])(sprig_engine *, sprig_error *) = {
        load_vocabulary, choose_device,    drafters_open, budget_check_weights, size_passes,    add_taps,
        describe_pass,   budget_share_out, compile_pass,  sequences_open,       drafters_start, engine_wait};
    for (size_t i = 0; i < sizeof steps / sizeof steps[0]; i++) {
        sprig_status status = steps[i](e, err);
        if (status != SPRIG_OK) return status;
    }
    e->info.size = sizeof e->info;
    e->info.backend = e->on.name;
    e->info.device = e->device.name;
    e->info.device_uuid = e->device.uuid;
    e->info.drafter = e->drafter_names[0] ? e->drafter_names : "none";
    e->info.weight_bytes = e->store.weight_bytes;
    e->info.bytes_per_token = e->graph->matrix_bytes;
    return SPRIG_OK;
}

sprig_status sprig_engine_open(sprig_runtime *runtime, sprig_model *model, const sprig_engine_limits *limits,
                               sprig_engine **out, sprig_error *err)
{
    *out = NULL;
    sprig_engine *e = calloc(1, sizeof *e);
    if (!e) return out_of_memory(err);
    e->runtime = runtime;
    e->model = model;
    read_sized(&e->limits, sizeof e->limits, limits);
    e->limits.jobs = max_u32(e->limits.jobs, 1);
    sprig_status status = start(e, err);
    if (status == SPRIG_OK)
        *out = e;
    else
        sprig_engine_close(e);
    return status;
}

void sprig_engine_close(sprig_engine *engine)
{
    sprig_engine *e = engine;
    if (!e) return;
    /* Queued reads may still be writing to a drafter's memory. */
    sprig_error ignored;
    if (e->on.backend) (void)e->on.backend->wait(e->on.device, &ignored);
    drafters_close(e);
    sequences_close(e);
    store_close(&e->store);
    if (e->on.backend) e->on.backend->close(e->on.device);
    free(e);
}

const sprig_engine_info *sprig_engine_describe(const sprig_engine *engine)
{
    return &engine->info;
}
