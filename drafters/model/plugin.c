/* Opening the small model, and describing its pass. */
#include "model.h"

#include <stdlib.h>
#include <strings.h>

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static void model_close(sprig_drafting *self)
{
    if (!self) return;
    free(self->readers);
    free(self->segments);
    free(self->best_ids);
    free(self->best_logits);
    free(self);
}

static bool same_text(sprig_string a, sprig_string b)
{
    return a.length == b.length && (!a.length || !memcmp(a.data, b.data, a.length));
}

/* Added tokens may differ, as they do between a base model and its tuned twin: that only costs some drafts. */
static sprig_status check_tokenizer(const sprig_target *t, const sprig_file_info *file, const char *path,
                                    sprig_error *err)
{
    const sprig_vocabulary *own, *theirs = t->vocabulary;
    sprig_status st = theirs ? t->file_vocabulary(t, file, &own, err) : SPRIG_UNAVAILABLE;
    if (st != SPRIG_OK) return st == SPRIG_UNAVAILABLE ? SPRIG_OK : st;
    for (uint32_t id = 0; id < least(own->count, theirs->count); id++)
        if (own->kinds[id] == SPRIG_TOKEN_NORMAL && theirs->kinds[id] == SPRIG_TOKEN_NORMAL &&
            !same_text(own->tokens[id], theirs->tokens[id]))
            return sprig_fail(err, SPRIG_BAD_FILE, "%s has another tokenizer than the model: they differ at token %u",
                              path, id);
    return SPRIG_OK;
}

static sprig_status open_weights(const sprig_target *t, const sprig_drafter_settings *settings,
                                 const sprig_file_info **file, sprig_error *err)
{
    const char *bits = t->host->option(settings->options, "bits");
    if (bits && !strcasecmp(bits, "stored")) bits = NULL;
    if (bits && strcmp(bits, "4") != 0 && strcmp(bits, "8") != 0)
        return sprig_fail(err, SPRIG_INVALID, "bits is \"%s\", but must be stored, 8 or 4", bits);
    if (!settings->head) return sprig_fail(err, SPRIG_INVALID, "set `head` to the small model that is to draft");
    sprig_status st = t->open_file(t, settings->head, file, err);
    if (st != SPRIG_OK) return st;
    if (!(*file)->model)
        return sprig_fail(err, SPRIG_INVALID, "%s holds only a head, which is for the mtp drafter", settings->head);
    st = check_tokenizer(t, *file, settings->head, err);
    if (st != SPRIG_OK || !bits) return st;
    return t->requantise(t, *file, "", *bits == '4' ? SPRIG_INT4 : SPRIG_INT8, file, err);
}

static sprig_status model_open(const sprig_target *t, const sprig_drafter_settings *settings,
                               sprig_drafter_needs *needs, sprig_drafting **out, sprig_error *err)
{
    const sprig_file_info *file = NULL;
    sprig_status st = open_weights(t, settings, &file, err);
    if (st != SPRIG_OK) return st;
    sprig_drafting *self = calloc(1, sizeof *self);
    if (!self) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    self->target = t;
    self->file = file;
    self->recurrent = memchr(file->model->layer_kinds, SPRIG_LAYER_DELTA, file->model->layers);
    self->vocabulary =
        least(file->model->vocabulary, t->vocabulary ? t->vocabulary->count : t->file->model->vocabulary);
    self->candidates = least(SPRIG_MAX_PICKS, self->vocabulary);

    needs->shape = file->model;
    for (uint32_t i = 0; i < file->tensor_count; i++)
        if (strncmp(file->tensors[i]->name, "mtp.", 4) != 0) needs->bytes += sprig_tensor_bytes(file->tensors[i]);
    *out = self;
    return SPRIG_OK;
}

static sprig_status model_start(sprig_drafting *self, const sprig_drafter_memory *memory, sprig_error *err)
{
    const sprig_target *t = self->target;
    size_t picks = (size_t)memory->jobs * self->candidates;
    self->max_rows = memory->jobs * SPRIG_PAGE_ROWS;
    if (self->max_rows < memory->rows) self->max_rows = memory->rows;
    self->readers = calloc(memory->sequences, sizeof *self->readers);
    self->segments = calloc(memory->jobs, sizeof *self->segments);
    self->best_ids = calloc(picks, sizeof *self->best_ids);
    self->best_logits = calloc(picks, sizeof *self->best_logits);
    if (!self->readers || !self->segments || !self->best_ids || !self->best_logits)
        return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");

    sprig_status st = t->buffer(t, self->max_rows * sizeof(int32_t), &self->tokens, err);
    if (st == SPRIG_OK) st = t->buffer(t, picks * sizeof(int32_t), &self->ids, err);
    if (st == SPRIG_OK) st = t->buffer(t, picks * sizeof(float), &self->logits, err);
    if (st != SPRIG_OK) return st;

    const sprig_graph_calls *calls = t->graph;
    sprig_graph *g = t->new_graph(t);
    sprig_value_id hidden = t->hidden(g, self->file, calls->input(g, SPRIG_VALUE_INTEGER, 1, self->tokens));
    sprig_value_id logits = t->logits(g, self->file, calls->gather(g, hidden)), best_logits;
    calls->output(g, calls->pick(g, logits, self->vocabulary, self->candidates, NULL, &best_logits), self->ids);
    calls->output(g, best_logits, self->logits);
    return t->compile(t, g, self->max_rows, memory->jobs, &self->program, err);
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const char *const options[] = {"bits", NULL};
    static const sprig_drafter drafter = {.size = sizeof drafter,
                                          .open = model_open,
                                          .start = model_start,
                                          .close = model_close,
                                          .propose = model_propose,
                                          .commit = model_commit,
                                          .restore = model_restore,
                                          .release = model_release};
    static const sprig_plugin plugin = {.size = sizeof plugin,
                                        .abi = SPRIG_ABI,
                                        .kind = SPRIG_DRAFTER,
                                        .name = "model",
                                        .description = "Drafts with a small model that has the same tokenizer",
                                        .options = options,
                                        .table = &drafter};
    return &plugin;
}
