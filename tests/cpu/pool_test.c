/* How the pool shares out tasks. */
#include "pool.h"
#include "support.h"

#include <sched.h>
#include <stdatomic.h>

enum { MOST_TASKS = 70 };

typedef struct tally {
    atomic_uint runs[MOST_TASKS], total;
    uint32_t count, waiting_task, waits_for;
} tally;

static bool no_chore(const void *topic, uint32_t step, uint32_t thread, uint32_t threads)
{
    (void)topic, (void)step, (void)thread, (void)threads;
    return false;
}

static void count_one(void *job, uint32_t task, uint32_t thread)
{
    (void)thread;
    tally *t = job;
    while (task == t->waiting_task && t->total < t->waits_for)
        sched_yield();
    t->runs[task]++;
    t->total++;
}

static uint32_t count_several(void *job, uint32_t first, uint32_t most, uint32_t thread)
{
    const uint32_t count = most < 3 ? most : 3;
    for (uint32_t task = first; task < first + count; task++)
        count_one(job, task, thread);
    return count;
}

static void assert_each_ran_once(const tally *t)
{
    uint32_t task = 0;
    while (task < MOST_TASKS && t->runs[task] == (task < t->count))
        task++;
    ck_assert_uint_eq(task, MOST_TASKS);
}

START_TEST(every_task_runs_once)
{
    static const uint32_t thread_counts[] = {1, 2, 3, 7};
    thread_pool *pool = NULL;
    ck_assert_int_eq(pool_open(thread_counts[_i], no_chore, &pool, NULL), SPRIG_OK);
    for (uint32_t round = 0; round < 20 * MOST_TASKS; round++) {
        tally t = {.count = round / 2 % (MOST_TASKS + 1)};
        if (round % 2)
            pool_run_joined(pool, count_several, &t, t.count);
        else
            pool_run(pool, count_one, &t, t.count);
        assert_each_ran_once(&t);
    }
    pool_close(pool);
}
END_TEST

/* Whoever takes the first task of a share stops there, until the other thread has done all but half of that share. */
START_TEST(a_stopped_thread_holds_at_most_half_of_a_share)
{
    enum { SHARE = 32 };
    thread_pool *pool = NULL;
    ck_assert_int_eq(pool_open(2, no_chore, &pool, NULL), SPRIG_OK);
    for (int round = 0; round < 20; round++) {
        tally t = {.count = 2 * SHARE, .waiting_task = _i * SHARE, .waits_for = 2 * SHARE - SHARE / 2};
        pool_run(pool, count_one, &t, t.count);
        assert_each_ran_once(&t);
    }
    pool_close(pool);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cpu_pool");
    TCase *cases = tcase_create("cpu_pool");
    tcase_add_loop_test(cases, every_task_runs_once, 0, 4);
    tcase_add_loop_test(cases, a_stopped_thread_holds_at_most_half_of_a_share, 0, 2);
    suite_add_tcase(suite, cases);
    return suite;
}
