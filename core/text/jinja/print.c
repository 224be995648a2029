/* Values as text: Python's str() and repr(), and json.dumps(). */
#include "value.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { NUMBER_BYTES = 64, ESCAPE_BYTES = 24 };

typedef struct printer {
    jinja *j;
    value *out;
    const json_style *json; /* NULL for repr(). */
    int level;
} printer;

/* The fewest digits that read back as `real`, and the power of ten of the first. No locale's point is involved. */
static int shortest_digits(double real, char *digits)
{
    for (int precision = 0;; precision++) {
        char spelt[NUMBER_BYTES];
        (void)snprintf(spelt, sizeof spelt, "%.*e", precision, real);
        const char *c = spelt;
        uint64_t mantissa = 0;
        for (; *c != 'e'; c++)
            if (*c >= '0' && *c <= '9') mantissa = mantissa * 10 + (uint64_t)(*c - '0');
        int exponent = (int)strtol(c + 1, NULL, 10);
        /* At a power of two the gap above is the wider, so the next number up may fit where the nearest does not. */
        for (uint64_t tried = mantissa; tried <= mantissa + 1; tried++) {
            (void)snprintf(spelt, sizeof spelt, "%" PRIu64 "e%d", tried, exponent - precision);
            if (strtod(spelt, NULL) != real) continue;
            (void)snprintf(digits, ESCAPE_BYTES, "%" PRIu64, tried);
            return exponent;
        }
    }
}

static void spell_float(double real, bool json, char out[NUMBER_BYTES])
{
    if (signbit(real) && !isnan(real)) *out++ = '-';
    size_t room = NUMBER_BYTES - 1;
    if (!isfinite(real)) {
        (void)snprintf(out, room, "%s", isnan(real) ? (json ? "NaN" : "nan") : (json ? "Infinity" : "inf"));
        return;
    }
    static const char zeros[] = "0000000000000000";
    char digits[ESCAPE_BYTES];
    int exponent = shortest_digits(fabs(real), digits), count = (int)strlen(digits);
    if (exponent < -4 || exponent >= 16)
        (void)snprintf(out, room, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, exponent);
    else if (exponent < 0)
        (void)snprintf(out, room, "0.%.*s%s", -exponent - 1, zeros, digits);
    else if (count <= exponent + 1)
        (void)snprintf(out, room, "%s%.*s.0", digits, exponent + 1 - count, zeros);
    else
        (void)snprintf(out, room, "%.*s.%s", exponent + 1, digits, digits + exponent + 1);
}

static void print_scalar(const printer *p, value v)
{
    char number[NUMBER_BYTES];
    const char *spelt = number;
    jinja_spend(p->j, v.kind == V_FLOAT ? 200 : 4);
    if (v.kind == V_NONE)
        spelt = p->json ? "null" : "None";
    else if (v.kind == V_BOOL)
        spelt = p->json ? (v.integer ? "true" : "false") : (v.integer ? "True" : "False");
    else if (v.kind == V_INT)
        (void)snprintf(number, sizeof number, "%" PRId64, v.integer);
    else
        spell_float(v.real, p->json != NULL, number);
    append_word(p->j, p->out, spelt, v.origin);
}

static bool is_printable(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/* False if the character stands for itself. */
static bool spell_escape(const printer *p, int32_t code, char quote, char out[ESCAPE_BYTES])
{
    if (code >= ' ' && code < 0x7f && code != quote && code != '\\') return false;
    static const char named[] = "\n\r\t\b\f";
    const char *found = code < ' ' ? memchr(named, code, p->json ? 5 : 3) : NULL;
    unsigned u = (unsigned)code;
    if (found || code == quote || code == '\\')
        (void)snprintf(out, ESCAPE_BYTES, "\\%c", found ? "nrtbf"[found - named] : code);
    else if (p->json ? code >= ' ' && !p->json->ascii : is_printable(code))
        return false;
    else if (p->json && code > 0xffff)
        (void)snprintf(out, ESCAPE_BYTES, "\\u%04x\\u%04x", 0xd800 + ((u - 0x10000) >> 10), 0xdc00 + (u & 0x3ff));
    else
        (void)snprintf(out, ESCAPE_BYTES,
                       code > 0xffff            ? "\\U%08x"
                       : code > 0xff || p->json ? "\\u%04x"
                                                : "\\x%02x",
                       u);
    return true;
}

static void print_string(const printer *p, value string)
{
    sprig_string bytes = bytes_of(string);
    bool doubled = p->json || (memchr(bytes.data, '\'', bytes.length) && !memchr(bytes.data, '"', bytes.length));
    const char *quote = doubled ? "\"" : "'";
    append_word(p->j, p->out, quote, string.origin);
    size_t plain = 0;
    for (size_t at = 0; at < bytes.length;) {
        size_t start = at;
        char escape[ESCAPE_BYTES];
        if (!spell_escape(p, utf8_next(bytes, &at), quote[0], escape)) continue;
        append_string(p->j, p->out, substring(string, plain, start));
        append_word(p->j, p->out, escape, origin_at(string, start));
        plain = at;
    }
    append_string(p->j, p->out, substring(string, plain, bytes.length));
    append_word(p->j, p->out, quote, string.origin);
}

static void break_line(const printer *p, uint8_t origin)
{
    if (!p->json || p->json->indent.kind != V_STRING) return;
    append_word(p->j, p->out, "\n", origin);
    jinja_spend(p->j, (uint64_t)p->level);
    for (int i = 0; i < p->level; i++)
        append_string(p->j, p->out, p->json->indent);
}

static void print(printer *p, value v);

static void print_entry(printer *p, value pair, uint8_t origin)
{
    value key = item_at(pair, 0);
    bool needs_quotes = p->json && key.kind != V_STRING;
    if (needs_quotes && key.kind > V_STRING) wrong_kind(p->j, key, "a JSON key");
    append_word(p->j, p->out, needs_quotes ? "\"" : "", origin);
    print(p, key);
    append_word(p->j, p->out, needs_quotes ? "\"" : "", origin);
    if (p->json)
        append_string(p->j, p->out, p->json->colon);
    else
        append_word(p->j, p->out, ": ", origin);
    print(p, item_at(pair, 1));
}

static value entries_in_order(const printer *p, const dict *d)
{
    value pairs = dict_view(p->j, d, DICT_ITEMS);
    if (!p->json || !p->json->sort_keys) return pairs;
    value keyed = make_list(p->j, V_LIST);
    for (size_t i = 0; i < pairs.length; i++)
        list_add(p->j, &keyed, make_pair(p->j, d->entries[i].key, item_at(pairs, i)));
    return sort_by_key(p->j, keyed, false);
}

static void print_container(printer *p, value v)
{
    bool tuple = v.kind == V_TUPLE && !p->json;
    const char *brackets = v.kind == V_DICT ? "{}" : tuple ? "()" : "[]";
    value items = v.kind == V_DICT ? entries_in_order(p, v.dict) : v;
    append_code(p->j, p->out, brackets[0], v.origin);
    p->level++;
    for (size_t i = 0; i < items.length; i++) {
        if (i > 0 && p->json) append_string(p->j, p->out, p->json->comma);
        if (i > 0 && !p->json) append_word(p->j, p->out, ", ", v.origin);
        break_line(p, v.origin);
        if (v.kind == V_DICT)
            print_entry(p, item_at(items, i), v.origin);
        else
            print(p, item_at(items, i));
    }
    p->level--;
    if (items.length > 0) break_line(p, v.origin);
    if (tuple && items.length == 1) append_word(p->j, p->out, ",", v.origin);
    append_code(p->j, p->out, brackets[1], v.origin);
}

static void print(printer *p, value v)
{
    jinja_enter(p->j);
    if (v.kind == V_NONE || is_number(v))
        print_scalar(p, v);
    else if (v.kind == V_BIG_INT)
        append_bytes(p->j, p->out, bytes_of(v), v.origin);
    else if (v.kind == V_STRING)
        print_string(p, v);
    else if (v.kind == V_LIST || v.kind == V_TUPLE || v.kind == V_DICT)
        print_container(p, v);
    else if (p->json)
        wrong_kind(p->j, v, "tojson");
    else if (v.kind == V_UNDEFINED)
        append_word(p->j, p->out, "Undefined", v.origin);
    else
        jinja_refuse(p->j, "printing %s is not supported", kind_name(v));
    jinja_leave(p->j);
}

void append_value(jinja *j, value *builder, value v)
{
    if (v.kind == V_STRING)
        append_string(j, builder, v);
    else if (v.kind != V_UNDEFINED)
        print(&(printer){.j = j, .out = builder}, v);
}

value to_json(jinja *j, value v, const json_style *style)
{
    value out = make_builder(j);
    print(&(printer){.j = j, .out = &out, .json = style}, v);
    return out;
}

value to_repr(jinja *j, value v)
{
    return to_json(j, v, NULL);
}

value to_string(jinja *j, value v)
{
    if (v.kind == V_STRING) return v;
    return v.kind == V_UNDEFINED ? make_builder(j) : to_repr(j, v);
}
