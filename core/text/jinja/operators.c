/* Binary operators, with Python's meanings. */
#include "runtime.h"

#include <math.h>

const char *operator_name(operator_kind op)
{
    static const char *const names[] = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                        "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
    return names[op];
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result)
{
    for (*result = 1; exponent > 0; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result)) return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
    }
    return false;
}

static bool integer_overflows(operator_kind op, int64_t a, int64_t b, int64_t *result)
{
    if (op == OP_ADD) return __builtin_add_overflow(a, b, result);
    if (op == OP_SUBTRACT) return __builtin_sub_overflow(a, b, result);
    if (op == OP_MULTIPLY) return __builtin_mul_overflow(a, b, result);
    if (op == OP_POWER) return power_overflows(a, b, result);
    if (b == 0 || (a == INT64_MIN && b == -1)) return true;
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *result = op == OP_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    return false;
}

static double float_result(operator_kind op, double a, double b)
{
    if (op == OP_ADD) return a + b;
    if (op == OP_SUBTRACT) return a - b;
    if (op == OP_MULTIPLY) return a * b;
    if (op == OP_DIVIDE) return a / b;
    if (op == OP_POWER) return pow(a, b);
    double rest = fmod(a, b);
    if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
    return op == OP_MODULO ? copysign(rest, b) : copysign(round((a - rest) / b), a / b);
}

static value arithmetic(jinja *j, operator_kind op, value a, value b)
{
    bool inverts = op == OP_POWER && real_of(b) < 0;
    if (inverts ? real_of(a) == 0 : op >= OP_DIVIDE && op <= OP_MODULO && real_of(b) == 0)
        jinja_fail(j, "division by zero");
    value result = make_int(0);
    if (!is_integer(a) || !is_integer(b) || op == OP_DIVIDE || inverts)
        result = make_float(float_result(op, real_of(a), real_of(b)));
    else if (integer_overflows(op, a.integer, b.integer, &result.integer))
        jinja_refuse(j, "arithmetic past 64 bits is not supported");
    result.origin = a.origin > b.origin ? a.origin : b.origin;
    return result;
}

static bool is_sequence(value v)
{
    return v.kind == V_STRING || v.kind == V_LIST || v.kind == V_TUPLE;
}

static value concatenate(jinja *j, value a, value b)
{
    if (a.kind != V_STRING) {
        for (size_t i = 0; i < b.length; i++)
            list_add(j, &a, item_at(b, i));
        return a;
    }
    if (b.markup) a = escape_html(j, a);
    append_string(j, &a, a.markup ? escape_html(j, b) : b);
    return a;
}

static value repeat(jinja *j, value sequence, int64_t times)
{
    value out = sequence;
    out.length = 0;
    for (int64_t i = 0; i < times && sequence.length > 0; i++)
        out = concatenate(j, out, sequence);
    return out;
}

static bool contains(jinja *j, value container, value item)
{
    if (container.kind == V_STRING) return find_part(j, container, need_string(j, item, "in"), 0) >= 0;
    if (container.kind == V_DICT) return dict_find(j, container.dict, item) != NULL;
    if (container.kind != V_UNDEFINED && !has_items(container)) wrong_kind(j, container, "in");
    for (size_t i = 0; i < container.length; i++)
        if (values_equal(j, item_at(container, i), item)) return true;
    return false;
}

static bool compare(jinja *j, operator_kind op, value a, value b)
{
    if (op == OP_EQUAL || op == OP_UNEQUAL) return values_equal(j, a, b) == (op == OP_EQUAL);
    if (op == OP_IN || op == OP_NOT_IN) return contains(j, b, a) == (op == OP_IN);
    int order = values_compare(j, a, b);
    return op == OP_LESS ? order < 0 : op == OP_AT_MOST ? order <= 0 : op == OP_GREATER ? order > 0 : order >= 0;
}

value apply_operator(jinja *j, operator_kind op, value a, value b)
{
    if (op >= OP_EQUAL) return make_bool(compare(j, op, a, b));
    if (op == OP_CONCAT) {
        a = to_string(j, a);
        a.markup = false;
        append_value(j, &a, b);
        return a;
    }
    if (is_number(a) && is_number(b)) return arithmetic(j, op, a, b);
    if (op == OP_ADD && a.kind == b.kind && is_sequence(a)) return concatenate(j, a, b);
    if (op == OP_MULTIPLY && is_sequence(a) && is_integer(b)) return repeat(j, a, b.integer);
    if (op == OP_MULTIPLY && is_integer(a) && is_sequence(b)) return repeat(j, b, a.integer);
    if (op == OP_MODULO && a.kind == V_STRING) return format_percent(j, a, b);
    if (a.kind == V_UNDEFINED || b.kind == V_UNDEFINED) wrong_kind(j, a.kind == V_UNDEFINED ? a : b, operator_name(op));
    jinja_fail(j, "%s cannot take %s and %s", operator_name(op), kind_name(a), kind_name(b));
}
