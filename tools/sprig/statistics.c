#include "statistics.h"

#include <math.h>

static bool is_present(double sample)
{
    return sample > 0 && isfinite(sample);
}

spread spread_of(const double *samples, uint32_t count)
{
    double sorted[MOST_SAMPLES];
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count && kept < MOST_SAMPLES; i++) {
        if (!is_present(samples[i])) continue;
        uint32_t at = kept++;
        for (; at && sorted[at - 1] > samples[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = samples[i];
    }
    if (!kept) return (spread){NAN, NAN, NAN};
    return (spread){(sorted[(kept - 1) / 2] + sorted[kept / 2]) / 2, sorted[0], sorted[kept - 1]};
}

/* P(|T| < sqrt(degrees) * tan(angle)), which is a finite series for whole degrees. */
static double student_mass(double angle, uint32_t degrees)
{
    bool odd = degrees % 2;
    double cosine = cos(angle), term = odd ? cosine : 1, sum = 0;
    for (uint32_t power = odd; power + 2 <= degrees; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double student_bound(double confidence, uint32_t degrees)
{
    double low = 0, high = M_PI_2;
    for (int i = 0; i < 60; i++) {
        double middle = (low + high) / 2;
        *(student_mass(middle, degrees) < confidence ? &low : &high) = middle;
    }
    return sqrt(degrees) * tan(low);
}

ratio paired_ratio(const double *a, const double *b, uint32_t count)
{
    uint32_t pairs = 0;
    double mean = 0, squares = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!is_present(a[i]) || !is_present(b[i])) continue;
        double sample = log(b[i] / a[i]), step = sample - mean;
        mean += step / ++pairs;
        squares += step * (sample - mean);
    }
    if (pairs < 2) return (ratio){pairs ? exp(mean) : NAN, NAN, NAN, false};
    double reach = student_bound(RATIO_CONFIDENCE, pairs - 1) * sqrt(squares / (pairs - 1) / pairs);
    bool clear = fabs(mean) > reach && fabs(mean) >= log1p(LEAST_DIFFERENCE);
    return (ratio){exp(mean), exp(mean - reach), exp(mean + reach), clear};
}

double log_total(const float *logits, uint32_t count)
{
    double highest = -INFINITY, sum = 0;
    for (uint32_t i = 0; i < count; i++)
        highest = logits[i] > highest ? logits[i] : highest;
    for (uint32_t i = 0; i < count; i++)
        sum += exp(logits[i] - highest);
    return highest + log(sum);
}

double logit_divergence(const float *p, const float *q, uint32_t count)
{
    double p_total = log_total(p, count), q_total = log_total(q, count), sum = 0;
    if (!isfinite(p_total) || !isfinite(q_total)) return INFINITY;
    for (uint32_t i = 0; i < count; i++) {
        double own = p[i] - p_total, chance = exp(own);
        if (chance > 0) sum += chance * (own - (q[i] - q_total));
    }
    return fmax(sum, 0);
}

double logit_distance(const float *p, const float *q, uint32_t count)
{
    double p_mean = 0, q_mean = 0, size = 0, gap = 0;
    for (uint32_t i = 0; i < count; i++) {
        p_mean += p[i] / (double)count;
        q_mean += q[i] / (double)count;
    }
    for (uint32_t i = 0; i < count; i++) {
        double own = p[i] - p_mean, difference = q[i] - q_mean - own;
        size += own * own;
        gap += difference * difference;
    }
    return isnan(gap) ? INFINITY : gap > 0 ? sqrt(gap / size) : 0;
}

double listed_divergence(const double *p, const double *q, uint32_t count)
{
    /* Log-probabilities come rounded, so a smaller remainder means nothing. */
    const double least_rest = 1e-6;
    double sum = 0, p_rest = 1, q_rest = 1;
    for (uint32_t i = 0; i < count; i++) {
        sum += exp(p[i]) * (p[i] - q[i]);
        p_rest -= exp(p[i]);
        q_rest -= exp(q[i]);
    }
    p_rest = fmax(p_rest, least_rest);
    return fmax(sum + p_rest * log(p_rest / fmax(q_rest, least_rest)), 0);
}
