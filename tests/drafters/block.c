/* A drafter in the manner of DFlash, with random weights. The streams after three of the model's layers are fused
 * into keys and values, and one pass over the last token and up to 15 masks, each of which sees all the others, gives
 * every draft at once. It waits for the device only to log them, for tests/cli/test_network_drafters.py. */
#include <math.h>
#include <sprig/drafter.h>
#include <stdlib.h>

enum { TAPS = 3, LAYERS = 2, HEADS = 4, KV_HEADS = 2, HEAD_WIDTH = 32, FFN_WIDTH = 128, MASK_TOKEN = 0 };
enum { BLOCK = SPRIG_MAX_DRAFTS + 1, TENSORS = 3 + 9 * LAYERS };

struct sprig_drafting {
    const sprig_target *target;
    sprig_shape shape;
    sprig_file_info file;
    sprig_tensor tensors[TENSORS];
    const sprig_tensor *list[TENSORS];
    char names[TENSORS][32];
    bool logs;
    const sprig_buffer *taps[TAPS];
    sprig_buffer *streams[TAPS], *tokens, *drafts;
    sprig_executable *absorb, *guess;
    sprig_segment *segments;
};

static const char *const prefixes[LAYERS] = {"layers.0.", "layers.1."};

/* Gains are 1, and a matrix's weights are a hash of its name and their place. */
static sprig_status read_random(const sprig_tensor *t, uint32_t first, uint32_t count, const sprig_rows *out,
                                sprig_error *err)
{
    (void)err;
    uint64_t seed = 0;
    for (const char *c = t->name; *c; c++)
        seed = seed * 131 + (uint8_t)*c;
    for (size_t i = 0; i < (size_t)count * t->columns; i++) {
        uint64_t x = (seed + (size_t)first * t->columns + i) * 0x9e3779b97f4a7c15U;
        x = (x ^ x >> 31) * 0xbf58476d1ce4e5b9U;
        ((float *)out->codes)[i] = t->rows == 1 ? 1 : ((float)(x >> 40) / (1 << 21) - 4) / sqrtf((float)t->columns);
    }
    return SPRIG_OK;
}

static void add_tensor(sprig_drafting *self, const char *prefix, const char *name, uint32_t rows, uint32_t columns)
{
    uint32_t i = self->file.tensor_count++;
    (void)snprintf(self->names[i], sizeof self->names[i], "%s%s", prefix, name);
    self->tensors[i] = (sprig_tensor){.size = sizeof(sprig_tensor),
                                      .rows = rows,
                                      .columns = columns,
                                      .encoding = {.type = SPRIG_F32},
                                      .name = self->names[i],
                                      .read = read_random};
    self->list[i] = &self->tensors[i];
}

static void make_weights(sprig_drafting *self, uint32_t width)
{
    static const uint8_t kinds[LAYERS] = {SPRIG_LAYER_ATTENTION, SPRIG_LAYER_ATTENTION};
    self->shape = (sprig_shape){.size = sizeof self->shape,
                                .layers = LAYERS,
                                .width = width,
                                .ffn_width = FFN_WIDTH,
                                .heads = HEADS,
                                .kv_heads = KV_HEADS,
                                .head_width = HEAD_WIDTH,
                                .rotary_width = HEAD_WIDTH,
                                .norm_epsilon = 1e-6F,
                                .rope_base = 1e4,
                                .layer_kinds = kinds};
    self->file = (sprig_file_info){.size = sizeof self->file, .name = "block", .tensors = self->list};
    add_tensor(self, "", "fuse", width, TAPS * width);
    add_tensor(self, "", "fuse_norm", 1, width);
    add_tensor(self, "", "final_norm", 1, width);
    for (uint32_t i = 0; i < LAYERS; i++) {
        add_tensor(self, prefixes[i], "mixer_norm", 1, width);
        add_tensor(self, prefixes[i], "query", HEADS * HEAD_WIDTH, width);
        add_tensor(self, prefixes[i], "key", KV_HEADS * HEAD_WIDTH, width);
        add_tensor(self, prefixes[i], "value", KV_HEADS * HEAD_WIDTH, width);
        add_tensor(self, prefixes[i], "attention_out", width, HEADS * HEAD_WIDTH);
        add_tensor(self, prefixes[i], "ffn_norm", 1, width);
        add_tensor(self, prefixes[i], "ffn_gate", FFN_WIDTH, width);
        add_tensor(self, prefixes[i], "ffn_up", FFN_WIDTH, width);
        add_tensor(self, prefixes[i], "ffn_down", width, FFN_WIDTH);
    }
}

static sprig_status block_open(const sprig_target *t, const sprig_drafter_settings *settings,
                               sprig_drafter_needs *needs, sprig_drafting **out, sprig_error *err)
{
    bool logs = false;
    sprig_status st = t->host->option_flag(settings->options, "log", &logs, err);
    if (st != SPRIG_OK) return st;
    sprig_drafting *self = calloc(1, sizeof *self);
    if (!self) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    self->target = t;
    self->logs = logs;
    make_weights(self, t->file->model->width);
    needs->tap_count = TAPS;
    needs->taps[0] = 0;
    needs->taps[1] = (t->file->model->layers - 1) / 2;
    needs->taps[2] = t->file->model->layers - 1;
    needs->shape = &self->shape;
    for (uint32_t i = 0; i < TENSORS; i++)
        needs->bytes += sprig_tensor_bytes(&self->tensors[i]);
    *out = self;
    return SPRIG_OK;
}

/* Every layer's keys and values for a token that stood come from the fused taps. */
static sprig_graph *describe_absorb(sprig_drafting *self)
{
    const sprig_graph_calls *calls = self->target->graph;
    sprig_graph *g = self->target->new_graph(self->target);
    sprig_scope top = {&self->file, &self->shape, ""};
    sprig_value_id x = calls->input(g, SPRIG_VALUE_FLOAT, self->shape.width, self->streams[0]);
    for (uint32_t i = 1; i < TAPS; i++)
        x = calls->join(g, x, calls->input(g, SPRIG_VALUE_FLOAT, self->shape.width, self->streams[i]));
    /* `project` would do, but this is how to add an op that the builder has no call for. */
    sprig_value fused = {.size = sizeof fused, .kind = SPRIG_VALUE_FLOAT, .width = self->shape.width};
    sprig_matmul_op fuse = {x, 1, {calls->weight(g, &self->tensors[0])}, {calls->value(g, &fused)}};
    calls->op(g, &(sprig_op){.size = sizeof(sprig_op), .kind = SPRIG_OP_MATMUL, .matmul = fuse});
    x = calls->norm(g, &top, "fuse_norm", fuse.out[0]);
    for (uint32_t i = 0; i < LAYERS; i++) {
        sprig_scope layer = {&self->file, &self->shape, prefixes[i]};
        sprig_attention_style style = {.size = sizeof style, .layer = i, .mode = SPRIG_ATTEND_NONE};
        calls->attention(g, &layer, &style, x);
    }
    return g;
}

static sprig_graph *describe_guess(sprig_drafting *self)
{
    const sprig_target *t = self->target;
    const sprig_graph_calls *calls = t->graph;
    sprig_graph *g = t->new_graph(t);
    sprig_scope top = {&self->file, &self->shape, ""};
    sprig_value_id x = t->embed(g, t->file, calls->input(g, SPRIG_VALUE_INTEGER, 1, self->tokens));
    for (uint32_t i = 0; i < LAYERS; i++) {
        sprig_scope layer = {&self->file, &self->shape, prefixes[i]};
        sprig_attention_style style = {.size = sizeof style, .layer = i, .mode = SPRIG_ATTEND_BLOCK};
        x = calls->add(g, x, calls->attention(g, &layer, &style, calls->norm(g, &layer, "mixer_norm", x)));
        x = calls->add(g, x, calls->feed_forward(g, &layer, calls->norm(g, &layer, "ffn_norm", x)));
    }
    x = t->logits(g, t->file, calls->gather(g, calls->norm(g, &top, "final_norm", x)));
    uint32_t columns = t->vocabulary ? t->vocabulary->count : t->file->model->vocabulary;
    calls->output(g, calls->pick(g, x, columns, 1, NULL, NULL), self->drafts);
    return g;
}

static sprig_status block_start(sprig_drafting *self, const sprig_drafter_memory *memory, sprig_error *err)
{
    const sprig_target *t = self->target;
    uint32_t rows = memory->jobs * BLOCK;
    self->segments = calloc(memory->jobs, sizeof *self->segments);
    if (!self->segments) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    sprig_status st = t->buffer(t, rows * sizeof(int32_t), &self->tokens, err);
    if (st == SPRIG_OK) st = t->buffer(t, rows * sizeof(int32_t), &self->drafts, err);
    for (uint32_t i = 0; st == SPRIG_OK && i < TAPS; i++) {
        self->taps[i] = memory->taps[i];
        st = t->buffer(t, sizeof(float) * memory->rows * self->shape.width, &self->streams[i], err);
    }
    if (st == SPRIG_OK) st = t->compile(t, describe_absorb(self), memory->rows, 0, &self->absorb, err);
    if (st == SPRIG_OK) st = t->compile(t, describe_guess(self), rows, rows, &self->guess, err);
    return st;
}

static sprig_status block_commit(sprig_drafting *self, const sprig_commit *commits, uint32_t count, sprig_error *err)
{
    (void)err;
    const sprig_target *t = self->target;
    size_t row_bytes = sizeof(float) * self->shape.width, row = 0;
    for (uint32_t i = 0; i < count; i++) {
        const sprig_commit *c = SPRIG_AT(commits, i);
        for (uint32_t tap = 0; tap < TAPS; tap++)
            t->backend->copy(t->device, self->streams[tap], row * row_bytes, self->taps[tap], c->tap_row * row_bytes,
                             c->count * row_bytes);
        self->segments[i] = (sprig_segment){.size = sizeof(sprig_segment),
                                            .slot = c->sequence,
                                            .position = c->first,
                                            .rows = c->count,
                                            .pages = c->pages};
        row += c->count;
    }
    t->backend->run(t->device, self->absorb, self->segments, count);
    return SPRIG_OK;
}

static sprig_status log_drafts(const sprig_target *t, const sprig_proposal *p, sprig_error *err)
{
    int32_t drafts[SPRIG_MAX_DRAFTS];
    t->backend->read(t->device, drafts, p->device_drafts, p->device_offset, p->count * sizeof *drafts);
    sprig_status st = t->backend->wait(t->device, err);
    for (uint32_t i = 0; st == SPRIG_OK && i < p->count; i++)
        t->host->log(t->host, SPRIG_LOG_INFO, "after %u tokens: %d", p->token_count, drafts[i]);
    return st;
}

static sprig_status block_propose(sprig_drafting *self, sprig_proposal *proposals, uint32_t count, sprig_error *err)
{
    const sprig_target *t = self->target;
    size_t row = 0, output = 0;
    for (uint32_t i = 0; i < count; i++) {
        sprig_proposal *p = SPRIG_AT(proposals, i);
        int32_t block[BLOCK] = {p->tokens[p->token_count - 1]};
        for (uint32_t j = 1; j <= p->most; j++)
            block[j] = MASK_TOKEN;
        t->backend->write(t->device, self->tokens, row * sizeof *block, block, (p->most + 1) * sizeof *block);
        self->segments[i] = (sprig_segment){.size = sizeof(sprig_segment),
                                            .slot = p->sequence,
                                            .position = p->token_count - 1,
                                            .rows = p->most + 1,
                                            .outputs = p->most,
                                            .pages = p->pages};
        p->count = p->most;
        p->device_drafts = self->drafts;
        p->device_offset = output * sizeof *block;
        row += p->most + 1;
        output += p->most;
    }
    t->backend->run(t->device, self->guess, self->segments, count);
    return self->logs ? log_drafts(t, proposals, err) : SPRIG_OK;
}

static void block_close(sprig_drafting *self)
{
    free(self->segments);
    free(self);
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const char *const options[] = {"log", NULL};
    static const sprig_drafter drafter = {.size = sizeof drafter,
                                          .open = block_open,
                                          .start = block_start,
                                          .close = block_close,
                                          .propose = block_propose,
                                          .commit = block_commit};
    static const sprig_plugin plugin = {.size = sizeof plugin,
                                        .abi = SPRIG_ABI,
                                        .kind = SPRIG_DRAFTER,
                                        .name = "block",
                                        .description = "Guesses a whole block in one two-way pass, at random",
                                        .options = options,
                                        .table = &drafter};
    return &plugin;
}
