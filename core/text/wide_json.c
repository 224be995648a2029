#include "wide_json.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_WIDE_DIGITS = 19 };

static bool is_wide_integer(const char *number, const char *end)
{
    char *read = NULL;
    errno = 0;
    (void)strtoll(number, &read, 10);
    return errno == ERANGE && read == end;
}

/* Copies the text with each wide integer made a finite real, and gives the new length. */
static size_t widen(sprig_string text, char *out)
{
    char *end = out;
    bool quoted = false;
    for (size_t at = 0; at < text.length;) {
        char *number = end;
        while (!quoted && at < text.length && text.data[at] && strchr("+-.0123456789Ee", text.data[at]))
            *end++ = text.data[at++];
        *end = '\0';
        if (end > number) {
            if (!is_wide_integer(number, end)) continue;
            end = isinf(strtod(number, NULL)) ? stpcpy(number + (*number == '-'), "1e308") : stpcpy(end, ".0");
            continue;
        }
        char byte = *end++ = text.data[at++];
        if (byte == '"') quoted = !quoted;
        if (byte == '\\' && at < text.length) *end++ = text.data[at++];
    }
    return (size_t)(end - out);
}

json_t *wide_json_load(sprig_string text, size_t flags, json_error_t *problem)
{
    json_error_t unused;
    if (!problem) problem = &unused;
    json_t *value = json_loadb(text.data ? text.data : "", text.length, flags, problem);
    if (value || !text.data || json_error_code(problem) != json_error_numeric_overflow) return value;
    char *widened = malloc(text.length + text.length / FEWEST_WIDE_DIGITS * 2 + 1);
    if (widened) value = json_loadb(widened, widen(text, widened), flags, problem);
    free(widened);
    return value;
}
