#include "session.h"

#include "../common/console.h"
#include "hub/hub.h"
#include "kindi.h"

#include <stdlib.h>
#include <sys/stat.h>

const flag config_flags[] = {
    {"--config", "-c", "FILE", .help = "Read a pipeline file"},
    {"--set", NULL, "KEY.PATH=VALUE", .help = "Change one setting, such as kv_dtype=int8; may be repeated"},
    {0},
};

const flag engine_flags[] = {
    {"--backend", NULL, "NAME", .help = "Use this backend and no other"},
    {"--drafter", NULL, "NAME", .help = "Use this drafter, or none"},
    {"--head", NULL, "PATH", .help = "The drafter's weights, given in any way that MODEL may be"},
    {"--draft-tokens", NULL, "N|auto", .help = "How many tokens to draft each round"},
    {"--threads", NULL, "N", .help = "How many CPU threads to use"},
    {"--context", NULL, "N", .help = "The most tokens in a sequence, such as 8K"},
    {0},
};

const flag chunk_flags[] = {{"--chunk", NULL, "N", "Read the prompt N tokens at a time", FLAG_WHOLE, 1, 1 << 20}, {0}};

typedef struct shorthand {
    const char *flag, *key;
} shorthand;

/* Applied before --set, so that `backend.0` means the named plugin, and again after it, so that the name wins. */
static const shorthand choices[] = {{"--backend", "backend"}, {"--drafter", "drafter"}, {0}};
static const shorthand settings[] = {
    {"--threads", "backend.threads"},
    {"--head", "drafter.head"},
    {"--draft-tokens", "drafter.draft_tokens"},
    {"--context", "context"},
    {0},
};

sprig_status session_set_from_flag(session *s, arguments *args, const char *name, const char *key, sprig_error *err)
{
    const char *value = arguments_text(args, name);
    if (!value) return SPRIG_OK;
    args->given[arguments_find(args, name) - args->given].key = key;
    sprig_status status = sprig_config_set(s->config, key, value, err);
    return status == SPRIG_OK ? status : setting_error(args, status, err, "%s %s: %s", name, value, err->message);
}

static sprig_status apply_shorthands(session *s, arguments *args, const shorthand *list, sprig_error *err)
{
    sprig_status status = SPRIG_OK;
    for (; list->flag && status == SPRIG_OK; list++)
        status = session_set_from_flag(s, args, list->flag, list->key, err);
    return status;
}

static sprig_status apply_assignment(session *s, arguments *args, const char *assignment, sprig_error *err)
{
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment) return usage_error(args, err, "--set takes KEY=VALUE, not '%s'", assignment);
    char *key = strndup(assignment, (size_t)(equals - assignment));
    if (!key) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    sprig_status status = sprig_config_set(s->config, key, equals + 1, err);
    free(key);
    return status == SPRIG_OK ? status : setting_error(args, status, err, "--set %s", err->message);
}

sprig_status session_refuse_piped_pipelines(arguments *args, sprig_error *err)
{
    for (const given_flag *given = args->given; given < args->given + args->count; given++) {
        struct stat file;
        if (strcmp(given->flag->name, "--config") == 0 && stat(given->text, &file) == 0 && S_ISFIFO(file.st_mode))
            return usage_error(args, err, "%s is a pipe, and this command reads a pipeline more than once; use a file",
                               given->text);
    }
    return SPRIG_OK;
}

sprig_status session_configure(session *s, arguments *args, sprig_error *err)
{
    s->verbose = arguments_find(args, "--verbose") != NULL;
    s->config = sprig_config_new();
    if (!s->config) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    sprig_status status = SPRIG_OK;
    for (size_t i = 0; status == SPRIG_OK && i < args->count; i++)
        if (strcmp(args->given[i].flag->name, "--config") == 0)
            status = sprig_config_load(s->config, args->given[i].text, err);
    if (status == SPRIG_OK) status = kindi_configure(s->config, err);
    if (status == SPRIG_OK) status = sprig_config_load_environment(s->config, err);
    if (status == SPRIG_OK) status = apply_shorthands(s, args, choices, err);
    for (size_t i = 0; status == SPRIG_OK && i < args->count; i++)
        if (strcmp(args->given[i].flag->name, "--set") == 0)
            status = apply_assignment(s, args, args->given[i].text, err);
    if (status == SPRIG_OK) status = apply_shorthands(s, args, choices, err);
    if (status == SPRIG_OK) status = apply_shorthands(s, args, settings, err);
    if (status != SPRIG_OK || !args->operand) return status;
    status = sprig_config_set(s->config, "model", args->operand, err);
    return status == SPRIG_OK ? status : setting_error(args, status, err, "%s", err->message);
}

/* By the label that sprig_config_set gives a setting. */
static bool names_setting(const sprig_error *err, const char *key, size_t key_length, const char *value)
{
    sprig_error label;
    sprig_error_set(&label, "%.*s=%.200s: ", (int)key_length, key, value);
    return strstr(err->message, label.message) != NULL;
}

bool session_blames_a_flag(const arguments *args, const sprig_error *err)
{
    for (const given_flag *given = args->given; given < args->given + args->count; given++) {
        if (given->key && names_setting(err, given->key, strlen(given->key), given->text)) return true;
        const char *equals = strcmp(given->flag->name, "--set") == 0 ? strchr(given->text, '=') : NULL;
        if (equals && names_setting(err, given->text, (size_t)(equals - given->text), equals + 1)) return true;
    }
    return false;
}

static void print_log(void *user, sprig_log_level level, const char *line)
{
    const session *s = user;
    if (level != SPRIG_LOG_DEBUG || s->verbose)
        fprintf(stderr, "%s: %s\n", level == SPRIG_LOG_WARNING ? "warning" : "note", line);
}

sprig_status session_open_runtime(session *s, sprig_error *err)
{
    return sprig_runtime_open(s->config, print_log, s, &s->runtime, err);
}

sprig_status session_open_model(session *s, const char *name, sprig_error *err)
{
    if (!name) name = sprig_config_model(s->config);
    sprig_status status = name ? hub_locate(name, s->path, err) : hub_fetch(HUB_DEFAULT_MODEL, s->path, err);
    if (status != SPRIG_OK) return status;
    return blame(s->path, sprig_model_open(s->runtime, s->path, &s->model, err), err);
}

sprig_status session_open(session *s, arguments *args, sprig_error *err)
{
    sprig_status status = session_configure(s, args, err);
    if (status == SPRIG_OK) status = session_open_runtime(s, err);
    return status == SPRIG_OK ? session_open_model(s, NULL, err) : status;
}

sprig_status session_open_tokenizer(session *s, sprig_error *err)
{
    if (s->tokenizer) return SPRIG_OK;
    const sprig_vocabulary *vocabulary = NULL;
    sprig_status status = sprig_model_vocabulary(s->model, &vocabulary, err);
    if (status == SPRIG_OK) status = sprig_tokenizer_open(vocabulary, &s->tokenizer, err);
    return blame(s->path, status, err);
}

sprig_status session_open_template(session *s, sprig_error *err)
{
    sprig_status status = session_open_tokenizer(s, err);
    if (status != SPRIG_OK) return status;
    return blame(s->path, sprig_template_open(s->tokenizer, (sprig_string){0}, &s->chat_template, err), err);
}

static sprig_status locate_head(void *user, const char *name, char *path, size_t capacity, sprig_error *err)
{
    (void)user;
    char found[PATH_MAX];
    sprig_status status = hub_locate(name, found, err);
    if (status == SPRIG_OK) (void)snprintf(path, capacity, "%s", found);
    return status;
}

sprig_status session_open_engine(session *s, sprig_engine_limits limits, sprig_error *err)
{
    sprig_runtime_locate_heads(s->runtime, locate_head, NULL);
    limits.size = sizeof limits;
    sprig_status status = sprig_engine_open(s->runtime, s->model, &limits, &s->engine, err);
    return status == SPRIG_TOO_LONG ? status : blame(s->path, status, err);
}

void session_close(session *s)
{
    sprig_engine_close(s->engine);
    sprig_template_close(s->chat_template);
    sprig_tokenizer_close(s->tokenizer);
    sprig_model_close(s->model);
    sprig_runtime_close(s->runtime);
    sprig_config_close(s->config);
    *s = (session){0};
}

const sprig_shape *session_shape(const session *s)
{
    const sprig_file_info *info = sprig_model_info(s->model);
    return info->model ? info->model : info->head;
}

sprig_status session_tokenize(session *s, const char *name, sprig_string text, sprig_tokens *out, sprig_error *err)
{
    sprig_status status = session_open_tokenizer(s, err);
    if (status != SPRIG_OK) return status;
    return blame(name, sprig_tokenize(s->tokenizer, text, SPRIG_READ_MARKERS | SPRIG_ADD_BOS, out, err), err);
}

sprig_status session_finish_job(session *s, sprig_job *job, sprig_error *err)
{
    sprig_status status = SPRIG_OK;
    while (status == SPRIG_OK && sprig_job_result(job)->finish == SPRIG_RUNNING && !console_interrupt())
        status = sprig_engine_step(s->engine, err);
    const sprig_result *result = sprig_job_result(job);
    if (status == SPRIG_OK && result->finish == SPRIG_FINISH_ERROR)
        status = sprig_fail(err, SPRIG_DEVICE, "%s", result->error);
    return blame(s->path, status, err);
}
