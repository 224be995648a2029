/* The emulated kernels against the CPU's, at sizes that the conformance suite is too quick for. */
#include "check/trial.h"
#include "support.h"

#include <math.h>
#include <sprig/sprig.h>
#include <stdlib.h>

enum { TOKENS = 3, VOCABULARY = 248320 };

static float logits[2][TOKENS][VOCABULARY];

static sprig_status keep_row(void *user, uint32_t index, const float *row, const float *hidden, sprig_error *err)
{
    (void)hidden, (void)err;
    memcpy((float *)user + (size_t)index * VOCABULARY, row, VOCABULARY * sizeof *row);
    return SPRIG_OK;
}

static void score_random_2b(const char *backend, float *rows)
{
    static const int32_t tokens[TOKENS] = {17, 248000, 90210};
    sprig_config *config = sprig_config_new();
    sprig_runtime *runtime = NULL;
    sprig_model *model = NULL;
    sprig_engine *engine = NULL;
    sprig_engine_limits limits = {.size = sizeof limits, .chunk = TOKENS, .scoring = true};
    ASSERT_OK(sprig_config_set(config, "backend", backend, &test_error));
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

START_TEST(a_pass_of_the_full_size_2b_agrees_with_the_cpu)
{
    score_random_2b("cpu", logits[0][0]);
    score_random_2b("cuda-emulated", logits[1][0]);
    for (int token = 0; token < TOKENS; token++) {
        double size = 0, distance = 0;
        for (int i = 0; i < VOCABULARY; i++) {
            double want = logits[0][token][i], error = logits[1][token][i] - want;
            size += want * want;
            distance += error * error;
        }
        printf("token %d is %.4f from the CPU\n", token, sqrt(distance / size));
        ck_assert_double_lt(sqrt(distance / size), 1);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cuda models");
    TCase *cases = tcase_create("models");
    tcase_set_timeout(cases, 600);
    if (getenv("SPRIG_FULL") && !getenv("SPRIG_SANITIZED"))
        tcase_add_test(cases, a_pass_of_the_full_size_2b_agrees_with_the_cpu);
    else
        puts("SKIPPED the emulated 2B: it runs in the optimised build when SPRIG_FULL is set");
    suite_add_tcase(suite, cases);
    return suite;
}
