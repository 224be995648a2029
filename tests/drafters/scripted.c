/* A drafter that knows the answer, and spoils it in the way that a test asks for. */
#include "scripted.h"

#include <math.h>
#include <sprig/drafter.h>

SPRIG_API drafter_script script;

static const sprig_target *model;
static sprig_buffer *device_drafts;

static uint32_t below(uint32_t bound)
{
    script.seed = script.seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(script.seed >> 33) % bound;
}

/* Among equal logits, the noise alone decides. */
static void check_noise(const sprig_proposal *p)
{
    const int32_t ids[] = {(int32_t)below(100), 100 + (int32_t)below(100)};
    uint32_t position = p->token_count + p->count;
    bool second = model->noise(p->seed, position, ids[1]) > model->noise(p->seed, position, ids[0]);
    script.against_noise += model->sample(model, p, ids, (float[]){0, 0}, 2) != ids[second];
}

static void answer_with_logits(sprig_proposal *p)
{
    enum { CANDIDATES = 64 };
    static const float oddities[] = {NAN, INFINITY, -INFINITY, 1e38F, 0, -3, 60};
    const bool unruly = script.kind == WITH_ANY_LOGITS && script.proposals > 40 && p->most == SPRIG_MAX_DRAFTS;
    model->extend(model, p, NULL, NULL, 0);
    for (bool was_full = false; !was_full;) {
        uint32_t at = p->token_count + p->count;
        bool wrong = script.proposals && !below(3);
        int32_t right = at < script.truth_count ? script.truth[at] : 0, ids[CANDIDATES];
        float logits[CANDIDATES] = {wrong ? 0 : 60};
        for (int32_t i = 0; i < CANDIDATES; i++)
            ids[i] = wrong || i ? (right + wrong + i) % 700 : right;
        if (script.kind == WITH_ANY_LOGITS) logits[below(2)] = oddities[below(7)];
        check_noise(p);
        was_full = p->count == p->most;
        script.wrong += wrong && !was_full;
        model->extend(model, p, ids, logits, CANDIDATES);
        if (unruly) p->most = SPRIG_MAX_DRAFTS;
    }
}

static void answer(sprig_proposal *p)
{
    static const int32_t no_tokens[] = {-1, 768, INT32_MAX, INT32_MIN};
    bool erratic = script.kind == RANDOM || script.kind == OUT_OF_RANGE || script.kind == ON_DEVICE;
    p->count = script.kind == EMPTY ? 0 : erratic ? below(SPRIG_MAX_DRAFTS + 3) : p->most;
    for (uint32_t i = 0; i < SPRIG_MAX_DRAFTS; i++) {
        p->drafts[i] = p->token_count + i < script.truth_count ? script.truth[p->token_count + i] : 0;
        if (script.kind == ALL_WRONG || (erratic && !below(4))) p->drafts[i] = (p->drafts[i] + 1) % 700;
        if (erratic && script.kind != RANDOM && !below(5)) p->drafts[i] = no_tokens[below(4)];
    }
    if (script.kind != ON_DEVICE) return;
    p->device_drafts = device_drafts;
    p->device_offset = p->sequence * sizeof p->drafts;
    model->backend->write(model->device, device_drafts, p->device_offset, p->drafts, sizeof p->drafts);
    memset(p->drafts, 0, sizeof p->drafts);
}

static sprig_status propose(sprig_drafting *self, sprig_proposal *proposals, uint32_t count, sprig_error *err)
{
    (void)self;
    for (uint32_t i = 0; i < count; i++)
        (script.kind >= WITH_LOGITS ? answer_with_logits : answer)(SPRIG_AT(proposals, i));
    script.last_position = proposals->token_count - 1;
    return ++script.proposals > 5 && script.kind == FAILING ? sprig_fail(err, SPRIG_IO, "scripted to fail") : SPRIG_OK;
}

static sprig_status commit(sprig_drafting *self, const sprig_commit *commits, uint32_t count, sprig_error *err)
{
    (void)self, (void)count, (void)err;
    script.committed = commits->first + commits->count;
    return SPRIG_OK;
}

static sprig_status open_drafter(const sprig_target *target, const sprig_drafter_settings *settings,
                                 sprig_drafter_needs *needs, sprig_drafting **out, sprig_error *err)
{
    (void)settings, (void)needs, (void)out, (void)err;
    model = target;
    return SPRIG_OK;
}

static sprig_status start(sprig_drafting *self, const sprig_drafter_memory *memory, sprig_error *err)
{
    (void)self;
    return model->buffer(model, memory->sequences * sizeof(int32_t[SPRIG_MAX_DRAFTS]), &device_drafts, err);
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const sprig_drafter drafter = {
        .size = sizeof drafter, .open = open_drafter, .start = start, .propose = propose, .commit = commit};
    static const sprig_plugin plugin = {
        sizeof plugin, SPRIG_ABI, SPRIG_DRAFTER, "scripted", "For tests; always wrong unless told otherwise",
        NULL,          &drafter};
    return &plugin;
}
