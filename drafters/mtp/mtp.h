/* The MTP drafter: one attention layer that guesses the token after next from the model's hidden state.
 *
 * The head's row at position t reads token t and the hidden state at t - 1, and guesses token t + 1. So there is no
 * row 0, and a page of its cache depends only on the tokens up to that page, as sharing pages requires. */
#ifndef SPRIG_MTP_H
#define SPRIG_MTP_H

#include <limits.h>
#include <sprig/drafter.h>

/* The tokens that drafts are chosen from. The last places are a ring of those met in conversations. */
typedef struct shortlist {
    sprig_shortlist *rows; /* NULL to use the whole output head. */
    int32_t *ids;
    bool *is_listed; /* For each token. */
    uint32_t count, ring_start, next;
} shortlist;

typedef struct mtp_sequence {
    uint32_t written; /* The cache's rows below this position come from the model's own states. */
    uint32_t noted;   /* The tokens below this one have been offered to the shortlist. */
} mtp_sequence;

struct sprig_drafting {
    const sprig_target *target;
    char path[PATH_MAX];
    bool was_asked_for; /* The user named the head, so a fault in it is an error. */
    const sprig_file_info *file;
    sprig_shape shape;
    bool requantise_shortlist;
    shortlist list;
    uint32_t candidates; /* That the host chooses each draft from; 0 if drafts stay on the device. */

    const sprig_buffer *tap;
    sprig_buffer *tokens, *hidden;            /* What both programs read. */
    sprig_buffer *guesses, *logits, *guessed; /* What `draft` leaves for each row: the best ids, and a hidden state. */
    sprig_buffer *last_hidden, *drafts;       /* For each sequence. */
    sprig_executable *append, *draft;

    mtp_sequence *sequences;
    sprig_segment *segments;
    int32_t *host_tokens, *host_guesses;
    float *host_logits;
};

static inline size_t row_bytes(const sprig_drafting *self)
{
    return self->shape.width * sizeof(float);
}

/* Of the output head's rows, those that are tokens. */
static inline uint32_t token_count(const sprig_drafting *self)
{
    return self->target->vocabulary ? self->target->vocabulary->count : self->shape.vocabulary;
}

static inline uint32_t guesses_a_row(const sprig_drafting *self)
{
    return self->candidates ? self->candidates : 1;
}

/* find_head.c: sets `path` and `file`, and checks that the head suits the model. */
sprig_status find_head(sprig_drafting *self, const char *head, sprig_error *err);

/* network.c */
const sprig_tensor *own_table(const sprig_drafting *self, const char *name);
sprig_status build_programs(sprig_drafting *self, const sprig_drafter_memory *memory, sprig_error *err);

/* shortlist.c. `wanted` is the number of places, or negative to choose. */
uint32_t shortlist_size(const sprig_drafting *self, int64_t wanted);
sprig_status shortlist_start(sprig_drafting *self, sprig_error *err);
sprig_status shortlist_note(sprig_drafting *self, const int32_t *tokens, uint32_t count, sprig_error *err);

/* drafting.c */
sprig_status mtp_propose(sprig_drafting *self, sprig_proposal *proposals, uint32_t count, sprig_error *err);
sprig_status mtp_commit(sprig_drafting *self, const sprig_commit *commits, uint32_t count, sprig_error *err);
void mtp_restore(sprig_drafting *self, uint32_t to, uint32_t from, uint32_t length);

#endif
