/* The one symbol that a plugin exports, and the services that the core lends to it. */
#ifndef SPRIG_PLUGIN_H
#define SPRIG_PLUGIN_H

#include <sprig/base.h>

/* Changes only when old plugins must be refused. */
#define SPRIG_ABI 1

typedef enum sprig_plugin_kind { SPRIG_FORMAT = 1, SPRIG_BACKEND, SPRIG_DRAFTER } sprig_plugin_kind;

/* A plugin's settings from the pipeline file. */
typedef struct sprig_options sprig_options;

/* Outlives everything that is opened with it. Any thread may call. */
typedef struct sprig_host sprig_host;
struct sprig_host {
    uint32_t size;
    /* Plugins never print: this hands one line to the program. */
    void (*log)(const sprig_host *host, sprig_log_level level, const char *format, ...)
        __attribute__((format(printf, 3, 4)));
    /* A setting as it was written, or NULL. `options` may be NULL. The text lives as long as `options`. */
    const char *(*option)(const sprig_options *options, const char *key);
    /* Reads a whole number, which may be written as 8K. Leaves *value alone if the key is unset or `auto`. */
    sprig_status (*option_integer)(const sprig_options *options, const char *key, int64_t least, int64_t most,
                                   int64_t *value, sprig_error *err);
    /* Reads true or false. Leaves *value alone if the key is unset. */
    sprig_status (*option_flag)(const sprig_options *options, const char *key, bool *value, sprig_error *err);
    /* Fails, naming `path` and the architectures that exist, unless the core can run `name`. */
    sprig_status (*check_architecture)(const char *name, const char *path, sprig_error *err);
    /* As sprig_cache_folder in <sprig/sprig.h>. Start the names of your files there with the plugin's name. */
    bool (*cache_folder)(char *path, size_t capacity);
};

typedef struct sprig_plugin {
    uint32_t size;
    uint32_t abi;  /* SPRIG_ABI */
    uint32_t kind; /* sprig_plugin_kind */
    const char *name;
    const char *description;
    /* The keys that it takes under `options:`, ended by NULL; the core refuses any other. May be NULL. */
    const char *const *options;
    const void *table; /* A sprig_format, sprig_backend or sprig_drafter, by kind. */
} sprig_plugin;

/* Every plugin defines this. The result is static, and a plugin is never unloaded. */
SPRIG_API const sprig_plugin *sprig_plugin_entry(void);

#endif
