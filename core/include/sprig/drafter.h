/* Drafter plugins guess the next tokens, and the core checks the guesses in one pass. A guess is kept only if it is
 * the token that would have been sampled anyway, so a drafter changes speed and nothing else. One that fails is
 * switched off with a warning.
 *
 * A drafter that works on tokens alone needs only `propose`. The rest of this file is for networks. */
#ifndef SPRIG_DRAFTER_H
#define SPRIG_DRAFTER_H

#include <sprig/graph.h>

#define SPRIG_MAX_DRAFTS SPRIG_MAX_TENTATIVE
#define SPRIG_MAX_TAPS 8
#define SPRIG_TAP_FINAL UINT32_MAX /* The hidden state after the final norm. */

/* A drafter's own state, as its plugin defines it. */
typedef struct sprig_drafting sprig_drafting;

/* The core fills in the question and zeroes the answer. */
typedef struct sprig_proposal {
    uint32_t size;
    uint32_t sequence;     /* Below the `sequences` of sprig_drafter_memory. */
    const int32_t *tokens; /* The prompt and the reply so far. The model has read all but the last. */
    uint32_t token_count;
    uint32_t most;         /* From 1 to SPRIG_MAX_DRAFTS. */
    const uint32_t *pages; /* Its cache's page table, for the first token_count + most positions. */
    float temperature;     /* With `seed`, what sprig_target's `noise` needs to guess as the sampler will choose. */
    uint64_t seed;

    /* The answer: `count` tokens, either here or, without waiting for the device, in `device_drafts`. */
    uint32_t count;
    int32_t drafts[SPRIG_MAX_DRAFTS];
    const sprig_buffer *device_drafts;
    size_t device_offset; /* In bytes. */
} sprig_proposal;

/* Tokens that the model has just read, for good: those at positions first .. first + count - 1. */
typedef struct sprig_commit {
    uint32_t size;
    uint32_t sequence;
    const int32_t *tokens; /* From position 0. */
    uint32_t first, count;
    uint32_t tap_row;      /* Their hidden states start at this row of each tap, until the call returns. */
    const uint32_t *pages; /* Its cache's page table, up to the last of them. */
} sprig_commit;

/* What a drafter asks for before memory is shared out. The core zeroes it and sets `size`. */
typedef struct sprig_drafter_needs {
    uint32_t size;
    uint32_t tap_count;
    uint32_t taps[SPRIG_MAX_TAPS]; /* Each is a layer, for the stream after it, or SPRIG_TAP_FINAL. */
    uint64_t bytes;                /* On the device, for weights and buffers. */
    /* The layers that need a cache, or NULL. The cache has the model's slots and pages of its own; use only those
     * that a proposal or commit names. It is copied along with the model's, so what a position holds may depend only on
     * the tokens up to that position. A page may be shared as soon as a commit has filled it. Tracking `keep` and `log`
     * for a recurrent state is up to the drafter. */
    const sprig_shape *shape;
} sprig_drafter_needs;

typedef struct sprig_drafter_memory {
    uint32_t size;
    uint32_t sequences; /* A sequence's number is also its slot in the cache. */
    uint32_t jobs;      /* The most sequences in one call. */
    uint32_t rows;      /* The most tokens in one commit, over all its sequences. */
    /* Float rows of the model's width, in the order asked for. Rejected drafts lie among them, so `copy` each
     * commit's rows to a program's own input. */
    const sprig_buffer *taps[SPRIG_MAX_TAPS];
} sprig_drafter_memory;

/* Some rows of the model's output head, which are cheaper to score than all of them. */
typedef struct sprig_shortlist sprig_shortlist;

/* The model being drafted for, and what the core lends. Whatever these calls return is freed after the drafter's
 * `close`. Files may be opened from `open` on; device objects are made in `start`. */
typedef struct sprig_target sprig_target;
struct sprig_target {
    uint32_t size;
    const sprig_host *host;
    const char *path; /* Of the model. For one that a program made itself, this may be only a name. */
    const sprig_file_info *file;
    const sprig_vocabulary *vocabulary; /* NULL if the model has none. */
    const sprig_backend *backend;       /* For `write`, `copy`, `run` and, if it must be, `read` and `wait`. */
    sprig_device *device;
    const sprig_graph_calls *graph;

    /* A head or a second model, through the format plugins. */
    sprig_status (*open_file)(const sprig_target *target, const char *path, const sprig_file_info **out,
                              sprig_error *err);
    /* As in sprig_format. `file` is the model's or one from `open_file`. */
    sprig_status (*stored_tensor)(const sprig_target *target, const sprig_file_info *file, const char *name,
                                  const sprig_tensor **out, sprig_error *err);
    sprig_status (*file_vocabulary)(const sprig_target *target, const sprig_file_info *file,
                                    const sprig_vocabulary **out, sprig_error *err);
    /* A view of `file` in which matrices whose names start with `prefix` have at most the bits of `type`, which is
     * SPRIG_INT4 or SPRIG_INT8. */
    sprig_status (*requantise)(const sprig_target *target, const sprig_file_info *file, const char *prefix,
                               sprig_type type, const sprig_file_info **out, sprig_error *err);
    sprig_status (*buffer)(const sprig_target *target, size_t bytes, sprig_buffer **out, sprig_error *err);

    /* Never NULL: a failure is reported by `compile`. */
    sprig_graph *(*new_graph)(const sprig_target *target);
    /* A whole model's hidden state after its final norm, its embedding and its output head, with any rotation
     * applied. `file` is the model's, or one from `open_file` or `requantise`. `hidden` uses the drafter's cache, and
     * gives every row: `gather` before `logits`. */
    sprig_value_id (*hidden)(sprig_graph *g, const sprig_file_info *file, sprig_value_id tokens);
    sprig_value_id (*embed)(sprig_graph *g, const sprig_file_info *file, sprig_value_id tokens);
    sprig_value_id (*logits)(sprig_graph *g, const sprig_file_info *file, sprig_value_id hidden);
    /* For passes of up to `rows` rows, `outputs` output rows and `jobs` segments, over the drafter's cache. */
    sprig_status (*compile)(const sprig_target *target, sprig_graph *g, uint32_t rows, uint32_t outputs,
                            sprig_executable **out, sprig_error *err);

    /* The output head's rows for these token ids. With `requantise`, they have at most 4 bits. */
    sprig_status (*new_shortlist)(const sprig_target *target, const int32_t *ids, uint32_t count, bool requantise,
                                  sprig_shortlist **out, sprig_error *err);
    /* Queued. Puts other ids in the places from `first` on. */
    sprig_status (*edit_shortlist)(sprig_shortlist *list, uint32_t first, const int32_t *ids, uint32_t count,
                                   sprig_error *err);
    /* The token id that scores best in the list. */
    sprig_value_id (*best_in_shortlist)(sprig_graph *g, const sprig_shortlist *list, sprig_value_id hidden);

    /* The sampler takes the token for `position` whose logit / temperature + noise is largest. */
    double (*noise)(uint64_t seed, uint32_t position, int32_t token);
    /* During `propose`: what the sampler would take after the proposal's `drafts` so far, with the request's
     * penalties, cuts and noise, if these candidates were the model's own logits. -1 if it would take none. */
    int32_t (*sample)(const sprig_target *target, const sprig_proposal *proposal, const int32_t *ids,
                      const float *logits, uint32_t count);
    /* During `propose`: adds the choice of `sample` to the proposal, or else the first candidate. Does nothing if the
     * proposal is full or there are no candidates. Under `draft_tokens: auto`, the core tells from the logits how
     * likely the draft is to stand, and may leave the last one unchecked. Once another would not pay, it makes the
     * proposal full by lowering its `most`, so read that again after each call. */
    void (*extend)(const sprig_target *target, sprig_proposal *proposal, const int32_t *ids, const float *logits,
                   uint32_t count);
    /* The ids of the list's best `count`, the best first, as candidates for those two. `logits` may be NULL. */
    sprig_value_id (*pick_in_shortlist)(sprig_graph *g, const sprig_shortlist *list, sprig_value_id hidden,
                                        uint32_t count, sprig_value_id *logits);
};

typedef struct sprig_drafter_settings {
    uint32_t size;
    const char *head; /* The path that the `head` setting leads to, or NULL for auto. Valid during `open`. */
    const sprig_options *options;
} sprig_drafter_settings;

/* Every call comes from the thread that drives the engine, and every one is optional. Arrays are valid during the
 * call, and name each sequence at most once. */
typedef struct sprig_drafter {
    uint32_t size;
    /* `target` outlives the drafter. SPRIG_UNAVAILABLE means that it has nothing to draft with: the core says why
     * and goes on without it. Any other failure stops the engine from opening. After either, `close` is not called. */
    sprig_status (*open)(const sprig_target *target, const sprig_drafter_settings *settings, sprig_drafter_needs *needs,
                         sprig_drafting **out, sprig_error *err);
    /* Once, when memory has been shared out. Fails in the same ways, but `close` is still called. */
    sprig_status (*start)(sprig_drafting *self, const sprig_drafter_memory *memory, sprig_error *err);
    void (*close)(sprig_drafting *self);

    /* Without it, the drafter never drafts. Not every pass has a proposal before it, so rely on `commit` alone to
     * follow a sequence. */
    sprig_status (*propose)(sprig_drafting *self, sprig_proposal *proposals, uint32_t count, sprig_error *err);
    /* After every pass, prompts included, until the sequence passes the cutoff. A new sequence starts at 0. */
    sprig_status (*commit)(sprig_drafting *self, const sprig_commit *commits, uint32_t count, sprig_error *err);
    /* Sequence `to`, which is free, becomes the first `length` tokens of `from`: to save a prompt, or to reuse one.
     * The core has copied the cache. Unless the model is recurrent, `length` may be less than `from` has read. */
    void (*restore)(sprig_drafting *self, uint32_t to, uint32_t from, uint32_t length);
    /* The sequence is free again. */
    void (*release)(sprig_drafting *self, uint32_t sequence);
} sprig_drafter;

#endif
