/* Bytes that grow, up to a limit. */
#ifndef SPRIG_CLI_BUFFER_H
#define SPRIG_CLI_BUFFER_H

#include <sprig/base.h>

enum { BUFFER_LIMIT = 64 << 20 };

/* Starts zeroed. Once anything has been appended, `data` also ends in NUL. */
typedef struct buffer {
    char *data;
    size_t length, capacity;
} buffer;

/* False past BUFFER_LIMIT, or when out of memory. */
bool buffer_append(buffer *to, const char *data, size_t length);
/* Never NULL, and ends in NUL. */
sprig_string buffer_view(const buffer *from);
void buffer_free(buffer *from);

#endif
