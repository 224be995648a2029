/* ask MODEL QUESTION [PIPELINE.yaml]: answers one question, streaming the reply. */
#include <sprig/sprig.h>
#include <sprig/text.h>
#include <stdlib.h>

typedef struct assistant {
    sprig_config *config;
    sprig_runtime *runtime;
    sprig_model *model;
    sprig_tokenizer *tokenizer;
    sprig_template *chat_template;
    sprig_engine *engine;
} assistant;

static void on_log(void *user, sprig_log_level level, const char *line)
{
    (void)user;
    if (level >= SPRIG_LOG_INFO) fprintf(stderr, "ask: %s\n", line);
}

static void on_text(void *user, bool is_reasoning, sprig_string text)
{
    (void)user;
    fwrite(text.data, 1, text.length, is_reasoning ? stderr : stdout);
    fflush(stdout);
}

static bool on_token(void *reply, const sprig_token_event *event)
{
    sprig_reply_push(reply, event->token);
    return true;
}

static sprig_status assistant_open(assistant *a, const char *model, const char *pipeline, sprig_error *err)
{
    const sprig_vocabulary *vocabulary = NULL;
    a->config = sprig_config_new();
    sprig_status st = a->config ? SPRIG_OK : sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    if (st == SPRIG_OK && pipeline) st = sprig_config_load(a->config, pipeline, err);
    if (st == SPRIG_OK) st = sprig_runtime_open(a->config, on_log, NULL, &a->runtime, err);
    if (st == SPRIG_OK) st = sprig_model_open(a->runtime, model, &a->model, err);
    if (st == SPRIG_OK) st = sprig_model_vocabulary(a->model, &vocabulary, err);
    if (st == SPRIG_OK) st = sprig_tokenizer_open(vocabulary, &a->tokenizer, err);
    if (st == SPRIG_OK) st = sprig_template_open(a->tokenizer, (sprig_string){0}, &a->chat_template, err);
    if (st == SPRIG_OK) st = sprig_engine_open(a->runtime, a->model, NULL, &a->engine, err);
    return st;
}

static void assistant_close(assistant *a)
{
    sprig_engine_close(a->engine);
    sprig_template_close(a->chat_template);
    sprig_tokenizer_close(a->tokenizer);
    sprig_model_close(a->model);
    sprig_runtime_close(a->runtime);
    sprig_config_close(a->config);
}

/* A conversation is JSON. A larger program would write it with its JSON library. */
static sprig_status render(const assistant *a, const char *question, sprig_prompt **out, sprig_error *err)
{
    char *json = malloc(6 * strlen(question) + 64), *end = json;
    if (!json) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    end += sprintf(end, "[{\"role\": \"user\", \"content\": \"");
    for (const unsigned char *c = (const unsigned char *)question; *c; c++)
        end += sprintf(end, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    end += sprintf(end, "\"}]");
    sprig_status st = sprig_template_render(a->chat_template, (sprig_string){json, (size_t)(end - json)}, out, err);
    free(json);
    return st;
}

static sprig_status answer(const assistant *a, const sprig_prompt *prompt, sprig_error *err)
{
    sprig_reply *reply;
    sprig_reply_mode mode = prompt->thinking ? SPRIG_REPLY_THINKING : SPRIG_REPLY_ANSWER;
    sprig_status st = sprig_reply_open(a->tokenizer, mode, on_text, NULL, &reply, err);
    if (st != SPRIG_OK) return st;

    sprig_sampling sampling = {.size = sizeof sampling};
    sprig_sampling_defaults(a->engine, prompt->thinking, -1, &sampling);
    sprig_request request = {.size = sizeof request,
                             .prompt = prompt->tokens.ids,
                             .prompt_count = prompt->tokens.count,
                             .max_tokens = 1024,
                             .sampling = &sampling,
                             .on_token = on_token,
                             .user = reply};
    sprig_job *job;
    st = sprig_job_start(a->engine, &request, &job, err);
    if (st == SPRIG_OK) st = sprig_job_finish(job, err);
    sprig_reply_finish(reply);
    putchar('\n');
    sprig_job_close(job);
    sprig_reply_close(reply);
    return st;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fprintf(stderr, "Usage: ask MODEL QUESTION [PIPELINE.yaml]\n");
        return 2;
    }
    assistant a = {0};
    sprig_prompt *prompt = NULL;
    sprig_error err;
    sprig_status st = assistant_open(&a, argv[1], argv[3], &err);
    if (st == SPRIG_OK) st = render(&a, argv[2], &prompt, &err);
    if (st == SPRIG_OK) st = answer(&a, prompt, &err);
    if (st != SPRIG_OK) fprintf(stderr, "ask: %s\n", err.message);
    sprig_prompt_free(prompt);
    assistant_close(&a);
    return st != SPRIG_OK;
}
