/* What attention and pick do besides multiplying. */
#include "level.h"

#include <math.h>

void AT_LEVEL(widen_keys)(float *out, const int8_t *codes, const float *scales, size_t depth)
{
    for (size_t k = 0; k < depth; k++)
        UNROLLED_FOR (size_t r = 0; r < TILE_ROWS; r += LANES)
            vf_store(out + k * TILE_ROWS + r,
                     vf_from_bytes(codes + k * TILE_ROWS + r) * vf_load(scales + k / 32 * TILE_ROWS + r));
}

void AT_LEVEL(widen_values)(float *out, const int8_t *codes, const float *scales, size_t depth)
{
    for (size_t k = 0; k < depth; k++)
        UNROLLED_FOR (size_t r = 0; r < TILE_ROWS; r += LANES)
            vf_store(out + k * TILE_ROWS + r, vf_from_bytes(codes + k * TILE_ROWS + r) * scales[k]);
}

float AT_LEVEL(exponentiate)(float *scores, size_t count, float *largest)
{
    vf peak = vf_all(-INFINITY), sum = vf_all(0);
    for (size_t i = 0; i < count; i += LANES)
        peak = vf_max(vf_load(scores + i), peak);
    float shift = *largest = vf_largest(peak);
    for (size_t i = 0; i < count; i += LANES) {
        vf weight = vf_exp_negative(vf_load(scores + i) - shift);
        vf_store(scores + i, weight);
        sum += weight;
    }
    return vf_total(sum);
}

static void offer(best_logits *best, float logit, uint32_t column)
{
    if (isnan(logit)) logit = -INFINITY;
    if (best->found == best->count && logit <= best->logits[best->count - 1]) return;
    uint32_t at = best->found < best->count ? best->found++ : best->count - 1;
    for (; at && best->logits[at - 1] < logit; at--) {
        best->logits[at] = best->logits[at - 1];
        best->columns[at] = best->columns[at - 1];
    }
    best->logits[at] = logit;
    best->columns[at] = (int32_t)column;
}

INLINE bool may_hold_better(const best_logits *best, const float *logits, uint32_t count)
{
    vf peak = vf_all(-INFINITY);
    UNROLLED_FOR (uint32_t i = 0; i < count; i += LANES)
        peak = vf_max(vf_load(logits + i), peak);
    return best->found < best->count || vf_largest(peak) > best->logits[best->count - 1];
}

void AT_LEVEL(pick)(best_logits *best, const float *logits, uint32_t count)
{
    enum { RUN = 64 };
    uint32_t at = 0;
    for (; at + RUN <= count; at += RUN) {
        if (!may_hold_better(best, logits + at, RUN)) continue;
        for (uint32_t vector = at; vector < at + RUN; vector += LANES)
            if (may_hold_better(best, logits + vector, LANES))
                for (uint32_t i = vector; i < vector + LANES; i++)
                    offer(best, logits[i], i);
    }
    for (; at < count; at++)
        offer(best, logits[at], at);
}
