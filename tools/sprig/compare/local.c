#include "local.h"

#include "../../common/environment.h"
#include "../generate.h"
#include "../statistics.h"
#include "notes.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { WARM_UP_PROMPT_TOKENS = 512, WARM_UP_TOKENS = 24 };

/* Finds the shared option that `name` stands for. Plugins come before files, so the directory cannot change a name. */
static sprig_status classify(arguments *args, const char *name, const char **option, sprig_error *err)
{
    *option = "--config";
    if (strpbrk(name, "./")) return SPRIG_OK;
    session probe = {0};
    sprig_status status = session_configure(&probe, args, err);
    if (status == SPRIG_OK) status = session_open_runtime(&probe, err);
    nearest_word nearest = {.word = name};
    bool found = false;
    const sprig_plugin_report *plugin = NULL;
    for (uint32_t i = 0; status == SPRIG_OK && !found && (plugin = sprig_runtime_plugin(probe.runtime, i)); i++) {
        if (!plugin->name || (plugin->kind != SPRIG_BACKEND && plugin->kind != SPRIG_DRAFTER)) continue;
        nearest_offer(&nearest, plugin->name);
        found = strcasecmp(plugin->name, name) == 0;
        if (found) *option = plugin->kind == SPRIG_BACKEND ? "--backend" : "--drafter";
    }
    if (status == SPRIG_OK && !found && access(name, F_OK) != 0)
        status =
            usage_error(args, err, "'%s' is not a backend, a drafter, a pipeline file or an http(s):// URL; %s%s%s",
                        name, nearest.best ? "did you mean '" : "see `sprig plugins`", nearest.best ? nearest.best : "",
                        nearest.best ? "'?" : "");
    session_close(&probe);
    return status;
}

/* One that was exported and forgotten would make two different files run the same thing. */
static void note_variables(const side *s)
{
    static const char *const names[] = {"SPRIG_MODEL", "SPRIG_BACKEND", "SPRIG_DRAFTER", "SPRIG_KV_DTYPE",
                                        "SPRIG_WEIGHTS"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (environment(names[i]))
            notes_add(s->notes, SPRIG_LOG_INFO, "%s is set, and wins over pipeline files", names[i]);
}

/* As if the side had been written as the last option on the command line. */
static sprig_status configure(side *s, arguments *args, sprig_error *err)
{
    flag own = {0};
    sprig_status status = classify(args, s->spec, &own.name, err);
    if (status != SPRIG_OK) return status;
    arguments extended = *args;
    extended.given = calloc(args->count + 1, sizeof *args->given);
    if (!extended.given) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    memcpy(extended.given, args->given, args->count * sizeof *args->given);
    extended.given[extended.count++] = (given_flag){.flag = &own, .text = s->spec};
    status = session_refuse_piped_pipelines(&extended, err);
    if (status == SPRIG_OK) status = session_configure(&s->session, &extended, err);
    memcpy(args->given, extended.given, args->count * sizeof *args->given);
    args->misused = extended.misused;
    arguments_free(&extended);
    if (status == SPRIG_OK && strcmp(own.name, "--config") == 0) note_variables(s);
    return status;
}

/* A side is loaded many times, and need not say the same each time. */
static void take_log(void *user, sprig_log_level level, const char *line)
{
    const side *s = user;
    if (level == SPRIG_LOG_WARNING || (level == SPRIG_LOG_INFO && !s->was_loaded))
        notes_add(s->notes, level, "%s: %s", s->name, line);
    else if (s->session.verbose)
        fprintf(stderr, "note: %s: %s\n", s->name, line);
}

sprig_status local_open(side *s, arguments *args, bool as_judge, sprig_error *err)
{
    session *own = &s->session;
    s->keeps_context = arguments_find(args, "--context") != NULL;
    s->reports_drafts = true;
    sprig_status status = configure(s, args, err);
    if (status == SPRIG_OK && as_judge) status = sprig_config_set(own->config, "backend", JUDGE_BACKEND, err);
    if (status == SPRIG_OK && as_judge) status = sprig_config_set(own->config, "drafter", "none", err);
    if (status == SPRIG_OK) status = sprig_runtime_open(own->config, take_log, s, &own->runtime, err);
    if (status == SPRIG_OK) status = session_open_model(own, NULL, err);
    if (status == SPRIG_OK) status = session_open_tokenizer(own, err);
    if (status == SPRIG_OK) status = sprig_model_vocabulary(own->model, &s->vocabulary, err);
    if (status != SPRIG_OK) return status;
    for (s->columns = s->vocabulary->count; s->columns > 1; s->columns--)
        if (s->vocabulary->kinds[s->columns - 1] != SPRIG_TOKEN_PADDING) break;
    const char *slash = strrchr(own->path, '/');
    s->model = printable(slash && slash[1] ? slash + 1 : own->path);
    if (s->vocabulary->chat_template.length) return session_open_template(own, err);
    notes_add(s->notes, SPRIG_LOG_INFO, "%s has no chat template, so it reads the prompts as they are", s->model.text);
    return SPRIG_OK;
}

sprig_status local_tokenize(side *s, sprig_string text, sprig_tokens *out, sprig_error *err)
{
    if (!s->session.chat_template) return session_tokenize(&s->session, "the prompt", text, out, err);
    json_t *conversation = json_pack("{s[{ss ss%}]}", "messages", "role", "user", "content", text.data, text.length);
    sprig_prompt *prompt = NULL;
    sprig_status status = render_conversation(&s->session, &(arguments){0}, conversation, THINKING_OFF, &prompt, err);
    json_decref(conversation);
    if (status != SPRIG_OK) return status;
    *out = prompt->tokens;
    prompt->tokens = (sprig_tokens){0};
    sprig_prompt_free(prompt);
    return SPRIG_OK;
}

sprig_status local_prepare(side *s, const batch *b, sprig_error *err)
{
    s->shared_tokens = b->shares_start && b->count > 1 ? UINT32_MAX : 0;
    for (uint32_t i = 0; i < b->count; i++) {
        sprig_tokens *own = &s->prompts[i];
        sprig_tokens_free(own);
        sprig_status status = local_tokenize(s, buffer_view(&b->texts[i]), own, err);
        if (status != SPRIG_OK) return status;
        if (!own->count) return sprig_fail(err, SPRIG_INVALID, "prompt %u has no tokens", i + 1);
        uint32_t same = 0;
        while (same < s->shared_tokens && same + 1 < own->count && own->ids[same] == s->prompts[0].ids[same])
            same++;
        s->shared_tokens = same;
    }
    return SPRIG_OK;
}

static void remember_engine(side *s)
{
    const sprig_engine_info *info = sprig_engine_describe(s->session.engine);
    s->backend = printable(info->backend);
    s->device = printable(info->device);
    s->drafter = printable(info->drafter);
    memcpy(s->device_uuid, info->device_uuid, sizeof s->device_uuid);
    s->weight_bytes = info->weight_bytes;
    s->cache_bytes = info->cache_bytes;
    s->was_loaded = true;
}

sprig_status local_load(side *s, const batch *b, sprig_error *err)
{
    session *own = &s->session;
    sprig_status status = local_prepare(s, b, err);
    if (status != SPRIG_OK) return status;
    uint32_t needed = 0, context = session_shape(own)->context;
    for (uint32_t i = 0; i < b->count; i++)
        if (s->prompts[i].count + b->new_tokens > needed) needed = s->prompts[i].count + b->new_tokens;

    if (needed <= context) {
        /* `auto` would fill the device, and the memory figure would say nothing about the side. */
        char number[16];
        (void)snprintf(number, sizeof number, "%u", needed);
        if (!s->keeps_context) status = sprig_config_set(own->config, "context", number, err);
        /* One for the shared start, and one for the last reply, which would otherwise push it out. */
        sprig_engine_limits limits = {.checkpoints = s->shared_tokens ? 2 : 0};
        if (status == SPRIG_OK) status = session_open_engine(own, limits, err);
        if (status != SPRIG_OK) return status;
        remember_engine(s);
        context = sprig_engine_describe(own->engine)->context;
    }
    if (needed <= context) return SPRIG_OK;
    return sprig_fail(err, SPRIG_TOO_LONG, "a prompt and its reply take %u tokens, and the context holds %u", needed,
                      context);
}

sprig_request local_request(const side *s, uint32_t index, uint32_t tokens)
{
    return (sprig_request){.size = sizeof(sprig_request),
                           .prompt = s->prompts[index].ids,
                           .prompt_count = s->prompts[index].count,
                           .max_tokens = tokens,
                           .ignore_stops = true,
                           .checkpoints = &s->shared_tokens,
                           .checkpoint_count = s->shared_tokens > 0};
}

static sprig_status run_job(side *s, const sprig_request *request, sprig_job **job, sprig_error *err)
{
    sprig_status status = sprig_job_start(s->session.engine, request, job, err);
    if (status == SPRIG_OK) status = session_finish_job(&s->session, *job, err);
    return console_interrupt() ? sprig_fail(err, SPRIG_IO, "interrupted") : status;
}

sprig_status local_run(side *s, const sprig_request *request, sprig_error *err)
{
    sprig_job *job = NULL;
    sprig_status status = run_job(s, request, &job, err);
    sprig_job_close(job);
    return status;
}

int32_t local_best(const side *s, const float *logits)
{
    int32_t best = 0;
    float highest = -INFINITY;
    for (uint32_t i = 0; i < s->columns; i++) {
        if (!(logits[i] > highest) || s->vocabulary->kinds[i] == SPRIG_TOKEN_PADDING) continue;
        highest = logits[i];
        best = (int32_t)i;
    }
    return best;
}

sprig_status local_warm_up(side *s, const batch *b, sprig_error *err)
{
    /* The end of a prompt has the widths that will be timed, and leaves nothing in the cache that it could reuse. */
    sprig_request request = local_request(s, 0, b->new_tokens < WARM_UP_TOKENS ? b->new_tokens : WARM_UP_TOKENS);
    uint32_t count = request.prompt_count;
    uint32_t skipped = count > WARM_UP_PROMPT_TOKENS ? count - WARM_UP_PROMPT_TOKENS : count > 1;
    request.prompt += skipped;
    request.prompt_count -= skipped;
    request.checkpoint_count = 0;
    return local_run(s, &request, err);
}

sprig_status local_time(side *s, const batch *b, uint32_t index, timing *out, int32_t *tokens, sprig_error *err)
{
    sprig_request request = local_request(s, index, b->new_tokens);
    sprig_job *job = NULL;
    sprig_status status = run_job(s, &request, &job, err);
    if (status == SPRIG_OK) {
        const sprig_result *r = sprig_job_result(job);
        *out = (timing){request.prompt_count, r->cached_tokens,  r->token_count,     r->drafted, r->accepted,
                        r->prefill_seconds,   r->decode_seconds, r->prefill_seconds, false};
        memcpy(tokens, r->tokens, r->token_count * sizeof *tokens);
        const char *warning = drafting_warning(r);
        if (warning) notes_add(s->notes, SPRIG_LOG_WARNING, "%s %s", s->name, warning);
    }
    sprig_job_close(job);
    return status;
}

typedef struct scribe {
    const side *side;
    transcript *out;
    bool overflowed;
} scribe;

static candidate candidate_of(const side *s, int32_t token, double log_probability)
{
    candidate c = {.log_probability = log_probability};
    sprig_string bytes = sprig_token_bytes(s->session.tokenizer, token);
    if (s->vocabulary->kinds[token] == SPRIG_TOKEN_CONTROL || !bytes.length) return c;
    c.length = (uint32_t)(bytes.length < MOST_TOKEN_BYTES ? bytes.length : MOST_TOKEN_BYTES);
    memcpy(c.bytes, bytes.data, c.length);
    return c;
}

static bool write_step(void *user, const sprig_token_event *event)
{
    scribe *w = user;
    uint32_t columns = w->side->columns;
    double total = log_total(event->logits, columns);
    reply_step *step = &w->out->steps[w->out->step_count++];
    *step = (reply_step){.chosen = candidate_of(w->side, event->token, event->logits[event->token] - total)};
    for (uint32_t token = 0; token < columns; token++) {
        double own = event->logits[token] - total;
        bool full = step->top_count == MOST_CANDIDATES;
        if (!isfinite(own) || (full && own <= step->top[MOST_CANDIDATES - 1].log_probability)) continue;
        uint32_t at = full ? MOST_CANDIDATES - 1 : step->top_count++;
        for (; at && step->top[at - 1].log_probability < own; at--)
            step->top[at] = step->top[at - 1];
        step->top[at] = candidate_of(w->side, (int32_t)token, own);
    }
    w->overflowed = !buffer_append(&w->out->text, step->chosen.bytes, step->chosen.length);
    return !w->overflowed;
}

sprig_status local_transcribe(side *s, const batch *b, uint32_t index, transcript *out, sprig_error *err)
{
    scribe w = {s, out, false};
    sprig_request request = local_request(s, index, batch_steps(b));
    request.ignore_stops = false;
    request.want_logits = true;
    request.user = &w;
    request.on_token = write_step;
    out->prompt_tokens = request.prompt_count;
    sprig_status status = local_run(s, &request, err);
    return w.overflowed ? sprig_fail(err, SPRIG_NO_MEMORY, "out of memory") : status;
}
