/* Time that only goes forward. */
#ifndef SPRIG_CLI_CLOCK_H
#define SPRIG_CLI_CLOCK_H

#include <time.h>

static inline double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
