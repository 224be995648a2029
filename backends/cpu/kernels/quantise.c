/* Rounding activations to int8. One group is a long chain of dependent steps, so LANES groups take each step together.
 */
#include "level.h"

#include <math.h>

/* Lane i is the largest of v[i], or else its sum. Only whole numbers are summed, so any order is exact. */
INLINE vf reduce_each(vf v[LANES], bool largest)
{
    UNROLLED_FOR (int stride = LANES / 2; stride; stride /= 2) {
        const vi upper = (vi_lane_numbers() & stride) != 0;
        UNROLLED_FOR (int i = 0; i < stride; i++) {
            const vf own = vf_select(upper, v[i + stride], v[i]);
            const vf other = vf_swap(vf_select(upper, v[i], v[i + stride]), stride);
            v[i] = largest ? vf_max(own, other) : own + other;
        }
    }
    return v[0];
}

INLINE vf find_largest(const float *x, uint32_t group, size_t groups)
{
    vf peaks[LANES];
    for (size_t g = 0; g < LANES; g++) {
        vf peak = vf_all(0);
        if (g < groups)
            UNROLLED_FOR (uint32_t i = 0; i < group; i += LANES)
                peak = vf_max(vf_abs(vf_load(x + g * group + i)), peak);
        peaks[g] = peak;
    }
    return reduce_each(peaks, true);
}

/* Returns the codes' sums in each lane. `first_sum` gets those of the first 16. */
INLINE vf round_group(int8_t *codes, const float *x, float inverse, uint32_t group, vf *first_sum)
{
    vf sum = vf_all(0);
    UNROLLED_FOR (size_t i = 0; i < group; i += LANES) {
        if (i == 16) *first_sum = sum;
        const vf shifted = vf_load(x + i) * inverse + ROUNDER;
        vi_store_bytes(codes + i, (vi)((vu)shifted << 24) >> 24);
        sum += shifted - ROUNDER;
    }
    return sum;
}

INLINE void quantise_groups(int8_t *codes, group_facts *facts, const float *x, uint32_t group, size_t groups)
{
    const vf largest = find_largest(x, group, groups);
    float inverses[LANES];
    vf_store(inverses, vf_select(largest < 1e-30F, vf_all(0), 127 / vf_max(largest, vf_all(1e-30F))));
    vf sums[LANES], first_sums[LANES];
    for (size_t g = 0; g < LANES; g++) {
        vf sum = vf_all(0), first_sum = sum;
        if (g < groups) sum = round_group(codes + g * group, x + g * group, inverses[g], group, &first_sum);
        sums[g] = sum, first_sums[g] = first_sum;
    }
    const vf totals = reduce_each(sums, false), first_totals = group == 32 ? reduce_each(first_sums, false) : vf_all(0);
    const vf scales = largest / 127;
    for (size_t g = 0; g < groups; g++) {
        /* NaN has no code, so it is passed on in the scale. */
        const bool summed = !isnan(totals[g]);
        const float scale = summed ? scales[g] : totals[g];
        facts[g] = (group_facts){scale, scale * totals[g], summed ? -(int32_t)totals[g] : 0,
                                 summed ? -(int32_t)first_totals[g] : 0};
    }
}

void AT_LEVEL(quantise)(int8_t *codes, group_facts *facts, const float *x, uint32_t group, size_t count)
{
    /* As a rule, other cores still hold these lines from the last matmul. */
    for (size_t at = 0; at < count; at += UNIT_BYTES)
        __builtin_prefetch(codes + at, 1);
    for (size_t g = 0; g < count / group; g += UNIT_BYTES / sizeof *facts)
        __builtin_prefetch(facts + g, 1);

    for (size_t at = 0, left = count / group, groups; left; at += groups * group, facts += groups, left -= groups) {
        groups = left < LANES ? left : LANES;
        if (group == 128)
            quantise_groups(codes + at, facts, x + at, 128, groups);
        else if (group == 64)
            quantise_groups(codes + at, facts, x + at, 64, groups);
        else
            quantise_groups(codes + at, facts, x + at, 32, groups);
    }
}
