/* Log-probabilities, from the model's own logits: before biases, penalties and temperature. */
#ifndef SPRIG_SERVER_ODDS_H
#define SPRIG_SERVER_ODDS_H

#include "model.h"

typedef struct token_odds {
    int32_t id;
    float logprob;
    uint32_t text_offset; /* In characters. Only a chosen token has one, which the caller sets. */
} token_odds;

/* Writes a record: the chosen token, then the likeliest `alternatives` in order. An id of UNSET fills a spare place. */
void odds_measure(const sprig_vocabulary *vocabulary, const float *logits, int32_t chosen, int alternatives,
                  token_odds *record);
/* A run of records, as chat completions and as plain completions spell them. */
json_t *odds_for_chat(failure *f, const model *m, sprig_string records, int alternatives);
json_t *odds_for_completion(failure *f, const model *m, sprig_string records, int alternatives);

#endif
