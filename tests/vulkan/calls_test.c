/* The backend's calls, where the conformance suite and the commands do not reach. */
#include "common.h"
#include "model/graph.h"
#include "pipeline/runtime.h"
#include "support.h"

#include <stdlib.h>

static sprig_config *config;
static sprig_runtime *runtime;
static backend_device on;

static void open_device(void)
{
    config = sprig_config_new();
    ASSERT_OK(sprig_config_set(config, "backend", "vulkan", &test_error));
    ASSERT_OK(sprig_config_set(config, "drafter", "none", &test_error));
    ASSERT_OK(sprig_runtime_open(config, NULL, NULL, &runtime, &test_error));
    ASSERT_OK(runtime_open_device(runtime, NULL, NULL, &on, &test_error));
}

static void close_device(void)
{
    on.backend->close(on.device);
    sprig_runtime_close(runtime);
    sprig_config_close(config);
}

static sprig_buffer *new_buffer(size_t bytes)
{
    sprig_buffer *buffer = NULL;
    ASSERT_OK(on.backend->buffer_create(on.device, bytes, &buffer, &test_error));
    return buffer;
}

static sprig_device_info described(void)
{
    sprig_device_info info = {.size = sizeof info};
    on.backend->describe(on.device, &info);
    return info;
}

START_TEST(the_device_is_described_and_its_memory_accounted_for)
{
    sprig_device_info info = described();
    ck_assert(info.is_software && !info.is_host);
    ck_assert_mem_ne(info.uuid, (uint8_t[16]){0}, sizeof info.uuid);

    sprig_buffer *buffer = new_buffer(300 << 20), *refused = buffer;
    ck_assert_uint_le(described().free_bytes, info.total_bytes - (300 << 20));
    ASSERT_FAILS(on.backend->buffer_create(on.device, (size_t)1 << 40, &refused, &test_error), "1099512 MB");
    ck_assert_ptr_null(refused);
    ASSERT_OK(on.backend->wait(on.device, &test_error));
    on.backend->buffer_destroy(on.device, buffer);
}

/* Each is more than the queue has room for: one transfer of 20 MB, and 600 reads. */
START_TEST(transfers_keep_their_order_when_staging_runs_out)
{
    enum { WORDS = 5 << 20, READS = 600 };
    const size_t bytes = WORDS * sizeof(uint32_t);
    static uint32_t sent[WORDS], received[WORDS], seen[READS];
    sprig_buffer *first = new_buffer(bytes), *second = new_buffer(bytes);
    for (uint32_t i = 0; i < WORDS; i++)
        sent[i] = (uint32_t)mix64(i);
    on.backend->write(on.device, first, 0, sent, bytes);
    on.backend->copy(on.device, second, 0, first, 0, bytes);
    for (uint32_t i = 0; i < READS; i++) {
        on.backend->write(on.device, first, 4, &i, sizeof i);
        on.backend->read(on.device, &seen[i], first, 4, sizeof i);
    }
    on.backend->read(on.device, received, second, 0, bytes);
    ASSERT_OK(on.backend->wait(on.device, &test_error));
    ck_assert(memcmp(sent, received, bytes) == 0);
    for (uint32_t i = 0; i < READS; i++)
        ck_assert_uint_eq(seen[i], i);
    on.backend->buffer_destroy(on.device, first);
    on.backend->buffer_destroy(on.device, second);
}

enum { ROWS = 70000 };

/* A program that gathers rows of one value, each of which is its own row number. */
typedef struct gathering {
    device_store store;
    sprig_graph *g;
    sprig_buffer *in, *out;
} gathering;

static void gathering_open(gathering *p)
{
    static float numbers[ROWS];
    for (uint32_t i = 0; i < ROWS; i++)
        numbers[i] = (float)i;
    *p = (gathering){.store = {.on = on}, .in = new_buffer(sizeof numbers), .out = new_buffer(sizeof numbers)};
    p->g = graph_open(&p->store);
    graph_output(p->g, graph_gather(p->g, graph_input(p->g, SPRIG_VALUE_FLOAT, 1, p->in)), p->out);
    sprig_program limits = {.max_rows = ROWS, .max_outputs = ROWS, .max_segments = 1, .max_positions = ROWS};
    ASSERT_OK(graph_compile(p->g, &limits, NULL, &test_error));
    on.backend->write(on.device, p->in, 0, numbers, sizeof numbers);
}

static void gather(const gathering *p, uint32_t rows, uint32_t outputs, float *into)
{
    sprig_segment segment = {.size = sizeof segment, .rows = rows, .outputs = outputs};
    on.backend->run(on.device, p->g->executable, &segment, 1);
    on.backend->read(on.device, into, p->out, 0, outputs * sizeof *into);
}

static void gathering_close(gathering *p)
{
    store_close(&p->store);
    on.backend->buffer_destroy(on.device, p->in);
    on.backend->buffer_destroy(on.device, p->out);
}

/* More shapes than there are recordings, and more passes than there are transfer buffers. */
START_TEST(many_passes_can_be_queued_before_a_wait)
{
    enum { PASSES = 300, SHAPES = 70 };
    gathering p;
    float last[PASSES];
    gathering_open(&p);
    for (uint32_t i = 0; i < PASSES; i++)
        gather(&p, 1 + (i < SHAPES ? i : i % 3), 1, &last[i]);
    ASSERT_OK(on.backend->wait(on.device, &test_error));
    for (uint32_t i = 0; i < PASSES; i++)
        ck_assert_float_eq(last[i], (float)(i < SHAPES ? i : i % 3));
    gathering_close(&p);
}

START_TEST(a_grid_may_pass_65535_workgroups_and_is_timed_only_while_asked)
{
    static float all[ROWS];
    gathering p;
    double seconds = 0;
    gathering_open(&p);
    on.backend->profile(on.device, p.g->executable, &seconds);
    gather(&p, ROWS, ROWS, all);
    ASSERT_OK(on.backend->wait(on.device, &test_error));
    for (uint32_t i = 0; i < ROWS; i++)
        if (all[i] != (float)i) ck_abort_msg("row %u is %g", i, all[i]);
    ck_assert_double_gt(seconds, 0);

    double before = seconds;
    on.backend->profile(on.device, p.g->executable, NULL);
    gather(&p, 5, 1, all);
    ASSERT_OK(on.backend->wait(on.device, &test_error));
    ck_assert(all[0] == 4 && seconds == before);
    gathering_close(&p);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("vulkan");
    TCase *calls = tcase_create("calls");
    tcase_add_checked_fixture(calls, open_device, close_device);
    tcase_add_test(calls, the_device_is_described_and_its_memory_accounted_for);
    tcase_add_test(calls, transfers_keep_their_order_when_staging_runs_out);
    tcase_add_test(calls, many_passes_can_be_queued_before_a_wait);
    tcase_add_test(calls, a_grid_may_pass_65535_workgroups_and_is_timed_only_while_asked);
    suite_add_tcase(suite, calls);
    return suite;
}
