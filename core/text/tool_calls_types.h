/* A call's values are written without quotes, so only the tool's schema can say what type each has. */
#ifndef SPRIG_TEXT_TOOL_CALLS_TYPES_H
#define SPRIG_TEXT_TOOL_CALLS_TYPES_H

#include <jansson.h>
#include <sprig/base.h>

/* Whether it can be nothing else, like one that the schema does not mention. `parameters` may be NULL. */
bool parameter_is_string(const json_t *parameters, sprig_string key);
/* `text` as JSON, if it reads as a value other than a string that the parameter can take. Otherwise data is NULL. */
sprig_string spell_typed_value(const json_t *parameters, sprig_string key, sprig_string text);

#endif
