#include "pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* An idle thread spins through the gap between two ops, yields through the one between two passes, then sleeps. */
enum { LINE = 128, SPINS = 2000, YIELDS = 2000 };

typedef struct task_range {
    uint32_t first, end;
} task_range;

typedef struct worker {
    _Alignas(LINE) _Atomic task_range left; /* Of its share. Taking a task is what allows a thread to read the job. */
    uint32_t index;
    thread_pool *pool;
    pthread_t thread;
    _Alignas(LINE) atomic_bool at_chore;
    const void *last_topic; /* Only compared. */
    uint32_t steps;         /* Of the chore on it, or UINT32_MAX once that is done. */
} worker;

/* One of the two functions is set. */
typedef struct job_calls {
    task_fn one;
    tasks_fn several;
    void *job;
} job_calls;

struct thread_pool {
    _Alignas(LINE) atomic_uint generation;
    atomic_uint sleepers;
    atomic_bool closing;
    job_calls calls;
    chore_fn chore;
    const void *_Atomic topic;
    uint32_t threads, started;
    _Alignas(LINE) atomic_uint done;
    worker workers[];
};

/* Sets the floating-point mode and returns the old one. */
static uint64_t swap_float_mode(uint64_t mode, bool flush_instead)
{
#ifdef __x86_64__
    unsigned old = _mm_getcsr();
    _mm_setcsr(flush_instead ? 0x9fc0 : (unsigned)mode);
    return old;
#elif defined(__aarch64__)
    uint64_t old;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(old) : "r"(flush_instead ? (uint64_t)1 << 24 : mode));
    return old;
#else
    (void)flush_instead;
    return mode;
#endif
}

/* Takes a step of the chore, if any is left. The topic is read again once pool_drop_chore would wait for us. */
static bool do_chore(worker *self)
{
    thread_pool *pool = self->pool;
    const void *topic = atomic_load_explicit(&pool->topic, memory_order_relaxed);
    if (topic != self->last_topic) self->last_topic = topic, self->steps = 0;
    if (!topic || self->steps == UINT32_MAX) return false;
    atomic_store(&self->at_chore, true);
    if (atomic_load(&pool->topic) == topic)
        self->steps = pool->chore(topic, self->steps, self->index, pool->threads) ? self->steps + 1 : UINT32_MAX;
    atomic_store_explicit(&self->at_chore, false, memory_order_release);
    return true;
}

static void idle(worker *self, unsigned turn)
{
    if (do_chore(self)) return;
    if (turn >= SPINS) {
        sched_yield();
        return;
    }
#ifdef __x86_64__
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void run_tasks(const job_calls *calls, task_range tasks, uint32_t thread)
{
    while (tasks.first < tasks.end) {
        if (calls->one)
            calls->one(calls->job, tasks.first++, thread);
        else
            tasks.first += calls->several(calls->job, tasks.first, tasks.end - tasks.first, thread);
    }
}

/* A pass waits for tasks, never for threads, so one that the system has paused holds nothing up unless it has a task.
 * Taking some stalls the core, so it takes half of those left: few at a time only when the end is near. A helper takes
 * the later half, since the owner has already prefetched the start. */
static void take_tasks(thread_pool *pool, uint32_t thread)
{
    unsigned finished = 0;
    for (uint32_t i = 0; i < pool->threads; i++) {
        worker *owner = &pool->workers[(thread + i) % pool->threads];
        task_range left = atomic_load_explicit(&owner->left, memory_order_relaxed);
        while (left.first < left.end) {
            const uint32_t count = (left.end - left.first + 1) / 2;
            task_range taken = left, rest = left;
            if (i == 0)
                taken.end = rest.first += count;
            else
                taken.first = rest.end -= count;
            if (!atomic_compare_exchange_weak_explicit(&owner->left, &left, rest, memory_order_acquire,
                                                       memory_order_relaxed))
                continue;
            run_tasks(&pool->calls, taken, thread);
            left = rest;
            finished += count;
        }
    }
    if (finished) atomic_fetch_add_explicit(&pool->done, finished, memory_order_release);
}

static void *work(void *argument)
{
    worker *self = argument;
    thread_pool *pool = self->pool;
    swap_float_mode(0, true);
    for (unsigned seen = 0;;) {
        for (unsigned turn = 0; atomic_load(&pool->generation) == seen; turn++) {
            if (turn < SPINS + YIELDS) {
                idle(self, turn);
                continue;
            }
            atomic_fetch_add(&pool->sleepers, 1);
            syscall(SYS_futex, &pool->generation, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
            atomic_fetch_sub(&pool->sleepers, 1);
        }
        seen = atomic_load(&pool->generation);
        if (atomic_load(&pool->closing)) return NULL;
        take_tasks(pool, self->index);
    }
}

static void wake(thread_pool *pool)
{
    atomic_fetch_add(&pool->generation, 1);
    if (atomic_load(&pool->sleepers)) syscall(SYS_futex, &pool->generation, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void run_job(thread_pool *pool, job_calls calls, uint32_t count)
{
    uint64_t mode = swap_float_mode(0, true);
    if (count <= 1 || pool->threads == 1) {
        run_tasks(&calls, (task_range){0, count}, 0);
    } else {
        pool->calls = calls;
        atomic_store_explicit(&pool->done, 0, memory_order_relaxed);
        task_range share = {0};
        for (uint32_t i = 0; i < pool->threads; i++, share.first = share.end) {
            share.end = (uint32_t)(((uint64_t)count * (i + 1) + pool->threads - 1) / pool->threads);
            atomic_store_explicit(&pool->workers[i].left, share, memory_order_release);
        }
        wake(pool);
        take_tasks(pool, 0);
        for (unsigned turn = 0; atomic_load_explicit(&pool->done, memory_order_acquire) < count; turn++)
            idle(pool->workers, turn);
    }
    swap_float_mode(mode, false);
}

void pool_run(thread_pool *pool, task_fn run, void *job, uint32_t count)
{
    run_job(pool, (job_calls){.one = run, .job = job}, count);
}

void pool_run_joined(thread_pool *pool, tasks_fn run, void *job, uint32_t count)
{
    run_job(pool, (job_calls){.several = run, .job = job}, count);
}

void pool_set_chore(thread_pool *pool, const void *topic)
{
    atomic_store_explicit(&pool->topic, topic, memory_order_release);
}

void pool_drop_chore(thread_pool *pool)
{
    atomic_store(&pool->topic, NULL);
    for (uint32_t i = 1; i < pool->threads; i++)
        for (unsigned turn = 0; atomic_load(&pool->workers[i].at_chore); turn++)
            idle(pool->workers, turn);
}

sprig_status pool_open(uint32_t threads, chore_fn chore, thread_pool **out, sprig_error *err)
{
    size_t bytes = sizeof(thread_pool) + threads * sizeof(worker);
    thread_pool *pool = *out = aligned_alloc(LINE, bytes);
    if (!pool) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    memset(pool, 0, bytes);
    pool->threads = threads;
    pool->chore = chore;
    pool->workers[0].pool = pool;

    /* Signals are for the program's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    while (pool->started + 1 < threads && !failure) {
        worker *w = &pool->workers[pool->started + 1];
        w->pool = pool;
        w->index = pool->started + 1;
        failure = pthread_create(&w->thread, NULL, work, w);
        pool->started += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure) return SPRIG_OK;
    pool_close(pool);
    *out = NULL;
    return sprig_fail(err, SPRIG_NO_MEMORY, "cannot start %u threads: %s", threads, strerror(failure));
}

void pool_close(thread_pool *pool)
{
    if (!pool) return;
    atomic_store(&pool->closing, true);
    wake(pool);
    for (uint32_t i = 1; i <= pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    free(pool);
}
