/* The one kind of request, which every protocol is translated into. */
#ifndef SPRIG_SERVER_REQUEST_H
#define SPRIG_SERVER_REQUEST_H

#include "fields.h"

enum { MOST_STOPS = 16, LONGEST_STOP = 1024, MOST_ALTERNATIVES = 20, UNSET = -1 };

typedef enum effort_level {
    EFFORT_MINIMAL,
    EFFORT_LOW,
    EFFORT_MEDIUM,
    EFFORT_HIGH,
    EFFORT_XHIGH,
    EFFORT_MAX,
    EFFORT_LEVELS
} effort_level;

extern const char *const effort_names[EFFORT_LEVELS];

typedef enum tool_choice { CHOOSE_AUTO, CHOOSE_NONE, CHOOSE_REQUIRED } tool_choice;

/* NAN where the server's default holds. */
typedef struct sampling_choice {
    double temperature, top_k, top_p, min_p, presence_penalty, frequency_penalty, repetition_penalty;
} sampling_choice;

/* Owns the first three values. The others point into the request's body. */
typedef struct request {
    json_t *messages, *tools; /* As in chat completions. */
    json_t *variables;        /* For the template. */
    const json_t *raw_prompt; /* Text or token ids, in place of a conversation. */
    bool continues;           /* The reply goes on from the last message, if that is the assistant's. */

    int thinking; /* 0, 1 or UNSET. */
    int effort;   /* An effort_level or UNSET. */
    int64_t thinking_budget, max_tokens;

    tool_choice tool_choice;
    const char *chosen_tool; /* With CHOOSE_REQUIRED, or NULL for any. */
    bool one_call;
    bool wants_json;
    const json_t *schema; /* With wants_json, or NULL for any object. */

    sampling_choice sampling;
    const json_t *seed, *logit_bias;
    sprig_string stops[MOST_STOPS];
    size_t stop_count;
    bool ignore_stops, ignore_cache;
    int alternatives; /* How many to give with each token's log-probability; UNSET for no probabilities. */
    bool streamed;
} request;

void request_init(failure *f, request *r);
void request_free(request *r);

/* What all protocols spell alike: streaming, prompt reuse, sampling, and the template's variables. */
void request_read_common(failure *f, request *r, const json_t *body);
void request_read_stops(failure *f, request *r, const json_t *body, const char *key);
/* With `decides`, an effort also turns thinking on, unless something else has said otherwise. */
void request_read_effort(failure *f, request *r, const json_t *object, const char *key, bool decides);
/* Anthropic's `thinking` object. */
void request_read_thinking(failure *f, request *r, const json_t *body);
/* OpenAI's `tool_choice` and `parallel_tool_calls`. */
void request_read_tool_choice(failure *f, request *r, const json_t *body);
/* {"type": "text" | "json_object" | "json_schema"}, with `schema` beside it or under `json_schema`. */
void request_read_format(failure *f, request *r, const json_t *object, const char *key);

/* Returns the message, which the request owns. `content` is a string, a list of parts or NULL. */
json_t *request_add_message(failure *f, request *r, const char *role, json_t *content);
/* These two take over `name` and `arguments`. */
void message_add_call(failure *f, json_t *message, json_t *id, json_t *name, json_t *arguments);
/* `tool` gives the description, the schema under `schema_key`, and `strict`. Returns the new function. */
json_t *request_add_tool(failure *f, request *r, json_t *name, const json_t *tool, const char *schema_key);
/* Checks the tools and the choice among them. */
void request_check_tools(failure *f, const request *r);

#endif
