/* The registry of plugins, and the host that they are lent. */
#include "pipeline/options.h"
#include "pipeline/registry.h"

#include <stdlib.h>

__attribute__((format(printf, 3, 4))) static void host_log(const sprig_host *host, sprig_log_level level,
                                                           const char *format, ...)
{
    const sprig_runtime *runtime = (const sprig_runtime *)host;
    if (!runtime->log) return;
    sprig_error line;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    sprig_error_set(&line, "%s", line.message); /* Keeps it to one line. */
    runtime->log(runtime->user, level, line.message);
}

sprig_status runtime_open(const sprig_config *config, architecture_test check_architecture, sprig_log_fn log,
                          void *user, sprig_runtime **out, sprig_error *err)
{
    *out = NULL;
    sprig_runtime *runtime = malloc(sizeof *runtime);
    if (!runtime) return fail_no_memory(err, "plugins");
    *runtime = (sprig_runtime){
        .host = {sizeof(sprig_host), host_log, option_text, option_integer, option_flag, check_architecture,
                 sprig_cache_folder},
        .config = config,
        .log = log,
        .user = user,
    };
    sprig_status status = registry_discover(runtime, err);
    if (status)
        sprig_runtime_close(runtime);
    else
        *out = runtime;
    return status;
}

void sprig_runtime_close(sprig_runtime *runtime)
{
    if (!runtime) return;
    arena_rewind(&runtime->memory, (arena){0});
    free(runtime);
}

const sprig_config *runtime_config(const sprig_runtime *runtime)
{
    return runtime->config;
}

const sprig_host *runtime_host(const sprig_runtime *runtime)
{
    return &runtime->host;
}

void sprig_runtime_locate_heads(sprig_runtime *runtime, sprig_locate_fn locate, void *user)
{
    runtime->locate = locate;
    runtime->locate_user = user;
}

sprig_status runtime_locate_head(const sprig_runtime *runtime, const char *head, char *path, size_t capacity,
                                 sprig_error *err)
{
    if (runtime->locate) return runtime->locate(runtime->locate_user, head, path, capacity, err);
    if ((size_t)snprintf(path, capacity, "%s", head) < capacity) return SPRIG_OK;
    return sprig_fail(err, SPRIG_INVALID, "%.200s: the path is too long", head);
}

static bool is_of_kind(const installed_plugin *installed, sprig_plugin_kind kind)
{
    return !installed->is_broken && installed->report.kind == kind;
}

static bool is_broken_of_kind(const installed_plugin *installed, sprig_plugin_kind kind)
{
    return installed->is_broken && (!installed->report.kind || installed->report.kind == kind);
}

installed_plugin *registry_find(const sprig_runtime *runtime, sprig_plugin_kind kind, const char *name)
{
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (is_of_kind(runtime->plugins[i], kind) && word_equal(runtime->plugins[i]->report.name, name))
            return runtime->plugins[i];
    return NULL;
}

bool registry_is_automatic(const installed_plugin *installed, sprig_plugin_kind kind)
{
    return is_of_kind(installed, kind) && !installed->is_explicit;
}

void registry_warn_broken(sprig_runtime *runtime, sprig_plugin_kind kind)
{
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (is_broken_of_kind(runtime->plugins[i], kind))
            runtime_warn(runtime, "ignoring a manifest: %s", runtime->plugins[i]->problem.message);
}

static const choice_list *list_of(const sprig_config *config, sprig_plugin_kind kind)
{
    if (kind == SPRIG_FORMAT) return &config->format_list;
    return kind == SPRIG_BACKEND ? &config->backend_list : &config->drafter_list;
}

/* A slip is SPRIG_INVALID. Any other name may be a plugin that only this machine lacks. */
static sprig_status explain_missing(const sprig_runtime *runtime, sprig_plugin_kind kind, const char *name,
                                    sprig_error *err)
{
    const char *what = plugin_kind_names[kind - 1];
    const drafter_choice *choice = choice_find(list_of(runtime->config, kind), name);
    const char *where = choice ? choice->plugin.where : "plugins";
    word_guess guess = {.word = name};
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (is_of_kind(runtime->plugins[i], kind)) guess_offer(&guess, runtime->plugins[i]->report.name);
    if (guess_is_close(&guess)) {
        guess_explain(&guess, where, what, err);
        return SPRIG_INVALID;
    }
    return sprig_fail(err, SPRIG_UNAVAILABLE, "%s: no %s named \"%s\" is installed (%s %s)", where, what, name,
                      guess.nearest ? "installed:" : "there is none in",
                      guess.nearest ? guess.known : runtime->own_folder);
}

/* Offers the keys of every plugin of the kind. False if one of them could not be asked. */
static bool offer_every_key(sprig_runtime *runtime, sprig_plugin_kind kind, word_guess *guess)
{
    bool complete = true;
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        installed_plugin *other = runtime->plugins[i];
        bool named = is_of_kind(other, kind) && choice_find(list_of(runtime->config, kind), other->report.name);
        if (!named && !registry_is_automatic(other, kind)) continue;
        if (plugin_load(other, NULL))
            complete = false;
        else
            guess_offer_all(guess, other->plugin->options);
    }
    return complete;
}

static sprig_status check_option(sprig_runtime *runtime, const sprig_plugin *plugin, const sprig_options *option,
                                 sprig_error *err)
{
    /* Keys beside `plugin` count as options, so a slip in one of the core's own arrives here. */
    static const char *const beside[][6] = {
        [SPRIG_FORMAT] = {"options"},
        [SPRIG_BACKEND] = {"plugin", "options"},
        [SPRIG_DRAFTER] = {"plugin", "options", "head", "draft_tokens", "cutoff"},
    };
    if (word_index(option->key, plugin->options) >= 0) return SPRIG_OK;
    const char *kind = plugin_kind_names[plugin->kind - 1];
    word_guess guess = {.word = option->key};
    bool complete = true;
    if (option->shared)
        complete = offer_every_key(runtime, plugin->kind, &guess);
    else
        guess_offer_all(&guess, plugin->options);
    if (guess.nearest && !guess.distance) return SPRIG_OK;
    if (word_index(option->key, beside[plugin->kind]) >= 0)
        return sprig_fail(err, SPRIG_INVALID, "%s: \"%s\" does not belong under options", option->where, option->key);
    guess_offer_all(&guess, beside[plugin->kind]);
    if (!complete && !guess_is_close(&guess)) {
        runtime_warn(runtime, "%s: ignoring \"%s\", which no %s that loads here takes", option->where, option->key,
                     kind);
        return SPRIG_OK;
    }
    char what[128];
    (void)snprintf(what, sizeof what, "%s key", option->shared ? kind : plugin->name);
    guess_explain(&guess, option->where, what, err);
    return SPRIG_INVALID;
}

sprig_status runtime_load(sprig_runtime *runtime, sprig_plugin_kind kind, const char *name,
                          const sprig_options *options, const sprig_plugin **out, sprig_error *err)
{
    *out = NULL;
    installed_plugin *found = registry_find(runtime, kind, name);
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        installed_plugin *broken = runtime->plugins[i];
        if (!is_broken_of_kind(broken, kind) || !word_equal(broken->report.name, name)) continue;
        if (!found) return plugin_load(broken, err);
        if (!found->plugin)
            runtime_warn(runtime, "using %s, since %s", found->report.manifest, broken->problem.message);
    }
    if (!found) return explain_missing(runtime, kind, name, err);
    sprig_status status = plugin_load(found, err);
    for (; options && !status; options = options->older)
        status = check_option(runtime, found->plugin, options, err);
    if (!status) *out = found->plugin;
    return status;
}

const sprig_plugin_report *sprig_runtime_plugin(sprig_runtime *runtime, uint32_t index)
{
    if (index >= runtime->plugin_count) return NULL;
    installed_plugin *installed = runtime->plugins[index];
    if (installed->probed) return &installed->report;
    installed->probed = true;
    sprig_status status = plugin_load(installed, NULL);
    if (!status) {
        installed->report.description = installed->plugin->description ? installed->plugin->description : "";
        if (installed->report.kind == SPRIG_BACKEND) status = device_probe(runtime, installed, &installed->problem);
    }
    if (status) installed->report.problem = installed->problem.message;
    return &installed->report;
}
