/* OpenAI's /v1/responses. Its notes hold `items`, the whole conversation so far, and `tools`, which says for each
 * function that the model sees how the client declared it. A stored record holds `items` and `response`. */
#ifndef SPRIG_SERVER_RESPONSES_H
#define SPRIG_SERVER_RESPONSES_H

#include "exchange.h"

void responses_read(exchange *x);

#endif
