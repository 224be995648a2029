/* What may follow `is`. */
#include "runtime.h"

#define KIND(kind) (1 << (kind))

enum {
    WHOLE = KIND(V_INT) | KIND(V_BIG_INT),
    /* To Jinja, whatever has a length and takes an index is a sequence. */
    SEQUENCE = KIND(V_UNDEFINED) | KIND(V_STRING) | KIND(V_LIST) | KIND(V_TUPLE) | KIND(V_DICT),
};

static value test_kind(const call *c)
{
    return make_bool(c->variant & KIND(c->self.kind));
}

static value test_boolean(const call *c)
{
    return make_bool(c->self.kind == V_BOOL && c->self.integer == c->variant);
}

static value test_operator(const call *c)
{
    return apply_operator(c->j, (operator_kind)c->variant, c->self, c->at[0]);
}

static value test_remainder(const call *c)
{
    value divisor = *c->callee->parameters ? c->at[0] : make_int(2);
    return make_bool(values_equal(c->j, apply_operator(c->j, OP_MODULO, c->self, divisor), make_int(c->variant)));
}

static value test_identity(const call *c)
{
    return make_bool(c->self.kind == c->at[0].kind && values_equal(c->j, c->self, c->at[0]));
}

static value test_case(const call *c)
{
    value string = to_string(c->j, c->self);
    bool lower = values_equal(c->j, string, change_case(c->j, string, CASE_LOWER));
    bool upper = values_equal(c->j, string, change_case(c->j, string, CASE_UPPER));
    return make_bool(lower != upper && lower == (c->variant == CASE_LOWER));
}

const builtin jinja_tests[] = {
    {"defined", test_kind, "", ~KIND(V_UNDEFINED)},
    {"undefined", test_kind, "", KIND(V_UNDEFINED)},
    {"none", test_kind, "", KIND(V_NONE)},
    {"boolean", test_kind, "", KIND(V_BOOL)},
    {"integer", test_kind, "", WHOLE},
    {"float", test_kind, "", KIND(V_FLOAT)},
    {"number", test_kind, "", WHOLE | KIND(V_BOOL) | KIND(V_FLOAT)},
    {"string", test_kind, "", KIND(V_STRING)},
    {"mapping", test_kind, "", KIND(V_DICT)},
    {"sequence", test_kind, "", SEQUENCE},
    {"iterable", test_kind, "", SEQUENCE | KIND(V_VIEW) | KIND(V_GENERATOR) | KIND(V_LOOP)},
    {"callable", test_kind, "", KIND(V_MACRO) | KIND(V_BUILTIN) | KIND(V_UNDEFINED) | KIND(V_LOOP)},
    {"true", test_boolean, "", true},
    {"false", test_boolean, "", false},
    {"even", test_remainder, "", 0},
    {"odd", test_remainder, "", 1},
    {"divisibleby", test_remainder, "num ", 0},
    {"sameas", test_identity, "other ", 0},
    {"lower", test_case, "", CASE_LOWER},
    {"upper", test_case, "", CASE_UPPER},
    {"in", test_operator, "seq ", OP_IN},
    {"==", test_operator, "b ", OP_EQUAL},
    {"eq", test_operator, "b ", OP_EQUAL},
    {"equalto", test_operator, "b ", OP_EQUAL},
    {"!=", test_operator, "b ", OP_UNEQUAL},
    {"ne", test_operator, "b ", OP_UNEQUAL},
    {"<", test_operator, "b ", OP_LESS},
    {"lt", test_operator, "b ", OP_LESS},
    {"lessthan", test_operator, "b ", OP_LESS},
    {"<=", test_operator, "b ", OP_AT_MOST},
    {"le", test_operator, "b ", OP_AT_MOST},
    {">", test_operator, "b ", OP_GREATER},
    {"gt", test_operator, "b ", OP_GREATER},
    {"greaterthan", test_operator, "b ", OP_GREATER},
    {">=", test_operator, "b ", OP_AT_LEAST},
    {"ge", test_operator, "b ", OP_AT_LEAST},
    {0},
};
