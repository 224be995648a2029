#include "shown.h"

#include <math.h>
#include <sprig/base.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

short_text format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    size_t unit = 0;
    while (value >= 999.5) {
        value /= 1000;
        unit++;
    }
    short_text out;
    (void)snprintf(out.text, sizeof out.text, "%.3g %s", value, units[unit]);
    return out;
}

short_text printable(const char *text)
{
    sprig_error clean;
    sprig_error_set(&clean, "%s", text ? text : "");
    short_text out = {{0}};
    memcpy(out.text, clean.message, sizeof out.text - 1);
    return out;
}

json_t *json_figure(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_label(const char *text)
{
    if (!text) return json_null();
    json_t *label = json_string(text);
    char *mended = label ? NULL : strdup(text);
    if (!mended) return label;
    for (char *c = mended; *c;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)c, (utf8proc_ssize_t)strnlen(c, 4), &character);
        if (length > 0)
            c += length;
        else
            *c++ = '?';
    }
    label = json_string(mended);
    free(mended);
    return label;
}

json_t *json_ids(const int32_t *ids, uint32_t count)
{
    json_t *array = json_array();
    for (uint32_t i = 0; array && i < count; i++) {
        if (json_array_append_new(array, json_integer(ids[i])) == 0) continue;
        json_decref(array);
        return NULL;
    }
    return array;
}
