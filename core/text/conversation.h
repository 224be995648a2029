/* A conversation's JSON as a template's variables. */
#ifndef SPRIG_TEXT_CONVERSATION_H
#define SPRIG_TEXT_CONVERSATION_H

#include "tokenizer.h"

#include "jinja/value.h"

/* Borrows the JSON. */
dict *conversation_read(jinja *j, const sprig_tokenizer *tokenizer, sprig_string json);
/* Adds a made-up reply and the kind of message that is likely to follow it. */
void conversation_continue(jinja *j, dict *variables);

#endif
