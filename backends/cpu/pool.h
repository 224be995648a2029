/* Threads that stay alive between passes and share out numbered tasks. */
#ifndef SPRIG_CPU_POOL_H
#define SPRIG_CPU_POOL_H

#include <sprig/base.h>

#define POOL_MAX_THREADS 512

typedef struct thread_pool thread_pool;
typedef void (*task_fn)(void *job, uint32_t task, uint32_t thread);
/* Does task `first`, and perhaps more of the `most` from there. Returns how many it did. */
typedef uint32_t (*tasks_fn)(void *job, uint32_t first, uint32_t most, uint32_t thread);

/* What a thread does while it waits: a short step of some optional work on `topic`. Returns false when none is left. */
typedef bool (*chore_fn)(const void *topic, uint32_t step, uint32_t thread, uint32_t threads);

/* The caller counts as thread 0. */
sprig_status pool_open(uint32_t threads, chore_fn chore, thread_pool **out, sprig_error *err);
void pool_close(thread_pool *pool);
/* Runs tasks 0 .. count - 1 and returns when all are done. Each thread starts on its own consecutive share, so that
 * its reads stay sequential, and then helps with the others'. Tasks run with subnormal floats flushed to zero, as a
 * decaying state would otherwise crawl on some CPUs. */
void pool_run(thread_pool *pool, task_fn run, void *job, uint32_t count);
/* The same, for tasks that are cheaper done several at a time. */
void pool_run_joined(thread_pool *pool, tasks_fn run, void *job, uint32_t count);

/* Every topic, NULL being none, must stay valid until pool_drop_chore, which waits for any thread that is at one. */
void pool_set_chore(thread_pool *pool, const void *topic);
void pool_drop_chore(thread_pool *pool);

#endif
