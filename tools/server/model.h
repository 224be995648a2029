/* What the server knows about its model. It never changes, so any thread may read it. */
#ifndef SPRIG_SERVER_MODEL_H
#define SPRIG_SERVER_MODEL_H

#include "request.h"
#include "server.h"

typedef struct model {
    const server_options *options;
    sprig_engine_info engine;
    /* Ids, or UNSET where the vocabulary has no such token. */
    int32_t think_open, think_close, call_open, turn_open, line_feed, blank_line;
    /* Templates differ, so these are learnt by rendering a few conversations. */
    bool keeps_late_system, has_tools, has_thinking;
    unsigned efforts; /* A bit for each effort_level that it accepts. */
} model;

void model_study(model *m, const server_options *options);
/* Takes over `variables`. NULL after a failure. */
sprig_prompt *model_render(failure *f, const model *m, json_t *variables);

/* Rewrites the messages so that every template takes them: plain text for content, one leading system message,
 * reasoning in its own field, arguments as whole objects or their JSON, and results in the order of their calls. */
void messages_normalise(failure *f, const model *m, request *r);

enum { MOST_CHECKPOINTS = 6 };

typedef struct prompt {
    sprig_tokens tokens; /* From malloc. */
    sprig_reply_mode mode;
    bool thinking;     /* Also when the model is left to open the reasoning itself. */
    bool is_continued; /* It ends with the start of the answer. */
    uint32_t checkpoints[MOST_CHECKPOINTS];
    uint32_t checkpoint_count;
} prompt;

/* The caller frees tokens.ids, even after a failure. */
void prompt_make(failure *f, const model *m, request *r, prompt *out);
/* `stable` is how many tokens the conversation's next prompt should start with. */
void prompt_place_checkpoints(prompt *p, const model *m, uint32_t stable);

#endif
