/* Expressions. */
#include "runtime.h"

static value look_up(jinja *j, const value *name, const scope *s)
{
    for (; s; s = s->parent) {
        jinja_spend(j, 1);
        const value *found = dict_find(j, &s->variables, *name);
        if (found) return *found;
    }
    const builtin *function = find_builtin(j, global_functions, *name);
    return function ? make_bound(j, function, UNDEFINED) : (value){.kind = V_UNDEFINED, .missing = name};
}

static value evaluate_collection(jinja *j, const node *n, scope *s)
{
    value out = n->kind == N_DICT ? make_dict(j, V_DICT) : make_list(j, n->kind == N_LIST ? V_LIST : V_TUPLE);
    for (const node *item = n->a; item; item = item->next) {
        value v = evaluate(j, item, s);
        if (n->kind == N_DICT) {
            item = item->next;
            dict_set(j, out.dict, v, evaluate(j, item, s));
        } else {
            list_add(j, &out, v);
        }
    }
    return out;
}

/* Calls `subject`, or passes it to the node's filter or test. Not inlined, to keep other frames small. */
__attribute__((noinline)) static value invoke(jinja *j, const node *n, value subject, scope *s)
{
    entry passed[JINJA_MAX_ARGUMENTS];
    arguments given = {.at = passed};
    for (const node *argument = n->b; argument; argument = argument->next) {
        passed[given.count++] = (entry){argument->value, evaluate(j, argument->a, s)};
        given.positional += argument->value.kind == V_UNDEFINED;
    }
    j->line = n->line;
    if (n->kind != N_CALL) {
        const builtin *function = n->function ? n->function : find_filter_or_test(j, n->kind == N_TEST, n->value, true);
        return call_builtin(j, function, subject, given);
    }
    if (subject.kind == V_MACRO) return call_macro(j, subject.macro, given);
    if (subject.kind == V_BUILTIN) return call_builtin(j, subject.bound->function, subject.bound->self, given);
    if (subject.kind == V_UNDEFINED && subject.missing)
        jinja_refuse(j, "the %s '%.*s' is not supported", n->a->kind == N_NAME ? "function" : "method",
                     QUOTED(bytes_of(*subject.missing)));
    wrong_kind(j, subject, "a call");
}

static value apply_filters(jinja *j, const node *filter, value input, scope *s)
{
    if (!filter) return input;
    jinja_enter(j);
    value result = invoke(j, filter, apply_filters(j, filter->a, input, s), s);
    jinja_leave(j);
    return result;
}

static value evaluate_comparison(jinja *j, const node *n, value left, scope *s)
{
    for (const node *link = n->b; link; link = link->next) {
        value right = evaluate(j, link->a, s);
        if (!is_true(apply_operator(j, link->op, left, right))) return make_bool(false);
        left = right;
    }
    return make_bool(true);
}

static value evaluate_or_none(jinja *j, const node *n, scope *s)
{
    return n ? evaluate(j, n, s) : NONE;
}

static value evaluate_slice(jinja *j, const node *n, value object, scope *s)
{
    value start = evaluate_or_none(j, n->b, s), stop = evaluate_or_none(j, n->c, s);
    return get_slice(j, object, start, stop, evaluate_or_none(j, n->d, s));
}

/* The kinds of node that start from the value of their first part. */
static value evaluate_with(jinja *j, const node *n, value a, scope *s)
{
    switch (n->kind) {
    case N_ATTRIBUTE: return get_attribute(j, a, &n->value);
    case N_INDEX: return get_item(j, a, evaluate(j, n->b, s));
    case N_SLICE: return evaluate_slice(j, n, a, s);
    case N_NOT: return make_bool(!is_true(a));
    case N_SIGN:
        if (!is_number(a)) wrong_kind(j, a, operator_name(n->op));
        return apply_operator(j, OP_MULTIPLY, a, make_int(n->op == OP_ADD ? 1 : -1));
    case N_BINARY: return apply_operator(j, n->op, a, evaluate(j, n->b, s));
    case N_COMPARE: return evaluate_comparison(j, n, a, s);
    case N_AND: return is_true(a) ? evaluate(j, n->b, s) : a;
    case N_OR: return is_true(a) ? a : evaluate(j, n->b, s);
    default: return invoke(j, n, a, s);
    }
}

static value evaluate_node(jinja *j, const node *n, scope *s)
{
    switch (n->kind) {
    case N_LITERAL: return n->value;
    case N_NAME: return look_up(j, &n->value, s);
    case N_LIST:
    case N_TUPLE:
    case N_DICT: return evaluate_collection(j, n, s);
    case N_BLOCK: return apply_filters(j, n->a, render_block(j, n->b, s), s);
    case N_CHOICE: {
        const node *chosen = is_true(evaluate(j, n->b, s)) ? n->a : n->c;
        return chosen ? evaluate(j, chosen, s) : UNDEFINED;
    }
    default: return evaluate_with(j, n, evaluate(j, n->a, s), s);
    }
}

value evaluate(jinja *j, const node *n, scope *s)
{
    uint32_t outer_line = j->line;
    j->line = n->line;
    jinja_enter(j);
    value result = evaluate_node(j, n, s);
    jinja_leave(j);
    j->line = outer_line;
    return result;
}
