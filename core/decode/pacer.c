#include "decode/pacer.h"

#include "common.h"

#include <math.h>

enum { FIRST_SAMPLES = 2, PROBE_EVERY = 16, SHORTEST_PAUSE = 4, LONGEST_PAUSE = 64 };

/* Rounds quicker than this are timed mostly as noise, and nobody waits for them, so likely drafts are simply taken. */
#define TOO_QUICK_TO_TIME 1e-3

static round_costs *costs_for(pacer *p, uint32_t jobs)
{
    return &p->costs[min_u32(jobs, PACER_BATCHES) - 1];
}

/* The width with the most expected tokens a second. What has not been tried is guessed from the widths below it. */
static uint32_t best_width(const pacer *p, const round_costs *c)
{
    double cost = c->seconds[0], slope = 0.15 * cost, chance = 0.6, reach = 1, tokens = 1, best_rate = 1 / cost;
    uint32_t best = 0;
    for (uint32_t k = 1; k <= SPRIG_MAX_DRAFTS; k++) {
        /* A wider round is never cheaper, whatever a noisy clock said. */
        cost = c->samples[k] ? fmax(c->seconds[k], cost * 1.01) : cost + slope;
        slope = (cost - c->seconds[0]) / k;
        chance = (p->kept[k - 1] + chance) / (p->reached[k - 1] + 1);
        reach *= chance;
        tokens += reach;
        if (tokens / cost > best_rate * 1.01 || (cost < TOO_QUICK_TO_TIME && reach > 0.5)) {
            best_rate = fmax(best_rate, tokens / cost);
            best = k;
        }
    }
    return best;
}

bool pacer_needs_baseline(pacer *p, uint32_t jobs)
{
    return costs_for(p, jobs)->samples[0] < FIRST_SAMPLES;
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
    p->pause = min_u32(2 * max_u32(p->pause, SHORTEST_PAUSE), LONGEST_PAUSE);
    return 1;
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
        double ratio = seconds / old; /* Noise only ever slows a round, so a quicker one is believed more. */
        double change = ratio < 1 ? 1 + 0.4 * (ratio - 1) : 1 + 0.2 * (fmin(ratio, 1.25) - 1);
        for (uint32_t k = 0; k <= SPRIG_MAX_DRAFTS; k++)
            if (k == drafts || c->last == drafts) c->seconds[k] *= change;
    }
    c->last = drafts;
}

void pacer_note_outcome(pacer *p, uint32_t drafts, uint32_t accepted)
{
    for (uint32_t i = 0; i < SPRIG_MAX_DRAFTS; i++) {
        p->reached[i] = 0.96 * p->reached[i] + (i < drafts && i <= accepted);
        p->kept[i] = 0.96 * p->kept[i] + (i < accepted);
    }
    /* A right guess while drafting is paused may mean that the text has changed. */
    if (accepted) p->pause = SHORTEST_PAUSE;
}
