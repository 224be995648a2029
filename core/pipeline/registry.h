/* The inside of a runtime, shared by the files of this folder. */
#ifndef SPRIG_CORE_REGISTRY_H
#define SPRIG_CORE_REGISTRY_H

#include "pipeline/runtime.h"
#include "pipeline/words.h"

#define REGISTRY_MAX_PLUGINS 256

typedef struct installed_plugin {
    sprig_plugin_report report;
    bool is_explicit; /* Never tried unless it is named. */
    bool is_broken;   /* Its manifest could not be read, so its name and kind are guesses. */
    bool probed;
    const sprig_plugin *plugin; /* Once it has loaded. */
    sprig_status status;        /* Why it cannot be loaded, with `problem`. */
    sprig_error problem;
} installed_plugin;

struct sprig_runtime {
    sprig_host host; /* First, so that its calls can find the runtime. */
    const sprig_config *config;
    sprig_log_fn log;
    void *user;
    sprig_locate_fn locate; /* Or NULL. */
    void *locate_user;
    installed_plugin *plugins[REGISTRY_MAX_PLUGINS]; /* By kind, then highest priority first. */
    uint32_t plugin_count;
    const char *own_folder; /* Where the shipped manifests should be. */
    arena memory;
};

#define runtime_warn(runtime, ...) (runtime)->host.log(&(runtime)->host, SPRIG_LOG_WARNING, __VA_ARGS__)

/* Indexed by sprig_plugin_kind - 1, and ended by NULL. */
extern const char *const plugin_kind_names[];

/* Fills `plugins` from every folder of manifests. */
sprig_status registry_discover(sprig_runtime *runtime, sprig_error *err);
/* Never one whose manifest is broken. */
installed_plugin *registry_find(const sprig_runtime *runtime, sprig_plugin_kind kind, const char *name);
/* Whether it is of this kind and may be tried without being named. */
bool registry_is_automatic(const installed_plugin *installed, sprig_plugin_kind kind);
/* Warns of each broken manifest that may have been meant for this kind. */
void registry_warn_broken(sprig_runtime *runtime, sprig_plugin_kind kind);
/* Opens its library and checks its table, once. */
sprig_status plugin_load(installed_plugin *installed, sprig_error *err);
/* Opens a backend's device, then closes it. */
sprig_status device_probe(sprig_runtime *runtime, const installed_plugin *installed, sprig_error *err);

#endif
