/* Chooses how many tokens to draft, from what rounds of each width have cost and how many drafts were kept. */
#ifndef SPRIG_CORE_PACER_H
#define SPRIG_CORE_PACER_H

#include <sprig/drafter.h>

typedef struct round_costs {
    double seconds[SPRIG_MAX_DRAFTS + 1];
    uint32_t samples[SPRIG_MAX_DRAFTS + 1];
    uint32_t ages[SPRIG_MAX_DRAFTS + 1]; /* Rounds since the last sample. */
    uint32_t last;                       /* The width of the previous round. */
} round_costs;

enum { PACER_BATCHES = 8 };
#define PACER_FADE 0.96 /* What a round leaves of the earlier ones. */

/* Zero is a pacer that knows nothing yet. */
typedef struct pacer {
    round_costs costs[PACER_BATCHES]; /* By how many jobs share the pass. */
    /* For each place in a proposal, fading counts of how often it was reached and how often it was right. */
    double reached[SPRIG_MAX_DRAFTS], kept[SPRIG_MAX_DRAFTS];
    uint32_t since_probe, probes, pause;
} pacer;

/* True until plain rounds have been timed for this many jobs. */
bool pacer_needs_baseline(pacer *p, uint32_t jobs);
uint32_t pacer_choose(pacer *p, uint32_t jobs);
void pacer_note_cost(pacer *p, uint32_t jobs, uint32_t drafts, double seconds);
void pacer_note_outcome(pacer *p, uint32_t drafts, uint32_t accepted);

/* In a lone job's plain steps: what a round of each width costs, and what a draft does that took `seconds` to make.
 * Where rounds are too quick to time, both are guesses. */
void pacer_lone_costs(const pacer *p, double costs[SPRIG_MAX_DRAFTS + 1]);
double pacer_lone_making(const pacer *p, double seconds);
/* By what an estimate of time is multiplied after a sample that was `ratio` times it. */
double pacer_change(double ratio);
uint32_t pacer_longer_pause(uint32_t pause);

#endif
