/* A side that runs in this process. Calls that share a name with one in side.h do as it says. */
#ifndef SPRIG_COMPARE_LOCAL_H
#define SPRIG_COMPARE_LOCAL_H

#include "side.h"

#define JUDGE_BACKEND "cpu"

/* A judge is the side's own model and settings, on JUDGE_BACKEND and with no drafter. */
sprig_status local_open(side *s, arguments *args, bool as_judge, sprig_error *err);
sprig_status local_tokenize(side *s, sprig_string text, sprig_tokens *out, sprig_error *err);
/* Fills the side's `prompts`. Loading does too. */
sprig_status local_prepare(side *s, const batch *b, sprig_error *err);
sprig_status local_load(side *s, const batch *b, sprig_error *err);

/* For exactly `tokens` greedy tokens after prompt `index` of the loaded batch. */
sprig_request local_request(const side *s, uint32_t index, uint32_t tokens);
/* Runs a request for what its callbacks do. */
sprig_status local_run(side *s, const sprig_request *request, sprig_error *err);
/* The token that greedy decoding takes from a row. */
int32_t local_best(const side *s, const float *logits);

sprig_status local_warm_up(side *s, const batch *b, sprig_error *err);
sprig_status local_time(side *s, const batch *b, uint32_t index, timing *out, int32_t *tokens, sprig_error *err);
sprig_status local_transcribe(side *s, const batch *b, uint32_t index, transcript *out, sprig_error *err);

#endif
