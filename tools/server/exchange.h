/* One HTTP request and its reply. A generation's events are gathered into blocks of reasoning, answer and calls. A
 * protocol spells each change to them if the reply is streamed, and otherwise the blocks as they end up. */
#ifndef SPRIG_SERVER_EXCHANGE_H
#define SPRIG_SERVER_EXCHANGE_H

#include "scheduler.h"

typedef struct identifier {
    char text[40];
} identifier;

identifier make_identifier(const char *prefix);

typedef struct block {
    sprig_piece_kind kind; /* Reasoning, answer or call. */
    size_t index, call_index;
    identifier id;
    buffer name; /* A call's function. */
    buffer text; /* A call's arguments. */
    bool finished;
} block;

typedef struct exchange exchange;

typedef struct protocol {
    const char *id_prefix, *id_header;
    const char *block_prefixes[SPRIG_PIECE_CALL + 1];
    json_t *(*error)(const failure *f);
    /* From x->body into x->request. */
    void (*read)(exchange *x);
    json_t *(*whole)(exchange *x);
    /* For streams. The first, `open` and `close` may be NULL. The stream's last call is `end` or `fail`. */
    void (*begin)(exchange *x);
    void (*open)(exchange *x, const block *b);
    void (*grow)(exchange *x, const block *b, sprig_string text, bool drafted);
    void (*close)(exchange *x, const block *b);
    void (*end)(exchange *x);
    void (*fail)(exchange *x, const failure *why);
} protocol;

extern const protocol chat_protocol, completions_protocol, messages_protocol, responses_protocol;

/* What all connections share. */
typedef struct service {
    model model;
    scheduler scheduler;
    struct store *store;
    int64_t started;
} service;

struct exchange {
    service *service;
    const protocol *protocol;
    const char *path, *path_rest; /* The route's, and what the URL has after it. */
    identifier id;
    int64_t created;
    failure failure;

    json_t *body;
    json_t *notes; /* An object for the protocol's own use. */
    request request;
    prompt prompt;
    generation generation;
    ticket ticket;
    bool submitted, begun, ended;

    progress progress;
    block *blocks;
    size_t block_count, call_count;
    bool block_is_open;
    buffer odds; /* Records that have not been sent. */

    buffer out; /* Of a stream, what is ready to send. */
    size_t events_sent;
};

/* Translates x->body and makes the prompt. */
void exchange_prepare(exchange *x);
/* Queues the prepared request. */
void exchange_submit(exchange *x, int socket);
/* Waits up to `seconds` for events, and takes them in. */
void exchange_advance(exchange *x, double seconds);
/* Releases all that it holds, and writes the log. */
void exchange_close(exchange *x);

/* One server-sent event, whose `name` may be NULL. Takes over `data`. */
void exchange_send(exchange *x, const char *name, json_t *data);
/* The text of every block of one kind. */
json_t *exchange_text(exchange *x, sprig_piece_kind kind);
json_t *exchange_timings(const exchange *x);
/* A line on standard error, unless the server is quiet. */
__attribute__((format(printf, 2, 3))) void exchange_log(const exchange *x, const char *format, ...);
void exchange_log_outcome(exchange *x);

json_t *openai_error(const failure *f);

#endif
