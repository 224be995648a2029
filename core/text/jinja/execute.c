/* Statements and scopes. */
#include "runtime.h"

typedef enum flow { FLOW_NEXT, FLOW_BREAK, FLOW_CONTINUE } flow;

static flow execute(jinja *j, const node *n, scope *s, value *out);

static scope *open_scope(jinja *j, scope *parent)
{
    scope *s = j->spare_scopes;
    if (s) {
        j->spare_scopes = s->parent;
    } else {
        s = jinja_alloc(j, sizeof *s);
        *s = (scope){0};
    }
    s->parent = parent;
    return s;
}

/* Scopes are reused, so that a long loop needs no memory of its own. */
static void close_scope(jinja *j, scope *s)
{
    if (s->captured) return;
    if (s->variables.slots) s->variables = (dict){0};
    s->variables.count = 0;
    s->parent = j->spare_scopes;
    j->spare_scopes = s;
}

static flow execute_and_close(jinja *j, const node *body, scope *s, value *out)
{
    flow result = execute(j, body, s, out);
    close_scope(j, s);
    return result;
}

static void assign(jinja *j, const node *target, value v, scope *s)
{
    if (target->kind == N_NAME) {
        dict_set(j, &s->variables, target->value, v);
    } else if (target->kind == N_ATTRIBUTE) {
        value object = evaluate(j, target->a, s);
        if (object.kind != V_NAMESPACE) jinja_fail(j, "only a namespace's attributes can be set");
        dict_set(j, object.dict, target->value, v);
    } else {
        value items = items_of(j, v);
        const node *part = target->a;
        uint32_t count = 0;
        for (; part && count < items.length; part = part->next)
            assign(j, part, item_at(items, count++), s);
        if (part || count < items.length) jinja_fail(j, "too %s values to unpack", part ? "few" : "many");
    }
}

static void capture_scope(scope *s)
{
    for (; s; s = s->parent)
        s->captured = true;
}

bool loop_reaches(jinja *j, loop *state, uint32_t index)
{
    while (index >= state->items.length && state->untested.length > 0) {
        value item = item_at(state->untested, 0);
        state->untested.start++;
        state->untested.length--;
        scope *inner = open_scope(j, state->scope);
        assign(j, state->statement->a, item, inner);
        if (is_true(evaluate(j, state->statement->c, inner))) list_add(j, &state->items, item);
        close_scope(j, inner);
    }
    return index < state->items.length;
}

static flow execute_for(jinja *j, const node *n, scope *s, value *out)
{
    loop *state = jinja_alloc(j, sizeof *state);
    value all = items_of(j, evaluate(j, n->b, s));
    *state = n->c ? (loop){.items = make_list(j, V_LIST), .untested = all, .statement = n, .scope = s}
                  : (loop){.items = all};
    value name = make_word(j, "loop");
    bool completed = false; /* Jinja runs `else` unless some pass reached the end of the body. */
    for (uint32_t i = 0; loop_reaches(j, state, i); i++) {
        state->index = i;
        scope *inner = open_scope(j, s);
        dict_set(j, &inner->variables, name, (value){.kind = V_LOOP, .loop = state});
        assign(j, n->a, item_at(state->items, i), inner);
        flow result = execute_and_close(j, n->d, inner, out);
        if (result == FLOW_BREAK) break;
        completed |= result == FLOW_NEXT;
    }
    if (state->untested.length > 0) capture_scope(s); /* `loop` may have been kept in a namespace. */
    return completed ? FLOW_NEXT : execute_and_close(j, n->e, open_scope(j, s), out);
}

static flow execute_with(jinja *j, const node *n, scope *s, value *out)
{
    scope *inner = open_scope(j, s);
    for (const node *binding = n->a; binding; binding = binding->next)
        assign(j, binding->a, evaluate(j, binding->b, s), inner);
    return execute_and_close(j, n->b, inner, out);
}

static void define_macro(jinja *j, const node *n, scope *s)
{
    macro *m = jinja_alloc(j, sizeof *m);
    *m = (macro){n, s};
    dict_set(j, &s->variables, n->value, (value){.kind = V_MACRO, .macro = m});
    capture_scope(s);
}

static flow execute(jinja *j, const node *n, scope *s, value *out)
{
    jinja_enter(j);
    flow result = FLOW_NEXT;
    for (; n && result == FLOW_NEXT; n = n->next) {
        j->line = n->line;
        switch (n->kind) {
        case N_PRINT: append_value(j, out, evaluate(j, n->a, s)); break;
        case N_IF: result = execute(j, is_true(evaluate(j, n->a, s)) ? n->b : n->c, s, out); break;
        case N_FOR: result = execute_for(j, n, s, out); break;
        case N_SET: assign(j, n->a, evaluate(j, n->b, s), s); break;
        case N_WITH: result = execute_with(j, n, s, out); break;
        case N_MACRO: define_macro(j, n, s); break;
        default: result = n->kind == N_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
        }
    }
    jinja_leave(j);
    return result;
}

value render_block(jinja *j, const node *body, scope *parent)
{
    value out = make_builder(j);
    execute_and_close(j, body, open_scope(j, parent), &out);
    return out;
}

/* Whether one of the parameters that no positional argument reached has this name. */
static bool takes_by_name(jinja *j, const node *definition, uint32_t positional, value name)
{
    uint32_t index = 0;
    for (const node *parameter = definition->a; parameter; parameter = parameter->next, index++)
        if (index >= positional && values_equal(j, parameter->value, name)) return true;
    return false;
}

/* Binds varargs and kwargs, and fails if an argument is left over. */
static void collect_extras(jinja *j, const node *definition, arguments given, scope *inner)
{
    value varargs = make_list(j, V_TUPLE), kwargs = make_dict(j, V_DICT);
    uint32_t count = 0;
    for (const node *parameter = definition->a; parameter; parameter = parameter->next)
        count++;
    for (uint32_t i = count; i < given.positional; i++)
        list_add(j, &varargs, given.at[i].item);
    for (uint32_t i = given.positional; i < given.count; i++)
        if (!takes_by_name(j, definition, given.positional, given.at[i].key))
            dict_set(j, kwargs.dict, given.at[i].key, given.at[i].item);
    if ((is_true(varargs) && !definition->c) || (is_true(kwargs) && !definition->d))
        jinja_fail(j, "the macro '%.*s' got an argument that it does not take", QUOTED(bytes_of(definition->value)));
    if (definition->c) dict_set(j, &inner->variables, definition->c->value, varargs);
    if (definition->d) dict_set(j, &inner->variables, definition->d->value, kwargs);
}

value call_macro(jinja *j, const macro *m, arguments given)
{
    scope *inner = open_scope(j, m->scope);
    uint32_t used = 0;
    for (const node *parameter = m->definition->a; parameter; parameter = parameter->next) {
        jinja_spend(j, given.count);
        const value *passed =
            used < given.positional ? &given.at[used].item : named_argument(given, bytes_of(parameter->value));
        value v = {.kind = V_UNDEFINED, .missing = &parameter->value};
        if (passed || parameter->a) v = passed ? *passed : evaluate(j, parameter->a, inner);
        used += passed != NULL;
        dict_set(j, &inner->variables, parameter->value, v);
    }
    if (used < given.count || m->definition->c || m->definition->d) collect_extras(j, m->definition, given, inner);
    value out = make_builder(j);
    execute_and_close(j, m->definition->b, inner, &out);
    return out;
}

value jinja_render(jinja *j, const node *body, const dict *variables)
{
    scope *given = jinja_alloc(j, sizeof *given);
    *given = (scope){.variables = *variables};
    return render_block(j, body, given);
}
