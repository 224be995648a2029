/* JSON that may hold integers past 64 bits, as schemas do. Jansson alone refuses those. */
#ifndef SPRIG_TEXT_WIDE_JSON_H
#define SPRIG_TEXT_WIDE_JSON_H

#include <jansson.h>
#include <sprig/base.h>

/* As json_loadb, but rounds such integers to reals. All others stay exact. `problem` may be NULL. */
json_t *wide_json_load(sprig_string text, size_t flags, json_error_t *problem);

#endif
