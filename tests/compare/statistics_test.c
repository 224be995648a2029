#include "statistics.h"
#include "support.h"

#include <math.h>

enum { ROUNDS = 6, TRIALS = 4000 };

static double uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return ((double)(*state >> 11) + 0.5) / 9007199254740992.0;
}

static double normal(uint64_t *state)
{
    double radius = sqrt(-2 * log(uniform(state)));
    return radius * cos(2 * M_PI * uniform(state));
}

/* Rounds in the order A B, B A, on a machine that slows by `drift` with each visit and whose load jumps between
 * rounds. B is truly `gain` times as fast. */
static ratio race(uint64_t *state, double gain, double noise, double drift)
{
    double rates[2][ROUNDS], machine = 40;
    for (int round = 0; round < ROUNDS; round++) {
        double load = exp(0.3 * normal(state));
        for (int turn = 0; turn < 2; turn++) {
            int side = (round + turn) % 2;
            machine *= 1 - drift;
            rates[side][round] = machine * load * (side ? gain : 1) * exp(noise * normal(state));
        }
    }
    return paired_ratio(rates[0], rates[1], ROUNDS);
}

START_TEST(student_bounds_match_the_published_table)
{
    static const struct {
        uint32_t degrees;
        double at_95, at_99;
    } rows[] = {{1, 12.706, 63.657}, {2, 4.303, 9.925},  {3, 3.182, 5.841},  {4, 2.776, 4.604},
                {5, 2.571, 4.032},   {10, 2.228, 3.169}, {29, 2.045, 2.756}, {99, 1.984, 2.626}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        ck_assert_double_eq_tol(student_bound(0.95, rows[i].degrees), rows[i].at_95, 6e-4);
        ck_assert_double_eq_tol(student_bound(0.99, rows[i].degrees), rows[i].at_99, 6e-4);
    }
}
END_TEST

START_TEST(a_ratio_worked_by_hand)
{
    /* The ratios 1, 2 and 4 have logarithms with a mean and a deviation of log 2. */
    ratio r = paired_ratio((double[]){10, 30, 5}, (double[]){10, 60, 20}, 3);
    ck_assert_double_eq_tol(r.value, 2, 1e-12);
    ck_assert_double_eq_tol(log2(r.high), 1 + 9.925 / sqrt(3), 1e-3);
    ck_assert_double_eq_tol(r.low * r.high, 4, 1e-9);
    ck_assert(!r.clear);
}
END_TEST

START_TEST(a_config_and_itself_show_no_clear_difference)
{
    uint64_t state = 1;
    int steady = 0, drifting = 0;
    for (int i = 0; i < TRIALS; i++) {
        steady += race(&state, 1, 0.05, 0).clear;
        drifting += race(&state, 1, 0.01, 0.03).clear;
    }
    /* 40 are expected, with a deviation of 6. */
    ck_assert_int_le(steady, 60);
    ck_assert_int_le(drifting, 60);
}
END_TEST

START_TEST(a_real_gain_is_found_and_covered)
{
    uint64_t state = 2;
    int found = 0, missed = 0;
    for (int i = 0; i < TRIALS; i++) {
        ratio r = race(&state, 1.15, 0.02, 0);
        found += r.clear && r.value > 1;
        missed += r.low > 1.15 || r.high < 1.15;
    }
    ck_assert_int_ge(found, TRIALS * 99 / 100);
    ck_assert_int_ge(missed, 20);
    ck_assert_int_le(missed, 60);
}
END_TEST

START_TEST(too_little_is_never_clear)
{
    ck_assert(!paired_ratio((double[]){100, 200, 300}, (double[]){100.5, 201, 301.5}, 3).clear);
    ck_assert(!paired_ratio((double[]){7, 7}, (double[]){7, 7}, 2).clear);
    ratio one = paired_ratio((double[]){1, NAN, 3, 4}, (double[]){5, 2, 0, INFINITY}, 4);
    ck_assert(!one.clear && isnan(one.low));
    ck_assert_double_eq_tol(one.value, 5, 1e-12);
    ck_assert(isnan(paired_ratio((double[]){NAN}, (double[]){1}, 1).value));
}
END_TEST

START_TEST(a_spread_leaves_out_missing_samples)
{
    spread s = spread_of((double[]){9, NAN, 1, 4, 0, 2}, 6);
    ck_assert(s.median == 3 && s.least == 1 && s.most == 9);
    ck_assert(spread_of((double[]){5, 1, 3}, 3).median == 3);
    ck_assert(isnan(spread_of((double[]){0}, 1).median));
}
END_TEST

START_TEST(divergences_worked_by_hand)
{
    /* (1/2, 1/4, 1/4) from (1/4, 1/4, 1/2) is log(2) / 4, whatever is added to the logits. */
    float two = logf(2), p[] = {100 + two, 100, 100}, q[] = {-3, -3, two - 3};
    ck_assert_double_eq_tol(logit_divergence(p, q, 3), log(2) / 4, 1e-5);
    ck_assert(logit_divergence(p, p, 3) == 0);
    ck_assert(isinf(logit_divergence(p, (float[]){0, NAN, 0}, 3)));
    ck_assert(isinf(logit_divergence((float[]){INFINITY, 0, 0}, q, 3)));
    double half = log(0.5), quarter = log(0.25);
    ck_assert_double_eq_tol(listed_divergence((double[]){half, quarter}, (double[]){quarter, quarter}, 2), log(2) / 4,
                            1e-12);
    ck_assert_double_eq_tol(listed_divergence(&half, &quarter, 1), log(4.0 / 3) / 2, 1e-12);
}
END_TEST

START_TEST(distances_worked_by_hand)
{
    float p[] = {1, 3};
    ck_assert(logit_distance(p, (float[]){11, 13}, 2) == 0);
    ck_assert_double_eq_tol(logit_distance(p, (float[]){0, 3}, 2), 0.5, 1e-12);
    ck_assert(isinf(logit_distance(p, (float[]){NAN, 3}, 2)));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("statistics");
    TCase *cases = tcase_create("all");
    tcase_set_timeout(cases, 60);
    tcase_add_test(cases, student_bounds_match_the_published_table);
    tcase_add_test(cases, a_ratio_worked_by_hand);
    tcase_add_test(cases, a_config_and_itself_show_no_clear_difference);
    tcase_add_test(cases, a_real_gain_is_found_and_covered);
    tcase_add_test(cases, too_little_is_never_clear);
    tcase_add_test(cases, a_spread_leaves_out_missing_samples);
    tcase_add_test(cases, divergences_worked_by_hand);
    tcase_add_test(cases, distances_worked_by_hand);
    suite_add_tcase(suite, cases);
    return suite;
}
