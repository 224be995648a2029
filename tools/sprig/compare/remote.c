#include "remote.h"

#include "arrivals.h"
#include "endpoint.h"
#include "notes.h"

#include <math.h>
#include <stdlib.h>

enum { DEFAULT_TIMEOUT_SECONDS = 1800, WARM_UP_TOKENS = 24 };

const flag remote_flags[] = {
    {"--api-key", NULL, "KEY", .help = "A server's key (or SPRIG_API_KEY); given twice, A's and then B's"},
    {"--server-model", NULL, "NAME", .help = "A server's model (default: its first); may be given twice too"},
    {"--timeout", NULL, "SECONDS", "The longest wait for a server's reply (default 1800)", FLAG_WHOLE, 1, 86400},
    {0},
};

struct remote {
    endpoint endpoint;
    json_t *model;
    bool standard_only, refuses_logprobs;
};

/* What a stream has said so far. */
typedef struct completion {
    transcript *transcript; /* Or NULL. */
    json_t *timings, *usage;
    arrivals text;
    double finish_seconds;
    bool finished;
} completion;

typedef struct question {
    sprig_string text;
    uint32_t tokens;
    bool timed, may_reuse;
} question;

static void read_candidate(const json_t *entry, candidate *out)
{
    const json_t *bytes = json_object_get(entry, "bytes"), *token = json_object_get(entry, "token");
    const json_t *chance = json_object_get(entry, "logprob");
    size_t length = json_is_array(bytes) ? json_array_size(bytes) : json_string_length(token);
    *out = (candidate){.length = (uint32_t)(length < MOST_TOKEN_BYTES ? length : MOST_TOKEN_BYTES),
                       .log_probability = json_is_number(chance) ? fmin(json_number_value(chance), 0) : NAN};
    for (uint32_t i = 0; i < out->length; i++)
        out->bytes[i] =
            (char)(json_is_array(bytes) ? json_integer_value(json_array_get(bytes, i)) : json_string_value(token)[i]);
    /* Some servers spell control tokens out. */
    if (out->length >= 4 && !memcmp(out->bytes, "<|", 2) && !memcmp(out->bytes + out->length - 2, "|>", 2))
        out->length = 0;
}

static void read_steps(const json_t *entries, transcript *t)
{
    for (size_t i = 0; i < json_array_size(entries) && t->step_count < MOST_STEPS; i++) {
        const json_t *entry = json_array_get(entries, i), *top = json_object_get(entry, "top_logprobs");
        reply_step *step = &t->steps[t->step_count++];
        read_candidate(entry, &step->chosen);
        step->top_count = 0;
        for (size_t j = 0; j < json_array_size(top) && step->top_count < MOST_CANDIDATES; j++) {
            read_candidate(json_array_get(top, j), &step->top[step->top_count]);
            step->top_count += !isnan(step->top[step->top_count].log_probability);
        }
    }
}

static void keep_latest(json_t **kept, json_t *object)
{
    if (!json_is_object(object)) return;
    json_decref(*kept);
    *kept = json_incref(object);
}

static sprig_status read_chunk(void *user, json_t *chunk, double seconds, sprig_error *err)
{
    static const char *const text_fields[] = {"reasoning_content", "reasoning", "content"};
    completion *c = user;
    keep_latest(&c->timings, json_object_get(chunk, "timings"));
    keep_latest(&c->usage, json_object_get(chunk, "usage"));
    const json_t *choice = json_array_get(json_object_get(chunk, "choices"), 0);
    if (!c->finished) c->finish_seconds = seconds;
    c->finished |= json_is_string(json_object_get(choice, "finish_reason"));
    if (c->transcript) read_steps(json_object_get(json_object_get(choice, "logprobs"), "content"), c->transcript);
    for (size_t i = 0; i < sizeof text_fields / sizeof *text_fields; i++) {
        const json_t *text = json_object_get(json_object_get(choice, "delta"), text_fields[i]);
        if (!json_string_length(text)) continue;
        arrivals_add(&c->text, seconds);
        if (c->transcript && !buffer_append(&c->transcript->text, json_string_value(text), json_string_length(text)))
            return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    }
    return SPRIG_OK;
}

/* `otherwise` unless it is there and could be a count. */
static uint32_t count_in(const json_t *object, const char *key, uint32_t otherwise)
{
    const json_t *value = json_object_get(object, key);
    double count = json_number_value(value);
    return json_is_number(value) && count >= 0 && count < 1 << 24 ? (uint32_t)count : otherwise;
}

static timing timing_of(side *s, const completion *c, bool timed)
{
    timing t = {.first_token_seconds = c->text.first_seconds};
    t.cached_tokens = count_in(json_object_get(c->usage, "prompt_tokens_details"), "cached_tokens", 0);
    t.cached_tokens = count_in(c->timings, "cache_n", t.cached_tokens);
    t.prompt_tokens = count_in(c->usage, "prompt_tokens", t.cached_tokens + count_in(c->timings, "prompt_n", 0));
    t.tokens = count_in(c->timings, "predicted_n", count_in(c->usage, "completion_tokens", c->text.pieces));
    t.drafted = count_in(c->timings, "draft_n", 0);
    t.accepted = count_in(c->timings, "draft_n_accepted", 0);
    s->reports_drafts |= t.drafted > 0;
    t.prefill_seconds = json_number_value(json_object_get(c->timings, "prompt_ms")) / 1000;
    t.decode_seconds = json_number_value(json_object_get(c->timings, "predicted_ms")) / 1000;
    if (!timed || (t.prefill_seconds > 0 && (t.decode_seconds > 0 || t.tokens < 2))) return t;

    t.prefill_seconds = c->text.first_seconds;
    /* `usage` also counts tokens that have no text, such as those past an ignored end of turn. */
    double end_seconds = t.tokens > c->text.pieces ? c->finish_seconds : c->text.last_seconds;
    t.decode_seconds = end_seconds - c->text.first_seconds;
    bool bunched = t.tokens > 1 && arrivals_are_a_burst(&c->text, end_seconds);
    /* One word and the end of its turn look the same with a proxy or without. */
    t.in_burst = bunched && (c->text.pieces > 1 || t.tokens > 2);
    if (bunched) t.decode_seconds = 0;
    notes_add(s->notes, SPRIG_LOG_INFO,
              "%s sends no `timings`: its speed is by this machine's clock, and its acceptance is unknown", s->name);
    if (!c->usage)
        notes_add(s->notes, SPRIG_LOG_INFO,
                  "%s sends no `usage`: each piece of its stream counts as a token, and its prefill speed is unknown",
                  s->name);
    return t;
}

static json_t *request_body(const remote *r, const question *q, bool logprobs)
{
    json_t *body =
        json_pack("{s[{ss ss%}] si si sb s{sb}}", "messages", "role", "user", "content", q->text.data, q->text.length,
                  "max_tokens", (int)q->tokens, "temperature", 0, "stream", 1, "stream_options", "include_usage", 1);
    /* A server may have penalties on by default, and they would change a greedy reply. */
    json_object_update_new(body,
                           json_pack("{sO* si si}", "model", r->model, "presence_penalty", 0, "frequency_penalty", 0));
    if (logprobs) json_object_update_new(body, json_pack("{sb si}", "logprobs", 1, "top_logprobs", MOST_CANDIDATES));
    if (!r->standard_only)
        json_object_update_new(body, json_pack("{sb sb s{sb}}", "ignore_eos", q->timed, "cache_prompt", q->may_reuse,
                                               "chat_template_kwargs", "enable_thinking", 0));
    return body;
}

static sprig_status ask(side *s, const question *q, timing *figures, transcript *out, sprig_error *err)
{
    remote *r = s->remote;
    json_t *body = request_body(r, q, out && !r->refuses_logprobs);
    if (!body) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    completion c = {.transcript = out};
    sprig_status status = endpoint_call(&r->endpoint, "/chat/completions", body, read_chunk, &c, err);
    if (status == SPRIG_OK && !c.finished)
        status = sprig_fail(err, SPRIG_IO, "the server's stream ended before the reply did");
    if (status == SPRIG_OK) *figures = timing_of(s, &c, q->timed);
    json_decref(c.timings);
    json_decref(c.usage);
    json_decref(body);
    return status;
}

static bool was_refused(const remote *r)
{
    return r->endpoint.code == 400 || r->endpoint.code == 422 || r->endpoint.code == 501;
}

sprig_status remote_warm_up(side *s, sprig_error *err)
{
    static const char text[] = "Count from one to fifty in words.";
    timing ignored;
    return ask(s, &(question){{text, sizeof text - 1}, WARM_UP_TOKENS, .timed = true}, &ignored, NULL, err);
}

static sprig_status take_first_model(void *user, json_t *list, double seconds, sprig_error *err)
{
    (void)seconds, (void)err;
    json_t *id = json_object_get(json_array_get(json_object_get(list, "data"), 0), "id");
    if (json_is_string(id)) ((remote *)user)->model = json_incref(id);
    return SPRIG_OK;
}

/* Use `index` of a flag, or its last if there are fewer. */
static const char *text_for_side(const arguments *args, const char *name, uint32_t index)
{
    for (size_t i = 0; i < args->count; i++)
        if (strcmp(args->given[i].flag->name, name) == 0 && index-- == 0) return args->given[i].text;
    return arguments_text(args, name);
}

static sprig_status greet(side *s, const char *model, sprig_error *err)
{
    remote *r = s->remote;
    if (model) r->model = json_label(model);
    sprig_status status = model ? SPRIG_OK : endpoint_call(&r->endpoint, "/models", NULL, take_first_model, r, err);
    if (status != SPRIG_OK && r->endpoint.code != 404) return status;
    s->model = printable(json_string_value(r->model));
    status = remote_warm_up(s, err);
    if (status == SPRIG_OK || !was_refused(r)) return status;
    r->standard_only = true;
    status = remote_warm_up(s, err);
    if (status == SPRIG_OK)
        notes_add(s->notes, SPRIG_LOG_INFO,
                  "%s takes only OpenAI's own fields, so it may think, stop early or reuse a prompt", s->name);
    return status;
}

sprig_status remote_open(side *s, arguments *args, uint32_t index, sprig_error *err)
{
    s->remote = calloc(1, sizeof *s->remote);
    if (!s->remote) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    const char *key = text_for_side(args, "--api-key", index);
    sprig_status status = endpoint_open(&s->remote->endpoint, s->spec, key ? key : getenv("SPRIG_API_KEY"),
                                        arguments_count(args, "--timeout", DEFAULT_TIMEOUT_SECONDS), err);
    /* Without the URL, which may hold a password. */
    if (status == SPRIG_INVALID) return usage_error(args, err, "%s: %s", s->name, err->message);
    if (status == SPRIG_OK) status = greet(s, text_for_side(args, "--server-model", index), err);
    return side_blame(s, status, err);
}

void remote_close(remote *r)
{
    if (!r) return;
    endpoint_close(&r->endpoint);
    json_decref(r->model);
    free(r);
}

sprig_status remote_count_tokens(side *s, sprig_string text, uint32_t *count, sprig_error *err)
{
    timing t = {0};
    sprig_status status = ask(s, &(question){text, 1, .may_reuse = true}, &t, NULL, err);
    *count = t.prompt_tokens;
    if (status != SPRIG_OK || *count) return status;
    return sprig_fail(err, SPRIG_UNSUPPORTED, "--depth needs the prompt's length, and the server sends no `usage`");
}

sprig_status remote_time(side *s, const batch *b, uint32_t index, timing *out, sprig_error *err)
{
    question q = {buffer_view(&b->texts[index]), b->new_tokens, true, b->shares_start && index > 0};
    return ask(s, &q, out, NULL, err);
}

/* Keeps the steps for as long as they spell the text: servers leave some out, such as part of a character. */
static void drop_stray_steps(transcript *t)
{
    sprig_string text = buffer_view(&t->text);
    uint32_t kept = 0;
    for (size_t at = 0; kept < t->step_count; at += t->steps[kept++].chosen.length) {
        const candidate *chosen = &t->steps[kept].chosen;
        if (!t->steps[kept].top_count || chosen->length > text.length - at ||
            memcmp(text.data + at, chosen->bytes, chosen->length) != 0)
            break;
    }
    t->step_count = kept;
}

sprig_status remote_transcribe(side *s, const batch *b, uint32_t index, transcript *out, sprig_error *err)
{
    question q = {buffer_view(&b->texts[index]), batch_steps(b), false, b->shares_start};
    timing t = {0};
    sprig_status status = ask(s, &q, &t, out, err);
    if (status != SPRIG_OK && was_refused(s->remote) && !s->remote->refuses_logprobs) {
        s->remote->refuses_logprobs = true;
        status = ask(s, &q, &t, out, err);
    }
    out->prompt_tokens = t.prompt_tokens;
    drop_stray_steps(out);
    if (status == SPRIG_OK && out->text.length && !out->step_count)
        notes_add(s->notes, SPRIG_LOG_INFO,
                  "%s sends no `logprobs`: its text is compared, but not top tokens or KL divergence", s->name);
    return status;
}
