/* What each op reads and writes, and what makes one well formed. Backends rely on these checks. */
#ifndef SPRIG_CORE_OP_RULES_H
#define SPRIG_CORE_OP_RULES_H

#include "model/graph.h"

/* Unused places are 0. */
typedef struct op_values {
    sprig_value_id reads[4], writes[4];
} op_values;

op_values op_list_values(const sprig_op *op);
/* For an op whose values all exist. `cache` may be NULL. */
bool op_is_well_formed(const sprig_graph *g, const sprig_op *op, const sprig_cache_shape *cache);

#endif
