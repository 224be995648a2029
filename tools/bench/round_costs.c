/* Prints what the parts of a speculative round cost on the CPU, or a step deep in the context, in plain steps of a
 * random model. Two engines take turns, so that each ratio compares neighbouring moments of a noisy machine. */
#include "../common/clock.h"
#include "../common/random_model.h"

#include <sprig/sprig.h>
#include <stdlib.h>

enum { DRAFTS = 2, PROMPT = 512, SHALLOW = 2048, DEEP = 20480, ROUNDS = 101 };

typedef struct side {
    sprig_config *config;
    sprig_runtime *runtime;
    sprig_model *model;
    sprig_engine *engine;
    sprig_job *job;
    double pass, picking, outside; /* Of the last round: the model's ops but for the pick, the pick, and the rest. */
} side;

static sprig_status side_open(side *s, const char *size, const char *drafter, uint32_t depth, sprig_error *err)
{
    static int32_t prompt[DEEP];
    for (int32_t i = 0; i < DEEP; i++)
        prompt[i] = i;
    sprig_status status = (s->config = sprig_config_new()) ? SPRIG_OK : sprig_fail(err, SPRIG_NO_MEMORY, "no memory");
    if (status == SPRIG_OK) status = sprig_config_set(s->config, "backend", "cpu", err);
    if (status == SPRIG_OK) status = sprig_config_set(s->config, "context", depth > PROMPT ? "21K" : "2K", err);
    if (status == SPRIG_OK) status = sprig_config_set(s->config, "drafter", drafter, err);
    if (status == SPRIG_OK) status = sprig_runtime_open(s->config, NULL, NULL, &s->runtime, err);
    if (status == SPRIG_OK) status = random_model_open(s->runtime, size, &s->model, err);
    if (status == SPRIG_OK) status = sprig_engine_open(s->runtime, s->model, NULL, &s->engine, err);
    if (status != SPRIG_OK) return status;

    sprig_sampling sampling = {.size = sizeof sampling};
    sprig_sampling_defaults(s->engine, false, -1, &sampling);
    sprig_request request = {.size = sizeof request,
                             .prompt = prompt,
                             .prompt_count = depth,
                             .max_tokens = 3 * ROUNDS * (1 + DRAFTS),
                             .ignore_stops = true,
                             .sampling = &sampling};
    status = sprig_job_start(s->engine, &request, &s->job, err);
    while (status == SPRIG_OK && sprig_job_result(s->job)->finish == SPRIG_RUNNING && !sprig_job_result(s->job)->rounds)
        status = sprig_engine_step(s->engine, err);
    return status;
}

static void side_close(side *s)
{
    sprig_job_close(s->job);
    sprig_engine_close(s->engine);
    sprig_model_close(s->model);
    sprig_runtime_close(s->runtime);
    sprig_config_close(s->config);
}

/* Only the second of two rounds counts: in the first, the other engine's threads are still awake. */
static sprig_status time_round(side *s, sprig_error *err)
{
    sprig_status status = sprig_engine_step(s->engine, err);
    if (status == SPRIG_OK) status = sprig_engine_profile(s->engine, true, err);
    double start = monotonic_seconds();
    if (status == SPRIG_OK) status = sprig_engine_step(s->engine, err);
    double seconds = monotonic_seconds() - start;
    s->pass = s->picking = 0;
    sprig_op_time op = {.size = sizeof op};
    for (uint32_t i = 0; sprig_engine_op_time(s->engine, i, &op); i++)
        *(strcmp(op.kind, "pick") != 0 ? &s->pass : &s->picking) += op.seconds;
    s->outside = seconds - s->pass - s->picking;
    if (status == SPRIG_OK && sprig_job_result(s->job)->finish != SPRIG_RUNNING)
        return sprig_fail(err, SPRIG_DEVICE, "the reply ended early");
    return status;
}

static double whole_round(const side *s)
{
    return s->pass + s->picking + s->outside;
}

static int rising(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_spread(const char *name, double *ratios)
{
    qsort(ratios, ROUNDS, sizeof *ratios, rising);
    printf("%-28s %.4f steps (quartiles %.4f and %.4f)\n", name, ratios[ROUNDS / 2], ratios[ROUNDS / 4],
           ratios[3 * ROUNDS / 4]);
}

static sprig_status print_round_parts(side *plain, side *drafting, const char *size, sprig_error *err)
{
    char mtp[64];
    (void)snprintf(mtp, sizeof mtp, "{plugin: mtp, draft_tokens: %d}", DRAFTS);
    sprig_status status = side_open(plain, size, "none", PROMPT, err);
    if (status == SPRIG_OK) status = side_open(drafting, size, mtp, PROMPT, err);
    double verifying[ROUNDS], draft[ROUNDS], sampling[ROUNDS];
    for (int i = 0; i < ROUNDS && status == SPRIG_OK; i++) {
        status = time_round(plain, err);
        if (status == SPRIG_OK) status = time_round(drafting, err);
        verifying[i] = (drafting->pass + drafting->picking) / whole_round(plain);
        draft[i] = drafting->outside / DRAFTS / whole_round(plain);
        sampling[i] = (plain->picking + plain->outside) / whole_round(plain);
    }
    if (status != SPRIG_OK) return status;
    print_spread("a pass of 3 rows", verifying);
    print_spread("one draft, with its upkeep", draft);
    print_spread("picking and sampling", sampling);
    return SPRIG_OK;
}

static sprig_status print_growth(side *shallow, side *deep, const char *size, sprig_error *err)
{
    sprig_status status = side_open(shallow, size, "none", SHALLOW, err);
    if (status == SPRIG_OK) status = side_open(deep, size, "none", DEEP, err);
    double growth[ROUNDS];
    for (int i = 0; i < ROUNDS && status == SPRIG_OK; i++) {
        status = time_round(shallow, err);
        if (status == SPRIG_OK) status = time_round(deep, err);
        growth[i] = whole_round(deep) / whole_round(shallow);
    }
    if (status == SPRIG_OK) print_spread("a step at 20K, against 2K", growth);
    return status;
}

int main(int argc, char **argv)
{
    const bool growth = argc == 3 && strcmp(argv[2], "--growth") == 0;
    if (argc != 2 && !growth) {
        (void)fprintf(stderr, "Usage: round-costs 2B|4B|9B|27B [--growth]\n");
        return 2;
    }
    side first = {0}, second = {0};
    sprig_error error;
    const sprig_status status = (growth ? print_growth : print_round_parts)(&first, &second, argv[1], &error);
    if (status != SPRIG_OK) (void)fprintf(stderr, "round-costs: %s\n", error.message);
    side_close(&second);
    side_close(&first);
    return status != SPRIG_OK;
}
