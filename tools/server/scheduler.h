/* The queue between the connections' threads and the one thread that runs the engine. */
#ifndef SPRIG_SERVER_SCHEDULER_H
#define SPRIG_SERVER_SCHEDULER_H

#include "../common/clock.h"
#include "generation.h"

#include <pthread.h>
#include <stdatomic.h>

/* How far a generation has come. Once it is `done`, its ending and failure may be read too. */
typedef struct progress {
    event_list events;
    figures figures;
    bool started, done;
} progress;

/* A generation's place in the queue. */
typedef struct ticket {
    struct ticket *next;
    generation *generation;
    int socket;
    double arrived;
    atomic_bool withdrawn;
    pthread_cond_t changed;
    progress progress; /* Under the scheduler's lock. */
} ticket;

typedef struct totals {
    uint64_t running, waiting, healthy;
    uint64_t completed, failed, cancelled, rejected;
    uint64_t prompt_tokens, cached_tokens, cache_hits, cache_misses, generated, drafted, accepted, passes;
    uint64_t busy_microseconds;
} totals;

typedef struct scheduler {
    const server_options *options;
    ticket *admitted; /* The engine's thread's own, oldest first. */
    pthread_mutex_t lock;
    pthread_cond_t arrival;
    ticket *arrivals;
    totals totals;
    failure closed; /* Why no more work is taken. */
} scheduler;

void scheduler_init(scheduler *s, const server_options *options);
void scheduler_destroy(scheduler *s);
/* Returns when the server is interrupted, with every generation ended. */
void scheduler_run(scheduler *s);
totals scheduler_totals(scheduler *s);

/* The work stops when `socket` is closed by its other end. After success, scheduler_withdraw must follow. */
bool scheduler_submit(failure *f, scheduler *s, ticket *t, generation *g, int socket);
/* Waits up to `seconds` for anything that `seen` lacks, and adds it. */
void scheduler_wait(scheduler *s, ticket *t, double seconds, progress *seen);
/* Stops the generation if it is not done, and waits until the engine has let go of it. */
void scheduler_withdraw(scheduler *s, ticket *t);

/* In Prometheus's text format. */
void metrics_write(failure *f, buffer *to, const totals *now);

#endif
