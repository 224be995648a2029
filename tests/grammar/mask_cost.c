/* Measures the share of decoding time that masking takes, on the CPU: mask_cost MODEL
 *
 * The model is made to write set replies, so that one with random weights goes through the same states as a real one,
 * and so that each mask follows a forward pass that has emptied the caches. */
#include <math.h>
#include <sprig/grammar.h>
#include <sprig/sprig.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SCHEMA                                                                                                         \
    "{\"type\": \"object\", \"required\": [\"title\", \"body\"], \"properties\": {"                                    \
    "\"title\": {\"type\": \"string\", \"maxLength\": 80}, \"body\": {\"type\": \"string\"},"                          \
    "\"year\": {\"type\": [\"integer\", \"null\"]}, \"kind\": {\"enum\": [\"story\", \"report\"]},"                    \
    "\"tags\": {\"type\": \"array\", \"items\": {\"type\": \"string\"}}}}"
#define PROSE "The gardener had a small pine, and every morning she turned the pot so that it faced the window."

static const char json_reply[] =
    "{\n  \"title\": \"The pine and the storm\",\n  \"body\": \"" PROSE "\\n\\n" PROSE "\",\n  \"year\": 1987,\n"
    "  \"kind\": \"story\",\n  \"tags\": [\"garden\", \"weather\", \"patience\"]\n}";
static const char call_reply[] =
    "I will save it.\n\n<tool_call>\n<function=save>\n<parameter=title>\nThe pine and the storm\n</parameter>\n"
    "<parameter=body>\n" PROSE "\n\n" PROSE "\n</parameter>\n<parameter=year>\n1987\n</parameter>\n</function>\n"
    "</tool_call>";

typedef struct trial {
    sprig_matcher *matcher;
    sprig_tokens tokens;
    uint32_t written;
    double masking, slowest; /* Seconds, after the first token. */
} trial;

static sprig_error error;

static void check(sprig_status status)
{
    if (status == SPRIG_OK) return;
    (void)fprintf(stderr, "mask_cost: %s\n", error.message);
    exit(1);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static sprig_string whole(const char *text)
{
    return (sprig_string){text, strlen(text)};
}

static void mask_and_force(void *user, float *logits, uint32_t count)
{
    trial *t = user;
    int32_t token = t->tokens.ids[t->written];
    double start = now();
    sprig_matcher_mask(t->matcher, logits, count);
    if (!sprig_matcher_accept(t->matcher, token) || isinf(logits[token]))
        check(sprig_fail(&error, SPRIG_INVALID, "token %u of the reply was forbidden", t->written));
    double seconds = now() - start;
    logits[token] = 1e30F;
    if (t->written++ == 0) return;
    t->masking += seconds;
    t->slowest = fmax(t->slowest, seconds);
}

static void measure(sprig_engine *engine, const sprig_tokenizer *tokenizer, const sprig_token_index *index,
                    const char *name, sprig_grammar *grammar, const char *reply)
{
    trial t = {0};
    check(sprig_tokenize(tokenizer, whole(reply), SPRIG_READ_MARKERS, &t.tokens, &error));
    check(sprig_matcher_open(index, grammar, SPRIG_REPLY_ANSWER, &t.matcher, &error));
    sprig_request request = {.size = sizeof request, .prompt_count = 1, .prompt = t.tokens.ids};
    request.max_tokens = t.tokens.count;
    request.user = &t;
    request.mask = mask_and_force;
    sprig_job *job = NULL;
    check(sprig_job_start(engine, &request, &job, &error));
    check(sprig_job_finish(job, &error));
    double decoding = sprig_job_result(job)->decode_seconds - t.masking, steps = t.written - 1;
    printf("%-12s %u tokens: decoding %.2f ms a token, masking %.3f ms (slowest %.2f): %.1f%%\n", name, t.written,
           1e3 * decoding / steps, 1e3 * t.masking / steps, 1e3 * t.slowest, 100 * t.masking / decoding);
    sprig_job_close(job);
    sprig_matcher_close(t.matcher);
    sprig_tokens_free(&t.tokens);
    sprig_grammar_close(grammar);
}

static void measure_all(sprig_engine *engine, const sprig_vocabulary *vocabulary)
{
    sprig_tokenizer *tokenizer = NULL;
    sprig_token_index *index = NULL;
    check(sprig_tokenizer_open(vocabulary, &tokenizer, &error));
    double start = now();
    check(sprig_token_index_open(tokenizer, &index, &error));
    printf("index of %u tokens: %.0f ms, once\n", vocabulary->count, 1e3 * (now() - start));

    sprig_grammar *grammar = NULL;
    check(sprig_grammar_from_schema(whole("{\"type\": \"object\"}"), &grammar, &error));
    measure(engine, tokenizer, index, "any object", grammar, json_reply);
    check(sprig_grammar_from_schema(whole(SCHEMA), &grammar, &error));
    measure(engine, tokenizer, index, "schema", grammar, json_reply);
    sprig_tool tool = {.size = sizeof tool, .name = whole("save"), .parameters = whole(SCHEMA)};
    sprig_tool_rules rules = {.size = sizeof rules, .tool_count = 1, .tools = &tool};
    check(sprig_grammar_from_tools(&rules, &grammar, &error));
    measure(engine, tokenizer, index, "strict tool", grammar, call_reply);
    sprig_token_index_close(index);
    sprig_tokenizer_close(tokenizer);
}

int main(int count, char **words)
{
    if (count != 2) check(sprig_fail(&error, SPRIG_INVALID, "usage: mask_cost MODEL"));
    sprig_config *config = sprig_config_new();
    sprig_runtime *runtime = NULL;
    sprig_model *model = NULL;
    sprig_engine *engine = NULL;
    const sprig_vocabulary *vocabulary = NULL;
    check(sprig_config_set(config, "backend", "cpu", &error));
    check(sprig_config_set(config, "drafter", "none", &error));
    check(sprig_config_set(config, "context", "1024", &error));
    check(sprig_runtime_open(config, NULL, NULL, &runtime, &error));
    check(sprig_model_open(runtime, words[1], &model, &error));
    check(sprig_model_vocabulary(model, &vocabulary, &error));
    check(sprig_engine_open(runtime, model, NULL, &engine, &error));
    measure_all(engine, vocabulary);
    sprig_engine_close(engine);
    sprig_model_close(model);
    sprig_runtime_close(runtime);
    sprig_config_close(config);
    return 0;
}
