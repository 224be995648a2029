/* JSON into values. Jansson decodes escapes and floats, but not whole documents: it refuses integers past 64 bits,
 * which tool schemas do hold, and its tree would be a second copy outside the memory budget. */
#include "value.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>

enum { MAX_JSON_DEPTH = 128 };

typedef struct reader {
    jinja *j;
    sprig_string source;
    value whole; /* Strings with no escapes are parts of this. */
    size_t at;
} reader;

static _Noreturn void reject(const reader *r, const char *cause)
{
    jinja_fail(r->j, "not valid JSON at byte %zu: %s", r->at, r->at < r->source.length ? cause : "it ends too soon");
}

static int peek(reader *r)
{
    for (; r->at < r->source.length; r->at++) {
        char c = r->source.data[r->at];
        if (c != ' ' && c != '\t' && c != '\r' && c != '\n') return (uint8_t)c;
    }
    return -1;
}

static bool take(reader *r, const char *word)
{
    size_t length = strlen(word);
    if (peek(r) < 0 || r->source.length - r->at < length || memcmp(r->source.data + r->at, word, length) != 0)
        return false;
    r->at += length;
    return true;
}

static value read_integer(jinja *j, sprig_string digits)
{
    char spelt[24] = {0};
    if (digits.length < sizeof spelt) {
        memcpy(spelt, digits.data, digits.length);
        errno = 0;
        int64_t integer = strtoll(spelt, NULL, 10);
        if (errno == 0) return make_int(integer);
    }
    value big = make_string(j, digits, ORIGIN_TEMPLATE);
    big.kind = V_BIG_INT;
    return big;
}

value read_number(jinja *j, sprig_string digits)
{
    jinja_spend(j, digits.length);
    size_t first = digits.length > 0 && digits.data[0] == '-', end = first;
    while (end < digits.length && digits.data[end] >= '0' && digits.data[end] <= '9')
        end++;
    if (end == first || (digits.data[first] == '0' && end > first + 1)) return UNDEFINED;
    if (end == digits.length) return read_integer(j, digits);
    json_t *parsed = json_loadb(digits.data, digits.length, JSON_DECODE_ANY, NULL);
    value number = json_is_real(parsed) ? make_float(json_real_value(parsed)) : UNDEFINED;
    json_decref(parsed);
    return number;
}

static value read_string(reader *r)
{
    if (peek(r) != '"') reject(r, "expected a string");
    size_t start = r->at++;
    bool escaped = false;
    for (; r->at < r->source.length && r->source.data[r->at] != '"'; r->at++) {
        if ((uint8_t)r->source.data[r->at] < ' ') reject(r, "a control character in a string");
        if (r->source.data[r->at] != '\\') continue;
        escaped = true;
        r->at++;
    }
    if (r->at >= r->source.length) reject(r, "");
    size_t length = ++r->at - start;
    if (!escaped) return substring(r->whole, start + 1, r->at - 1);

    char *bytes = jinja_alloc(r->j, length);
    json_t *parsed = json_loadb(r->source.data + start, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    if (!parsed) {
        r->at = start;
        reject(r, "a string has a bad escape or half a surrogate pair");
    }
    length = json_string_length(parsed);
    memcpy(bytes, json_string_value(parsed), length);
    json_decref(parsed);
    return make_string(r->j, (sprig_string){bytes, length}, ORIGIN_OUTSIDE);
}

static value read_value(reader *r, int depth);

static value read_container(reader *r, bool object, int depth)
{
    if (depth == MAX_JSON_DEPTH) jinja_fail(r->j, "the JSON is nested more than %d deep", MAX_JSON_DEPTH);
    value container = object ? make_dict(r->j, V_DICT) : make_list(r->j, V_LIST);
    const char *closer = object ? "}" : "]";
    if (take(r, closer)) return container;
    do {
        if (object) {
            value key = read_string(r);
            if (!take(r, ":")) reject(r, "expected a colon");
            dict_set(r->j, container.dict, key, read_value(r, depth + 1));
        } else {
            list_add(r->j, &container, read_value(r, depth + 1));
        }
    } while (take(r, ","));
    if (!take(r, closer)) reject(r, "expected a comma or a closing bracket");
    return container;
}

static value read_any(reader *r, int depth)
{
    if (peek(r) == '"') return read_string(r);
    if (take(r, "{")) return read_container(r, true, depth);
    if (take(r, "[")) return read_container(r, false, depth);
    if (take(r, "true")) return make_bool(true);
    if (take(r, "false")) return make_bool(false);
    if (take(r, "null")) return NONE;
    size_t end = r->at;
    while (end < r->source.length && r->source.data[end] && strchr("+-.0123456789Ee", r->source.data[end]))
        end++;
    value number = read_number(r->j, string_part(r->source, r->at, end));
    if (number.kind == V_UNDEFINED) reject(r, end > r->at ? "a bad number" : "expected a value");
    r->at = end;
    return number;
}

static value read_value(reader *r, int depth)
{
    value v = read_any(r, depth);
    v.origin = ORIGIN_OUTSIDE;
    return v;
}

value read_json(jinja *j, sprig_string source)
{
    reader r = {j, source, make_string(j, source, ORIGIN_OUTSIDE), utf8_valid_length(source)};
    if (r.at != source.length) reject(&r, "not UTF-8");
    r.at = 0;
    take(&r, "\xef\xbb\xbf");
    value v = read_value(&r, 0);
    if (peek(&r) >= 0) reject(&r, "text after the end");
    return v;
}
