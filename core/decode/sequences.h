/* Sequences and the pages that they share, with the saved ones that make up the prompt cache. */
#ifndef SPRIG_CORE_SEQUENCES_H
#define SPRIG_CORE_SEQUENCES_H

#include <sprig/backend.h>
#include <sprig/sprig.h>

typedef enum sequence_use { SEQUENCE_FREE, SEQUENCE_LIVE, SEQUENCE_SAVED } sequence_use;

/* A sequence writes only to pages that it alone holds: a fork shares the full ones and copies the last. */
typedef struct sequence {
    sequence_use use;
    uint32_t slot;
    int32_t *tokens;
    size_t token_capacity;
    uint32_t length;    /* How many of `tokens` the model has read for good. */
    uint32_t keep, log; /* For its next segment. */
    uint32_t *pages;
    uint32_t *draft_pages; /* In the drafters' caches: one goes with each of the first `draft_reach` of `pages`. */
    uint32_t page_count;
    uint64_t last_used;
} sequence;

typedef struct sequence_pool {
    sequence *all;
    uint32_t count;
    uint32_t most_saved, most_saved_pages;
    uint32_t *holders; /* For each page, how many sequences hold it. */
    uint32_t *free_pages;
    uint32_t page_count, free_count;
    uint32_t draft_reach; /* How many of a sequence's pages a drafter can get to before its cutoff. */
    uint32_t *free_draft_pages;
    uint32_t free_draft_count;
    uint64_t clock;
} sequence_pool;

/* For the engine's cache shape, context and jobs. */
sprig_status sequences_open(sprig_engine *e, sprig_error *err);
void sequences_close(sprig_engine *e);

/* A live sequence that holds `prompt`, with room for `capacity` tokens. NULL when out of memory. */
sequence *sequence_begin(sprig_engine *e, const int32_t *prompt, uint32_t count, uint32_t capacity);
/* Lets a new sequence skip as much of its `count` tokens as a saved one has read, short of the last. */
void sequence_resume(sprig_engine *e, sequence *s, uint32_t count);
/* Gives it pages for its first `positions` positions, at the cost of saved sequences if need be. */
void sequence_reserve(sprig_engine *e, sequence *s, uint32_t positions);
/* Its next `rows` rows. After the pass, call sequence_advance with how many of them stand. */
sprig_segment sequence_segment(const sequence *s, uint32_t rows, uint32_t outputs, uint32_t tentative);
void sequence_advance(sequence *s, const sprig_segment *segment, uint32_t rows);
/* Saves a copy of what it has read so far, if there is room. */
void sequence_save(sprig_engine *e, const sequence *s);
/* With `save`, it stays for later prompts if there is room. `checkpoint` is the last that its request named, or 0. */
void sequence_end(sprig_engine *e, sequence *s, bool save, uint32_t checkpoint);

#endif
