/* The emulated kernels against the CPU's, on a full-size model. */
#include "support.h"

#include <math.h>
#include <sprig/sprig.h>
#include <stdlib.h>

enum { TOKENS = 3, VOCABULARY = 248320, LOGITS = TOKENS * VOCABULARY };

static float logits[3][LOGITS];

static sprig_status keep_row(void *user, uint32_t index, const float *row, const float *hidden, sprig_error *err)
{
    (void)hidden, (void)err;
    memcpy((float *)user + (size_t)index * VOCABULARY, row, VOCABULARY * sizeof *row);
    return SPRIG_OK;
}

static void score_random_2b(const char *backend, const char *kv_type, float *rows)
{
    static const int32_t tokens[TOKENS] = {17, 248000, 90210};
    sprig_config *config = sprig_config_new();
    sprig_runtime *runtime = NULL;
    sprig_model *model = NULL;
    sprig_engine *engine = NULL;
    sprig_engine_limits limits = {.size = sizeof limits, .chunk = TOKENS, .scoring = true};
    ASSERT_OK(sprig_config_set(config, "backend", backend, &test_error));
    ASSERT_OK(sprig_config_set(config, "kv_dtype", kv_type, &test_error));
    ASSERT_OK(sprig_config_set(config, "drafter", "none", &test_error));
    ASSERT_OK(sprig_config_set(config, "context", "64", &test_error));
    ASSERT_OK(sprig_runtime_open(config, NULL, NULL, &runtime, &test_error));
    ASSERT_OK(sprig_model_random(runtime, "2B", &model, &test_error));
    ASSERT_OK(sprig_engine_open(runtime, model, &limits, &engine, &test_error));
    ASSERT_OK(sprig_engine_score(engine, tokens, TOKENS, keep_row, rows, &test_error));
    sprig_engine_close(engine);
    sprig_model_close(model);
    sprig_runtime_close(runtime);
    sprig_config_close(config);
}

static double distance_from_the_first(int run)
{
    double size = 0, distance = 0;
    for (size_t i = 0; i < LOGITS; i++) {
        double want = logits[0][i], error = logits[run][i] - want;
        size += want * want;
        distance += error * error;
    }
    return sqrt(distance / size);
}

/* Random layers magnify any change into new int8 roundings, so the yardstick is how far the CPU itself moves under a
 * change that is known to be harmless. */
START_TEST(a_pass_of_the_full_size_2b_agrees_with_the_cpu)
{
    score_random_2b("cpu", "bf16", logits[0]);
    score_random_2b("cpu", "int8", logits[1]);
    score_random_2b("cuda-emulated", "bf16", logits[2]);
    double harmless = distance_from_the_first(1), emulated = distance_from_the_first(2);
    printf("from the CPU's logits: %.4f with its int8 cache, %.4f on the emulator\n", harmless, emulated);
    ck_assert_double_lt(harmless, 0.1);
    ck_assert_double_lt(emulated, 1.25 * harmless);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cuda models");
    TCase *cases = tcase_create("models");
    tcase_set_timeout(cases, 600);
    if (getenv("SPRIG_FULL"))
        tcase_add_test(cases, a_pass_of_the_full_size_2b_agrees_with_the_cpu);
    else
        puts("SKIPPED the emulated 2B: it runs when SPRIG_FULL is set");
    suite_add_tcase(suite, cases);
    return suite;
}
