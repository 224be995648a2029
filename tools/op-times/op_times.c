/* Prints where a backend's time goes, op by op, on a random model: for one prompt, and then for a reply. */
#include "../common/random_model.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_LINES = 256, MOST_TOKENS = 1 << 16 };

typedef struct line {
    const char *kind, *name;
    uint32_t ops;
    double seconds;
} line;

static int slowest_first(const void *a, const void *b)
{
    double left = ((const line *)a)->seconds, right = ((const line *)b)->seconds;
    return (left < right) - (left > right);
}

/* The same op of every layer makes one line. */
static void print_times(const sprig_engine *engine, const char *title, uint32_t passes)
{
    line lines[MOST_LINES];
    size_t count = 0;
    double total = 0;
    sprig_op_time op = {.size = sizeof op};
    for (uint32_t i = 0; sprig_engine_op_time(engine, i, &op); i++) {
        const char *dot = strrchr(op.name, '.'), *name = dot ? dot + 1 : op.name;
        size_t at = 0;
        while (at < count && (strcmp(lines[at].name, name) != 0 || strcmp(lines[at].kind, op.kind) != 0))
            at++;
        if (at == MOST_LINES) continue;
        if (at == count) lines[count++] = (line){op.kind, name, 0, 0};
        lines[at].ops++;
        lines[at].seconds += op.seconds / passes;
        total += op.seconds / passes;
    }
    qsort(lines, count, sizeof *lines, slowest_first);
    printf("%s: %.1f us a pass\n", title, 1e6 * total);
    for (const line *l = lines; l < lines + count; l++)
        printf("  %-10s %-16s %3u x %10.1f us %5.1f%%\n", l->kind, l->name, l->ops, 1e6 * l->seconds / l->ops,
               100 * l->seconds / total);
}

/* Times the passes that take the reply to `tokens` tokens. */
static sprig_status time_until(sprig_engine *engine, const sprig_job *job, uint32_t tokens, const char *title,
                               sprig_error *err)
{
    const sprig_result *result = sprig_job_result(job);
    sprig_status status = sprig_engine_profile(engine, true, err);
    uint32_t passes = 0;
    for (; status == SPRIG_OK && result->finish == SPRIG_RUNNING && result->token_count < tokens; passes++)
        status = sprig_engine_step(engine, err);
    if (status != SPRIG_OK) return status;
    if (result->token_count < tokens) return sprig_fail(err, SPRIG_DEVICE, "the reply ended early");
    print_times(engine, title, passes);
    return SPRIG_OK;
}

static sprig_status time_request(sprig_engine *engine, uint32_t prompt_tokens, uint32_t new_tokens, sprig_error *err)
{
    static int32_t prompt[MOST_TOKENS];
    for (uint32_t i = 0; i < prompt_tokens; i++)
        prompt[i] = (int32_t)i;
    sprig_request request = {.size = sizeof request,
                             .prompt = prompt,
                             .prompt_count = prompt_tokens,
                             .max_tokens = 1 + new_tokens,
                             .ignore_stops = true};
    sprig_job *job = NULL;
    sprig_status status = sprig_job_start(engine, &request, &job, err);
    if (status == SPRIG_OK) status = time_until(engine, job, 1, "prefill", err);
    if (status == SPRIG_OK) status = time_until(engine, job, 1 + new_tokens, "decode", err);
    sprig_job_close(job);
    return status;
}

int main(int argc, char **argv)
{
    unsigned long prompt_tokens = argc == 5 ? strtoul(argv[3], NULL, 10) : 0;
    unsigned long new_tokens = argc == 5 ? strtoul(argv[4], NULL, 10) : 0;
    if (prompt_tokens - 1 >= MOST_TOKENS || new_tokens - 1 >= MOST_TOKENS) {
        (void)fprintf(stderr, "Usage: op-times BACKEND 2B|4B|9B|27B PROMPT_TOKENS NEW_TOKENS\n");
        return 2;
    }
    char context[32];
    (void)snprintf(context, sizeof context, "%lu", prompt_tokens + new_tokens + 2);
    sprig_error error = {"out of memory"};
    sprig_config *config = sprig_config_new();
    sprig_runtime *runtime = NULL;
    sprig_model *model = NULL;
    sprig_engine *engine = NULL;
    sprig_status status = config ? sprig_config_set(config, "backend", argv[1], &error) : SPRIG_NO_MEMORY;
    if (status == SPRIG_OK) status = sprig_config_set(config, "drafter", "none", &error);
    if (status == SPRIG_OK) status = sprig_config_set(config, "context", context, &error);
    if (status == SPRIG_OK) status = sprig_runtime_open(config, NULL, NULL, &runtime, &error);
    if (status == SPRIG_OK) status = random_model_open(runtime, argv[2], &model, &error);
    if (status == SPRIG_OK) status = sprig_engine_open(runtime, model, NULL, &engine, &error);
    if (status == SPRIG_OK) status = time_request(engine, (uint32_t)prompt_tokens, (uint32_t)new_tokens, &error);
    if (status != SPRIG_OK) (void)fprintf(stderr, "op-times: %s\n", error.message);
    sprig_engine_close(engine);
    sprig_model_close(model);
    sprig_runtime_close(runtime);
    sprig_config_close(config);
    return status != SPRIG_OK;
}
