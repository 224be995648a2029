#include "decode/pacer.h"

#include "common.h"

#include <math.h>

enum { FIRST_SAMPLES = 2, PROBE_EVERY = 16, SHORTEST_PAUSE = 4, LONGEST_PAUSE = 64, STALE_AFTER = 256 };

/* Rounds quicker than this are timed mostly as noise, and nobody waits for them, so likely drafts are simply taken. */
#define TOO_QUICK_TO_TIME 1e-3
/* The steps that a draft and its row are taken to cost until they have been timed. */
#define GUESSED_DRAFT 0.15

static round_costs *costs_for(pacer *p, uint32_t jobs)
{
    return &p->costs[min_u32(jobs, PACER_BATCHES) - 1];
}

/* In plain steps. What has not been timed is guessed from the widths below it. */
static void estimate(const round_costs *c, uint32_t least_samples, double costs[SPRIG_MAX_DRAFTS + 1])
{
    double slope = GUESSED_DRAFT;
    costs[0] = 1;
    for (uint32_t k = 1; k <= SPRIG_MAX_DRAFTS; k++) {
        /* A wider round is never cheaper, whatever a noisy clock said. */
        bool is_timed = c->samples[k] >= least_samples;
        costs[k] = is_timed ? fmax(c->seconds[k] / c->seconds[0], costs[k - 1] * 1.01) : costs[k - 1] + slope;
        slope = (costs[k] - 1) / k;
    }
}

void pacer_lone_costs(const pacer *p, double costs[SPRIG_MAX_DRAFTS + 1])
{
    /* The weigher tries no neighbours, so it must not be put off a width by one slow round. */
    estimate(p->costs->seconds[0] < TOO_QUICK_TO_TIME ? &(round_costs){0} : p->costs, FIRST_SAMPLES, costs);
}

double pacer_lone_making(const pacer *p, double seconds)
{
    return p->costs->seconds[0] < TOO_QUICK_TO_TIME ? GUESSED_DRAFT / 3 : seconds / p->costs->seconds[0];
}

/* The width with the most expected tokens a second. */
static uint32_t best_width(const pacer *p, const round_costs *c)
{
    double costs[SPRIG_MAX_DRAFTS + 1], chance = 0.6, reach = 1, tokens = 1, best_rate = 1;
    uint32_t best = 0;
    estimate(c, 1, costs);
    for (uint32_t k = 1; k <= SPRIG_MAX_DRAFTS; k++) {
        chance = (p->kept[k - 1] + chance) / (p->reached[k - 1] + 1);
        reach *= chance;
        tokens += reach;
        if (tokens / costs[k] > best_rate * 1.01 || (costs[k] * c->seconds[0] < TOO_QUICK_TO_TIME && reach > 0.5)) {
            best_rate = fmax(best_rate, tokens / costs[k]);
            best = k;
        }
    }
    return best;
}

bool pacer_needs_baseline(pacer *p, uint32_t jobs)
{
    return costs_for(p, jobs)->samples[0] < FIRST_SAMPLES;
}

uint32_t pacer_longer_pause(uint32_t pause)
{
    return min_u32(max_u32(2 * pause, SHORTEST_PAUSE), LONGEST_PAUSE);
}

uint32_t pacer_choose(pacer *p, uint32_t jobs)
{
    const round_costs *c = costs_for(p, jobs);
    if (pacer_needs_baseline(p, jobs)) return 0;
    uint32_t best = best_width(p, c);
    if (best) p->pause = SHORTEST_PAUSE;
    if (++p->since_probe < (best ? PROBE_EVERY : p->pause)) return best;

    /* Try a neighbour now and then, so that no estimate goes stale. While drafting loses, try ever more rarely. */
    p->since_probe = 0;
    if (best) return ++p->probes % 2 ? best - 1 : min_u32(best + 1, SPRIG_MAX_DRAFTS);
    p->pause = pacer_longer_pause(max_u32(p->pause, SHORTEST_PAUSE));
    return 1;
}

/* Noise only ever slows a round, so a quicker one is believed more. */
double pacer_change(double ratio)
{
    return ratio < 1 ? 1 + 0.4 * (ratio - 1) : 1 + 0.2 * (fmin(ratio, 1.25) - 1);
}

void pacer_note_cost(pacer *p, uint32_t jobs, uint32_t drafts, double seconds)
{
    round_costs *c = costs_for(p, jobs);
    double old = c->seconds[drafts];
    seconds = fmax(seconds, 1e-9);
    if (c->samples[drafts] < FIRST_SAMPLES) {
        /* A width's first round may pay for page faults or compilation. */
        c->seconds[drafts] = c->samples[drafts]++ ? fmin(old, seconds) : seconds;
    } else {
        /* A change between rounds of one width comes from the context or the machine, and so holds for all widths. */
        double change = pacer_change(seconds / old);
        for (uint32_t k = 0; k <= SPRIG_MAX_DRAFTS; k++)
            if (k == drafts || c->last == drafts) c->seconds[k] *= change;
    }
    c->last = drafts;
    c->seconds[0] = fmin(c->seconds[0], c->seconds[drafts]); /* A plain step is never the dearer one. */
    /* A width that was timed at a bad moment would never be chosen, and so never corrected. */
    c->ages[drafts] = 0;
    for (uint32_t k = 1; k <= SPRIG_MAX_DRAFTS; k++)
        if (++c->ages[k] > STALE_AFTER) c->samples[k] = 0;
}

void pacer_note_outcome(pacer *p, uint32_t drafts, uint32_t accepted)
{
    for (uint32_t i = 0; i < SPRIG_MAX_DRAFTS; i++) {
        p->reached[i] = PACER_FADE * p->reached[i] + (i < drafts && i <= accepted);
        p->kept[i] = PACER_FADE * p->kept[i] + (i < accepted);
    }
    /* A right guess while drafting is paused may mean that the text has changed. */
    if (accepted) p->pause = SHORTEST_PAUSE;
}
