/* A compiled grammar. A rule says what may stand in one place, as a choice of shapes. */
#ifndef SPRIG_GRAMMAR_RULES_H
#define SPRIG_GRAMMAR_RULES_H

#include "list.h"

#include <sprig/grammar.h>

#define NO_RULE UINT32_MAX
#define UNBOUNDED UINT32_MAX
#define CALL_OPENING "<tool_call>"
#define ARGUMENT_CLOSING "</parameter>"

enum { MAX_REPLY_DEPTH = 64, MAX_ALTERNATIVES = 256, IMPOSSIBLE = MAX_REPLY_DEPTH + 1 };

typedef struct span {
    uint32_t first, end;
} span;

/* Bytes to be written exactly. Words that are alternatives lie side by side, sorted. */
typedef struct word {
    uint32_t start, length; /* In the grammar's text. */
    uint32_t meaning;       /* For a key its member, and for a tool's name the rule of its arguments. */
} word;

/* Every grammar's first words. */
typedef enum fixed_word {
    WORD_LINE,
    WORD_TWO_LINES,
    WORD_COLON,
    WORD_CALL,
    WORD_FUNCTION,
    WORD_PARAMETER,
    WORD_PARAMETER_END,
    WORD_CALL_END,
    FIXED_WORDS,
} fixed_word;

/* A property that the schema names. */
typedef struct member {
    uint64_t hash;
    uint32_t rule;
    uint32_t required_before; /* How many of the object's earlier members are required. */
    bool required;
} member;

typedef enum shape_kind {
    SHAPE_WORDS,
    SHAPE_INTEGER,
    SHAPE_NUMBER,
    SHAPE_STRING,
    SHAPE_RAW, /* A string as a tool's argument. */
    SHAPE_ARRAY,
    SHAPE_OBJECT,
    SHAPE_PARAMETERS, /* An object as a tool's arguments. */
} shape_kind;

typedef struct shape {
    shape_kind kind;
    uint32_t height;      /* The least nesting that writing one takes, or IMPOSSIBLE. */
    uint32_t least, most; /* Characters, items or properties. */
    uint32_t rest;        /* The rule of the items or of the unnamed properties, or NO_RULE. */
    span words;           /* The values, or the members' keys. */
    span members;
    uint32_t required_count;
    bool ordered; /* The members come in the schema's order. */
} shape;

/* Where a value stands, which decides how it is spelt. An argument's words end with its line feed. */
typedef enum rule_role { ROLE_JSON, ROLE_ARGUMENTS, ROLE_ARGUMENT } rule_role;

typedef struct rule {
    rule_role role;
    uint32_t height; /* The least of its shapes'. */
    span shapes;
    bool has_container; /* It allows some array or object. */
} rule;

struct sprig_grammar {
    LIST(rule) rules;
    LIST(shape) shapes;
    LIST(member) members;
    LIST(word) words;
    LIST(char) text;
    uint32_t answer; /* The rule of an answer in JSON, or NO_RULE. */
    span tools;      /* Their names, as words. */
    bool prose;      /* Free text may come before the calls. */
    bool parallel;
};

/* Adds the word `text` followed by `ending`. False when out of memory. */
bool grammar_add_word(sprig_grammar *g, sprig_string text, const char *ending, uint32_t meaning);
/* Sorts the words from `first` on, and gives their span. */
span grammar_sort_words(sprig_grammar *g, uint32_t first);
/* Works out the heights of the rules from `first` on and of their shapes. */
void grammar_measure(sprig_grammar *g, uint32_t first);

static inline sprig_string word_text(const sprig_grammar *g, const word *w)
{
    return (sprig_string){g->text.items + w->start, w->length};
}

/* Whether a value can be written with at most `room` levels of nesting. */
static inline bool rule_fits(const sprig_grammar *g, uint32_t index, uint32_t room)
{
    return index != NO_RULE && g->rules.items[index].height <= room;
}

/* Keys are compared by hash, from 0. A collision can only forbid a key, never let a duplicate through. */
static inline uint64_t key_hash(uint64_t hash, uint8_t byte)
{
    return (hash ^ hash >> 29 ^ (0x100U | byte)) * 0x9e3779b97f4a7c15U;
}

#endif
