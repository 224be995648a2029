#include "model/rotary.h"

#include <math.h>

/* Which pair turns this often within the context that the model first learnt. */
static double pair_that_turns(const sprig_shape *s, double turns)
{
    return s->rotary_width / 2.0 * log(s->yarn_context / (2 * M_PI * turns)) / log(s->rope_base);
}

static double yarn_slowing(const sprig_shape *s, uint32_t pair)
{
    if (!s->yarn_factor) return 1;
    double fast = fmax(floor(pair_that_turns(s, 32)), 0), slow = fmin(ceil(pair_that_turns(s, 1)), s->rotary_width - 1);
    double share = fmin(fmax((pair - fast) / fmax(slow - fast, 1), 0), 1);
    return 1 - share + share / s->yarn_factor;
}

const float *rotary_frequencies(sprig_graph *g, const sprig_shape *s)
{
    float *frequencies = graph_allocate(g, s->rotary_width / 2 * sizeof *frequencies);
    for (uint32_t i = 0; frequencies && i < s->rotary_width / 2; i++)
        frequencies[i] = (float)(pow(s->rope_base, -2.0 * i / s->rotary_width) * yarn_slowing(s, i));
    return frequencies;
}

const float *rotary_gains(sprig_graph *g, const sprig_shape *s, const float *learnt)
{
    if (!learnt || !s->yarn_factor) return learnt;
    float *gains = graph_allocate(g, s->head_width * sizeof *gains), growth = 1 + logf(s->yarn_factor) / 10;
    for (uint32_t i = 0; gains && i < s->head_width; i++)
        gains[i] = i < s->rotary_width ? learnt[i] * growth : learnt[i];
    return gains;
}
