/* `sprig serve`, which also answers to NInfer's `ninfer-serve` and its flags. */
#include "../common/console.h"
#include "../common/shown.h"
#include "../server/server.h"
#include "commands.h"
#include "input.h"
#include "session.h"

#include <errno.h>
#include <stdlib.h>

enum { MIB = 1 << 20, MOST_BODY_MIB = 64, CACHE_MIB = 4096 };

static const flag serve_flags[] = {
    {"--host", NULL, "ADDRESS", .help = "Listen here; 127.0.0.1 by default"},
    {"--port", NULL, "N", .help = "8080 by default; 0 takes any free port"},
    {"--api-key", NULL, "KEY", .help = "Ask for this key; SPRIG_API_KEY keeps it out of the process list"},
    {"--parallel", NULL, "N", "Requests that share each pass; 4 by default", FLAG_WHOLE, 1, 64},
    {"--cors", .help = "Let web pages from any origin call the server"},
    {"--model-id", NULL, "NAME", .help = "The model's name in replies"},
    {"--chat-template", NULL, "FILE", .help = "Use this template in place of the model's"},
    {"--cache-mib", NULL, "N", "For reusing earlier prompts; 4096 by default", FLAG_WHOLE, 0, 1 << 24},
    {"--no-prefix-reuse", .help = "The same as --cache-mib 0"},
    {"--prefill-chunk", NULL, "N", "Read prompts N tokens at a time", FLAG_WHOLE, 1, 1 << 20},
    {"--max-pending-requests", NULL, "N", "Requests that may wait; 16 by default", FLAG_WHOLE, 0, 400},
    {"--pending-timeout-ms", NULL, "N", "Fail a request that waits for longer", FLAG_WHOLE, 0, INT32_MAX},
    {"--idle-timeout", NULL, "SECONDS", "Close a silent connection; 60 by default", FLAG_WHOLE, 1, 86400},
    {"--max-request-mib", NULL, "N", "The largest body; 32 by default, 64 at most", FLAG_WHOLE, 1, 1 << 20},
    {"--response-store-max-records", NULL, "N", "Responses kept; 1024 by default", FLAG_WHOLE, 0, 1 << 20},
    {"--response-store-max-mib", NULL, "N", "Their size together; 256 by default", FLAG_WHOLE, 0, 1 << 20},
    {"--request-log-jsonl", NULL, "FILE", .help = "Append each request's figures to this file"},
    {"--log-level", NULL, "LEVEL", .help = "trace, debug, info, warning, error, critical or off"},
    {"--default-max-tokens", NULL, "N", "For requests that give no limit", FLAG_WHOLE, 1, INT32_MAX},
    {"--default-thinking-budget", NULL, "N", "For requests that give none", FLAG_WHOLE, 0, INT32_MAX},
    {"--no-thinking", .help = "Thinking is off unless a request turns it on"},
    {"--preserve-thinking", .help = "Ask the template to keep the reasoning of earlier turns"},
    {"--greedy", .help = "Always take the likeliest token, whatever a request says"},
    {"--seed", NULL, "N", "For requests that give none", FLAG_WHOLE, 0, (double)INT64_MAX},
    {0},
};

/* Flags whose help is the setting that they change. */
static const flag setting_flags[] = {
    {"--temperature", NULL, "T", .help = "sampling.temperature"},
    {"--top-k", NULL, "N", .help = "sampling.top_k"},
    {"--top-p", NULL, "P", .help = "sampling.top_p"},
    {"--min-p", NULL, "P", .help = "sampling.min_p"},
    {"--presence-penalty", NULL, "X", .help = "sampling.presence_penalty"},
    {"--frequency-penalty", NULL, "X", .help = "sampling.frequency_penalty"},
    {"--max-context", NULL, "N", .help = "context"},
    {"--kv-dtype", NULL, "bf16|int8", .help = "kv_dtype"},
    {"--max-concurrency", NULL, "N", .help = "server.parallel"},
    {"--device", NULL, "N", .help = "backend.device"},
    {"--spec", NULL, "mtp", .help = "drafter.plugin"},
    {0},
};

static const char NO_EFFECT[] = "NInfer's; has no effect here", REFUSED[] = "NInfer's; not supported";

static const flag ninfer_flags[] = {
    {"--host-kv-mib", NULL, "N", "NInfer's; the same as --cache-mib", FLAG_WHOLE, 0, 1 << 24},
    {"--adaptive-mtp", .help = "NInfer's; the same as --draft-tokens auto"},
    {"--version", .help = "Print the version"},
    {"--kv-capacity", NULL, "N", .help = NO_EFFECT},
    {"--lm-head-draft", .help = NO_EFFECT},
    {"--no-cuda-graph", .help = NO_EFFECT},
    {"--log-stats-interval-ms", NULL, "N", .help = NO_EFFECT},
    {"--device-state-slots", NULL, "N", .help = NO_EFFECT},
    {"--host-state-slots", NULL, "N", .help = NO_EFFECT},
    {"--max-private-continuations", NULL, "N", .help = NO_EFFECT},
    {"--max-shared-prefixes", NULL, "N", .help = NO_EFFECT},
    {"--max-long-anchors-per-continuation", NULL, "N", .help = NO_EFFECT},
    {"--context-cost-presets", NULL, "FILE", .help = NO_EFFECT},
    {"--media-cache-mib", NULL, "N", .help = NO_EFFECT},
    {"--media-live-mib", NULL, "N", .help = NO_EFFECT},
    {"--media-preprocess-threads", NULL, "N", .help = NO_EFFECT},
    {"--gdn-state-fp16", .help = NO_EFFECT},
    {"--structured-output", .help = NO_EFFECT},
    {"--vision", .help = REFUSED},
    {"--rope-yarn", .help = REFUSED},
    {"--disk-kv-path", NULL, "PATH", .help = REFUSED},
    {"--models-dir", NULL, "PATH", .help = REFUSED},
    {0},
};

/* Respells what NInfer means differently, so that the shared options can take it from there. */
static sprig_status read_ninfer_flags(arguments *args, sprig_error *err)
{
    for (given_flag *given = args->given; given < args->given + args->count; given++) {
        const char *name = given->flag->name;
        if (given->flag->help == REFUSED) return usage_error(args, err, "%s is not supported by Sprig", name);
        if (strcmp(name, "--spec") == 0 && strcmp(given->text, "mtp") != 0)
            return usage_error(args, err, "--spec %s is not supported by Sprig; only mtp is", given->text);
        if (strcmp(name, "--top-k") == 0 && strcmp(given->text, "0") == 0 &&
            strcmp(program_invocation_short_name, NINFER_SERVE) == 0)
            given->text = "20";
    }
    for (const flag *f = ninfer_flags; f->name; f++)
        if (f->help == NO_EFFECT && arguments_find(args, f->name))
            fprintf(stderr, "note: %s has no effect here\n", f->name);
    return SPRIG_OK;
}

static sprig_status configure(session *s, arguments *args, sprig_error *err)
{
    static const char *const own[][2] = {{"--host", "server.host"},
                                         {"--port", "server.port"},
                                         {"--api-key", "server.api_key"},
                                         {"--parallel", "server.parallel"}};
    sprig_status status = session_configure(s, args, err);
    for (const flag *f = setting_flags; f->name && status == SPRIG_OK; f++)
        status = session_set_from_flag(s, args, f->name, f->help, err);
    for (size_t i = 0; i < sizeof own / sizeof *own && status == SPRIG_OK; i++)
        status = session_set_from_flag(s, args, own[i][0], own[i][1], err);
    if (status == SPRIG_OK && arguments_find(args, "--adaptive-mtp"))
        status = sprig_config_set(s->config, "drafter.draft_tokens", "auto", err);
    return status;
}

static sprig_status read_log_level(session *s, arguments *args, server_options *o, sprig_error *err)
{
    enum { INFO = 2 };
    static const char *const levels[] = {"trace", "debug", "info", "warning", "error", "critical", "off"};
    const char *chosen = arguments_text(args, "--log-level");
    for (size_t i = 0; chosen && i < sizeof levels / sizeof *levels; i++) {
        if (strcmp(chosen, levels[i]) != 0) continue;
        s->verbose |= i < INFO;
        o->quiet = i > INFO;
        return SPRIG_OK;
    }
    return chosen ? usage_error(args, err, "--log-level has no level '%s'", chosen) : SPRIG_OK;
}

static int64_t whole_or_none(const arguments *args, const char *name)
{
    const given_flag *given = arguments_find(args, name);
    return given ? given->whole : -1;
}

static server_options read_options(const arguments *args, const sprig_server_settings *settings)
{
    uint32_t body_mib = arguments_count(args, "--max-request-mib", 32);
    if (body_mib > MOST_BODY_MIB) fprintf(stderr, "note: --max-request-mib is cut to %d\n", body_mib = MOST_BODY_MIB);
    return (server_options){
        .model_id = arguments_text(args, "--model-id"),
        .api_key = settings->api_key,
        .cors = arguments_find(args, "--cors"),
        .parallel = settings->parallel,
        .most_waiting = arguments_count(args, "--max-pending-requests", 16),
        .wait_milliseconds = arguments_count(args, "--pending-timeout-ms", 0),
        .idle_seconds = arguments_count(args, "--idle-timeout", 60),
        .body_bytes = (size_t)body_mib * MIB,
        .store_bytes = (size_t)arguments_count(args, "--response-store-max-mib", 256) * MIB,
        .store_records = arguments_count(args, "--response-store-max-records", 1024),
        .max_tokens = arguments_count(args, "--default-max-tokens", UINT32_MAX),
        .thinking_budget = whole_or_none(args, "--default-thinking-budget"),
        .seed = whole_or_none(args, "--seed"),
        .no_thinking = arguments_find(args, "--no-thinking"),
        .preserve_thinking = arguments_find(args, "--preserve-thinking"),
        .greedy = arguments_find(args, "--greedy"),
        .interrupted = console_interrupt,
    };
}

static sprig_status open_template(session *s, const char *path, const sprig_vocabulary *vocabulary, sprig_error *err)
{
    if (!path && vocabulary->chat_template.length) return session_open_template(s, err);
    if (!path) {
        fprintf(stderr, "note: the model has no chat template, so only /v1/completions will work\n");
        return SPRIG_OK;
    }
    input source = {0};
    sprig_status status = input_read_file(&source, path, err);
    if (status == SPRIG_OK)
        status = blame(path, sprig_template_open(s->tokenizer, buffer_view(&source.text), &s->chat_template, err), err);
    buffer_free(&source.text);
    return status;
}

static sprig_status load(session *s, const arguments *args, server_options *o, sprig_error *err)
{
    uint64_t cache_mib = arguments_count(args, "--cache-mib", arguments_count(args, "--host-kv-mib", CACHE_MIB));
    sprig_engine_limits limits = {.jobs = o->parallel,
                                  .chunk = arguments_count(args, "--prefill-chunk", 0),
                                  .checkpoint_bytes = arguments_find(args, "--no-prefix-reuse") ? 0 : cache_mib * MIB};
    sprig_status status = session_open_runtime(s, err);
    if (status == SPRIG_OK) status = session_open_model(s, NULL, err);
    if (status == SPRIG_OK) status = session_open_tokenizer(s, err);
    if (status == SPRIG_OK) status = sprig_model_vocabulary(s->model, &o->vocabulary, err);
    if (status == SPRIG_OK) status = open_template(s, arguments_text(args, "--chat-template"), o->vocabulary, err);
    if (status == SPRIG_OK) status = session_open_engine(s, limits, err);
    o->engine = s->engine;
    o->tokenizer = s->tokenizer;
    o->chat_template = s->chat_template;
    return status;
}

static sprig_status serve_configured(session *s, arguments *args, sprig_error *err)
{
    sprig_server_settings settings = {.size = sizeof settings};
    sprig_config_server(s->config, &settings);
    if (settings.api_key && !*settings.api_key) return usage_error(args, err, "the API key is empty");
    server_options o = read_options(args, &settings);
    sprig_token_index *index = NULL;
    listener address = {.socket = -1};
    const char *log = arguments_text(args, "--request-log-jsonl");

    sprig_status status = read_log_level(s, args, &o, err);
    if (status == SPRIG_OK) status = listener_open(&address, settings.host, settings.port, err);
    if (status == SPRIG_OK && log && !(o.request_log = fopen(log, "ae")))
        status = sprig_fail(err, SPRIG_IO, "%s: %s", log, strerror(errno));
    if (status == SPRIG_OK) status = load(s, args, &o, err);
    if (status == SPRIG_OK) status = sprig_token_index_open(s->tokenizer, &index, err);
    if (status == SPRIG_OK) {
        short_text name = printable(sprig_model_info(s->model)->name);
        if (!o.model_id) o.model_id = name.text;
        o.token_index = index;
        console_catch_interrupts();
        status = server_run(&o, &address, err);
        console_clear_interrupt(); /* A signal is how a server is meant to end. */
    }
    if (o.request_log) (void)fclose(o.request_log);
    sprig_token_index_close(index);
    listener_close(&address);
    return status;
}

static sprig_status configure_and_serve(arguments *args, sprig_error *err)
{
    session s = {0};
    sprig_status status = configure(&s, args, err);
    if (status == SPRIG_OK) status = serve_configured(&s, args, err);
    session_close(&s);
    return status;
}

/* NInfer's users pass --device 0 by habit, so it must do no harm where no installed backend takes a device. Only the
 * attempt to start one tells that, before any weights are read. */
static bool drop_needless_device(arguments *args, const sprig_error *failure)
{
    const char *device = arguments_text(args, "--device");
    if (!device || strcmp(device, "0") != 0 || !strstr(failure->message, "unknown backend key \"device\""))
        return false;
    args->given[arguments_find(args, "--device") - args->given].text = NULL;
    return true;
}

static sprig_status serve(arguments *args, sprig_error *err)
{
    if (arguments_find(args, "--version")) {
        printf("sprig %s\n", sprig_version());
        return SPRIG_OK;
    }
    sprig_status status = read_ninfer_flags(args, err);
    if (status == SPRIG_OK) status = configure_and_serve(args, err);
    return status == SPRIG_INVALID && drop_needless_device(args, err) ? configure_and_serve(args, err) : status;
}

const command serve_command = {
    .name = "serve",
    .operand = "[MODEL]",
    .summary = "Serve a model over OpenAI's and Anthropic's HTTP APIs, with a chat page",
    .details = MODEL_HELP "\nWhere a flag's help is a key, the flag sets that key of the pipeline.",
    .tables = {serve_flags, config_flags, engine_flags, setting_flags, ninfer_flags},
    .main = serve,
};
