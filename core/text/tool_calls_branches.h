/* Where a tool's arguments as a whole have an anyOf or a oneOf, a value's type depends on the branch that is meant. */
#ifndef SPRIG_TEXT_TOOL_CALLS_BRANCHES_H
#define SPRIG_TEXT_TOOL_CALLS_BRANCHES_H

#include "tool_calls_types.h"

/* Gives the parts that always apply, and returns whether there are no others. `parameters` may be NULL. */
bool find_only_branch(json_t *parameters, branch *out);
/* Extends what find_only_branch gave to the first branch that the arguments satisfy, or else the one that most of them
 * do. `texts` has each value as it was written. False when out of memory. */
bool choose_branch(branch *b, json_t *texts);

#endif
