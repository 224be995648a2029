/* A template's tokens and its tree. */
#ifndef SPRIG_JINJA_SYNTAX_H
#define SPRIG_JINJA_SYNTAX_H

#include "value.h"

typedef enum token_kind { T_END, T_TEXT, T_PRINT, T_STATEMENT, T_CLOSE, T_NAME, T_SYMBOL, T_LITERAL } token_kind;

typedef struct token {
    token_kind kind;
    uint32_t line;
    value value; /* A literal's value, or the token's text. */
} token;

/* Ends with T_END. */
const token *jinja_lex(jinja *j, sprig_string source);

typedef enum operator_kind {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_CONCAT,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
    OP_IN,
    OP_NOT_IN,
} operator_kind;

typedef enum node_kind {
    N_LITERAL,   /* value */
    N_NAME,      /* value */
    N_LIST,      /* a... */
    N_TUPLE,     /* a... */
    N_DICT,      /* a...: each key, then its item */
    N_ATTRIBUTE, /* a.value */
    N_INDEX,     /* a[b] */
    N_SLICE,     /* a[b:c:d] */
    N_CALL,      /* a(b...) */
    N_FILTER,    /* a | value(b...); with no a, it takes a block's text */
    N_TEST,      /* a is value(b...) */
    N_NOT,       /* not a */
    N_SIGN,      /* op a */
    N_BINARY,    /* a op b */
    N_COMPARE,   /* a, then b...: links of a chain, each with its op and operand a */
    N_AND,       /* a and b */
    N_OR,        /* a or b */
    N_CHOICE,    /* a if b else c */
    N_ARGUMENT,  /* value=a, with an undefined value if positional; or a parameter with default a */
    N_PRINT,     /* a */
    N_IF,        /* if a: b... else: c... */
    N_FOR,       /* for a in b if c: d... else: e... */
    N_SET,       /* a = b */
    N_BLOCK,     /* The text of b..., through the filters a, as an expression */
    N_WITH,      /* with a...: b... */
    N_MACRO,     /* value(a...): b...; c and d are the names varargs and kwargs, if it reads them */
    N_BREAK,
    N_CONTINUE,
} node_kind;

typedef struct node {
    node_kind kind;
    operator_kind op;
    uint32_t line;
    value value;
    const builtin *function; /* Of a filter or a test; NULL if we have none of that name. */
    struct node *a, *b, *c, *d, *e;
    struct node *next; /* In a list, written "..." above. */
} node;

typedef struct parser {
    jinja *j;
    const token *at;
    int conditions; /* Inside an `if`, an unknown filter or test is an error only when reached. */
    int loops;
} parser;

/* The statements, or NULL for an empty template. */
const node *jinja_parse(jinja *j, sprig_string source);

node *make_node(parser *p, node_kind kind, node *a, node *b);
bool parser_sees(const parser *p, const char *word);
bool parser_take(parser *p, const char *word);
void parser_expect(parser *p, const char *word);
_Noreturn void parser_reject(parser *p, const char *expected);
value parse_name(parser *p);
node *parse_expression(parser *p);
/* Expressions with commas between them make a tuple. Without `choices`, an `if` ends the expression. */
node *parse_tuple(parser *p, bool choices);
node *parse_filter(parser *p, node *input);

#endif
