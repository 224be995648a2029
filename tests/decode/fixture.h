/* The tiny model in an engine. */
#ifndef SPRIG_TEST_FIXTURE_H
#define SPRIG_TEST_FIXTURE_H

#include "support.h"
#include <sprig/sprig.h>

#define TINY_MODEL TINY_DIR "/tiny-PQ2_0-MTP-Q8_0.gguf"
#define TINY_VOCABULARY 768

typedef struct fixture {
    sprig_config *config;
    sprig_runtime *runtime;
    sprig_model *model;
    sprig_engine *engine;
    char log[4096];
} fixture;

/* `settings` are keys and values in turn, ended by NULL. They follow `drafter: none`, and the backend that
 * SPRIG_TEST_BACKEND names, or else `cpu`. Close the fixture even if the engine did not open. */
sprig_status fixture_open(fixture *f, const char *const *settings, sprig_engine_limits limits);
void fixture_close(fixture *f);

/* A seeded prompt of ordinary tokens. */
void random_prompt(int32_t *tokens, uint32_t count, uint64_t seed);

/* A reply, with a hash of the logits that each token came from. */
typedef struct reply {
    int32_t tokens[1024];
    uint64_t rows[1024];
    uint32_t count;
    uint32_t stop_after; /* If not 0, the caller ends the reply at this length. */
    sprig_result result;
} reply;

/* A request whose tokens go to `into`. Stop tokens are ignored. */
sprig_request request_for(reply *into, const int32_t *prompt, uint32_t count, uint32_t max_tokens,
                          const sprig_sampling *sampling);
void run_request(fixture *f, const sprig_request *request);
void assert_same_reply(const reply *a, const reply *b);

#endif
