/* What can be said from a few noisy measurements, and from two distributions over tokens. */
#ifndef SPRIG_CLI_STATISTICS_H
#define SPRIG_CLI_STATISTICS_H

#include <stdbool.h>
#include <stdint.h>

/* A report holds several ratios, so 95% would see a difference that is not there too often. */
#define RATIO_CONFIDENCE 0.99
/* Less than this can come from where the memory happens to lie. */
#define LEAST_DIFFERENCE 0.01

enum { MOST_SAMPLES = 100 };

/* Samples are rates or times. One that is not a positive number is missing, and a figure that lacks samples is NaN. */
typedef struct spread {
    double median, least, most;
} spread;

spread spread_of(const double *samples, uint32_t count);

typedef struct ratio {
    double value, low, high;
    bool clear; /* The interval leaves out 1, and the value is at least LEAST_DIFFERENCE from it. */
} ratio;

/* The geometric mean of b[i] / a[i], with Student's interval on the logarithms. Drift that a pair shares cancels. */
ratio paired_ratio(const double *a, const double *b, uint32_t count);
/* The t within which, either way, Student's distribution has the probability `confidence`. */
double student_bound(double confidence, uint32_t degrees);

/* The logarithm of the sum of exp(logits): a logit less this is a log-probability. */
double log_total(const float *logits, uint32_t count);
/* KL(p || q) in nats, from logits. Infinite if either row is not a distribution. */
double logit_divergence(const float *p, const float *q, uint32_t count);
/* |q - p| / |p|, with each row's mean taken away. It sees errors in tokens too unlikely to add to a divergence. */
double logit_distance(const float *p, const float *q, uint32_t count);
/* KL(p || q) from the log-probabilities of some tokens, with one bucket for all the others: a lower bound. */
double listed_divergence(const double *p, const double *q, uint32_t count);

#endif
