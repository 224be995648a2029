/* The engine and its jobs. */
#ifndef SPRIG_CORE_ENGINE_H
#define SPRIG_CORE_ENGINE_H

#include "common.h"
#include "decode/drafters.h"
#include "decode/sampler.h"
#include "decode/sequences.h"
#include "model/model.h"

#define engine_log(e, ...) runtime_host((e)->runtime)->log(runtime_host((e)->runtime), __VA_ARGS__)

struct sprig_job {
    sprig_engine *engine;
    sprig_request request;
    uint32_t *checkpoints;
    sequence *sequence; /* Its tokens are the prompt and then the reply. */
    uint32_t token_count;
    uint32_t most_tokens; /* In the reply. */
    sampler sampler;
    sprig_result result;
    sprig_error error;
    double last_time;
};

/* A job's part in the pass being run. */
typedef struct turn {
    sprig_job *job;
    uint32_t rows;  /* Drafts included. */
    drafter *maker; /* Of `proposal`, or NULL. */
    sprig_proposal proposal;
    uint32_t first_row, first_output;
    uint32_t committed;
    bool has_logits; /* Its whole rows were read with the pass. */
} turn;

/* The stream after a layer, or the final hidden state, left on the device by every pass. */
typedef struct tap {
    uint32_t layer;
    sprig_buffer *buffer;
} tap;

struct sprig_engine {
    sprig_runtime *runtime;
    sprig_model *model;
    const sprig_vocabulary *vocabulary; /* Or NULL. */
    sprig_engine_limits limits;
    sprig_engine_info info;
    char drafter_names[256];

    backend_device on;
    sprig_device_info device;
    device_store store; /* Owns the device's objects, the arrays here, and all that drafters are lent. */
    sprig_cache_shape cache_shape;
    sprig_cache *cache;
    sprig_graph *graph;
    double *op_seconds; /* Once profiling has been asked for. */
    uint32_t max_rows, max_outputs;
    uint32_t columns; /* Of the logits, those that are tokens. */
    uint32_t picks;
    sprig_buffer *tokens, *logits, *best_ids, *best_logits;
    tap *taps;
    uint32_t tap_count;

    /* The host's side of a pass. */
    int32_t *host_tokens, *host_best_ids;
    float *host_logits, *host_best_logits, *masked_row;
    turn *turns;
    sprig_segment *segments;
    sprig_proposal *proposals;
    sprig_commit *commits;

    sequence_pool sequences;
    drafter *drafters;
    uint32_t drafter_count;
    sprig_job **jobs; /* The oldest first. */
    uint32_t job_count;
    sprig_status failure; /* Once the device has failed. */
    sprig_error failure_reason;
};

#define prompt_too_long(tokens, context, err)                                                                          \
    sprig_fail(err, SPRIG_TOO_LONG,                                                                                    \
               "the prompt is too long: it has %u tokens, and the context holds %u, reply included", tokens, context)

double engine_clock(void);
/* Waits for the device. Its first failure stays, and ends every job. */
sprig_status engine_wait(sprig_engine *e, sprig_error *err);
/* The buffer of a tap, or NULL if there is none for that layer. */
sprig_buffer *engine_tap(const sprig_engine *e, uint32_t layer);
sprig_status engine_check_tokens(const sprig_engine *e, const int32_t *tokens, uint32_t count, sprig_error *err);
sprig_status engine_check_kv_type(const backend_device *on, sprig_kv_type kv_type, sprig_error *err);

/* budget.c */
typedef struct cache_costs {
    uint64_t page, slot;
} cache_costs;

/* The bytes of one more page, and of one more slot. */
cache_costs budget_cache_costs(const backend_device *on, sprig_cache_shape shape);
sprig_status budget_check_weights(sprig_engine *e, sprig_error *err);
/* Sets the context, and the caches' pages and slots, from the memory that the weights have left. */
sprig_status budget_share_out(sprig_engine *e, sprig_error *err);

/* job.c */
void job_fail(sprig_job *job, const char *reason);
/* Adds a token to the reply, and finishes the job if that was its last. */
void job_emit(sprig_job *job, int32_t token, bool drafted, const float *logits);

/* speculate.c. `turns` are the first `count` of the engine's. A pass is `timed` unless it holds a prompt. */
void speculate_propose(sprig_engine *e, uint32_t count, bool timed);
void speculate_commit(sprig_engine *e, uint32_t count);
void speculate_note_round(sprig_engine *e, uint32_t count, double seconds);

#endif
