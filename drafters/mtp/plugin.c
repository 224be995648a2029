/* Opening and starting the MTP drafter. */
#include "mtp.h"

#include <stdlib.h>
#include <strings.h>

static uint64_t tensor_bytes(const sprig_file_info *file, bool of_head)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < file->tensor_count; i++) {
        const char *name = file->tensors[i]->name;
        bool borrowed = !file->model && (!strcmp(name, "mtp.embedding") || !strcmp(name, "mtp.output"));
        if (!strncmp(name, "mtp.", 4) == of_head && !borrowed) bytes += sprig_tensor_bytes(file->tensors[i]);
    }
    return bytes;
}

/* Four bits lose a little acceptance, which is worth it once they save a draft 2% of a step's reading. */
static sprig_status requantise(sprig_drafting *self, const char *bits, sprig_error *err)
{
    const sprig_target *target = self->target;
    const sprig_file_info *smaller = NULL;
    self->requantise_shortlist = strcasecmp(bits, "stored") != 0 && strcmp(bits, "8") != 0;
    if (!strcasecmp(bits, "stored")) return SPRIG_OK;
    sprig_status status =
        target->requantise(target, self->file, "mtp.", strcmp(bits, "8") ? SPRIG_INT4 : SPRIG_INT8, &smaller, err);
    if (status != SPRIG_OK) return status;
    bool pays = tensor_bytes(smaller, true) + tensor_bytes(target->file, false) / 50 <= tensor_bytes(self->file, true);
    if (pays || strcasecmp(bits, "auto") != 0) self->file = smaller;
    return SPRIG_OK;
}

static void close_drafter(sprig_drafting *self)
{
    if (!self) return;
    free(self->list.ids);
    free(self->list.is_listed);
    free(self->sequences);
    free(self->segments);
    free(self->host_tokens);
    free(self->host_guesses);
    free(self->host_logits);
    free(self);
}

/* A head that nobody asked for must not keep the model from running. */
static sprig_status as_head_fault(const sprig_drafting *self, sprig_status status)
{
    if (status == SPRIG_OK) return status;
    return !self->was_asked_for ? SPRIG_UNAVAILABLE : status == SPRIG_UNAVAILABLE ? SPRIG_IO : status;
}

static sprig_status choose_head(sprig_drafting *self, const sprig_drafter_settings *settings, sprig_error *err)
{
    static const uint8_t one_layer[] = {SPRIG_LAYER_ATTENTION};
    const sprig_host *host = self->target->host;
    const char *bits = host->option(settings->options, "bits");
    if (!bits) bits = "auto";
    if (strcasecmp(bits, "auto") != 0 && strcasecmp(bits, "stored") != 0 && strcmp(bits, "4") != 0 &&
        strcmp(bits, "8") != 0)
        return sprig_fail(err, SPRIG_INVALID, "bits is \"%s\", but must be auto, 4, 8 or stored", bits);
    int64_t places = -1;
    sprig_status status = host->option_integer(settings->options, "shortlist", 0, INT32_MAX, &places, err);
    if (status == SPRIG_OK) status = as_head_fault(self, find_head(self, settings->head, err));
    if (status == SPRIG_OK) status = requantise(self, bits, err);
    if (status != SPRIG_OK) return status;

    self->shape = *self->file->head;
    self->shape.layers = 1;
    self->shape.layer_kinds = one_layer;
    self->shape.vocabulary = self->target->file->model->vocabulary;
    self->list.count = shortlist_size(self, places);
    uint32_t tokens = self->list.count ? self->list.count : token_count(self);
    if (self->candidates > tokens) self->candidates = tokens;
    host->log(host, SPRIG_LOG_DEBUG, "drafting with the head in %s, from %u tokens", self->path, tokens);
    return SPRIG_OK;
}

/* To see a draft's logits the host must wait for them, which is free only where the device is the host. */
static sprig_status choose_chain(sprig_drafting *self, const sprig_options *options, sprig_error *err)
{
    enum { CANDIDATES = 32 };
    const sprig_target *target = self->target;
    const char *chain = target->host->option(options, "chain");
    sprig_device_info device = {.size = sizeof device};
    target->backend->describe(target->device, &device);
    if (!chain || !strcasecmp(chain, "auto")) chain = device.is_host ? "host" : "device";
    if (!strcasecmp(chain, "host"))
        self->candidates = CANDIDATES;
    else if (strcasecmp(chain, "device") != 0)
        return sprig_fail(err, SPRIG_INVALID, "chain is \"%s\", but must be auto, host or device", chain);
    return SPRIG_OK;
}

static sprig_status open_drafter(const sprig_target *target, const sprig_drafter_settings *settings,
                                 sprig_drafter_needs *needs, sprig_drafting **out, sprig_error *err)
{
    sprig_drafting *self = calloc(1, sizeof *self);
    if (!self) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    self->target = target;
    self->was_asked_for = settings->head;
    sprig_status status = choose_chain(self, settings->options, err);
    if (status == SPRIG_OK) status = choose_head(self, settings, err);
    if (status != SPRIG_OK) {
        close_drafter(self);
        return status;
    }
    needs->taps[needs->tap_count++] = SPRIG_TAP_FINAL;
    needs->shape = &self->shape;
    needs->bytes = tensor_bytes(self->file, true) +
                   (uint64_t)self->list.count * self->shape.width * (self->requantise_shortlist ? 1 : 4);
    *out = self;
    return SPRIG_OK;
}

static sprig_status start_drafter(sprig_drafting *self, const sprig_drafter_memory *memory, sprig_error *err)
{
    self->tap = memory->taps[0];
    self->sequences = calloc(memory->sequences, sizeof *self->sequences);
    self->segments = calloc(memory->jobs, sizeof *self->segments);
    self->host_tokens = calloc(memory->rows, sizeof *self->host_tokens);
    const size_t guesses = (size_t)memory->jobs * guesses_a_row(self);
    self->host_guesses = calloc(guesses, sizeof *self->host_guesses);
    self->host_logits = calloc(guesses, sizeof *self->host_logits);
    if (!self->sequences || !self->segments || !self->host_tokens || !self->host_guesses || !self->host_logits)
        return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");

    const struct {
        sprig_buffer **buffer;
        size_t bytes;
    } buffers[] = {{&self->tokens, memory->rows * sizeof(int32_t)},
                   {&self->hidden, memory->rows * row_bytes(self)},
                   {&self->guesses, guesses * sizeof(int32_t)},
                   {&self->logits, guesses * sizeof(float)},
                   {&self->guessed, memory->jobs * row_bytes(self)},
                   {&self->last_hidden, memory->sequences * row_bytes(self)},
                   {&self->drafts, memory->sequences * sizeof(int32_t[SPRIG_MAX_DRAFTS])}};
    sprig_status status = SPRIG_OK;
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers && status == SPRIG_OK; i++)
        status = self->target->buffer(self->target, buffers[i].bytes, buffers[i].buffer, err);
    if (status == SPRIG_OK) status = shortlist_start(self, err);
    if (status == SPRIG_OK) status = build_programs(self, memory, err);
    if (status != SPRIG_OK && !strstr(err->message, self->path))
        sprig_error_set(err, "%s: %s", self->path, err->message);
    return as_head_fault(self, status);
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const sprig_drafter drafter = {.size = sizeof drafter,
                                          .open = open_drafter,
                                          .start = start_drafter,
                                          .close = close_drafter,
                                          .propose = mtp_propose,
                                          .commit = mtp_commit,
                                          .restore = mtp_restore};
    static const char *const options[] = {"shortlist", "bits", "chain", NULL};
    static const sprig_plugin plugin = {.size = sizeof plugin,
                                        .abi = SPRIG_ABI,
                                        .kind = SPRIG_DRAFTER,
                                        .name = "mtp",
                                        .description = "Guesses with a multi-token prediction head",
                                        .options = options,
                                        .table = &drafter};
    return &plugin;
}
