/* One request on its way through the engine, and the one stream of events that comes out of it. */
#ifndef SPRIG_SERVER_GENERATION_H
#define SPRIG_SERVER_GENERATION_H

#include "steering.h"

#include <sprig/tool_calls.h>

/* Besides each sprig_piece_kind: a record of token_odds, ahead of its token's text. */
enum { EVENT_ODDS = SPRIG_PIECE_CALL_END + 1 };

typedef struct event {
    struct event *next;
    int kind;
    bool drafted; /* The token that completed this text was. */
    size_t length;
    char text[];
} event;

typedef struct event_list {
    event *first, *last;
} event_list;

typedef struct figures {
    uint32_t prompt, cached, generated, reasoning, drafted, accepted;
    double prompt_seconds, reply_seconds;
} figures;

typedef enum ending { NOT_ENDED, ENDED_TURN, ENDED_STOP_STRING, ENDED_CALLS, ENDED_LENGTH, ENDED_FAILURE } ending;

/* Made and closed by its connection's thread. In between, only the engine's thread touches it. */
typedef struct generation {
    const request *request;
    const prompt *prompt;
    steering steering;
    sprig_reply *reply;
    sprig_calls *calls; /* NULL if no tool may be called. */
    sprig_job *job;
    buffer unsure; /* The end of the answer, while it may be the start of a stop string. */
    bool drafted, has_answer;
    uint32_t call_count;
    uint32_t characters; /* Of the text after the reasoning, so far. */

    event_list events;
    figures figures;
    ending ending;
    sprig_string stop; /* With ENDED_STOP_STRING. */
    failure failure;   /* With ENDED_FAILURE. */
} generation;

/* Close it even after a failure. */
void generation_open(failure *f, generation *g, const model *m, const request *r, const prompt *p);
void generation_close(generation *g);

/* For the engine's thread. A failure in any of them is left in g->failure. */
void generation_start(generation *g);
/* Brings the figures up to date, and says whether it should go on. */
bool generation_update(generation *g);
/* Gives the job back to the engine, hands over what was held back, and settles the ending. */
void generation_finish(generation *g);

void events_move(event_list *to, event_list *from);
void events_free(event_list *list);

#endif
