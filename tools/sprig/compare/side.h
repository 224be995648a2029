/* One of the two things compared: a pipeline that runs here, or a server. */
#ifndef SPRIG_COMPARE_SIDE_H
#define SPRIG_COMPARE_SIDE_H

#include "../../common/buffer.h"
#include "../../common/console.h"
#include "../../common/shown.h"
#include "../session.h"

enum { MOST_PROMPTS = 64, MOST_NEW_TOKENS = 4096, MOST_CANDIDATES = 20, MOST_TOKEN_BYTES = 128, MOST_STEPS = 256 };

/* The user messages of one visit to a side. */
typedef struct batch {
    uint32_t count, new_tokens;
    bool shares_start; /* They start with the same long text, which a side need read only once. */
    buffer texts[MOST_PROMPTS];
} batch;

/* One reply's figures. The first token belongs to the prefill. */
typedef struct timing {
    uint32_t prompt_tokens, cached_tokens, tokens, drafted, accepted;
    double prefill_seconds, decode_seconds, first_token_seconds;
    bool in_burst; /* Its stream came all at once, so its prefill seconds mean nothing and its decode seconds are 0. */
} timing;

/* Tokens are told apart by their bytes, since servers give no ids. A control token has none. */
typedef struct candidate {
    uint32_t length;
    char bytes[MOST_TOKEN_BYTES];
    double log_probability;
} candidate;

typedef struct reply_step {
    candidate chosen, top[MOST_CANDIDATES]; /* The likeliest first. */
    uint32_t top_count;
} reply_step;

/* A greedy reply, with the likeliest tokens at each step if the side gives them. Starts zeroed. */
typedef struct transcript {
    buffer text;
    uint32_t prompt_tokens, step_count;
    reply_step steps[MOST_STEPS];
} transcript;

typedef struct remote remote;

typedef struct side {
    const char *name; /* "A" or "B". */
    const char *spec; /* As the user wrote it. */
    json_t *notes;
    remote *remote; /* NULL for a local side. */
    short_text model;
    bool reports_drafts, sent_a_burst;

    /* The rest is for a local side. */
    session session;
    const sprig_vocabulary *vocabulary;
    uint32_t columns; /* The vocabulary's tokens, less the padding at its end, which containers differ in. */
    bool keeps_context, was_loaded;
    sprig_tokens prompts[MOST_PROMPTS];
    uint32_t shared_tokens;
    short_text backend, device, drafter;
    uint8_t device_uuid[16];
    uint64_t weight_bytes, cache_bytes;
} side;

/* The caller fills `name`, `spec` and `notes`. `index` is 0 for A. Close it even after a failure. */
sprig_status side_open(side *s, arguments *args, uint32_t index, sprig_error *err);
void side_close(side *s);
/* Puts the side's name before the message of a failure. */
sprig_status side_blame(const side *s, sprig_status status, sprig_error *err);
/* The length of `text` as a prompt. A server has to read it to say. */
sprig_status side_count_tokens(side *s, sprig_string text, uint32_t *count, sprig_error *err);

/* A visit: only between these two does a local side hold device memory. */
sprig_status side_load(side *s, const batch *b, sprig_error *err);
void side_unload(side *s);
sprig_status side_warm_up(side *s, const batch *b, sprig_error *err);
/* A local side also puts the reply's ids in `tokens`, which has room for the batch's `new_tokens`. */
sprig_status side_time(side *s, const batch *b, uint32_t index, timing *out, int32_t *tokens, sprig_error *err);
sprig_status side_transcribe(side *s, const batch *b, uint32_t index, transcript *out, sprig_error *err);

/* How many tokens of a reply are written down. */
static inline uint32_t batch_steps(const batch *b)
{
    return b->new_tokens < MOST_STEPS ? b->new_tokens : MOST_STEPS;
}

#endif
