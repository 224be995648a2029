#ifndef EMULATOR_PLANTED_H
#define EMULATOR_PLANTED_H

enum { PLANTED_THREADS = 64 };

typedef enum planted_bug {
    NO_BUG,
    NO_BARRIER,
    NO_WAIT,
    GROUP_NOT_ENDED,
    SPARED_GROUP,
    RESULT_NOT_WRITTEN,
    MISALIGNED,
    DIVERGENT_SHUFFLE,
    EARLY_EXIT,
    EARLY_READ,
    NEVER_AWAITS,
    READ_PAST_THE_END
} planted_bug;

typedef struct reverse_args {
    const char *in;
    char *out;
    planted_bug bug;
} reverse_args;

#endif
