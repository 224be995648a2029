/* The grammar that a request's format, strict tools and tool choice add up to. */
#ifndef SPRIG_SERVER_CONSTRAINT_H
#define SPRIG_SERVER_CONSTRAINT_H

#include "request.h"

#include <sprig/grammar.h>

/* NULL if the reply is free, and after a failure. */
sprig_grammar *constraint_compile(failure *f, const request *r);

#endif
