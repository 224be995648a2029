/* Choosing a token from a row of logits, as sprig_sampling defines it. */
#ifndef SPRIG_CORE_SAMPLER_H
#define SPRIG_CORE_SAMPLER_H

#include <sprig/sprig.h>

enum { SAMPLER_NEEDS_ROW = -1, SAMPLER_NO_TOKEN = -2 };

typedef struct candidate {
    float logit;
    int32_t id;
} candidate;

typedef struct sampler {
    sprig_sampling settings;
    uint32_t columns;
    const uint8_t *kinds; /* A sprig_token_kind for each column, or NULL. */
    uint32_t *counts;     /* How often the reply has used each token. */
    candidate *candidates;
} sampler;

sprig_status sampler_open(sampler *s, const sprig_sampling *settings, uint32_t columns, const uint8_t *kinds,
                          sprig_error *err);
void sampler_close(sampler *s);
/* False if the best `count` logits can never settle the choice. */
bool sampler_can_use_best(const sampler *s, uint32_t count);
/* From a row's best logits, in pick's order: the token that the whole row would give, or SAMPLER_NEEDS_ROW. */
int32_t sampler_choose_from_best(sampler *s, const int32_t *ids, const float *logits, uint32_t count,
                                 uint32_t position);
/* SAMPLER_NO_TOKEN if no allowed token has a finite logit. */
int32_t sampler_choose(sampler *s, const float *row, uint32_t position);
void sampler_accept(sampler *s, int32_t token);
double sampler_noise(uint64_t seed, uint32_t position, int32_t token);
/* The choice among a drafter's candidates, as if there were no other tokens. */
int32_t sampler_guess(sampler *s, const int32_t *ids, const float *logits, uint32_t count, uint32_t position);
/* How sure those candidates are of `token`, which sampler_guess has chosen from them. May be infinite or NaN. */
double sampler_log_odds(const sampler *s, const int32_t *ids, const float *logits, uint32_t count, uint32_t position,
                        int32_t token);

#endif
