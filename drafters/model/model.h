/* A small model that drafts for a large one with the same tokenizer. */
#ifndef MODEL_H
#define MODEL_H

#include <sprig/drafter.h>

/* How far the small model has got in one sequence. */
typedef struct reader {
    uint32_t read; /* Tokens that it has read for good. */
    uint32_t log;  /* The log that its next segment writes. */
    /* Its own drafts that it has read after those, tentatively. */
    uint32_t ahead_count;
    int32_t ahead[SPRIG_MAX_DRAFTS];
} reader;

struct sprig_drafting {
    const sprig_target *target;
    const sprig_file_info *file;
    bool recurrent;      /* It has a state that cannot be cut back. */
    uint32_t vocabulary; /* The ids that both models have. */
    uint32_t candidates; /* How many of its best tokens a draft is sampled from. */
    uint32_t max_rows;
    sprig_executable *program;
    sprig_buffer *tokens, *ids, *logits;
    reader *readers;

    /* The pass that is being put together, and the candidates for each of its output rows. */
    sprig_segment *segments;
    uint32_t segment_count, row_count;
    int32_t *best_ids;
    float *best_logits;
};

sprig_status model_propose(sprig_drafting *self, sprig_proposal *proposals, uint32_t count, sprig_error *err);
sprig_status model_commit(sprig_drafting *self, const sprig_commit *commits, uint32_t count, sprig_error *err);
void model_restore(sprig_drafting *self, uint32_t to, uint32_t from, uint32_t length);
void model_release(sprig_drafting *self, uint32_t sequence);

#endif
