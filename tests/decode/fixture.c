#include "fixture.h"

#include "common.h"

#include <stdlib.h>

static void keep_line(void *user, sprig_log_level level, const char *line)
{
    fixture *f = user;
    size_t used = strlen(f->log);
    if (level != SPRIG_LOG_DEBUG) (void)snprintf(f->log + used, sizeof f->log - used, "%s\n", line);
}

sprig_status fixture_open(fixture *f, const char *const *settings, sprig_engine_limits limits)
{
    const char *backend = getenv("SPRIG_TEST_BACKEND");
    *f = (fixture){.config = sprig_config_new()};
    ASSERT_OK(sprig_config_set(f->config, "model", TINY_MODEL, &test_error));
    ASSERT_OK(sprig_config_set(f->config, "backend", backend ? backend : "cpu", &test_error));
    ASSERT_OK(sprig_config_set(f->config, "drafter", "none", &test_error));
    ASSERT_OK(sprig_config_set(f->config, "context", "2K", &test_error));
    for (; settings && *settings; settings += 2)
        ASSERT_OK(sprig_config_set(f->config, settings[0], settings[1], &test_error));
    ASSERT_OK(sprig_runtime_open(f->config, keep_line, f, &f->runtime, &test_error));
    ASSERT_OK(sprig_model_open(f->runtime, sprig_config_model(f->config), &f->model, &test_error));
    limits.size = sizeof limits;
    return sprig_engine_open(f->runtime, f->model, &limits, &f->engine, &test_error);
}

void fixture_close(fixture *f)
{
    sprig_engine_close(f->engine);
    sprig_model_close(f->model);
    sprig_runtime_close(f->runtime);
    sprig_config_close(f->config);
}

void random_prompt(int32_t *tokens, uint32_t count, uint64_t seed)
{
    for (uint32_t i = 0; i < count; i++)
        tokens[i] = (int32_t)(mix64(mix64(seed) + i) % 700);
}

static bool keep_token(void *user, const sprig_token_event *event)
{
    reply *r = user;
    uint64_t hash = 0;
    for (int i = 0; event->logits && i < TINY_VOCABULARY; i++)
        hash = mix64(hash + sprig_float_bits(event->logits[i]));
    r->rows[r->count] = hash;
    r->tokens[r->count++] = event->token;
    return r->count != r->stop_after;
}

sprig_request request_for(reply *into, const int32_t *prompt, uint32_t count, uint32_t max_tokens,
                          const sprig_sampling *sampling)
{
    *into = (reply){0};
    return (sprig_request){.size = sizeof(sprig_request),
                           .prompt = prompt,
                           .prompt_count = count,
                           .max_tokens = max_tokens,
                           .ignore_stops = true,
                           .want_logits = true,
                           .sampling = sampling,
                           .user = into,
                           .on_token = keep_token};
}

void run_request(fixture *f, const sprig_request *request)
{
    sprig_job *job = NULL;
    ASSERT_OK(sprig_job_start(f->engine, request, &job, &test_error));
    ASSERT_OK(sprig_job_finish(job, &test_error));
    ((reply *)request->user)->result = *sprig_job_result(job);
    sprig_job_close(job);
}

void assert_same_reply(const reply *a, const reply *b)
{
    ck_assert_uint_eq(a->count, b->count);
    for (uint32_t i = 0; i < a->count; i++) {
        ck_assert_msg(a->tokens[i] == b->tokens[i], "token %u differs", i);
        ck_assert_msg(!a->rows[i] || !b->rows[i] || a->rows[i] == b->rows[i], "the logits for token %u differ", i);
    }
}
