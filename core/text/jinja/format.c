/* The plain fields of Python's two ways to format a string. Widths and precisions are refused. */
#include "runtime.h"

static _Noreturn void refuse_field(jinja *j, value pattern)
{
    jinja_refuse(j, "the format '%.*s' is not supported", QUOTED(bytes_of(pattern)));
}

value format_percent(jinja *j, value pattern, value given)
{
    value out = make_builder(j);
    sprig_string bytes = bytes_of(pattern);
    size_t used = 0, count = given.kind == V_TUPLE ? given.length : 1;
    for (size_t at = 0; at < bytes.length; at++) {
        if (bytes.data[at] != '%' || (++at < bytes.length && bytes.data[at] == '%')) {
            append_bytes(j, &out, string_part(bytes, at, at + 1), origin_at(pattern, at));
            continue;
        }
        if (used == count) jinja_fail(j, "too few arguments for the format");
        value v = given.kind == V_TUPLE ? item_at(given, used) : given;
        used++;
        int letter = at < bytes.length ? bytes.data[at] : 0;
        if (letter != 's' && letter != 'r' && !(letter == 'd' && v.kind == V_INT)) refuse_field(j, pattern);
        append_value(j, &out, letter == 'r' ? to_repr(j, v) : v);
    }
    if (used < count && given.kind != V_DICT) jinja_fail(j, "too many arguments for the format");
    return out;
}

static value field_value(const call *c, sprig_string field, int64_t *automatic)
{
    value index = field.length == 0 ? make_int((*automatic)++) : read_number(c->j, field);
    if (index.kind == V_INT && index.integer >= 0 && index.integer < c->arguments.positional)
        return c->arguments.at[index.integer].item;
    const value *named = named_argument(c->arguments, field);
    if (!named) refuse_field(c->j, c->self);
    return *named;
}

value format_braces(const call *c)
{
    value out = make_builder(c->j);
    sprig_string bytes = bytes_of(c->self);
    int64_t automatic = 0;
    for (size_t at = 0; at < bytes.length; at++) {
        char byte = bytes.data[at];
        bool brace = byte == '{' || byte == '}';
        if (!brace || (++at < bytes.length && bytes.data[at] == byte)) {
            append_bytes(c->j, &out, string_part(bytes, at, at + 1), origin_at(c->self, at));
            continue;
        }
        const char *end = byte == '{' ? memchr(bytes.data + at, '}', bytes.length - at) : NULL;
        if (!end) jinja_fail(c->j, "a format has a lone %c", byte);
        jinja_spend(c->j, c->arguments.count);
        append_value(c->j, &out, field_value(c, string_part(bytes, at, (size_t)(end - bytes.data)), &automatic));
        at = (size_t)(end - bytes.data);
    }
    return out;
}
