/* A call's values are written without quotes, so only the tool's schema can say what type each has. */
#ifndef SPRIG_TEXT_TOOL_CALLS_TYPES_H
#define SPRIG_TEXT_TOOL_CALLS_TYPES_H

#include <jansson.h>
#include <sprig/base.h>

enum { MOST_PARTS = 128 };

/* The parts of a tool's schema that one call's arguments must satisfy together. */
typedef struct branch {
    json_t *root; /* May be NULL. */
    json_t *parts[MOST_PARTS];
    size_t count;
} branch;

static inline sprig_string text_of(const json_t *string)
{
    return (sprig_string){json_string_value(string), json_string_length(string)};
}

/* Whether one of the parts has it among its `properties`. */
bool parameter_is_named(const branch *b, sprig_string key);
/* Whether it can be nothing else, like one that the schema does not mention. */
bool parameter_is_string(const branch *b, sprig_string key);
/* `text` as JSON, if it reads as a value other than a string that the parameter can take. Otherwise data is NULL.
 * `steps` gets how much of the schema that took, and may be NULL. */
sprig_string spell_typed_value(const branch *b, sprig_string key, sprig_string text, size_t *steps);

#endif
