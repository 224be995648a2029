/* What idle threads read must exist: they stay inside the weights, and stop before those are freed. */
#include "pass.h"
#include "support.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* Its tiles end where an unreadable page starts. */
static sprig_weight guarded_weight(uint32_t rows, size_t tile_bytes)
{
    size_t page = (size_t)getpagesize(), bytes = divide_up(rows, TILE_ROWS) * tile_bytes, room = round_up(bytes, page);
    uint8_t *memory = mmap(NULL, room + (1 << 20), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(memory != MAP_FAILED && mprotect(memory, room, PROT_READ) == 0);
    return (sprig_weight){
        .rows = rows, .encoding.type = SPRIG_F32, .tile_bytes = tile_bytes, .tiles = memory + room - bytes};
}

START_TEST(reading_ahead_stays_inside_the_weights)
{
    static const uint32_t thread_counts[] = {1, 2, 3, 7, POOL_MAX_THREADS};
    const sprig_weight weights[] = {guarded_weight(1, 576), guarded_weight(77, 2752), guarded_weight(1029, 8704)};
    const sprig_matmul_op op = {.count = 3, .weights = {&weights[0], &weights[2], &weights[1]}};
    const chore_fn read_ahead = _i % 2 ? read_streams_ahead : read_one_stream_ahead;
    uint32_t threads = thread_counts[_i / 2], steps = 0;
    for (uint32_t thread = 0; thread < threads; thread++)
        for (uint32_t step = 0; read_ahead(&op, step, thread, threads); step++)
            steps++;
    /* The first thread's share starts with a matrix that is shorter than a step. */
    ck_assert_int_eq(steps > 0, threads > 1);
}
END_TEST

/* Prefetches cannot fault, so only their number shows: 5 bands over 2 threads, 256 bytes of each stream a step. */
START_TEST(streams_are_fetched_for_the_length_of_a_share)
{
    sprig_weight weight = guarded_weight(270, 1024);
    weight.encoding.type = SPRIG_INT2;
    const sprig_matmul_op op = {.count = 1, .weights = {&weight}};
    for (uint32_t thread = 0; thread < 2; thread++) {
        uint32_t steps = 0;
        while (read_streams_ahead(&op, steps, thread, 2))
            steps++;
        ck_assert_uint_eq(steps, thread ? 8 : 12);
    }
}
END_TEST

/* Two matrices of 40 MB, against 32 MB of cache for each thread. */
START_TEST(only_weights_that_outgrow_the_caches_bypass_them)
{
    const sprig_weight weight = {.rows = 40 * TILE_ROWS, .tile_bytes = 1 << 20};
    const sprig_op op = {sizeof op, SPRIG_OP_MATMUL, .matmul = {.count = 2, .weights = {&weight, &weight}}};
    sprig_device device = {.threads = 2, .fetches_near = true};
    const sprig_executable pass = {.device = &device, .program = &(sprig_program){.op_count = 1, .ops = &op}};
    ck_assert(should_bypass_cache(&pass));
    device.threads = 3;
    ck_assert(!should_bypass_cache(&pass));
    device = (sprig_device){.threads = 2};
    ck_assert(!should_bypass_cache(&pass));
}
END_TEST

static atomic_int started, finished;

static bool slow_chore(const void *topic, uint32_t step, uint32_t thread, uint32_t threads)
{
    (void)topic, (void)step, (void)thread, (void)threads;
    started++;
    usleep(2000);
    finished++;
    return true;
}

static void nothing(void *job, uint32_t task, uint32_t thread)
{
    (void)job, (void)task, (void)thread;
}

START_TEST(no_chore_outlasts_its_dropping)
{
    thread_pool *pool = NULL;
    ck_assert_int_eq(pool_open(3, slow_chore, &pool, NULL), SPRIG_OK);
    for (int round = 0; round < 20; round++) {
        pool_set_chore(pool, pool);
        while (started == finished)
            pool_run(pool, nothing, NULL, 3);
        pool_drop_chore(pool);
        int done = finished;
        usleep(3000);
        ck_assert_int_eq(started, done);
    }
    pool_close(pool);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cpu_chores");
    TCase *cases = tcase_create("cpu_chores");
    tcase_add_loop_test(cases, reading_ahead_stays_inside_the_weights, 0, 10);
    tcase_add_test(cases, streams_are_fetched_for_the_length_of_a_share);
    tcase_add_test(cases, only_weights_that_outgrow_the_caches_bypass_them);
    tcase_add_test(cases, no_chore_outlasts_its_dropping);
    suite_add_tcase(suite, cases);
    return suite;
}
