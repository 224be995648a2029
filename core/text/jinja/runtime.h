/* Running a parsed template. */
#ifndef SPRIG_JINJA_RUNTIME_H
#define SPRIG_JINJA_RUNTIME_H

#include "syntax.h"

typedef struct scope {
    dict variables;
    struct scope *parent;
    bool captured; /* A macro or a loop refers to it, so it is never reused. */
} scope;

typedef struct macro {
    const node *definition;
    scope *scope;
} macro;

/* ---- execute.c */

value jinja_render(jinja *j, const node *body, const dict *variables);
/* The text of statements, run in a scope of their own. */
value render_block(jinja *j, const node *body, scope *parent);
value call_macro(jinja *j, const macro *m, arguments given);
/* Whether the loop has an item at `index`. Tests as many as it takes to tell. */
bool loop_reaches(jinja *j, loop *state, uint32_t index);

/* ---- evaluate.c */

value evaluate(jinja *j, const node *n, scope *s);

/* ---- operators.c */

const char *operator_name(operator_kind op);
value apply_operator(jinja *j, operator_kind op, value a, value b);

/* ---- access.c */

/* `name` must outlive the result. */
value get_attribute(jinja *j, value object, const value *name);
value get_item(jinja *j, value object, value key);
value get_slice(jinja *j, value object, value start, value stop, value step);

/* ---- format.c */

value format_percent(jinja *j, value pattern, value given);
value format_braces(const call *c);

/* ---- builtins.c, and the tables that it searches. Each ends with a NULL name. */

extern const builtin text_filters[], sequence_filters[], jinja_tests[], string_methods[], dict_methods[],
    loop_methods[], global_functions[];

const builtin *find_builtin(jinja *j, const builtin *table, value name);
/* Fails if there is none and one is `required`. */
const builtin *find_filter_or_test(jinja *j, bool test, value name, bool required);
value make_bound(jinja *j, const builtin *function, value self);
value call_builtin(jinja *j, const builtin *function, value self, arguments given);
/* The named argument, or NULL. */
const value *named_argument(arguments given, sprig_string name);
value replace_text(const call *c);

#endif
