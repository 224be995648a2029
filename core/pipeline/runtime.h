/* What the rest of the core asks of the plugin registry. */
#ifndef SPRIG_CORE_RUNTIME_H
#define SPRIG_CORE_RUNTIME_H

#include "pipeline/config.h"

typedef sprig_status (*architecture_test)(const char *name, const char *path, sprig_error *err);

sprig_status runtime_open(const sprig_config *config, architecture_test check_architecture, sprig_log_fn log,
                          void *user, sprig_runtime **out, sprig_error *err);
const sprig_config *runtime_config(const sprig_runtime *runtime);
const sprig_host *runtime_host(const sprig_runtime *runtime);
/* The path that a drafter's `head` setting leads to. */
sprig_status runtime_locate_head(const sprig_runtime *runtime, const char *head, char *path, size_t capacity,
                                 sprig_error *err);

/* Loads a plugin and checks its ABI, and the keys of `options`, which may be NULL. */
sprig_status runtime_load(sprig_runtime *runtime, sprig_plugin_kind kind, const char *name,
                          const sprig_options *options, const sprig_plugin **out, sprig_error *err);

/* An open file and the plugin that reads it. */
typedef struct format_file {
    const char *name;
    const sprig_format *format;
    sprig_file *file;
} format_file;

/* Opens `path` with the first format that recognises it, or says what else it seems to be. */
sprig_status runtime_open_file(sprig_runtime *runtime, const char *path, format_file *out, sprig_error *err);

/* An open device and the plugin that drives it. */
typedef struct backend_device {
    const char *name;
    const sprig_backend *backend;
    sprig_device *device;
} backend_device;

typedef sprig_status (*device_test)(sprig_runtime *runtime, const sprig_plugin *plugin, const sprig_options *options,
                                    const backend_device *on, sprig_error *err);

/* Opens the backend `name` with its configured options. If `name` is NULL, opens the first configured backend that
 * starts and passes `test`, which may be NULL, and logs why each earlier one was skipped. */
sprig_status runtime_open_device(sprig_runtime *runtime, const char *name, device_test test, backend_device *out,
                                 sprig_error *err);

#endif
