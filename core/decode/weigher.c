#include "decode/weigher.h"

#include "common.h"
#include "decode/pacer.h"

#include <math.h>

/* Drafting pauses at MOST_DEBT, and comes back with TRIAL_STEPS to lose. Gains pay off debt, down to LEAST_DEBT. */
#define MOST_DEBT 1.5
#define LEAST_DEBT (-1.5)
#define TRIAL_STEPS 0.25
/* Drafters are surer than they should be, and more so when they build on their own drafts. In log odds. */
#define FIRST_DOUBT 0.5
#define CHAINED_DOUBT 0.5

bool weigher_begin(weigher *w)
{
    w->made = w->worthy = 0;
    w->reach = 1;
    if (!w->paused_for) return true;
    w->paused_for--;
    w->since_plain = 0;
    return false;
}

static double price(const weigher *w, double steps)
{
    /* Four plain rounds steady the first estimates of the speed. */
    return steps * fmax(1, (w->tokens + 4) / (w->steps + 4));
}

/* The cap lets sure drafts time a width again whose cost a noisy clock has overstated. */
static double row_price(const weigher *w, uint32_t drafts)
{
    /* The wider the round, the more of its difference from the next narrower one is noise. */
    uint32_t span = (drafts + 1) / 2;
    return fmin(price(w, fmax((w->costs[drafts] - w->costs[drafts - span]) / span - w->making, 0.02)), 0.8);
}

bool weigher_add(weigher *w, int32_t draft, double log_odds)
{
    if (w->worthy < w->made) return false;
    /* Nothing is taken as certain, or a drafter that is sure and wrong would take long to doubt. */
    log_odds = fmin(fmax(log_odds, -4), 4);
    double chance = 1 / (1 + exp(FIRST_DOUBT + w->doubt + (w->made ? CHAINED_DOUBT : 0) - log_odds));
    w->drafts[w->made] = draft;
    w->chances[w->made++] = w->recent[w->weighed++ % WEIGHER_RECENT] = chance;
    w->reach *= chance;
    /* Plain steps must be timed now and then, and a doubtful first draft is the cheapest occasion. */
    if (w->reach < row_price(w, w->made) + (w->made == 1 ? w->since_plain / 128.0 : 0)) return false;
    /* A chain has to earn its length. */
    if (++w->worthy >= fmin(2 * w->longest + 1, SPRIG_MAX_DRAFTS)) return false;

    double gain = 0, count = (double)min_u64(w->weighed, WEIGHER_RECENT), next_row = row_price(w, w->made + 1);
    for (uint32_t i = 0; i < WEIGHER_RECENT; i++)
        gain += fmax(0, w->reach * w->recent[i] - next_row);
    return gain / count > price(w, w->making);
}

/* Returns how many drafts were right. One that was left out of the pass counts too, if its token is known. */
static uint32_t judge(weigher *w, const int32_t *tokens, uint32_t count)
{
    uint32_t right = 0;
    for (uint32_t i = 0; i < min_u32(w->made, count) && i == right; i++) {
        right += w->drafts[i] == tokens[i];
        double rate = fmax(0.1, 3 / (6 + (double)w->judged++));
        w->doubt = fmin(fmax(w->doubt + rate * (w->chances[i] - (i < right)), -3), 6);
    }
    return right;
}

void weigher_end(weigher *w, const int32_t *tokens, uint32_t count, double making)
{
    if (!w->made) return;
    /* The cap keeps one slow first sample from stopping the drafts that would correct it. */
    w->making = w->making ? w->making * pacer_change(making / w->making) : fmin(making, 0.25);
    uint32_t accepted = min_u32(judge(w, tokens, count), w->worthy);
    double extra = fmin(w->costs[w->worthy] - 1, 2 * w->worthy) + (w->made - w->worthy) * w->making;
    w->tokens = PACER_FADE * w->tokens + 1 + accepted;
    w->steps = PACER_FADE * w->steps + 1 + extra;
    w->longest = fmax(PACER_FADE * w->longest, accepted);
    w->since_plain = w->worthy ? w->since_plain + 1 : 0;

    w->debt = fmax(w->debt + extra - accepted, LEAST_DEBT);
    if (w->debt <= 0) w->pause = 0;
    if (w->debt < MOST_DEBT) return;
    w->paused_for = w->pause = pacer_longer_pause(w->pause);
    w->debt = MOST_DEBT - TRIAL_STEPS;
}
