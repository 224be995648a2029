#include "scheduler.h"

#include <math.h>
#include <poll.h>
#include <time.h>

/* A signal handler cannot wake a condition variable, so an idle engine looks this often. */
static const double INTERRUPT_SECONDS = 0.2;

static void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

static bool wait_until(scheduler *s, pthread_cond_t *condition, double deadline)
{
    struct timespec until = {(time_t)deadline, (long)((deadline - floor(deadline)) * 1e9)};
    return pthread_cond_timedwait(condition, &s->lock, &until) == 0;
}

static ticket **end_of(ticket **list)
{
    while (*list)
        list = &(*list)->next;
    return list;
}

void scheduler_init(scheduler *s, const server_options *options)
{
    *s = (scheduler){.options = options, .totals.healthy = 1};
    pthread_mutex_init(&s->lock, NULL);
    condition_init(&s->arrival);
}

void scheduler_destroy(scheduler *s)
{
    pthread_cond_destroy(&s->arrival);
    pthread_mutex_destroy(&s->lock);
}

totals scheduler_totals(scheduler *s)
{
    pthread_mutex_lock(&s->lock);
    totals now = s->totals;
    pthread_mutex_unlock(&s->lock);
    return now;
}

bool scheduler_submit(failure *f, scheduler *s, ticket *t, generation *g, int socket)
{
    *t = (ticket){.generation = g, .socket = socket, .arrived = monotonic_seconds()};
    const server_options *o = s->options;
    pthread_mutex_lock(&s->lock);
    if (s->closed.status) {
        *f = s->closed;
    } else if (s->totals.running + s->totals.waiting >= (uint64_t)o->parallel + o->most_waiting) {
        fail_with(f, HTTP_BUSY, "queue_full", "the server is busy, with %u requests running and %u waiting",
                  o->parallel, o->most_waiting);
        s->totals.rejected++;
    } else {
        condition_init(&t->changed);
        *end_of(&s->arrivals) = t;
        s->totals.waiting++;
        pthread_cond_signal(&s->arrival);
    }
    pthread_mutex_unlock(&s->lock);
    return !f->status;
}

void scheduler_wait(scheduler *s, ticket *t, double seconds, progress *seen)
{
    double deadline = monotonic_seconds() + seconds;
    progress *p = &t->progress;
    pthread_mutex_lock(&s->lock);
    while (!p->events.first && !p->done && p->started == seen->started && wait_until(s, &t->changed, deadline))
        continue;
    events_move(&seen->events, &p->events);
    *seen = (progress){seen->events, p->figures, p->started, p->done};
    pthread_mutex_unlock(&s->lock);
}

void scheduler_withdraw(scheduler *s, ticket *t)
{
    t->withdrawn = true;
    pthread_mutex_lock(&s->lock);
    while (!t->progress.done)
        pthread_cond_wait(&t->changed, &s->lock);
    pthread_mutex_unlock(&s->lock);
    events_free(&t->progress.events);
    pthread_cond_destroy(&t->changed);
}

/* ---- The engine's thread */

static void count_progress(totals *all, const progress *before, const generation *g, bool started)
{
    const figures *now = &g->figures;
    if (started && !before->started) {
        all->waiting--;
        all->running++;
        all->prompt_tokens += now->prompt;
        all->cached_tokens += now->cached;
        ++*(now->cached ? &all->cache_hits : &all->cache_misses);
    }
    all->generated += now->generated - before->figures.generated;
    all->drafted += now->drafted - before->figures.drafted;
    all->accepted += now->accepted - before->figures.accepted;
    if (!g->ending) return;
    --*(started ? &all->running : &all->waiting);
    unsigned status = g->failure.status;
    ++*(!status ? &all->completed : status == HTTP_CLIENT_GONE ? &all->cancelled : &all->failed);
}

/* Passes on what each generation has made, and lets go of those that are over. */
static void publish(scheduler *s)
{
    for (ticket **link = &s->admitted; *link;) {
        ticket *t = *link;
        generation *g = t->generation;
        bool started = g->job != NULL, done = !generation_update(g);
        if (done) {
            generation_finish(g);
            *link = t->next;
        } else {
            link = &t->next;
        }
        pthread_mutex_lock(&s->lock);
        progress *p = &t->progress;
        count_progress(&s->totals, p, g, started);
        if (g->events.first || done || started != p->started) pthread_cond_signal(&t->changed);
        events_move(&p->events, &g->events);
        *p = (progress){p->events, g->figures, started, done};
        pthread_mutex_unlock(&s->lock);
    }
}

/* Nothing is written while a prompt is being read, so a failed write would tell too late. */
static bool is_abandoned(ticket *t)
{
    struct pollfd watched = {.fd = t->socket, .events = POLLRDHUP};
    return t->withdrawn || poll(&watched, 1, 0) > 0;
}

static void drop_unwanted(scheduler *s)
{
    double patience = s->options->wait_milliseconds * 1e-3, now = monotonic_seconds();
    uint32_t place = 0;
    for (ticket *t = s->admitted; t; t = t->next) {
        failure *f = &t->generation->failure;
        if (s->closed.status && !f->status) *f = s->closed;
        if (is_abandoned(t)) fail_with(f, HTTP_CLIENT_GONE, "client_closed", "the client closed the connection");
        if (patience > 0 && place >= s->options->parallel && now - t->arrived > patience)
            fail_with(f, HTTP_UNAVAILABLE, "queue_timeout", "the request waited for more than %g seconds", patience);
        place += !f->status;
    }
    publish(s);
}

static void start_oldest(scheduler *s)
{
    uint32_t place = 0;
    for (ticket *t = s->admitted; t && place < s->options->parallel; t = t->next, place++)
        if (!t->generation->job) generation_start(t->generation);
    publish(s);
}

static void step(scheduler *s)
{
    double start = monotonic_seconds();
    sprig_error err;
    bool failed = sprig_engine_step(s->options->engine, &err) != SPRIG_OK;
    if (failed) fprintf(stderr, "sprig: the backend failed, and the server needs a restart: %s\n", err.message);
    pthread_mutex_lock(&s->lock);
    s->totals.passes++;
    s->totals.busy_microseconds += (uint64_t)((monotonic_seconds() - start) * 1e6);
    if (failed) fail_with(&s->closed, HTTP_UNAVAILABLE, "engine_error", "the backend has failed: %s", err.message);
    s->totals.healthy = !s->closed.status;
    pthread_mutex_unlock(&s->lock);
    publish(s);
}

void scheduler_run(scheduler *s)
{
    for (bool stopping = false; !stopping;) {
        pthread_mutex_lock(&s->lock);
        if (!s->admitted && !s->arrivals) wait_until(s, &s->arrival, monotonic_seconds() + INTERRUPT_SECONDS);
        stopping = s->options->interrupted();
        if (stopping) fail_with(&s->closed, HTTP_UNAVAILABLE, "shutting_down", "the server is shutting down");
        s->totals.healthy = !s->closed.status;
        *end_of(&s->admitted) = s->arrivals;
        s->arrivals = NULL;
        pthread_mutex_unlock(&s->lock);

        /* In this order, a retry finds what its abandoned attempt had read. */
        drop_unwanted(s);
        start_oldest(s);
        if (s->admitted) step(s);
    }
}
