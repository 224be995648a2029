/* JSON files as people write them. */
#ifndef SPRIG_CLI_TYPED_JSON_H
#define SPRIG_CLI_TYPED_JSON_H

#include "input.h"

#include <jansson.h>

/* Turns comments, a comma before a closing bracket, no-break spaces and a Markdown fence into spaces, outside strings.
 * Every line keeps its number. */
void typed_json_tidy(buffer *text);
/* The template's variables, from a --messages file. The caller releases *out, even after a failure. */
sprig_status typed_json_messages(input *in, json_t **out, sprig_error *err);

#endif
