/* The sources of settings: the defaults, a file, the environment and single keys. */
#include "common.h"
#include "pipeline/settings.h"
#include "pipeline/words.h"

#include <math.h>

#define DEFAULT_DRAFTER "mtp"

sprig_config *sprig_config_new(void)
{
    sprig_config *config = malloc(sizeof *config);
    if (!config) return NULL;
    *config = (sprig_config){
        .context = CONFIG_AUTO,
        .kv_type = SPRIG_KV_BF16,
        .weights = WEIGHTS_STORED,
        .sampling = {NAN, NAN, NAN, NAN, NAN, NAN, NAN},
        .server = {.host = "127.0.0.1", .port = 8080, .parallel = 4},
        .drafter_list.blank = {.draft_tokens = CONFIG_AUTO, .cutoff = 8192},
    };
    entry *root = NULL;
    if (document_parse(&config->memory, "drafter: " DEFAULT_DRAFTER, "the built-in defaults", &root, NULL) ||
        settings_apply(config, root, NULL)) {
        sprig_config_close(config);
        return NULL;
    }
    return config;
}

void sprig_config_close(sprig_config *config)
{
    if (!config) return;
    arena_rewind(&config->memory, (arena){0});
    free(config);
}

const char *sprig_config_model(const sprig_config *config)
{
    return config->model;
}

static sprig_status keep_or_roll_back(sprig_config *config, const sprig_config *before, sprig_status status)
{
    if (status) {
        arena_rewind(&config->memory, before->memory);
        *config = *before;
    }
    return status;
}

sprig_status sprig_config_load(sprig_config *config, const char *path, sprig_error *err)
{
    const sprig_config before = *config;
    entry *root = NULL;
    sprig_status status = document_read(&config->memory, path, &root, err);
    if (!status) status = settings_apply(config, root, err);
    return keep_or_roll_back(config, &before, status);
}

/* A file's name or a secret may hold anything, so YAML must not get at it. */
static bool is_literal(const char *last_key)
{
    static const char *const keys[] = {"model", "head", "host", "api_key", NULL};
    return word_index(last_key, keys) >= 0;
}

static sprig_status read_value(arena *memory, const char *last_key, const char *text, const char *where, entry **value,
                               sprig_error *err)
{
    if (!is_literal(last_key)) return document_parse(memory, text, where, value, err);
    *value = arena_allocate(memory, sizeof **value);
    char *copy = arena_format(memory, "%s", text);
    if (!*value || !copy) return fail_no_memory(err, where);
    **value = (entry){.kind = *text ? ENTRY_TEXT : ENTRY_EMPTY, .text = copy, .where = where};
    return SPRIG_OK;
}

/* Treats a.b=c as the document {a: {b: c}}. `where` must live as long as the config. */
static sprig_status apply_path(sprig_config *config, const char *key, const char *text, const char *where,
                               sprig_error *err)
{
    char *path = arena_format(&config->memory, "%s", key);
    if (!path || !where) return fail_no_memory(err, key);
    char *dot = strrchr(path, '.');
    entry *value = NULL;
    sprig_status status = read_value(&config->memory, dot ? dot + 1 : path, text, where, &value, err);
    if (status) return status;
    for (bool more = true; more;) {
        dot = strrchr(path, '.');
        more = dot != NULL;
        if (more) *dot = '\0';
        value->key = more ? dot + 1 : path;
        if (!*value->key) return sprig_fail(err, SPRIG_INVALID, "%s: a part of the key is empty", where);
        for (entry *item = value->kind == ENTRY_LIST ? value->first : NULL; item; item = item->next)
            item->key = value->key;
        entry *map = arena_allocate(&config->memory, sizeof *map);
        if (!map) return fail_no_memory(err, where);
        *map = (entry){.kind = ENTRY_MAP, .where = where, .first = value};
        value = map;
    }
    return settings_apply(config, value, err);
}

sprig_status sprig_config_set(sprig_config *config, const char *key, const char *value, sprig_error *err)
{
    const sprig_config before = *config;
    const char *where = arena_format(&config->memory, "%.200s=%.200s", key, value);
    return keep_or_roll_back(config, &before, apply_path(config, key, value, where, err));
}

sprig_status sprig_config_load_environment(sprig_config *config, sprig_error *err)
{
    static const struct {
        const char *variable, *key;
    } settings[] = {
        {"SPRIG_MODEL", "model"},
        {"SPRIG_BACKEND", "backend"},
        {"SPRIG_THREADS", "backend.threads"},
        {"SPRIG_DRAFTER", "drafter"},
        {"SPRIG_HEAD", "drafter.head"},
        {"SPRIG_DRAFT_TOKENS", "drafter.draft_tokens"},
        {"SPRIG_CUTOFF", "drafter.cutoff"},
        {"SPRIG_CONTEXT", "context"},
        {"SPRIG_KV_DTYPE", "kv_dtype"},
        {"SPRIG_WEIGHTS", "weights"},
        {"SPRIG_API_KEY", "server.api_key"},
    };
    const sprig_config before = *config;
    sprig_status status = SPRIG_OK;
    for (size_t i = 0; i < sizeof settings / sizeof *settings && !status; i++) {
        const char *text = getenv(settings[i].variable);
        if (text && *text) status = apply_path(config, settings[i].key, text, settings[i].variable, err);
    }
    return keep_or_roll_back(config, &before, status);
}

void sprig_config_server(const sprig_config *config, sprig_server_settings *out)
{
    const server_settings *s = &config->server;
    sprig_server_settings all = {out->size, s->port, s->parallel, s->host, s->api_key};
    write_sized(out, &all, sizeof all);
}
