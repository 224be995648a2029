/* What attention and pick do besides multiplying. */
#include "level.h"

#include <math.h>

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

/* The largest logit of each of STREAMS runs that start `apart` from one another. NaN counts as the least. */
INLINE void find_peaks(float *peaks, const float *logits, size_t length, size_t apart)
{
    vf peak[STREAMS];
    UNROLLED_FOR (int s = 0; s < STREAMS; s++)
        peak[s] = vf_all(-INFINITY);
    for (size_t i = 0; i < length; i += LANES)
        UNROLLED_FOR (size_t s = 0; s < STREAMS; s++)
            peak[s] = vf_max(vf_load(logits + s * apart + i), peak[s]);
    UNROLLED_FOR (size_t s = 0; s < STREAMS; s++)
        peaks[s * (apart / length)] = vf_largest(peak[s]);
}

/* The highest value that `wanted` of the peaks reach, found a bit at a time; -infinity if they are too few. */
static float bar_for(const float *peaks, size_t count, uint32_t wanted)
{
    float bar = -INFINITY;
    for (uint32_t rank = 0, bit = 1U << 31; bit; bit >>= 1) {
        uint32_t tried = rank | bit, bits = tried >> 31 ? tried << 1 >> 1 : ~tried;
        vf level = (vf)vi_all((int32_t)bits);
        vi reached = vi_all(0);
        for (size_t i = 0; i < count; i += LANES)
            reached -= vf_load(peaks + i) >= level;
        if (vf_total(vf_from_ints(reached)) >= (float)wanted) rank = tried, bar = level[0];
    }
    return bar;
}

/* Keeping the best in order is slow, so the peaks of runs first set a bar that hardly any other logit clears. */
void AT_LEVEL(pick)(best_logits *best, const float *logits, uint32_t count)
{
    enum { MOST_RUNS = 1024, RUN_STEP = 32 };
    const uint32_t run = (count / (MOST_RUNS * RUN_STEP) + 1) * RUN_STEP, runs = count / run / STREAMS * STREAMS;
    float peaks[MOST_RUNS + LANES];
    for (size_t i = 0; i < runs / STREAMS; i++)
        find_peaks(peaks + i, logits + i * run, run, (size_t)runs / STREAMS * run);
    vf_store(peaks + runs, vf_all(-INFINITY));
    const float bar = bar_for(peaks, runs, best->count);
    for (uint32_t i = 0; i < runs; i++) {
        for (uint32_t at = i * run; peaks[i] >= bar && at < (i + 1) * run; at += LANES) {
            if (vf_largest(vf_max(vf_load(logits + at), vf_all(-INFINITY))) < bar) continue;
            for (uint32_t column = at; column < at + LANES; column++)
                if (!(logits[column] < bar)) offer(best, logits[column], column);
        }
    }
    for (uint32_t column = runs * run; column < count; column++)
        offer(best, logits[column], column);
}
