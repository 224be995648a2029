/* Rotary positions, plain or stretched by YaRN. */
#ifndef SPRIG_CORE_ROTARY_H
#define SPRIG_CORE_ROTARY_H

#include "model/graph.h"

const float *rotary_frequencies(sprig_graph *g, const sprig_shape *s);
/* The gains of a query's or a key's norm, which also carry YaRN's growth of the rotary values. */
const float *rotary_gains(sprig_graph *g, const sprig_shape *s, const float *learnt);

#endif
