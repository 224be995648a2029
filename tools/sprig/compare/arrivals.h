/* When the pieces of a streamed reply came, and whether that tells how fast they were made. */
#ifndef SPRIG_COMPARE_ARRIVALS_H
#define SPRIG_COMPARE_ARRIVALS_H

#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed. Seconds count from the request. */
typedef struct arrivals {
    uint32_t pieces, reads, first_read_pieces;
    double first_seconds, last_seconds;
} arrivals;

void arrivals_add(arrivals *a, double seconds);
/* Whether a reply of several tokens, the last of them at `end_seconds`, was held back and then sent at once. */
bool arrivals_are_a_burst(const arrivals *a, double end_seconds);

#endif
