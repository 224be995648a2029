#include "decode/engine.h"

/* Pages are taken from the end, the lowest first. */
static uint32_t *all_pages(sprig_engine *e, uint32_t count)
{
    uint32_t *pages = store_allocate(&e->store, count, sizeof *pages);
    for (uint32_t i = 0; pages && i < count; i++)
        pages[i] = count - 1 - i;
    return pages;
}

sprig_status sequences_open(sprig_engine *e, sprig_error *err)
{
    sequence_pool *pool = &e->sequences;
    pool->page_count = pool->free_count = e->cache_shape.pages;
    pool->all = store_allocate(&e->store, e->cache_shape.slots, sizeof *pool->all);
    pool->holders = store_allocate(&e->store, pool->page_count, sizeof *pool->holders);
    pool->free_pages = all_pages(e, pool->free_count);
    pool->free_draft_pages = all_pages(e, pool->free_draft_count);
    if (!pool->all || !pool->holders || !pool->free_pages || !pool->free_draft_pages) return out_of_memory(err);
    pool->count = e->cache_shape.slots;
    for (uint32_t i = 0; i < pool->count; i++) {
        sequence *s = &pool->all[i];
        s->slot = i;
        s->pages = store_allocate(&e->store, pages_for(e->info.context), sizeof *s->pages);
        s->draft_pages = store_allocate(&e->store, pool->draft_reach, sizeof *s->draft_pages);
        if (!s->pages || !s->draft_pages) return out_of_memory(err);
    }
    return SPRIG_OK;
}

void sequences_close(sprig_engine *e)
{
    for (uint32_t i = 0; i < e->sequences.count; i++)
        free(e->sequences.all[i].tokens);
}

static void drop_pages(sequence_pool *pool, sequence *s, uint32_t kept)
{
    while (s->page_count > kept) {
        uint32_t page = s->pages[--s->page_count];
        if (--pool->holders[page]) continue;
        pool->free_pages[pool->free_count++] = page;
        if (s->page_count < pool->draft_reach)
            pool->free_draft_pages[pool->free_draft_count++] = s->draft_pages[s->page_count];
    }
}

static void release(sprig_engine *e, sequence *s)
{
    drop_pages(&e->sequences, s, 0);
    s->use = SEQUENCE_FREE;
    s->length = s->keep = s->log = 0;
    drafters_release(e, s->slot);
}

/* A shared page vouches for all the tokens up to its end. */
static bool was_forked_from(const sequence *s, const sequence *start)
{
    uint32_t full = start->length / SPRIG_PAGE_ROWS, rest = full * SPRIG_PAGE_ROWS;
    return start->length < s->length && (!full || start->pages[full - 1] == s->pages[full - 1]) &&
           !memcmp(start->tokens + rest, s->tokens + rest, (start->length - rest) * sizeof *s->tokens);
}

/* Its age, for each token that would have to be read again without it. So many short requests do not push out one
 * long prompt, and a conversation's old checkpoints thin out before anything else goes. */
static double staleness(const sequence_pool *pool, const sequence *s)
{
    uint32_t fallback = 0;
    for (const sequence *other = pool->all; other < pool->all + pool->count; other++)
        if (other->use == SEQUENCE_SAVED && other->length > fallback && was_forked_from(s, other))
            fallback = other->length;
    return (double)(pool->clock - s->last_used) / (s->length - fallback);
}

/* False if nothing but `spared` is saved. Of two that are as stale, the longer goes: it suits fewer prompts. */
static bool evict_stalest(sprig_engine *e, const sequence *spared)
{
    sequence *stalest = NULL;
    double most = 0;
    for (sequence *s = e->sequences.all; s < e->sequences.all + e->sequences.count; s++) {
        if (s->use != SEQUENCE_SAVED || s == spared) continue;
        double score = staleness(&e->sequences, s);
        if (stalest && (score < most || (score == most && s->length <= stalest->length))) continue;
        most = score;
        stalest = s;
    }
    if (stalest) release(e, stalest);
    return stalest;
}

static bool add_page(sprig_engine *e, sequence *s, const sequence *spared)
{
    sequence_pool *pool = &e->sequences;
    bool for_drafters = s->page_count < pool->draft_reach;
    while (!pool->free_count || (for_drafters && !pool->free_draft_count))
        if (!evict_stalest(e, spared)) return false;
    if (for_drafters) s->draft_pages[s->page_count] = pool->free_draft_pages[--pool->free_draft_count];
    uint32_t page = pool->free_pages[--pool->free_count];
    pool->holders[page] = 1;
    s->pages[s->page_count++] = page;
    return true;
}

void sequence_reserve(sprig_engine *e, sequence *s, uint32_t positions)
{
    /* The pool has a whole context for every job, so this cannot run out. */
    while (s->page_count < pages_for(positions) && add_page(e, s, NULL))
        continue;
}

static sequence *take_free(sprig_engine *e, const sequence *spared, uint32_t capacity)
{
    do {
        for (sequence *s = e->sequences.all; s < e->sequences.all + e->sequences.count; s++)
            if (s->use == SEQUENCE_FREE)
                return array_reserve(&s->tokens, &s->token_capacity, capacity, sizeof *s->tokens) ? s : NULL;
    } while (evict_stalest(e, spared));
    return NULL;
}

/* Gives the free sequence `to` the state of the first `length` positions of `from`. False if there is no page. */
static bool fork_state(sprig_engine *e, sequence *to, const sequence *from, uint32_t length)
{
    uint32_t full = length / SPRIG_PAGE_ROWS, reach = e->sequences.draft_reach;
    memcpy(to->draft_pages, from->draft_pages, min_u32(full, reach) * sizeof *to->draft_pages);
    for (; to->page_count < full; to->page_count++) {
        to->pages[to->page_count] = from->pages[to->page_count];
        e->sequences.holders[to->pages[to->page_count]]++;
    }
    if (length % SPRIG_PAGE_ROWS && !add_page(e, to, from)) {
        drop_pages(&e->sequences, to, 0);
        return false;
    }
    const sprig_backend *backend = e->on.backend;
    if (to->page_count > full) backend->copy_page(e->on.device, e->cache, to->pages[full], from->pages[full]);
    backend->copy_slot(e->on.device, e->cache, to->slot, from->slot);
    for (const drafter *d = e->drafters; d < e->drafters + e->drafter_count; d++) {
        if (!d->cache) continue;
        if (to->page_count > full && full < reach)
            backend->copy_page(e->on.device, d->cache, to->draft_pages[full], from->draft_pages[full]);
        backend->copy_slot(e->on.device, d->cache, to->slot, from->slot);
    }
    to->length = length;
    to->keep = length == from->length ? from->keep : 0;
    to->log = from->log;
    drafters_restore(e, to->slot, from->slot, length);
    return true;
}

/* How much of `tokens` a saved sequence can stand in for. A recurrent state cannot be cut back. */
static uint32_t usable_length(const sprig_engine *e, const sequence *s, const int32_t *tokens, uint32_t count)
{
    if (s->use != SEQUENCE_SAVED) return 0;
    uint32_t same = 0;
    while (same < s->length && same < count && s->tokens[same] == tokens[same])
        same++;
    return e->cache_shape.delta_layers && same < s->length ? 0 : same;
}

static sequence *longest_saved(const sprig_engine *e, const int32_t *tokens, uint32_t count, uint32_t *longest)
{
    sequence *best = NULL;
    for (sequence *saved = e->sequences.all; saved < e->sequences.all + e->sequences.count; saved++) {
        uint32_t length = usable_length(e, saved, tokens, count);
        if (length > *longest) {
            *longest = length;
            best = saved;
        }
    }
    return best;
}

sequence *sequence_begin(sprig_engine *e, const int32_t *prompt, uint32_t count, uint32_t capacity)
{
    sequence *s = take_free(e, NULL, capacity);
    if (!s) return NULL;
    s->use = SEQUENCE_LIVE;
    memcpy(s->tokens, prompt, count * sizeof *prompt);
    return s;
}

void sequence_resume(sprig_engine *e, sequence *s, uint32_t count)
{
    uint32_t length = 0;
    sequence *best = longest_saved(e, s->tokens, count - 1, &length);
    if (best && fork_state(e, s, best, length)) best->last_used = ++e->sequences.clock;
}

sprig_segment sequence_segment(const sequence *s, uint32_t rows, uint32_t outputs, uint32_t tentative)
{
    return (sprig_segment){.size = sizeof(sprig_segment),
                           .slot = s->slot,
                           .position = s->length,
                           .rows = rows,
                           .outputs = outputs,
                           .tentative = tentative,
                           .keep = s->keep,
                           .log = s->log,
                           .pages = s->pages};
}

void sequence_advance(sequence *s, const sprig_segment *segment, uint32_t rows)
{
    s->length += rows;
    s->keep = rows - (segment->rows - segment->tentative);
    s->log = !s->log;
}

static bool is_over_budget(sequence_pool *pool)
{
    /* Take the live sequences' holds away for a moment: pages that are still held are what saving costs. */
    uint32_t saved = 0, pages = pool->page_count - pool->free_count;
    for (const sequence *s = pool->all; s < pool->all + pool->count; s++) {
        saved += s->use == SEQUENCE_SAVED;
        for (uint32_t i = 0; s->use == SEQUENCE_LIVE && i < s->page_count; i++)
            pages -= !--pool->holders[s->pages[i]];
    }
    for (const sequence *s = pool->all; s < pool->all + pool->count; s++)
        for (uint32_t i = 0; s->use == SEQUENCE_LIVE && i < s->page_count; i++)
            pool->holders[s->pages[i]]++;
    return saved > pool->most_saved || pages > pool->most_saved_pages;
}

static bool is_worth_saving(sprig_engine *e, const sequence *s)
{
    sequence_pool *pool = &e->sequences;
    if (!pool->most_saved || !s->length || pages_for(s->length) > pool->most_saved_pages) return false;
    for (sequence *saved = pool->all; saved < pool->all + pool->count; saved++) {
        if (usable_length(e, saved, s->tokens, s->length) != s->length) continue;
        saved->last_used = ++pool->clock;
        return false;
    }
    return true;
}

/* `ahead` is a saved start of this sequence that should outlast it, or NULL. */
static void mark_saved(sprig_engine *e, sequence *s, sequence *ahead)
{
    s->use = SEQUENCE_SAVED;
    s->last_used = ++e->sequences.clock;
    if (ahead) ahead->last_used = s->last_used;
    while (is_over_budget(&e->sequences) && evict_stalest(e, NULL))
        continue;
}

void sequence_save(sprig_engine *e, const sequence *s)
{
    sequence *copy = is_worth_saving(e, s) ? take_free(e, NULL, s->length) : NULL;
    if (!copy || !fork_state(e, copy, s, s->length)) return;
    memcpy(copy->tokens, s->tokens, s->length * sizeof *s->tokens);
    mark_saved(e, copy, NULL);
}

void sequence_end(sprig_engine *e, sequence *s, bool save, uint32_t checkpoint)
{
    if (!save || !is_worth_saving(e, s)) {
        release(e, s);
        return;
    }
    drop_pages(&e->sequences, s, pages_for(s->length));
    /* A template may rewrite the reply, and then only the checkpoint before it is of any use. */
    uint32_t length = 0, most = e->cache_shape.delta_layers ? min_u32(checkpoint, s->length) : 0;
    mark_saved(e, s, longest_saved(e, s->tokens, most, &length));
}
