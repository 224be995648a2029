/* What narrows the choice of each token: biases, a ban on calls, a grammar, and the end of a thinking budget. */
#ifndef SPRIG_SERVER_STEERING_H
#define SPRIG_SERVER_STEERING_H

#include "model.h"

typedef struct token_bias {
    int32_t id;
    float amount;
} token_bias;

typedef struct steering {
    const model *model;
    token_bias *biases;
    size_t bias_count;
    sprig_grammar *grammar;
    sprig_matcher *matcher;
    int64_t budget;
    bool may_open_reasoning, reasoning, has_chosen;
    uint32_t reasoning_tokens;
    int32_t forced[3];
    size_t forced_count, forced_at;
} steering;

void steering_open(failure *f, steering *s, const model *m, const request *r, const prompt *p);
void steering_close(steering *s);
/* A mask makes the engine read whole rows of logits from the device, so none is set without need. */
bool steering_is_needed(const steering *s);
void steering_mask(steering *s, float *logits, uint32_t count, bool inside_call);
/* Takes every token. Returns whether it is part of the reasoning or one of its tags. */
bool steering_accept(steering *s, int32_t token);

#endif
