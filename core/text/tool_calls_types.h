/* A call's values are written without quotes, so only the tool's schema can say what type each has. */
#ifndef SPRIG_TEXT_TOOL_CALLS_TYPES_H
#define SPRIG_TEXT_TOOL_CALLS_TYPES_H

#include <jansson.h>
#include <sprig/base.h>

/* A set of bits 1 << json_type. */
typedef unsigned value_types;

enum { ONLY_STRING = 1 << JSON_STRING };

/* A parameter that the schema does not mention is a string. `parameters` may be NULL. */
value_types parameter_types(const json_t *parameters, sprig_string key);
/* `text` as JSON of one of `types` other than string. Its data is NULL if it is none of them. */
sprig_string spell_typed_value(sprig_string text, value_types types);

#endif
