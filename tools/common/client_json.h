/* JSON as clients write it, which Jansson alone would refuse for two things.
 *
 * An integer past 64 bits becomes a stand-in: an object that holds its digits, and is written out as them again.
 * Half of a surrogate pair, which is left where JavaScript cuts a string short, becomes U+FFFD. */
#ifndef SPRIG_CLI_CLIENT_JSON_H
#define SPRIG_CLI_CLIENT_JSON_H

#include "buffer.h"

#include <jansson.h>

/* As json_loadb. `text` ends in NUL. */
json_t *client_json_load(sprig_string text, size_t flags, json_error_t *problem);
/* Appends compact JSON. False if there is no room. */
bool client_json_append(buffer *to, const json_t *value);

/* A stand-in counts as a number, and as no object. NaN for anything but a number. */
double client_json_number(const json_t *value);
bool client_json_is_object(const json_t *value);

#endif
