#include "arrivals.h"

/* libcurl hands one network read over an HTTP chunk at a time, so reads are told apart by the pause between them. */
#define LEAST_PAUSE_SECONDS 1e-4

enum { LONG_WAIT_FACTOR = 4, MOST_FIRST_READ_PIECES = 2, CROWDED_READ_PIECES = 8 };

void arrivals_add(arrivals *a, double seconds)
{
    if (!a->pieces) a->first_seconds = seconds;
    if (!a->pieces || seconds - a->last_seconds >= LEAST_PAUSE_SECONDS) a->reads++;
    a->pieces++;
    a->first_read_pieces += a->reads == 1;
    a->last_seconds = seconds;
}

bool arrivals_are_a_burst(const arrivals *a, double end_seconds)
{
    double span = end_seconds - a->first_seconds;
    if (span <= 0) return true;
    if (LONG_WAIT_FACTOR * span >= a->first_seconds) return false;
    /* A long prompt makes a long wait too, but then the first token comes alone, and the others a pass at a time. */
    return a->reads == 1 || a->first_read_pieces > MOST_FIRST_READ_PIECES ||
           a->pieces >= CROWDED_READ_PIECES * a->reads;
}
