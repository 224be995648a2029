/* Filters on strings, numbers and single values. */
#include "runtime.h"

#include <math.h>

static value trim_filter(const call *c)
{
    return strip(c->j, to_string(c->j, c->self), c->at[0], STRIP_BOTH);
}

static value string_filter(const call *c)
{
    value string = to_string(c->j, c->self);
    if (c->variant) string.markup = true;
    return string;
}

static value escape_filter(const call *c)
{
    return escape_html(c->j, to_string(c->j, c->self));
}

static value case_filter(const call *c)
{
    return change_case(c->j, to_string(c->j, c->self), (letter_case)c->variant);
}

static value default_filter(const call *c)
{
    if (c->self.kind != V_UNDEFINED && (!is_true(c->at[1]) || is_true(c->self))) return c->self;
    return c->arguments.positional == 0 && c->at[0].kind == V_UNDEFINED ? make_builder(c->j) : c->at[0];
}

/* An indent is a string, or a number of spaces. */
static value indent_text(jinja *j, value width)
{
    return width.kind == V_STRING ? width : apply_operator(j, OP_MULTIPLY, make_word(j, " "), width);
}

/* Transformers' own filter: json.dumps, with nothing escaped for HTML. */
static value tojson_filter(const call *c)
{
    jinja *j = c->j;
    bool indented = !is_absent(c->at[1]);
    json_style style = {.indent = indented ? indent_text(j, c->at[1]) : UNDEFINED,
                        .comma = make_word(j, indented ? "," : ", "),
                        .colon = make_word(j, ": "),
                        .ascii = is_true(c->at[0]),
                        .sort_keys = is_true(c->at[3])};
    if (!is_absent(c->at[2])) {
        value separators = items_of(j, c->at[2]);
        if (separators.length != 2) jinja_fail(j, "tojson needs two separators");
        style.comma = need_string(j, item_at(separators, 0), "a separator");
        style.colon = need_string(j, item_at(separators, 1), "a separator");
    }
    return to_json(j, c->self, &style);
}

static value indent_filter(const call *c)
{
    jinja *j = c->j;
    value indent = indent_text(j, is_absent(c->at[0]) ? make_int(4) : c->at[0]);
    value string = need_string(j, c->self, "indent"), out = make_builder(j);
    append_word(j, &string, "\n", ORIGIN_TEMPLATE);
    value lines = split_lines(j, string, false);
    for (size_t i = 0; i < lines.length; i++) {
        value line = item_at(lines, i);
        if (i > 0) append_word(j, &out, "\n", origin_at(string, line.start - string.start - 1));
        if (i == 0 ? is_true(c->at[1]) : line.length > 0 || is_true(c->at[2])) append_string(j, &out, indent);
        append_string(j, &out, line);
    }
    return out;
}

static value format_filter(const call *c)
{
    value given = make_list(c->j, V_TUPLE);
    for (uint32_t i = 0; i < c->arguments.positional; i++)
        list_add(c->j, &given, c->arguments.at[i].item);
    return format_percent(c->j, to_string(c->j, c->self), given);
}

/* The value of a decimal digit of any script, or -1. Unicode keeps each script's ten in order. */
static int digit_value(int32_t code)
{
    int run = 0;
    while (run <= code && utf8proc_category(code - run) == UTF8PROC_CATEGORY_ND)
        run++;
    return run ? (run - 1) % 10 : -1;
}

/* With ASCII digits, and without the underscores that stand between two. */
static value plain_digits(jinja *j, value string)
{
    value plain = make_builder(j);
    sprig_string bytes = bytes_of(string);
    jinja_spend(j, bytes.length);
    int digit = -1;
    for (size_t at = 0; at < bytes.length;) {
        int32_t code = utf8_next(bytes, &at);
        if (code == '_' && digit >= 0 && at < bytes.length && digit_value(utf8_next(bytes, &(size_t){at})) >= 0)
            continue;
        digit = digit_value(code);
        append_code(j, &plain, digit < 0 ? code : '0' + digit, ORIGIN_OUTSIDE);
    }
    return plain;
}

static bool has_digit_at(sprig_string bytes, size_t at)
{
    return at < bytes.length && bytes.data[at] >= '0' && bytes.data[at] <= '9';
}

/* Python reads more spellings than JSON does, so a plus sign and extra zeros go, and a bare point gains a zero. */
static value parse_number(jinja *j, value string)
{
    value digits = plain_digits(j, strip(j, string, NONE, STRIP_BOTH)), spelt = make_builder(j);
    sprig_string bytes = bytes_of(digits);
    size_t at = bytes.length > 0 && (bytes.data[0] == '+' || bytes.data[0] == '-');
    if (at > 0 && bytes.data[0] == '-') append_word(j, &spelt, "-", ORIGIN_OUTSIDE);
    while (has_digit_at(bytes, at + 1) && bytes.data[at] == '0')
        at++;
    size_t point = at;
    while (has_digit_at(bytes, point))
        point++;
    bool has_point = point < bytes.length && bytes.data[point] == '.';
    if (point == at && !(has_point && has_digit_at(bytes, point + 1))) return UNDEFINED;
    if (point == at) append_word(j, &spelt, "0", ORIGIN_OUTSIDE);
    append_string(j, &spelt, substring(digits, at, point + has_point));
    if (has_point && !has_digit_at(bytes, point + 1)) append_word(j, &spelt, "0", ORIGIN_OUTSIDE);
    append_string(j, &spelt, substring(digits, point + has_point, bytes.length));
    value number = read_number(j, bytes_of(spelt));
    number.origin = string.length > 0 ? origin_at(string, 0) : ORIGIN_OUTSIDE;
    return number;
}

static value number_filter(const call *c)
{
    bool whole = c->variant == V_INT;
    if (c->self.kind == V_UNDEFINED) wrong_kind(c->j, c->self, c->callee->name);
    value v = c->self.kind == V_STRING ? parse_number(c->j, c->self) : c->self;
    if (v.kind == V_BIG_INT && whole) return v;
    if (v.kind == V_BIG_INT || (whole && v.kind == V_FLOAT && !(fabs(v.real) < 0x1p63)))
        jinja_refuse(c->j, "converting a number past 64 bits is not supported");
    if (!is_number(v)) return c->arguments.count > 0 ? c->at[0] : whole ? make_int(0) : make_float(0);
    value number = whole ? make_int(is_integer(v) ? v.integer : (int64_t)v.real) : make_float(real_of(v));
    number.origin = v.origin;
    return number;
}

static value abs_filter(const call *c)
{
    if (!is_number(c->self)) wrong_kind(c->j, c->self, "abs");
    return apply_operator(c->j, OP_MULTIPLY, c->self, make_int(signbit(real_of(c->self)) ? -1 : 1));
}

const builtin text_filters[] = {
    {"trim", trim_filter, "chars ", 0},
    {"string", string_filter, "", false},
    {"safe", string_filter, "", true},
    {"escape", escape_filter, "", 0},
    {"e", escape_filter, "", 0},
    {"lower", case_filter, "", CASE_LOWER},
    {"upper", case_filter, "", CASE_UPPER},
    {"capitalize", case_filter, "", CASE_CAPITAL},
    {"title", case_filter, "", CASE_TITLE_FILTER},
    {"default", default_filter, "default_value boolean ", 0},
    {"d", default_filter, "default_value boolean ", 0},
    {"tojson", tojson_filter, "ensure_ascii indent separators sort_keys ", 0},
    {"indent", indent_filter, "width first blank ", 0},
    {"replace", replace_text, "old new count ", 0},
    {"format", format_filter, NULL, 0},
    {"int", number_filter, "default ", V_INT},
    {"float", number_filter, "default ", V_FLOAT},
    {"abs", abs_filter, "", 0},
    {0},
};
