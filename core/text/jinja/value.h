/* Python's values, as far as templates use them. Each remembers who wrote it, and a string does so byte by byte. */
#ifndef SPRIG_JINJA_VALUE_H
#define SPRIG_JINJA_VALUE_H

#include "../origin.h"
#include "../utf8.h"
#include "context.h"

enum { JINJA_MAX_TEXT = 64 << 20, JINJA_MAX_ARGUMENTS = 32 };

typedef enum value_kind {
    V_UNDEFINED,
    V_NONE,
    V_BOOL,
    V_INT,
    V_FLOAT,
    V_BIG_INT, /* Past 64 bits, kept as its digits: it prints and tests equal, but takes no arithmetic. */
    V_STRING,
    V_LIST,
    V_TUPLE,
    V_VIEW,      /* A range, or a mapping's keys, values or items. */
    V_GENERATOR, /* What filters such as `map` give: always true, and with no length. */
    V_DICT,
    V_NAMESPACE,
    V_LOOP,
    V_MACRO,
    V_BUILTIN,
} value_kind;

typedef enum dict_part { DICT_KEYS = 1, DICT_VALUES, DICT_ITEMS } dict_part;

/* Texts and lists only ever grow at the end, and values see a fixed part of one. So `a + b` may append to a's store
 * if a reaches its end, which keeps building a result piece by piece linear. */
typedef struct text {
    char *bytes;
    uint8_t *origins; /* NULL if every byte has the value's own origin; such a text never grows. */
    size_t length, capacity;
} text;

typedef struct value {
    uint8_t kind, origin;
    bool markup;            /* Marked by `safe`: `+` then escapes the other side. */
    uint8_t viewed;         /* A view's dict_part, or 0 for a range. */
    uint32_t start, length; /* The part of `text` or `list`. */
    union {
        int64_t integer;
        double real;
        text *text;
        struct list *list;
        struct dict *dict;
        struct loop *loop;
        struct macro *macro;
        struct bound *bound;
        const struct value *missing; /* The name that an undefined value was looked up by, or NULL. */
    };
} value;

typedef struct list {
    value *items;
    size_t count, capacity;
} list;

typedef struct entry {
    value key, item;
} entry;

/* In insertion order. */
typedef struct dict {
    entry *entries;
    uint32_t count, capacity;
    uint32_t *slots; /* A hash index of 2 * capacity slots, once it is large. */
} dict;

/* A loop's `if` tests an item only once that is needed, so it sees what the body has changed. */
typedef struct loop {
    value items, untested;
    const struct node *statement;
    struct scope *scope;
    uint32_t index;
} loop;

/* Positional arguments come first, with an undefined key. */
typedef struct arguments {
    const entry *at;
    uint32_t count, positional;
} arguments;

/* A filter, test, method or global function. `variant` lets one function serve several names. */
typedef struct call {
    jinja *j;
    const struct builtin *callee;
    int variant;
    value self;
    arguments arguments;
    value at[4]; /* The arguments in the order of `parameters`; undefined where absent. */
} call;

typedef struct builtin {
    const char *name;
    value (*run)(const call *c);
    const char *parameters; /* Names with a space after each, or NULL to take anything. */
    int variant;
} builtin;

typedef struct bound {
    const builtin *function;
    value self;
} bound;

#define UNDEFINED ((value){.kind = V_UNDEFINED})
#define NONE ((value){.kind = V_NONE})
/* For "%.*s". */
#define QUOTED(string) (int)((string).length < 800 ? (string).length : 800), (string).data

static inline value make_bool(bool truth)
{
    return (value){.kind = V_BOOL, .integer = truth};
}

static inline value make_int(int64_t integer)
{
    return (value){.kind = V_INT, .integer = integer};
}

static inline value make_float(double real)
{
    return (value){.kind = V_FLOAT, .real = real};
}

static inline bool is_integer(value v)
{
    return v.kind == V_BOOL || v.kind == V_INT;
}

static inline bool is_number(value v)
{
    return is_integer(v) || v.kind == V_FLOAT;
}

static inline bool has_items(value v)
{
    return v.kind >= V_LIST && v.kind <= V_GENERATOR;
}

static inline bool is_absent(value v)
{
    return v.kind == V_UNDEFINED || v.kind == V_NONE;
}

static inline double real_of(value v)
{
    return v.kind == V_FLOAT ? v.real : (double)v.integer;
}

static inline sprig_string bytes_of(value v)
{
    return (sprig_string){v.text->bytes + v.start, v.length};
}

static inline value item_at(value v, size_t index)
{
    return v.list->items[v.start + index];
}

static inline uint8_t origin_at(value v, size_t index)
{
    return v.text->origins ? v.text->origins[v.start + index] : v.origin;
}

static inline bool is_word(value v, const char *word)
{
    return v.kind == V_STRING && strings_equal(bytes_of(v), string_of(word));
}

/* ---- value.c */

const char *kind_name(value v);
bool is_true(value v);
bool values_equal(jinja *j, value a, value b);
int values_compare(jinja *j, value a, value b);
/* Fails, saying that `v` is undefined or that its kind does not suit `purpose`. */
_Noreturn void wrong_kind(jinja *j, value v, const char *purpose);
int64_t need_integer(jinja *j, value v, const char *purpose);
value need_string(jinja *j, value v, const char *purpose);
int64_t length_of(jinja *j, value v);
/* What iterating over `v` yields, as a list. */
value items_of(jinja *j, value v);

value make_list(jinja *j, value_kind kind);
void list_add(jinja *j, value *sequence, value item);
value make_pair(jinja *j, value first, value second);
value make_dict(jinja *j, value_kind kind);
value *dict_find(jinja *j, const dict *d, value key);
value *dict_find_word(jinja *j, const dict *d, const char *word);
void dict_set(jinja *j, dict *d, value key, value item);
value dict_view(jinja *j, const dict *d, dict_part part);
/* Sorts pairs by their first items, stably, and returns their second items. */
value sort_by_key(jinja *j, value pairs, bool reverse);

/* ---- strings.c */

/* Borrows the bytes. */
value make_string(jinja *j, sprig_string bytes, uint8_t origin);
value make_word(jinja *j, const char *word);
/* An empty string to append to. */
value make_builder(jinja *j);
void append_bytes(jinja *j, value *builder, sprig_string bytes, uint8_t origin);
void append_word(jinja *j, value *builder, const char *word, uint8_t origin);
void append_code(jinja *j, value *builder, int32_t code, uint8_t origin);
void append_string(jinja *j, value *builder, value string);
value substring(value string, size_t start, size_t end);
/* The byte position of `part` from `from` on, or -1. */
ptrdiff_t find_part(jinja *j, value string, value part, size_t from);
bool is_space(int32_t code);
enum { STRIP_LEFT = 1, STRIP_RIGHT = 2, STRIP_BOTH = 3 };
/* Removes the characters of `set`, or white space if it is absent. */
value strip(jinja *j, value string, value set, int sides);
typedef enum letter_case { CASE_LOWER, CASE_UPPER, CASE_CAPITAL, CASE_TITLE, CASE_TITLE_FILTER } letter_case;
value change_case(jinja *j, value string, letter_case style);
value split_lines(jinja *j, value string, bool keep_ends);
value join(jinja *j, value items, value separator);
value escape_html(jinja *j, value string);

/* ---- print.c */

/* As Python's str(). */
void append_value(jinja *j, value *builder, value v);
value to_string(jinja *j, value v);
value to_repr(jinja *j, value v);
typedef struct json_style {
    value indent; /* A string, or undefined for one line. */
    value comma, colon;
    bool ascii, sort_keys;
} json_style;
value to_json(jinja *j, value v, const json_style *style);

/* ---- json.c */

/* Borrows the bytes. Everything in the result has ORIGIN_OUTSIDE. */
value read_json(jinja *j, sprig_string source);
/* A JSON number, or undefined if the text is not one. */
value read_number(jinja *j, sprig_string digits);

#endif
