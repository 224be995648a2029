/* The delta rule's state update. A state's columns never meet, so a strip of them goes through every token while it
 * is in the first-level cache. */
#include "level.h"

enum { VECTORS = 4, STRIP = VECTORS * LANES };

/* One token's update, which also reads the new state with the next token's key. A head's state is an array of
 * strips, each `width` rows of STRIP columns. */
INLINE void update(float *to, const float *from, uint32_t width, delta_step *step, const float *next_key, size_t column,
                   vf recalled[VECTORS], bool fetches)
{
    vf decay = vf_all(step->decay), change[VECTORS], out[VECTORS];
    UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
        change[v] = (vf_load(step->value + column + v * LANES) - recalled[v] * decay) * step->beta;
        out[v] = recalled[v] = vf_all(0);
    }
    for (size_t i = 0; i < width; i++) {
        vf key = vf_all(step->key[i]), query = vf_all(step->query[i]), next = vf_all(next_key[i]);
        UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
            /* The next strip is on its way while this one is being worked on. */
            if (fetches && v % TILE_VECTORS == 0) __builtin_prefetch(from + (width + i) * STRIP + v * LANES, 0, 2);
            vf state = vf_fma(key, change[v], vf_load(from + i * STRIP + v * LANES) * decay);
            vf_store(to + i * STRIP + v * LANES, state);
            out[v] = vf_fma(state, query, out[v]);
            recalled[v] = vf_fma(state, next, recalled[v]);
        }
    }
    UNROLLED_FOR (int v = 0; v < VECTORS; v++)
        vf_store(step->out + column + v * LANES, out[v]);
}

void AT_LEVEL(recur)(float *to, const float *from, uint32_t width, delta_step *steps, uint32_t count)
{
    for (size_t column = 0; column < width; column += STRIP, to += width * STRIP, from += width * STRIP) {
        vf recalled[VECTORS] = {{0}};
        for (size_t i = 0; i < width; i++)
            UNROLLED_FOR (int v = 0; v < VECTORS; v++)
                recalled[v] = vf_fma(vf_load(from + i * STRIP + v * LANES), vf_all(steps->key[i]), recalled[v]);
        update(to, from, width, steps, steps[count > 1].key, column, recalled, true);
        for (uint32_t t = 1; t < count; t++)
            update(to, to, width, &steps[t], steps[t + 1 < count ? t + 1 : t].key, column, recalled, false);
    }
}
