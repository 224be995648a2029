/* A call's arguments, which a token limit may have cut short: after a member, or inside a string. */
#ifndef SPRIG_SERVER_CALL_ARGUMENTS_H
#define SPRIG_SERVER_CALL_ARGUMENTS_H

#include "fields.h"

/* The object is the caller's. NULL if no ending makes the text one. */
json_t *call_arguments_parse(failure *f, sprig_string text);
/* Only the members whose values are whole. */
json_t *call_arguments_finished(failure *f, sprig_string text);

#endif
