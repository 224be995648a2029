/* How well a model predicts text. */
#ifndef SPRIG_CLI_LANGUAGE_H
#define SPRIG_CLI_LANGUAGE_H

#include "session.h"

/* The negative log-probability of `token`, in nats. */
double token_loss(const float *logits, uint32_t count, int32_t token);

typedef struct language_verdict {
    bool passed;
    double perplexity;
    char summary[256];
} language_verdict;

/* Scores a built-in paragraph with the session's model, on an engine of its own. Fails only if it cannot. */
sprig_status language_check(session *s, language_verdict *verdict, sprig_error *err);

#endif
