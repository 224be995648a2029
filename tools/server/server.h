/* The HTTP server, as `sprig serve` sees it. */
#ifndef SPRIG_SERVER_H
#define SPRIG_SERVER_H

#include <sprig/grammar.h>
#include <sprig/sprig.h>

/* All of it is borrowed until server_run returns. */
typedef struct server_options {
    sprig_engine *engine;
    const sprig_vocabulary *vocabulary;
    const sprig_tokenizer *tokenizer;
    const sprig_token_index *token_index;
    const sprig_template *chat_template; /* NULL leaves only raw completions. */
    const char *model_id;
    const char *api_key; /* Or NULL. */
    FILE *request_log;   /* Or NULL. */
    bool cors, quiet;
    uint32_t parallel, most_waiting;
    uint32_t wait_milliseconds; /* In the queue; 0 is for ever. */
    uint32_t idle_seconds;
    size_t body_bytes;
    size_t store_bytes, store_records;
    /* For requests that do not say. */
    uint32_t max_tokens;
    int64_t thinking_budget, seed; /* Negative for none. */
    bool no_thinking, preserve_thinking;
    bool greedy; /* Whatever requests say. */
    int (*interrupted)(void);
} server_options;

typedef struct listener {
    int socket;
    bool is_loopback;
    char url[96];
} listener;

/* Takes the address without accepting anyone yet, so that a port in use is noticed before the model loads. */
sprig_status listener_open(listener *out, const char *host, uint32_t port, sprig_error *err);
void listener_close(listener *from);

/* Runs the engine on the calling thread, until options->interrupted says otherwise. */
sprig_status server_run(const server_options *options, const listener *from, sprig_error *err);

#endif
