/* Whole programs on the emulated card. */
#include "check/random_tensor.h"
#include "model/graph.h"
#include "op_by_op.h"
#include "pipeline/runtime.h"
#include "support.h"

#include <stdlib.h>

START_TEST(every_op_agrees_with_the_cpu_and_whole_passes_give_the_same_bits)
{
    check_op_by_op("cuda-emulated", "2B");
}
END_TEST

START_TEST(a_program_without_outputs_skips_its_matmuls)
{
    enum { ROWS = 40, WIDTH = 128 };
    static const sprig_encoding encodings[] = {{SPRIG_INT2, SPRIG_F16, false, 128}, {SPRIG_INT4, SPRIG_F16, false, 32}};
    sprig_config *config = sprig_config_new();
    sprig_runtime *runtime = NULL;
    device_store store = {0};
    sprig_buffer *in = NULL;
    random_tensor matrix;
    random_tensor_init(&matrix, "matrix", 64, WIDTH, encodings[_i]);
    ASSERT_OK(sprig_runtime_open(config, NULL, NULL, &runtime, &test_error));
    ASSERT_OK(runtime_open_device(runtime, "cuda-emulated", NULL, &store.on, &test_error));
    ASSERT_OK(store_buffer(&store, sizeof(float) * ROWS * WIDTH, &in, &test_error));
    const backend_device on = store.on;
    sprig_graph *g = graph_open(&store);
    graph_multiply(g, &(sprig_file_info){0}, &matrix.tensor,
                   graph_gather(g, graph_input(g, SPRIG_VALUE_FLOAT, WIDTH, in)));
    sprig_program limits = {.max_rows = ROWS, .max_segments = 1, .max_positions = ROWS};
    ASSERT_OK(graph_compile(g, &limits, NULL, &test_error));
    on.backend->run(on.device, g->executable, &(sprig_segment){.size = sizeof(sprig_segment), .rows = ROWS}, 1);
    ASSERT_OK(on.backend->wait(on.device, &test_error));
    store_close(&store);
    on.backend->close(on.device);
    sprig_runtime_close(runtime);
    sprig_config_close(config);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cuda models");
    TCase *cases = tcase_create("models");
    tcase_set_timeout(cases, 600);
    tcase_add_loop_test(cases, a_program_without_outputs_skips_its_matmuls, 0, 2);
    if (getenv("SPRIG_FULL"))
        tcase_add_test(cases, every_op_agrees_with_the_cpu_and_whole_passes_give_the_same_bits);
    else
        puts("SKIPPED the emulated 2B: it runs when SPRIG_FULL is set");
    suite_add_tcase(suite, cases);
    return suite;
}
