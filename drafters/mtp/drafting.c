/* The head's part in each round. With the chain on the device it only queues work, so the round waits once. */
#include "mtp.h"

static void copy_rows(const sprig_drafting *self, sprig_buffer *to, size_t to_row, const sprig_buffer *from,
                      size_t from_row, size_t rows)
{
    size_t bytes = row_bytes(self);
    if (rows)
        self->target->backend->copy(self->target->device, to, to_row * bytes, from, from_row * bytes, rows * bytes);
}

static void copy_token(const sprig_drafting *self, sprig_buffer *to, size_t place, size_t guess)
{
    self->target->backend->copy(self->target->device, to, 4 * place, self->guesses, 4 * guess, 4);
}

static sprig_segment segment_of(uint32_t sequence, uint32_t position, uint32_t rows, const uint32_t *pages)
{
    return (sprig_segment){.size = sizeof(sprig_segment),
                           .slot = sequence,
                           .position = position,
                           .rows = rows,
                           .first_visible = 1,
                           .pages = pages};
}

/* Priming on a prompt and repairing after a round are one thing: writing the rows of the tokens just read, from the
 * model's own hidden states. */
sprig_status mtp_commit(sprig_drafting *self, const sprig_commit *commits, uint32_t count, sprig_error *err)
{
    (void)err;
    uint32_t rows = 0, segments = 0;
    for (uint32_t i = 0; i < count; i++) {
        const sprig_commit *c = SPRIG_AT(commits, i);
        mtp_sequence *s = &self->sequences[c->sequence];
        if (!c->first) *s = (mtp_sequence){.written = 1};
        uint32_t start = s->written > c->first ? c->first + 1 : c->first, end = c->first + c->count;
        if (start < end) {
            uint32_t from_last = start == c->first;
            copy_rows(self, self->hidden, rows, self->last_hidden, c->sequence, from_last);
            copy_rows(self, self->hidden, rows + from_last, self->tap, c->tap_row, c->count - 1);
            memcpy(self->host_tokens + rows, c->tokens + start, (end - start) * sizeof *c->tokens);
            self->segments[segments++] = segment_of(c->sequence, start, end - start, c->pages);
            rows += end - start;
        }
        copy_rows(self, self->last_hidden, c->sequence, self->tap, c->tap_row + c->count - 1, 1);
        s->written = end;
    }
    if (!rows) return SPRIG_OK;
    self->target->backend->write(self->target->device, self->tokens, 0, self->host_tokens, rows * sizeof(int32_t));
    self->target->backend->run(self->target->device, self->append, self->segments, segments);
    return SPRIG_OK;
}

static sprig_status begin_chain(sprig_drafting *self, sprig_proposal *p, uint32_t row, sprig_error *err)
{
    mtp_sequence *s = &self->sequences[p->sequence];
    sprig_status status = shortlist_note(self, p->tokens + s->noted, p->token_count - s->noted, err);
    s->noted = s->written = p->token_count;
    self->host_tokens[row] = p->tokens[p->token_count - 1];
    copy_rows(self, self->hidden, row, self->last_hidden, p->sequence, 1);
    p->device_drafts = self->candidates ? NULL : self->drafts;
    p->device_offset = sizeof p->drafts * p->sequence;
    return status;
}

/* Guesses once more for each proposal that is not full. */
static sprig_status run_head(sprig_drafting *self, sprig_proposal *proposals, uint32_t count, sprig_error *err)
{
    const sprig_target *t = self->target;
    uint32_t rows = 0;
    for (uint32_t i = 0; i < count; i++) {
        const sprig_proposal *p = SPRIG_AT(proposals, i);
        if (p->count < p->most)
            self->segments[rows++] = segment_of(p->sequence, p->token_count - 1 + p->count, 1, p->pages);
    }
    t->backend->run(t->device, self->draft, self->segments, rows);
    if (!self->candidates) return SPRIG_OK;
    const size_t guesses = (size_t)rows * self->candidates;
    t->backend->read(t->device, self->host_guesses, self->guesses, 0, guesses * sizeof *self->host_guesses);
    t->backend->read(t->device, self->host_logits, self->logits, 0, guesses * sizeof *self->host_logits);
    return t->backend->wait(t->device, err);
}

static void add_draft(const sprig_drafting *self, sprig_proposal *p, size_t row)
{
    const size_t at = row * self->candidates;
    if (self->candidates)
        self->target->extend(self->target, p, self->host_guesses + at, self->host_logits + at, self->candidates);
    else
        copy_token(self, self->drafts, SPRIG_MAX_DRAFTS * p->sequence + p->count++, row);
}

/* The draft that came from `row`, with its hidden state, becomes `next_row` of the head's input. */
static void feed_back(const sprig_drafting *self, const sprig_proposal *p, size_t row, size_t next_row)
{
    if (self->candidates)
        self->target->backend->write(self->target->device, self->tokens, 4 * next_row, &p->drafts[p->count - 1], 4);
    else
        copy_token(self, self->tokens, next_row, row);
    copy_rows(self, self->hidden, next_row, self->guessed, row, 1);
}

/* One more draft for each proposal that is not full. Returns how many proposals want another. */
static uint32_t extend_chains(sprig_drafting *self, sprig_proposal *proposals, uint32_t count)
{
    uint32_t next_rows = 0;
    for (uint32_t i = 0, row = 0; i < count; i++) {
        sprig_proposal *p = SPRIG_AT(proposals, i);
        if (p->count == p->most) continue;
        add_draft(self, p, row);
        if (p->count < p->most) feed_back(self, p, row, next_rows++);
        row++;
    }
    return next_rows;
}

sprig_status mtp_propose(sprig_drafting *self, sprig_proposal *proposals, uint32_t count, sprig_error *err)
{
    for (uint32_t i = 0; i < count; i++) {
        sprig_status status = begin_chain(self, SPRIG_AT(proposals, i), i, err);
        if (status != SPRIG_OK) return status;
    }
    self->target->backend->write(self->target->device, self->tokens, 0, self->host_tokens, count * sizeof(int32_t));
    sprig_status status;
    do
        status = run_head(self, proposals, count, err);
    while (status == SPRIG_OK && extend_chains(self, proposals, count));
    return status;
}

/* If `from` is longer, its last hidden state is not the one at `length`. That spoils one row, and so a few guesses. */
void mtp_restore(sprig_drafting *self, uint32_t to, uint32_t from, uint32_t length)
{
    self->sequences[to] = (mtp_sequence){.written = length};
    copy_rows(self, self->last_hidden, to, self->last_hidden, from, 1);
}
