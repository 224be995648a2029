/* What a test shares with the scripted drafter, which exports one of these as `script`. */
#ifndef SPRIG_TEST_SCRIPTED_H
#define SPRIG_TEST_SCRIPTED_H

#include <stdint.h>

typedef enum script_kind {
    ALL_WRONG,
    ALL_RIGHT,
    EMPTY,
    RANDOM,
    OUT_OF_RANGE,
    ON_DEVICE,
    FAILING,
    WITH_LOGITS,     /* Sure when it is right, and unsure when it is wrong. */
    WITH_ANY_LOGITS, /* Some are not finite, and in the end it ignores being told to stop. */
    SCRIPT_KINDS
} script_kind;

typedef struct drafter_script {
    script_kind kind;
    const int32_t *truth; /* The prompt and the plain reply; with none, every draft is the same token. */
    uint32_t truth_count;
    uint64_t seed;
    uint32_t proposals, last_position, committed;
    uint32_t wrong, against_noise; /* Drafts made with logits; choices of `sample` that `noise` did not foretell. */
} drafter_script;

#endif
