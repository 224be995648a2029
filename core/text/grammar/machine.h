/* Reads a reply byte by byte against a grammar.
 *
 * Where a schema offers a choice, each reading of the bytes so far is followed. A reading is a frame, which links to
 * the held frame that carries on after it. Held frames never change, so readings share them and going back is free.
 * A reading is only ever made if it can be completed, which is why no reply reaches a dead end. */
#ifndef SPRIG_GRAMMAR_MACHINE_H
#define SPRIG_GRAMMAR_MACHINE_H

#include "characters.h"
#include "rules.h"

/* Readings past this many are dropped, which narrows what may be written and never widens it. */
enum { MAX_READINGS = MAX_ALTERNATIVES + 8 };

typedef enum frame_kind {
    FRAME_BEGIN, /* The answer is about to start. */
    FRAME_END,
    FRAME_CALLED, /* After a call: the end, or another call. */
    FRAME_VALUE,
    FRAME_WORDS,
    FRAME_TOOL_NAME,
    FRAME_NUMBER,
    FRAME_STRING,
    FRAME_RAW,
    FRAME_PROSE,
    FRAME_ARRAY,
    FRAME_OBJECT,
    FRAME_PARAMETERS,
    FRAME_KEY,      /* One that the schema names. Its parent is the object, as is a free key's. */
    FRAME_FREE_KEY, /* Any other. */
    FRAME_FREE_PARAMETER,
    FRAME_KEY_START, /* Only ever held: resuming it begins a key of its parent. */
} frame_kind;

/* Has no padding, so that frames can be compared as bytes. */
typedef struct frame {
    uint64_t hash;   /* Of a free key so far, or of a key that has been used. */
    uint32_t parent; /* A held frame, as is `keys`; 0 is none. */
    uint32_t keys;   /* The last key that an object used, which links to the one before. */
    uint32_t node;   /* A value's rule, or else the shape. */
    uint32_t count;  /* Of bytes, digits, characters, items or properties. */
    union {
        span words; /* Those that match so far. */
        struct {
            uint32_t next_member, required_seen;
        };
        struct {
            uint32_t code;    /* Of an unfinished character or escape. */
            uint32_t matched; /* Bytes of the tag that would end raw text. */
        };
    };
    uint16_t kind;
    uint16_t room; /* Levels of nesting left for a value, or for a container's parts. */
    uint16_t step; /* Each kind has its own, from 0. */
    uint8_t left;  /* Bytes or digits that an unfinished character needs. */
    uint8_t spaces;
} frame;

_Static_assert(sizeof(frame) == 40, "a frame must have no padding");

typedef struct machine {
    const sprig_grammar *grammar;
    LIST(frame) held;
    LIST(frame) readings;
    uint32_t newest; /* The readings from here on are those being made. */
    bool starved;    /* Memory ran out, so no more readings are made. */
} machine;

/* Adds the readings that an answer starts with. */
void machine_begin(machine *m, bool after_reasoning);
/* Adds the readings that `f` becomes after `byte`. */
void machine_feed(machine *m, frame f, uint8_t byte);
bool frame_is_complete(const frame *f);
/* How many more characters of which kind `f` takes with no other condition; false if it is not in free text. */
bool frame_in_text(const machine *m, const frame *f, text_kind *kind, uint32_t *room);

/* ---- Between the machine's parts */

void machine_add(machine *m, frame f);
/* Adds it unless it is among the newest already. */
void machine_merge(machine *m, frame f);
uint32_t machine_hold(machine *m, frame f);
/* Carries on with a held frame, as what came before it has ended. */
void machine_resume(machine *m, uint32_t held);
/* Adds the reading in which `byte` is white space, if it may be. */
bool machine_skip_space(machine *m, frame f, uint8_t byte);

static inline frame frame_for_word(fixed_word which, uint32_t parent)
{
    return (frame){.kind = FRAME_WORDS, .parent = parent, .words = {which, which + 1}};
}

static inline const shape *frame_shape(const machine *m, const frame *f)
{
    return &m->grammar->shapes.items[f->node];
}

enum { VALUE_BARE, VALUE_AFTER_COLON };
enum { RAW_OPEN, RAW_GUARDED };

/* Narrows the frame's words by `byte`, and gives the one that this completes, or NULL. */
const word *words_advance(const sprig_grammar *g, frame *f, uint8_t byte);
void feed_number(machine *m, frame f, uint8_t byte);
void feed_quoted(machine *m, frame f, uint8_t byte);
void feed_raw(machine *m, frame f, uint8_t byte);
void feed_container(machine *m, frame f, uint8_t byte);
void feed_parameters(machine *m, frame f, uint8_t byte);
void feed_key(machine *m, frame f, uint8_t byte);
void begin_key(machine *m, uint32_t object);
void end_free_key(machine *m, const frame *key);

#endif
