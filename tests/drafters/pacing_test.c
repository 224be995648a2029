/* How many drafts a round gets, on a made-up clock with noise and with made-up drafters. */
#include "check/random_tensor.h"
#include "decode/pacer.h"
#include "decode/weigher.h"
#include "support.h"

#include <math.h>

enum { TOKENS = 1000, TRIALS = 20 };

typedef struct machine {
    double making, row; /* In plain steps. */
} machine;

/* Each draft is right with the chance `sure` or, half of the time, `unsure`. It claims those odds plus `boast`. */
typedef struct guesser {
    double sure, unsure, boast;
} guesser;

typedef struct trial {
    machine costs;
    pacer pacer;
    weigher weigher;
    uint64_t round, seed;
    uint32_t hiccups[3]; /* For each width, how many more rounds the clock adds `hiccup` steps to. */
    double hiccup, step_seconds;
} trial;

static double uniform(trial *t)
{
    return (random_signed(t->seed++) + 1) / 2;
}

/* A right draft is the token 1. */
static int32_t guess(trial *t, guesser g, double *log_odds)
{
    double chance = uniform(t) < 0.5 ? g.sure : g.unsure;
    *log_odds = log(chance / (1 - chance)) + g.boast;
    return uniform(t) < chance;
}

/* Returns the round's tokens, and adds its cost in plain steps. */
static uint32_t run_round(trial *t, guesser g, bool weighs, double *steps)
{
    static const int32_t truth[SPRIG_MAX_DRAFTS + 1] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    int32_t drafts[SPRIG_MAX_DRAFTS];
    uint32_t made = 0, accepted = 0;
    const double step =
        (t->step_seconds ? t->step_seconds : 0.01) * (1 + (double)t->round++ / 1000) * (1 + 0.2 * uniform(t));
    weighs = weighs && !pacer_needs_baseline(&t->pacer, 1);
    if (weighs) pacer_lone_costs(&t->pacer, t->weigher.costs);
    uint32_t most = !weighs ? pacer_choose(&t->pacer, 1) : weigher_begin(&t->weigher) ? SPRIG_MAX_DRAFTS : 0;
    for (double log_odds; made < most; made++) {
        drafts[made] = guess(t, g, &log_odds);
        if (weighs && !weigher_add(&t->weigher, drafts[made], log_odds)) most = made + 1;
    }
    const uint32_t rows = weighs ? t->weigher.worthy : made;
    while (accepted < rows && accepted < made && drafts[accepted])
        accepted++;
    if (rows) pacer_note_outcome(&t->pacer, rows, accepted);
    if (weighs) weigher_end(&t->weigher, truth, 1 + accepted, pacer_lone_making(&t->pacer, t->costs.making * step));

    double timed = 1 + rows * (t->costs.making + t->costs.row);
    if (rows < 3 && t->hiccups[rows]) t->hiccups[rows]--, timed += t->hiccup;
    pacer_note_cost(&t->pacer, 1, rows, timed * step);
    *steps += 1 + made * t->costs.making + rows * t->costs.row;
    return 1 + accepted;
}

static double go_on(trial *t, guesser g, bool weighs)
{
    double steps = 0;
    uint32_t tokens = 0;
    while (tokens < TOKENS)
        tokens += run_round(t, g, weighs, &steps);
    return tokens / steps;
}

/* The speed over that of plain decoding, as a mean: one trial's luck moves it by several percent. */
static double weighed_speedup(machine costs, guesser g)
{
    double total = 0;
    for (uint64_t i = 0; i < TRIALS; i++)
        total += go_on(&(trial){.costs = costs, .seed = i << 32}, g, true);
    return total / TRIALS;
}

/* By arithmetic alone. */
static double best_fixed_speedup(machine costs, guesser g)
{
    double best = 1, tokens = 1;
    for (int k = 1; k <= SPRIG_MAX_DRAFTS; k++) {
        tokens += pow((g.sure + g.unsure) / 2, k);
        best = fmax(best, tokens / (1 + k * (costs.making + costs.row)));
    }
    return best;
}

static const machine machines[] = {{0.04, 0.06}, {0.05, 0.15}, {0.09, 0.45}};

START_TEST(the_pacer_finds_the_best_width)
{
    ck_assert_double_gt(go_on(&(trial){.costs = {0, 0.5}}, (guesser){0}, false), 0.97);
    ck_assert_double_gt(go_on(&(trial){.costs = {0, 0.05}}, (guesser){0}, false), 0.97);
    ck_assert_double_gt(go_on(&(trial){.costs = {0, 1.5}}, (guesser){0.9, 0.9, 0}, false), 0.85);
    /* The best fixed widths give 1.41 (two drafts), 2.88 (eight) and 1.08 (one). */
    ck_assert_double_gt(go_on(&(trial){.costs = {0, 0.2}}, (guesser){0.6, 0.6, 0}, false), 1.3);
    ck_assert_double_gt(go_on(&(trial){.costs = {0, 0.1}}, (guesser){0.85, 0.85, 0}, false), 2.55);
    ck_assert_double_gt(go_on(&(trial){.costs = {0, 0.3}}, (guesser){0.4, 0.4, 0}, false), 1.0);
}
END_TEST

START_TEST(weighing_beats_every_fixed_width)
{
    for (int boast = -1; boast <= 2; boast++) {
        guesser g = {0.95, 0.2, boast};
        ck_assert_double_gt(weighed_speedup(machines[_i], g), 1.03 * best_fixed_speedup(machines[_i], g));
    }
}
END_TEST

START_TEST(weighing_loses_little_when_the_odds_say_nothing)
{
    for (int tenths = 1; tenths < 10; tenths += 2) {
        guesser g = {tenths / 10.0, tenths / 10.0, 0};
        ck_assert_double_gt(weighed_speedup(machines[_i], g), 0.93 * best_fixed_speedup(machines[_i], g));
    }
}
END_TEST

START_TEST(a_drafter_that_is_always_wrong_costs_little_until_it_improves)
{
    const guesser good = {0.95, 0.5, 0};
    const double boasts[] = {0, 1000, INFINITY, NAN};
    for (int i = 0; i < 4; i++) {
        trial t = {.costs = machines[_i]};
        ck_assert_double_gt(go_on(&t, (guesser){1e-9, 1e-9, boasts[i]}, true), 0.97);
        go_on(&t, good, true);
        ck_assert_double_gt(go_on(&t, good, true), 0.97 * best_fixed_speedup(machines[_i], good));
    }
}
END_TEST

START_TEST(dear_rows_and_dear_drafts_stop_even_a_good_drafter)
{
    const guesser g = {0.95, 0.85, 0};
    ck_assert_double_gt(weighed_speedup((machine){0.05, 1.5}, g), 0.93);
    ck_assert_double_gt(weighed_speedup((machine){1.5, 0.05}, g), 0.93);
}
END_TEST

START_TEST(slow_first_rounds_do_no_lasting_harm)
{
    const guesser guessers[] = {{0.95, 0.2, 0}, {0.7, 0.7, 0}, {0.99, 0.99, 0}};
    for (const guesser *g = guessers; g < guessers + 3; g++) {
        for (uint32_t kind = 0; kind < 12; kind++) {
            double total = 0;
            for (uint64_t i = 0; i < TRIALS; i++) {
                trial t = {.costs = machines[_i], .seed = i << 32, .hiccup = kind & 1 ? 1 : 20};
                t.hiccups[kind / 4] = kind & 2 ? 1 : 2;
                go_on(&t, *g, true);
                total += go_on(&t, *g, true);
            }
            ck_assert_double_gt(total / TRIALS, 0.93 * best_fixed_speedup(machines[_i], *g));
        }
    }
}
END_TEST

START_TEST(rounds_too_quick_to_time_still_pause_a_useless_drafter)
{
    trial t = {.costs = {0.5, 0.1}, .step_seconds = 1e-5};
    ck_assert_double_gt(go_on(&t, (guesser){1e-9, 1e-9, 0}, true), 0.93);
    t.step_seconds = 0.01;
    go_on(&t, (guesser){1e-9, 1e-9, 0}, true);
    ck_assert_double_gt(go_on(&t, (guesser){1e-9, 1e-9, 0}, true), 0.97);
}
END_TEST

Suite *test_suite(void)
{
    enum { MACHINES = sizeof machines / sizeof *machines };
    Suite *suite = suite_create("pacing");
    TCase *cases = tcase_create("pacing");
    tcase_add_test(cases, the_pacer_finds_the_best_width);
    tcase_add_loop_test(cases, weighing_beats_every_fixed_width, 0, MACHINES);
    tcase_add_loop_test(cases, weighing_loses_little_when_the_odds_say_nothing, 0, MACHINES);
    tcase_add_loop_test(cases, a_drafter_that_is_always_wrong_costs_little_until_it_improves, 0, MACHINES);
    tcase_add_test(cases, dear_rows_and_dear_drafts_stop_even_a_good_drafter);
    tcase_add_loop_test(cases, slow_first_rounds_do_no_lasting_harm, 0, MACHINES);
    tcase_add_test(cases, rounds_too_quick_to_time_still_pause_a_useless_drafter);
    suite_add_tcase(suite, cases);
    return suite;
}
