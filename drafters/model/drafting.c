/* Keeping the small model abreast of each sequence, and decoding ahead with it. */
#include "model.h"

static void add_segment(sprig_drafting *self, sprig_segment segment, const int32_t *tokens)
{
    const sprig_target *t = self->target;
    reader *r = &self->readers[segment.slot];
    segment.size = sizeof segment;
    segment.log = r->log;
    r->log ^= 1;
    t->backend->write(t->device, self->tokens, self->row_count * sizeof *tokens, tokens, segment.rows * sizeof *tokens);
    self->segments[self->segment_count++] = segment;
    self->row_count += segment.rows;
}

static void run_pass(sprig_drafting *self)
{
    self->target->backend->run(self->target->device, self->program, self->segments, self->segment_count);
    self->segment_count = self->row_count = 0;
}

/* Adds a segment that reads the sequence for good, up to `end`. Drafts that came true are not read again. */
static void add_tokens(sprig_drafting *self, sprig_segment segment, const int32_t *tokens, uint32_t end)
{
    reader *r = &self->readers[segment.slot];
    uint32_t right = 0;
    while (right < r->ahead_count && r->read + right + 1 < end && r->ahead[right] == tokens[r->read + right])
        right++;
    segment.keep = self->recurrent ? right : 0;
    segment.position = r->read + right;
    segment.rows = end - segment.position;
    add_segment(self, segment, tokens + segment.position);
    r->read = end;
    r->ahead_count = 0;
}

/* Adds a segment that reads the drafts so far. A state can be rolled back by one segment only, so a recurrent model
 * reads them all again. */
static void add_drafts(sprig_drafting *self, sprig_segment segment, const sprig_proposal *p)
{
    reader *r = &self->readers[segment.slot];
    uint32_t first = self->recurrent ? 0 : p->count - 1;
    segment.position = r->read + first;
    segment.rows = p->count - first;
    segment.tentative = self->recurrent ? segment.rows : 0;
    add_segment(self, segment, p->drafts + first);
    r->ahead[r->ahead_count++] = p->drafts[p->count - 1];
}

/* Reads one sequence up to `end`, in passes of its own. */
static void catch_up(sprig_drafting *self, sprig_segment segment, const int32_t *tokens, uint32_t end)
{
    for (reader *r = &self->readers[segment.slot]; r->read < end; run_pass(self))
        add_tokens(self, segment, tokens, end - r->read < self->max_rows ? end : r->read + self->max_rows);
}

static bool wants_more(const sprig_drafting *self, const sprig_proposal *p)
{
    return p->count < p->most && p->token_count + p->count <= self->file->model->context;
}

/* One pass adds a draft to every proposal. It waits for each: that costs little beside a whole model's pass, and lets
 * the drafts be sampled as the reply is. */
sprig_status model_propose(sprig_drafting *self, sprig_proposal *proposals, uint32_t count, sprig_error *err)
{
    const sprig_target *t = self->target;
    /* The first pass has room for a page of each sequence. */
    for (uint32_t i = 0; i < count; i++) {
        const sprig_proposal *p = SPRIG_AT(proposals, i);
        if (wants_more(self, p) && p->token_count - self->readers[p->sequence].read > SPRIG_PAGE_ROWS)
            catch_up(self, (sprig_segment){.slot = p->sequence, .pages = p->pages}, p->tokens, p->token_count - 1);
    }
    for (;;) {
        for (uint32_t i = 0; i < count; i++) {
            const sprig_proposal *p = SPRIG_AT(proposals, i);
            if (!wants_more(self, p)) continue;
            sprig_segment segment = {.slot = p->sequence, .pages = p->pages, .outputs = 1};
            if (p->count)
                add_drafts(self, segment, p);
            else
                add_tokens(self, segment, p->tokens, p->token_count);
        }
        size_t picks = (size_t)self->segment_count * self->candidates;
        if (!picks) return SPRIG_OK;
        run_pass(self);
        t->backend->read(t->device, self->best_ids, self->ids, 0, picks * sizeof *self->best_ids);
        t->backend->read(t->device, self->best_logits, self->logits, 0, picks * sizeof *self->best_logits);
        sprig_status st = t->backend->wait(t->device, err);
        if (st != SPRIG_OK) return st;
        for (uint32_t i = 0, at = 0; i < count; i++) {
            sprig_proposal *p = SPRIG_AT(proposals, i);
            if (!wants_more(self, p)) continue;
            t->extend(t, p, self->best_ids + at, self->best_logits + at, self->candidates);
            at += self->candidates;
        }
    }
}

/* A full page may be shared from now on, so it is read at once. The rest waits for the next proposal's first pass. */
sprig_status model_commit(sprig_drafting *self, const sprig_commit *commits, uint32_t count, sprig_error *err)
{
    (void)err;
    for (uint32_t i = 0; i < count; i++) {
        const sprig_commit *c = SPRIG_AT(commits, i);
        uint32_t end = c->first + c->count;
        if (end / SPRIG_PAGE_ROWS > self->readers[c->sequence].read / SPRIG_PAGE_ROWS &&
            end <= self->file->model->context)
            catch_up(self, (sprig_segment){.slot = c->sequence, .pages = c->pages}, c->tokens, end);
    }
    return SPRIG_OK;
}

void model_restore(sprig_drafting *self, uint32_t to, uint32_t from, uint32_t length)
{
    reader r = {.read = self->readers[from].read, .log = self->readers[from].log};
    if (r.read > length) r.read = self->recurrent ? 0 : length;
    self->readers[to] = r;
}

void model_release(sprig_drafting *self, uint32_t sequence)
{
    self->readers[sequence] = (reader){0};
}
