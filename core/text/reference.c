#include "reference.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static void decode_percents(char *text)
{
    char *to = text;
    for (; *text; text++) {
        bool escape = text[0] == '%' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]);
        long byte = escape ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : 0;
        *to++ = (char)(byte ? byte : *text);
        if (byte) text += 2;
    }
    *to = 0;
}

/* One step of a JSON pointer, which is unescaped in place. */
static json_t *child_of(const json_t *parent, char *name)
{
    char *to = name;
    for (const char *from = name; *from; from++) {
        bool escape = from[0] == '~' && (from[1] == '0' || from[1] == '1');
        *to++ = (char)(!escape ? *from : *++from == '0' ? '~' : '/');
    }
    *to = 0;
    if (!json_is_array(parent)) return json_object_get(parent, name);
    return *name && !name[strspn(name, "0123456789")] ? json_array_get(parent, strtoul(name, NULL, 10)) : NULL;
}

json_t *reference_resolve(const json_t *root, const char *reference)
{
    size_t length = strnlen(reference, MAX_REFERENCE_BYTES + 1);
    if (length > MAX_REFERENCE_BYTES || reference[0] != '#' || (reference[1] && reference[1] != '/')) return NULL;
    char pointer[MAX_REFERENCE_BYTES];
    memcpy(pointer, reference + 1, length);
    decode_percents(pointer);
    json_t *target = (json_t *)root;
    for (char *rest = *pointer ? pointer + 1 : NULL; rest && target;)
        target = child_of(target, strsep(&rest, "/"));
    return target;
}
