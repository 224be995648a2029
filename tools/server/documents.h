/* Anthropic's content blocks that hold text under another type, as parts that any message may have. */
#ifndef SPRIG_SERVER_DOCUMENTS_H
#define SPRIG_SERVER_DOCUMENTS_H

#include "fields.h"

/* Adds `content`, which is a string, an array of blocks or NULL, to `parts`. Text documents and search results become
 * text, with a blank line between them and their neighbours. One also follows any parts that were there before. */
void documents_unfold(failure *f, json_t *parts, json_t *content);

#endif
