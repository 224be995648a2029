#include "check/random_tensor.h"
#include "decode/sampler.h"
#include "support.h"

#include <math.h>
#include <stdlib.h>

enum { COLUMNS = 300, BEST = 32 };

static int by_logit(const void *a, const void *b)
{
    const candidate *x = a, *y = b;
    return x->logit != y->logit ? (x->logit < y->logit ? 1 : -1) : x->id - y->id;
}

/* The definition, step by step over the whole row. */
static int32_t by_definition(const sprig_sampling *s, const float *row, const uint32_t *uses, uint32_t position)
{
    candidate c[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) {
        float logit = row[i];
        if (uses[i]) logit = logit > 0 ? logit / s->repetition_penalty : logit * s->repetition_penalty;
        if (uses[i]) logit -= s->presence_penalty + s->frequency_penalty * (float)uses[i];
        c[i] = (candidate){logit, i};
    }
    qsort(c, COLUMNS, sizeof *c, by_logit);
    if (s->temperature == 0) return c[0].id;
    uint32_t count = s->top_k ? s->top_k : COLUMNS;
    double total = 0, sum = 0, best = -INFINITY;
    for (uint32_t i = 0; i < count; i++)
        total += exp((double)c[i].logit / s->temperature);
    int32_t token = -1;
    for (uint32_t i = 0; i < count && (s->top_p == 1 || sum < s->top_p); i++) {
        double scaled = (double)c[i].logit / s->temperature, score = scaled + sampler_noise(s->seed, position, c[i].id);
        sum += exp(scaled) / total;
        if (exp(scaled - (double)c[0].logit / s->temperature) < s->min_p || score <= best) continue;
        best = score;
        token = c[i].id;
    }
    return token;
}

static float one_of(uint64_t *seed, float a, float b, float c)
{
    return (float[]){a, b, c}[mix64((*seed)++) % 3];
}

START_TEST(every_shortcut_agrees_with_the_definition)
{
    uint32_t settled = 0, unsettled = 0;
    for (uint64_t trial = 0; trial < 300; trial++) {
        uint64_t seed = trial << 32;
        sprig_sampling set = {.size = sizeof set, .seed = trial};
        set.temperature = one_of(&seed, 0, 0.7F, 2);
        set.top_k = (uint32_t)one_of(&seed, 0, 5, 28);
        set.top_p = one_of(&seed, 1, 0.8F, 0.3F);
        set.min_p = one_of(&seed, 0, 0, 0.2F);
        set.presence_penalty = one_of(&seed, 0, 1.5F, -0.5F);
        set.frequency_penalty = one_of(&seed, 0, 0, 0.3F);
        set.repetition_penalty = one_of(&seed, 1, 1, 1.3F);
        sampler s;
        uint32_t uses[COLUMNS] = {0};
        ASSERT_OK(sampler_open(&s, &set, COLUMNS, NULL, &test_error));
        for (uint32_t position = 0; position < 40; position++) {
            float row[COLUMNS], logits[BEST];
            int32_t ids[BEST];
            candidate sorted[COLUMNS];
            for (int i = 0; i < COLUMNS; i++) {
                row[i] = roundf(16 * random_signed(seed++) + 32 * random_signed(trial + i)) / 8;
                sorted[i] = (candidate){row[i], i};
            }
            qsort(sorted, COLUMNS, sizeof *sorted, by_logit);
            for (int i = 0; i < BEST; i++)
                ids[i] = sorted[i].id, logits[i] = sorted[i].logit;

            int32_t want = by_definition(&set, row, uses, position);
            int32_t whole = sampler_choose(&s, row, position),
                    quick = sampler_choose_from_best(&s, ids, logits, BEST, position);
            ck_assert_msg(whole == want && (quick == want || quick == SAMPLER_NEEDS_ROW), "seed %d", (int)trial);
            *(quick == want ? &settled : &unsettled) += 1;
            sampler_accept(&s, want);
            uses[want]++;
        }
        sampler_close(&s);
    }
    ck_assert(settled > 1000 && unsettled > 1000);
}
END_TEST

START_TEST(tied_logits_need_the_row_only_when_a_token_left_out_could_win)
{
    const int32_t ids[] = {2, 5, 9};
    const float logits[] = {1, 1, 1};
    sampler s;
    sprig_sampling set = {.size = sizeof set, .presence_penalty = 1};
    ASSERT_OK(sampler_open(&s, &set, COLUMNS, NULL, &test_error));
    for (uint32_t i = 0; i < 3; i++) {
        ck_assert_int_eq(sampler_choose_from_best(&s, ids, logits, 3, i), ids[i]);
        sampler_accept(&s, ids[i]);
    }
    ck_assert_int_eq(sampler_choose_from_best(&s, ids, logits, 3, 3), SAMPLER_NEEDS_ROW);
    /* The penalty lowers token 9 to a tie with token 5, and so perhaps with tokens 6 to 8. */
    ck_assert_int_eq(sampler_choose_from_best(&s, (int32_t[]){9, 2, 5}, (float[]){2, 1, 1}, 3, 3), SAMPLER_NEEDS_ROW);
    sampler_close(&s);
}
END_TEST

START_TEST(tokens_come_as_often_as_softmax_says)
{
    enum { DRAWS = 40000 };
    const float row[4] = {2 * logf(0.1F), 2 * logf(0.2F), 2 * logf(0.3F), 2 * logf(0.4F)};
    double counts[4] = {0};
    sampler s;
    ASSERT_OK(
        sampler_open(&s, &(sprig_sampling){.size = sizeof(sprig_sampling), .temperature = 2}, 4, NULL, &test_error));
    for (uint32_t position = 0; position < DRAWS; position++)
        counts[sampler_choose(&s, row, position)]++;
    /* Four standard deviations. */
    for (int i = 0; i < 4; i++)
        ck_assert_double_eq_tol(counts[i] / DRAWS, 0.1 * (i + 1), 0.01);
    sampler_close(&s);
}
END_TEST

START_TEST(bad_rows_and_settings_are_refused)
{
    sampler s;
    ASSERT_OK(sampler_open(&s, NULL, 3, NULL, &test_error));
    ck_assert_int_eq(sampler_choose(&s, (float[]){NAN, 1, 1}, 0), 1);
    ck_assert_int_eq(sampler_choose(&s, (float[]){NAN, NAN, -INFINITY}, 0), SAMPLER_NO_TOKEN);
    sampler_close(&s);
    sprig_sampling bad = {.size = sizeof bad, .top_p = NAN};
    ASSERT_FAILS(sampler_open(&s, &bad, 3, NULL, &test_error), "top_p");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("sampler");
    TCase *cases = tcase_create("sampler");
    tcase_add_test(cases, every_shortcut_agrees_with_the_definition);
    tcase_add_test(cases, tied_logits_need_the_row_only_when_a_token_left_out_could_win);
    tcase_add_test(cases, tokens_come_as_often_as_softmax_says);
    tcase_add_test(cases, bad_rows_and_settings_are_refused);
    suite_add_tcase(suite, cases);
    return suite;
}
