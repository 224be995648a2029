#include "client_json.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* U+FFFF, which Unicode keeps for a program's own use. */
#define DIGITS_KEY "\xef\xbf\xbf"
static const char opener[] = "{\"" DIGITS_KEY "\":\"", closer[] = "\"}";

/* Stand-ins take far more memory than their text, so they have a limit. */
enum { MOST_STAND_INS = 1 << 16, OPENER = sizeof opener - 1, CLOSER = sizeof closer - 1, ESCAPE = 6 };

static size_t number_length(const char *text)
{
    return strspn(text, "0123456789.eE+-");
}

static bool is_wide_integer(const char *number, size_t length)
{
    char *end = NULL;
    errno = 0;
    (void)strtoll(number, &end, 10);
    return errno == ERANGE && end == number + length && !strchr("0+", number[*number == '-']);
}

/* `kinds` are the digits that may follow the D. */
static bool is_surrogate(const char *escape, const char *kinds)
{
    if (strncmp(escape, "\\u", 2) != 0 || strncasecmp(escape + 2, "d", 1) != 0) return false;
    return escape[3] && strchr(kinds, escape[3]) && isxdigit((uint8_t)escape[4]) && isxdigit((uint8_t)escape[5]);
}

typedef struct mender {
    sprig_string text;
    size_t copied, stand_ins;
    buffer out;
    bool full;
} mender;

/* Copies the text up to `at`, and writes `with` in place of the next `length` bytes. */
static void replace(mender *m, size_t at, size_t length, const char *with)
{
    m->full |= !buffer_append(&m->out, m->text.data + m->copied, at - m->copied) ||
               !buffer_append(&m->out, with, strlen(with));
    m->copied = at + length;
}

/* Both take the place where the value starts, and give the one after it. */
static size_t mend_string(mender *m, size_t at)
{
    static const char high[] = "89abAB", low[] = "cdefCDEF";
    for (at++; at < m->text.length && m->text.data[at] != '"'; at++) {
        const char *escape = m->text.data + at;
        if (*escape != '\\') continue;
        if (is_surrogate(escape, high) && is_surrogate(escape + ESCAPE, low))
            at += ESCAPE;
        else if (is_surrogate(escape, high) || is_surrogate(escape, low))
            replace(m, at, ESCAPE, "\\ufffd");
        at++;
    }
    return at + 1;
}

static size_t mend_number(mender *m, size_t at)
{
    size_t length = number_length(m->text.data + at);
    if (is_wide_integer(m->text.data + at, length) && m->stand_ins++ < MOST_STAND_INS) {
        replace(m, at, 0, opener);
        replace(m, at + length, 0, closer);
    }
    return at + length;
}

/* Makes an error in the mended text fit the client's. */
static void restate(json_error_t *problem, const char *mended)
{
    int position = problem->position, added = 0;
    char *quotation = strstr(problem->text, " near '{'");
    if (quotation && position && strncmp(mended + position - 1, opener, OPENER) == 0) *quotation = '\0';
    for (const char *at = mended; (at = memmem(at, (size_t)(mended + position - at), opener, OPENER)); at += OPENER)
        added += OPENER + CLOSER;
    problem->position = position > added ? position - added : 0;
}

json_t *client_json_load(sprig_string text, size_t flags, json_error_t *problem)
{
    mender m = {.text = text};
    for (size_t at = 0; at < text.length;) {
        if (text.data[at] == '"')
            at = mend_string(&m, at);
        else
            at = number_length(text.data + at) ? mend_number(&m, at) : at + 1;
    }
    if (m.copied) replace(&m, text.length, 0, "");
    bool mended = m.copied && !m.full;
    if (mended) text = buffer_view(&m.out);
    json_t *value = json_loadb(text.data, text.length, flags, problem);
    if (!value && mended) restate(problem, text.data);
    buffer_free(&m.out);
    return value;
}

/* Jansson carries on after it fails to write a key, so a failure lasts: `*to` is then NULL. */
static int append_dumped(const char *data, size_t length, void *user)
{
    buffer **to = (buffer **)user;
    if (*to && !buffer_append(*to, data, length)) *to = NULL;
    return *to ? 0 : -1;
}

bool client_json_append(buffer *to, const json_t *value)
{
    size_t start = to->length;
    if (json_dump_callback(value, append_dumped, (void *)&to, JSON_COMPACT | JSON_ENCODE_ANY) != 0) return false;
    /* A string's quotes are escaped, so no string can hold an opener. */
    char *out = strstr(to->data + start, opener);
    if (!out) return true;
    for (const char *at = out; *at;) {
        size_t length = strncmp(at, opener, OPENER) == 0 ? number_length(at + OPENER) : 0;
        if (length && is_wide_integer(at + OPENER, length) && strncmp(at + OPENER + length, closer, CLOSER) == 0) {
            out = (char *)memmove(out, at + OPENER, length) + length;
            at += OPENER + length + CLOSER;
        } else {
            *out++ = *at++;
        }
    }
    *out = '\0';
    to->length = (size_t)(out - to->data);
    return true;
}

double client_json_number(const json_t *value)
{
    if (json_is_number(value)) return json_number_value(value);
    const char *digits = json_string_value(json_object_get(value, DIGITS_KEY));
    return digits && json_object_size(value) == 1 && is_wide_integer(digits, strlen(digits)) ? strtod(digits, NULL)
                                                                                             : NAN;
}

bool client_json_is_object(const json_t *value)
{
    return json_is_object(value) && isnan(client_json_number(value));
}
