/* A JSON schema's `$ref`, which the grammar and the reader of tool calls must take to mean the same. */
#ifndef SPRIG_TEXT_REFERENCE_H
#define SPRIG_TEXT_REFERENCE_H

#include <jansson.h>

enum { MAX_REFERENCE_BYTES = 4096 };

/* What `#`, or `#` and a JSON pointer, names in `root`. NULL if there is nothing, and for any other or longer text. */
json_t *reference_resolve(const json_t *root, const char *reference);

#endif
