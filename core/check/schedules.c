/* Feeding a case's two sequences through passes of different shapes. */
#include "check/trial.h"
#include "common.h"

#include <math.h>

enum { MOST_PAGES = 32 };

typedef struct runner {
    uint32_t slot, position, keep, log; /* For its next segment. */
    uint32_t number, end;
    uint32_t right; /* Of the segment in this pass, how many rows are the sequence's own; the rest are wrong drafts. */
    uint32_t pages[MOST_PAGES];
} runner;

typedef struct run_state {
    trial *t;
    trial_results *results;
    runner runners[2], *in_pass[2];
    sprig_segment segments[2];
    uint32_t count;
    uint64_t seed;
} run_state;

/* Pages are interleaved and run backwards, so that a backend must follow the table. */
static void use_slot(const trial *t, runner *r, uint32_t slot)
{
    r->slot = slot;
    for (uint32_t i = 0; i < t->cache_shape.pages / 4; i++)
        r->pages[i] = t->cache_shape.pages - 1 - 4 * i - slot;
}

static void move_to_other_slot(const trial *t, runner *r)
{
    const backend_device *on = &t->store.on;
    runner old = *r;
    if (!t->cache || !r->position) return;
    use_slot(t, r, old.slot ^ 2);
    on->backend->copy_slot(on->device, t->cache, r->slot, old.slot);
    for (uint32_t i = 0; i < pages_for(r->position); i++)
        on->backend->copy_page(on->device, t->cache, r->pages[i], old.pages[i]);
}

static void add_segment(run_state *s, runner *r, uint32_t rows, uint32_t outputs, uint32_t tentative, uint32_t wrong)
{
    r->right = rows - wrong;
    s->segments[s->count] =
        (sprig_segment){sizeof(sprig_segment),   r->slot, r->position, rows, outputs, tentative, r->keep, r->log,
                        s->t->is->first_visible, r->pages};
    s->in_pass[s->count++] = r;
}

/* All of the row, or one value in seven. */
static void spoil(float *row, uint32_t width, uint64_t seed)
{
    static const float values[] = {NAN, INFINITY, -INFINITY};
    for (uint32_t i = 0; i < width; i += seed % 2 ? 1 : 7)
        row[i] = values[seed % 3];
}

static void write_inputs(const run_state *s, const port *p, uint64_t port_seed)
{
    float *row = p->host;
    for (uint32_t i = 0; i < s->count; i++) {
        const runner *r = s->in_pass[i];
        for (uint32_t j = 0; j < s->segments[i].rows; j++, row += p->width) {
            uint64_t seed = mix64(port_seed + r->number + (j >= r->right ? 2 : 0)) + r->position + j;
            p->fill(row, p->width, mix64(seed));
            if (j >= r->right && s->t->is->spoiled) spoil(row, p->width, seed);
        }
    }
    const backend_device *on = &s->t->store.on;
    on->backend->write(on->device, p->buffer, 0, p->host, (size_t)(row - p->host) * sizeof *row);
}

static uint32_t rows_with_output(const run_state *s, const port *p, uint32_t segment)
{
    return s->t->g->values[p->value].outputs_only ? s->segments[segment].outputs : s->segments[segment].rows;
}

static void keep_outputs(const run_state *s, const port *p, size_t column)
{
    const float *row = p->host;
    for (uint32_t i = 0; i < s->count; i++) {
        const runner *r = s->in_pass[i];
        size_t first = (size_t)r->number * s->t->is->length + r->position - s->t->is->first_visible;
        for (uint32_t j = s->segments[i].rows - rows_with_output(s, p, i); j < s->segments[i].rows;
             j++, row += p->width)
            if (j < r->right)
                memcpy(s->results->rows + (first + j) * s->results->width + column, row, p->width * sizeof *row);
    }
}

static sprig_status run_pass(run_state *s, sprig_error *err)
{
    const trial *t = s->t;
    const backend_device *on = &t->store.on;
    for (uint32_t i = 0; i < t->input_count; i++)
        write_inputs(s, &t->inputs[i], 4 * (uint64_t)i);
    on->backend->run(on->device, t->g->executable, s->segments, s->count);
    for (const port *p = t->outputs; p < t->outputs + t->output_count; p++) {
        size_t rows = 0;
        for (uint32_t i = 0; i < s->count; i++)
            rows += rows_with_output(s, p, i);
        if (rows) on->backend->read(on->device, p->host, p->buffer, 0, rows * p->width * sizeof(float));
    }
    sprig_status status = on->backend->wait(on->device, err);
    size_t column = 0;
    for (const port *p = t->outputs; p < t->outputs + t->output_count; column += p++->width)
        keep_outputs(s, p, column);
    for (uint32_t i = 0; i < s->count; i++) {
        runner *r = s->in_pass[i];
        r->position += r->right;
        r->keep = r->right - (s->segments[i].rows - s->segments[i].tentative);
        r->log = !r->log;
    }
    s->count = 0;
    return status;
}

static uint32_t below(run_state *s, uint32_t bound)
{
    return (uint32_t)(mix64(s->seed++) % bound);
}

static void add_ragged(run_state *s, runner *r)
{
    uint32_t left = r->end - r->position, right = 1 + below(s, min_u32(left, below(s, 3) ? 9 : 9 + r->end / 3));
    uint32_t wrong = below(s, 2) ? below(s, SPRIG_MAX_TENTATIVE + 1) : 0, rows = right + wrong;
    uint32_t tentative = wrong + below(s, min_u32(right, SPRIG_MAX_TENTATIVE - wrong) + 1);
    /* At position 0 there is no state for dropped rows to go back to. */
    if (!r->position && tentative == rows) tentative--;
    if (!below(s, 3)) move_to_other_slot(s->t, r);
    add_segment(s, r, rows, below(s, rows + 1), tentative, wrong);
}

static void plan_pass(run_state *s, schedule how)
{
    enum { SINGLES = 3, DRAFTS = 6 };
    for (runner *r = s->runners; r < s->runners + 2; r++) {
        uint32_t left = r->end - r->position, done = r->position - s->t->is->first_visible;
        if (!left) continue;
        if (how == SCHEDULE_RAGGED) {
            add_ragged(s, r);
            continue;
        }
        uint32_t rows = how != SCHEDULE_SINGLE ? left : done < SINGLES || left <= SINGLES ? 1 : left - SINGLES;
        uint32_t wrong = how == SCHEDULE_DRAFTS ? DRAFTS : 0;
        add_segment(s, r, rows + wrong, rows + wrong, wrong, wrong);
        return;
    }
}

sprig_status trial_run(trial *t, schedule how, trial_results *results, sprig_error *err)
{
    run_state s = {.t = t, .results = results, .seed = t->is->length};
    for (uint32_t i = 0; i < 2; i++) {
        s.runners[i] = (runner){.position = t->is->first_visible, .number = i};
        s.runners[i].end = max_u32(i ? t->is->length / 3 : t->is->length, t->is->first_visible);
        use_slot(t, &s.runners[i], i);
    }
    sprig_status status = SPRIG_OK;
    for (plan_pass(&s, how); s.count && status == SPRIG_OK; plan_pass(&s, how))
        status = run_pass(&s, err);
    return status;
}
