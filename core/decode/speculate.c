/* Asking the drafters for proposals before a pass, and telling them what stood after it. */
#include "decode/engine.h"

static bool is_past_cutoff(const drafter *d, uint32_t position)
{
    return position > d->choice->cutoff;
}

static const uint32_t *pages_of(const drafter *d, const sequence *s)
{
    return d->cache ? s->draft_pages : s->pages;
}

static sprig_proposal ask(const drafter *d, const sprig_job *job, uint32_t most)
{
    sequence *s = job->sequence;
    sequence_reserve(d->engine, s, job->token_count + most);
    return (sprig_proposal){.size = sizeof(sprig_proposal),
                            .sequence = s->slot,
                            .tokens = s->tokens,
                            .token_count = job->token_count,
                            .most = most,
                            .pages = pages_of(d, s),
                            .temperature = job->sampler.settings.temperature,
                            .seed = job->sampler.settings.seed};
}

/* How many drafts could still become part of the reply, and have a row after them. */
static uint32_t room_for_drafts(const sprig_job *job)
{
    return job->most_tokens - job->result.token_count - 1;
}

static bool wants_drafts(const drafter *d, const turn *t)
{
    return !t->maker && room_for_drafts(t->job) && !is_past_cutoff(d, t->job->sequence->length);
}

static void take_answer(drafter *d, turn *t, const sprig_proposal *answer, uint32_t most)
{
    uint32_t count = 0;
    while (count < min_u32(answer->count, most) &&
           (answer->device_drafts || (uint32_t)answer->drafts[count] < d->engine->columns))
        count++;
    t->job->result.invalid_proposals += count < answer->count;
    if (!count) return;
    t->maker = d;
    t->proposal = *answer;
    t->proposal.count = count;
    t->rows = 1 + count;
}

/* Only a lone job's drafts are weighed: in a shared pass, the clock cannot tell what one job's row costs. */
static uint32_t choose_width(drafter *d, uint32_t jobs)
{
    if (jobs > 1 || !d->gives_logits || d->must_be_paced || pacer_needs_baseline(&d->pacer, jobs))
        return pacer_choose(&d->pacer, jobs);
    pacer_lone_costs(&d->pacer, d->weigher.costs);
    d->is_weighed = weigher_begin(&d->weigher);
    return d->is_weighed ? SPRIG_MAX_DRAFTS : 0;
}

static void keep_worthy(drafter *d, sprig_proposal *p, double seconds)
{
    d->must_be_paced = p->count != d->weigher.made;
    d->is_weighed = p->count && !d->must_be_paced;
    if (!d->is_weighed) return;
    d->draft_seconds = seconds / p->count;
    p->count = d->weigher.worthy;
}

static void consult(sprig_engine *e, drafter *d, uint32_t count)
{
    uint32_t asked = 0, most = d->choice->draft_tokens;
    for (uint32_t i = 0; i < count; i++)
        asked += wants_drafts(d, &e->turns[i]);
    if (asked && most == CONFIG_AUTO) most = choose_width(d, count);
    if (!asked || !most) return;

    sprig_proposal *next = e->proposals;
    for (const turn *t = e->turns; t < e->turns + count; t++)
        if (wants_drafts(d, t)) *next++ = ask(d, t->job, min_u32(most, room_for_drafts(t->job)));
    sprig_error error = {"it gave no reason"};
    double start = engine_clock();
    if (d->calls.propose(d->self, e->proposals, asked, &error) != SPRIG_OK) {
        drafter_switch_off(d, error.message);
        return;
    }
    next = e->proposals;
    if (d->is_weighed) keep_worthy(d, next, engine_clock() - start);
    for (turn *t = e->turns; t < e->turns + count; t++)
        if (wants_drafts(d, t)) take_answer(d, t, next++, min_u32(most, room_for_drafts(t->job)));
}

/* Once no drafter is left for a job, its result says where and why. */
static void note_if_stopped(const sprig_engine *e, sprig_job *job)
{
    uint32_t position = job->sequence->length;
    bool cut_off = false;
    for (const drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++) {
        if (d->is_on && !is_past_cutoff(d, position)) return;
        cut_off |= d->is_on;
    }
    if (!e->drafter_names[0] || job->result.drafting_stopped) return;
    job->result.drafting_stopped = cut_off ? SPRIG_DRAFTING_CUT_OFF : SPRIG_DRAFTING_FAILED;
    job->result.drafting_stopped_at = position;
}

void speculate_propose(sprig_engine *e, uint32_t count, bool timed)
{
    bool plain = false;
    for (drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++)
        d->is_weighed = false;
    for (drafter *d = e->drafters; d < e->drafters + e->drafter_count && count && timed; d++)
        plain |= d->is_on && d->choice->draft_tokens == CONFIG_AUTO && pacer_needs_baseline(&d->pacer, count);
    for (drafter *d = e->drafters; d < e->drafters + e->drafter_count && !plain; d++)
        if (d->is_on) consult(e, d, count);
    for (const turn *t = e->turns; t < e->turns + count; t++) {
        sequence_reserve(e, t->job->sequence, t->job->token_count);
        note_if_stopped(e, t->job);
    }
}

static void tell_weigher(drafter *d, const sprig_job *job, uint32_t first)
{
    weigher_end(&d->weigher, job->sequence->tokens + first, job->token_count - first,
                pacer_lone_making(&d->pacer, d->draft_seconds));
}

void speculate_commit(sprig_engine *e, uint32_t count)
{
    for (drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++) {
        if (d->is_weighed) tell_weigher(d, e->turns->job, e->segments->position + 1);
        uint32_t told = 0;
        for (uint32_t i = 0; i < count && d->is_on && d->calls.commit; i++) {
            const turn *t = &e->turns[i];
            const sequence *s = t->job->sequence;
            uint32_t first = e->segments[i].position;
            /* A prompt that ends past the cutoff is followed only for later prompts that start the same way. */
            if (!is_past_cutoff(d, e->sequences.most_saved ? first : max_u32(first, t->job->request.prompt_count)))
                e->commits[told++] = (sprig_commit){sizeof(sprig_commit), s->slot,      s->tokens,     first,
                                                    t->committed,         t->first_row, pages_of(d, s)};
        }
        sprig_error error = {"it gave no reason"};
        if (told && d->calls.commit(d->self, e->commits, told, &error) != SPRIG_OK)
            drafter_switch_off(d, error.message);
    }
}

void speculate_note_round(sprig_engine *e, uint32_t count, double seconds)
{
    /* A width's cost is that of the drafts in the pass. */
    for (const drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++)
        if (d->is_weighed) seconds -= d->draft_seconds * (d->weigher.made - d->weigher.worthy);
    for (drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++) {
        uint32_t own = 0, all = 0;
        for (const turn *t = e->turns; t < e->turns + count; t++) {
            all += t->proposal.count;
            own += t->maker == d ? t->proposal.count : 0;
        }
        /* A round that others drafted for, or whose width falls between two, says nothing about one width. */
        uint32_t width = (own + count / 2) / count;
        if (own == all && (width || !own)) pacer_note_cost(&d->pacer, count, width, seconds);
    }
}
