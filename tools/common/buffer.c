#include "buffer.h"

#include <stdlib.h>
#include <string.h>

bool buffer_append(buffer *to, const char *data, size_t length)
{
    if (length > BUFFER_LIMIT - to->length) return false;
    if (!to->data || to->length + length >= to->capacity) {
        size_t capacity = 2 * (to->length + length) + 64;
        char *grown = realloc(to->data, capacity);
        if (!grown) return false;
        to->data = grown;
        to->capacity = capacity;
    }
    if (length) memcpy(to->data + to->length, data, length);
    to->length += length;
    to->data[to->length] = '\0';
    return true;
}

sprig_string buffer_view(const buffer *from)
{
    return (sprig_string){from->data ? from->data : "", from->length};
}

void buffer_free(buffer *from)
{
    free(from->data);
    *from = (buffer){0};
}
