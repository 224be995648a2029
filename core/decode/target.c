/* The calls that a drafter borrows from the core. */
#include "decode/engine.h"
#include "model/forward.h"
#include "model/tensors.h"

#include <math.h>

static drafter *borrower(const sprig_target *target)
{
    return (drafter *)target;
}

static device_store *store_of(const sprig_target *target)
{
    return &borrower(target)->engine->store;
}

static void release_model(const backend_device *on, void *model)
{
    (void)on;
    sprig_model_close(model);
}

static sprig_status open_file(const sprig_target *target, const char *path, const sprig_file_info **out,
                              sprig_error *err)
{
    *out = NULL;
    format_file source;
    sprig_model *model = NULL;
    sprig_status status = runtime_open_file(borrower(target)->engine->runtime, path, &source, err);
    if (status == SPRIG_OK) status = model_adopt(&source, path, WEIGHTS_STORED, &model, err);
    if (status == SPRIG_OK) status = store_keep(store_of(target), model, release_model, err);
    if (status == SPRIG_OK) *out = &model->info;
    return status;
}

static sprig_status model_of(const sprig_target *target, const sprig_file_info *file, sprig_model **out,
                             sprig_error *err)
{
    const device_store *store = store_of(target);
    *out = borrower(target)->engine->model;
    for (const stored *s = store->items; s < store->items + store->count; s++)
        if (s->release == release_model && &((sprig_model *)s->object)->info == file) *out = s->object;
    if (&(*out)->info == file) return SPRIG_OK;
    return sprig_fail(err, SPRIG_INVALID, "stored tensors and tokenizers come from a file, not from a view");
}

static sprig_status stored_tensor(const sprig_target *target, const sprig_file_info *file, const char *name,
                                  const sprig_tensor **out, sprig_error *err)
{
    *out = NULL;
    sprig_model *model;
    sprig_status status = model_of(target, file, &model, err);
    if (status != SPRIG_OK) return status;
    const sprig_format *format = model->source.format;
    if (!SPRIG_HAS(format, stored_tensor) || !format->stored_tensor)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "%s: its format gives no tensors by their stored names", model->path);
    status = format->stored_tensor(model->source.file, name, out, err);
    return status == SPRIG_OK ? encoding_check(*out, model->path, err) : status;
}

static sprig_status file_vocabulary(const sprig_target *target, const sprig_file_info *file,
                                    const sprig_vocabulary **out, sprig_error *err)
{
    *out = NULL;
    sprig_model *model;
    sprig_status status = model_of(target, file, &model, err);
    return status == SPRIG_OK ? sprig_model_vocabulary(model, out, err) : status;
}

static sprig_status requantise(const sprig_target *target, const sprig_file_info *file, const char *prefix,
                               sprig_type type, const sprig_file_info **out, sprig_error *err)
{
    *out = NULL;
    if (type != SPRIG_INT4 && type != SPRIG_INT8) return sprig_fail(err, SPRIG_INVALID, "requantise takes 4 or 8 bits");
    sprig_file_info *view = store_allocate(store_of(target), 1, sizeof *view);
    sprig_tensor *smaller = store_allocate(store_of(target), file->tensor_count, sizeof *smaller);
    const sprig_tensor **list = store_allocate(store_of(target), file->tensor_count, sizeof(const sprig_tensor *));
    if (!view || !smaller || !list) return out_of_memory(err);
    for (uint32_t i = 0; i < file->tensor_count; i++) {
        const sprig_tensor *t = list[i] = file->tensors[i];
        if (strncmp(t->name, prefix, strlen(prefix)) != 0 || !tensor_can_requantise(t)) continue;
        if (sprig_type_bits(t->encoding.type) <= sprig_type_bits(type)) continue;
        smaller[i] = tensor_requantised(t, type);
        list[i] = &smaller[i];
    }
    read_sized(view, sizeof *view, file);
    view->tensors = list;
    *out = view;
    return SPRIG_OK;
}

static sprig_status new_buffer(const sprig_target *target, size_t bytes, sprig_buffer **out, sprig_error *err)
{
    return store_buffer(store_of(target), bytes, out, err);
}

static sprig_graph *new_graph(const sprig_target *target)
{
    return graph_open(store_of(target));
}

static bool holds_model(sprig_graph *g, const sprig_file_info *file)
{
    if (!file->model) graph_fail(g, SPRIG_INVALID, "%s holds only a head", file->name);
    return file->model;
}

static sprig_value_id hidden(sprig_graph *g, const sprig_file_info *file, sprig_value_id tokens)
{
    return holds_model(g, file) ? forward_hidden(g, file, tokens, NULL, false) : 0;
}

static sprig_value_id embed(sprig_graph *g, const sprig_file_info *file, sprig_value_id tokens)
{
    return holds_model(g, file) ? forward_embed(g, file, tokens) : 0;
}

static sprig_value_id logits(sprig_graph *g, const sprig_file_info *file, sprig_value_id x)
{
    return holds_model(g, file) ? forward_logits(g, file, x) : 0;
}

static sprig_status compile(const sprig_target *target, sprig_graph *g, uint32_t rows, uint32_t outputs,
                            sprig_executable **out, sprig_error *err)
{
    const drafter *d = borrower(target);
    sprig_program limits = {.cache = d->cache,
                            .max_rows = max_u32(rows, 1),
                            .max_outputs = outputs,
                            .max_segments = d->engine->limits.jobs,
                            .max_positions = d->engine->info.context};
    sprig_status status = graph_compile(g, &limits, d->cache ? &d->cache_shape : NULL, err);
    *out = status == SPRIG_OK ? g->executable : NULL;
    return status;
}

/* Counts a proposal's drafts towards the penalties, or takes them off again. */
static void count_drafts(sampler *s, const sprig_proposal *p, int change)
{
    for (uint32_t i = 0; i < min_u32(p->count, SPRIG_MAX_DRAFTS); i++)
        if ((uint32_t)p->drafts[i] < s->columns) s->counts[p->drafts[i]] += change;
}

/* `log_odds` may be NULL, and is left alone if no token is chosen. */
static int32_t choose(const sprig_engine *e, const sprig_proposal *p, const int32_t *ids, const float *row,
                      uint32_t count, double *log_odds)
{
    for (uint32_t i = 0; i < e->job_count; i++) {
        if (e->jobs[i]->sequence->slot != p->sequence) continue;
        sampler *s = &e->jobs[i]->sampler;
        uint32_t position = p->token_count + p->count;
        count_drafts(s, p, 1);
        int32_t token = sampler_guess(s, ids, row, count, position);
        if (token >= 0 && log_odds) *log_odds = sampler_log_odds(s, ids, row, count, position, token);
        count_drafts(s, p, -1);
        return token < 0 ? -1 : token;
    }
    return -1;
}

static int32_t sample(const sprig_target *target, const sprig_proposal *p, const int32_t *ids, const float *row,
                      uint32_t count)
{
    return choose(borrower(target)->engine, p, ids, row, count, NULL);
}

static void extend(const sprig_target *target, sprig_proposal *p, const int32_t *ids, const float *row, uint32_t count)
{
    drafter *d = borrower(target);
    if (!count || p->count >= min_u32(p->most, SPRIG_MAX_DRAFTS)) return;
    double log_odds = -INFINITY;
    int32_t token = choose(d->engine, p, ids, row, count, d->is_weighed ? &log_odds : NULL);
    if (token < 0) token = ids[0];
    d->gives_logits = true;
    if (d->is_weighed && d->weigher.made == p->count && !weigher_add(&d->weigher, token, log_odds))
        p->most = p->count + 1;
    p->drafts[p->count++] = token;
}

void target_fill(drafter *d)
{
    const sprig_engine *e = d->engine;
    d->target = (sprig_target){.size = sizeof d->target,
                               .host = runtime_host(e->runtime),
                               .path = e->model->path,
                               .file = &e->model->info,
                               .vocabulary = e->vocabulary,
                               .backend = e->on.backend,
                               .device = e->on.device,
                               .graph = &graph_calls,
                               .open_file = open_file,
                               .stored_tensor = stored_tensor,
                               .file_vocabulary = file_vocabulary,
                               .requantise = requantise,
                               .buffer = new_buffer,
                               .new_graph = new_graph,
                               .hidden = hidden,
                               .embed = embed,
                               .logits = logits,
                               .compile = compile,
                               .new_shortlist = shortlist_new,
                               .edit_shortlist = shortlist_edit,
                               .best_in_shortlist = shortlist_best,
                               .noise = sampler_noise,
                               .sample = sample,
                               .extend = extend,
                               .pick_in_shortlist = shortlist_pick};
}
