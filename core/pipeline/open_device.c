/* Chooses the backend. */
#include "pipeline/registry.h"

/* A software device will do only when it was asked for `alone`. */
static sprig_status start(sprig_runtime *runtime, const sprig_plugin *plugin, const sprig_options *options, bool alone,
                          backend_device *out, sprig_error *err)
{
    const sprig_backend *backend = plugin->table;
    sprig_device *device = NULL;
    sprig_error_set(err, "it gave no reason");
    sprig_status status = backend->open(&runtime->host, options, &device, err);
    if (status) return status;
    sprig_device_info info = {.size = sizeof info};
    backend->describe(device, &info);
    if (info.is_software && !alone) {
        backend->close(device);
        return sprig_fail(err, SPRIG_UNAVAILABLE,
                          "%.128s is a software device, which is used only when %s is the one backend named", info.name,
                          plugin->name);
    }
    *out = (backend_device){plugin->name, backend, device};
    return SPRIG_OK;
}

sprig_status device_probe(sprig_runtime *runtime, const installed_plugin *installed, sprig_error *err)
{
    const sprig_options *options = choice_options(&runtime->config->backend_list, installed->report.name);
    const sprig_plugin *plugin = NULL;
    backend_device opened = {0};
    sprig_status status = runtime_load(runtime, SPRIG_BACKEND, installed->report.name, options, &plugin, err);
    if (!status) status = start(runtime, plugin, options, true, &opened, err);
    if (!status) opened.backend->close(opened.device);
    return status;
}

typedef struct candidate {
    const char *name;
    const sprig_options *options;
} candidate;

static uint32_t list_candidates(sprig_runtime *runtime, const char *name, candidate *list)
{
    const choice_list *chosen = &runtime->config->backend_list;
    uint32_t count = 0;
    if (name) {
        list[count++] = (candidate){name, choice_options(chosen, name)};
    } else if (chosen->count) {
        for (; count < chosen->count; count++)
            list[count] = (candidate){chosen->items[count].plugin.name, chosen->items[count].plugin.options};
    } else {
        registry_warn_broken(runtime, SPRIG_BACKEND);
        for (uint32_t i = 0; i < runtime->plugin_count; i++) {
            const char *found = runtime->plugins[i]->report.name;
            if (registry_is_automatic(runtime->plugins[i], SPRIG_BACKEND))
                list[count++] = (candidate){found, choice_options(chosen, found)};
        }
    }
    return count;
}

static sprig_status try_candidate(sprig_runtime *runtime, const candidate *next, bool alone, device_test test,
                                  backend_device *out, sprig_error *err)
{
    const sprig_plugin *plugin = NULL;
    sprig_status status = runtime_load(runtime, SPRIG_BACKEND, next->name, next->options, &plugin, err);
    if (!status) status = start(runtime, plugin, next->options, alone, out, err);
    if (status || !test) return status;
    status = test(runtime, plugin, next->options, out, err);
    if (!status) return SPRIG_OK;
    out->backend->close(out->device);
    *out = (backend_device){0};
    return status;
}

sprig_status runtime_open_device(sprig_runtime *runtime, const char *name, device_test test, backend_device *out,
                                 sprig_error *err)
{
    *out = (backend_device){0};
    candidate list[REGISTRY_MAX_PLUGINS];
    uint32_t count = list_candidates(runtime, name, list);
    if (!count) return sprig_fail(err, SPRIG_UNAVAILABLE, "no backend is installed in %s", runtime->own_folder);
    bool named = name || runtime->config->backend_list.count;
    sprig_error why;

    /* A slip further down the list must not lie in wait for the machine that needs the fallback. */
    for (uint32_t i = 1; named && i < count; i++) {
        const sprig_plugin *plugin = NULL;
        if (runtime_load(runtime, SPRIG_BACKEND, list[i].name, list[i].options, &plugin, &why) == SPRIG_INVALID)
            return sprig_fail(err, SPRIG_INVALID, "%s", why.message);
    }
    for (uint32_t i = 0;; i++) {
        sprig_status status = try_candidate(runtime, &list[i], named && count == 1, test, out, &why);
        if (!status) return SPRIG_OK;
        if (status == SPRIG_INVALID) return sprig_fail(err, status, "%s", why.message);
        if (i + 1 == count)
            return sprig_fail(err, status, "the %s backend cannot start%s: %s", list[i].name,
                              i ? ", and it was the last to try" : "", why.message);
        runtime_warn(runtime, "skipping the %s backend: %s", list[i].name, why.message);
    }
}
