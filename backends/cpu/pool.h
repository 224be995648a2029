/* Threads that stay alive between passes and share out numbered tasks. */
#ifndef SPRIG_CPU_POOL_H
#define SPRIG_CPU_POOL_H

#include <sprig/base.h>

#define POOL_MAX_THREADS 512

typedef struct thread_pool thread_pool;
typedef void (*task_fn)(void *job, uint32_t task, uint32_t thread);

/* The caller counts as thread 0. */
sprig_status pool_open(uint32_t threads, thread_pool **out, sprig_error *err);
void pool_close(thread_pool *pool);
/* Runs tasks 0 .. count - 1 and returns when all are done. Each thread starts on its own consecutive share, so that
 * its reads stay sequential, and then helps with the others'. Tasks run with subnormal floats flushed to zero, as a
 * decaying state would otherwise crawl on some CPUs. */
void pool_run(thread_pool *pool, task_fn run, void *job, uint32_t count);

#endif
