/* Decides draft by draft, from how sure the drafter is of each, whether it is worth a row and whether to make another.
 * Prices are in tokens: those that the same time would have given at the recent speed. */
#ifndef SPRIG_CORE_WEIGHER_H
#define SPRIG_CORE_WEIGHER_H

#include <sprig/drafter.h>

enum { WEIGHER_RECENT = 16 };

/* Zero is a weigher that knows nothing yet. */
typedef struct weigher {
    double doubt;                  /* What it has learnt to take off the drafter's log odds. */
    double recent[WEIGHER_RECENT]; /* The chances of its last drafts. */
    uint64_t weighed, judged;
    double making;        /* One draft's cost without its row, in plain steps. */
    double tokens, steps; /* Fading sums over the last rounds. */
    double longest;       /* The longest run of accepted drafts, which fades too. */
    double debt;          /* The steps that drafting has lost lately. */
    uint32_t pause, paused_for, since_plain;

    /* The round in progress. Of the drafts made, the first `worthy` go in the pass. */
    double costs[SPRIG_MAX_DRAFTS + 1]; /* Of a round, in plain steps, by its number of drafts. */
    int32_t drafts[SPRIG_MAX_DRAFTS];
    double chances[SPRIG_MAX_DRAFTS], reach;
    uint32_t made, worthy;
} weigher;

/* Starts a round, whose `costs` the caller has filled in. False while drafting is paused. */
bool weigher_begin(weigher *w);
/* Takes the next draft, and says whether another would pay. */
bool weigher_add(weigher *w, int32_t draft, double log_odds);
/* Learns from the tokens that the round gave, and from the steps that each of its drafts took to make. */
void weigher_end(weigher *w, const int32_t *tokens, uint32_t count, double making);

#endif
