/* A download's progress bar, on standard error: redrawn on a terminal, and a line each tenth in a log. */
#ifndef SPRIG_CLI_PROGRESS_H
#define SPRIG_CLI_PROGRESS_H

#include <sprig/base.h>

/* Starts zeroed but for the first two. */
typedef struct progress {
    const char *name;
    uint64_t total;
    uint64_t first, shown;
    double started, drawn;
    bool begun, line_open;
} progress;

void progress_update(progress *bar, uint64_t done);
void progress_end(progress *bar);

#endif
