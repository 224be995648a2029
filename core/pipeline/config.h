/* The pipeline's settings, after parsing and checking. */
#ifndef SPRIG_CORE_CONFIG_H
#define SPRIG_CORE_CONFIG_H

#include "pipeline/arena.h"

#include <sprig/backend.h>
#include <sprig/sprig.h>

#define CONFIG_AUTO UINT32_MAX
#define CONFIG_NO_CUTOFF UINT32_MAX
#define CONFIG_MAX_LIST 16 /* Of backends, drafters, formats or plugin folders. */
#define CONFIG_MAX_JOBS 64 /* That an engine runs at once. */

typedef enum weights_mode { WEIGHTS_STORED, WEIGHTS_Q8, WEIGHTS_Q4 } weights_mode;

typedef struct plugin_choice {
    char *name; /* In lower case. */
    sprig_options *options;
    const char *where; /* The file and line, variable or flag that named it. */
} plugin_choice;

typedef struct drafter_choice {
    plugin_choice plugin;
    char *head;            /* NULL for auto. */
    uint32_t draft_tokens; /* Or CONFIG_AUTO. */
    uint32_t cutoff;       /* Or CONFIG_NO_CUTOFF. */
} drafter_choice;

/* NAN where unset. */
typedef struct sampling_settings {
    float temperature, top_k, top_p, min_p, presence_penalty, frequency_penalty, repetition_penalty;
} sampling_settings;

typedef struct server_settings {
    char *host;
    char *api_key; /* Or NULL. */
    uint32_t port, parallel;
} server_settings;

/* The plugins of one kind. Backends and formats use only each item's `plugin`. */
typedef struct choice_list {
    /* Those in use, then those that an earlier source named, whose settings return if they are named again. */
    drafter_choice items[2 * CONFIG_MAX_LIST];
    uint32_t count, known;
    drafter_choice blank; /* What a plugin starts from when it is first named. */
} choice_list;

/* Nothing in the arena changes once it is written, so a copy of this struct is a snapshot to roll back to. */
struct sprig_config {
    char *model;
    uint32_t context; /* Or CONFIG_AUTO. */
    sprig_kv_type kv_type;
    weights_mode weights;
    sampling_settings sampling;
    server_settings server;
    char *plugin_path[CONFIG_MAX_LIST];
    uint32_t plugin_path_count;
    choice_list backend_list; /* With none, every installed backend is tried, by priority. */
    choice_list drafter_list, format_list;
    arena memory;
};

/* The first plugin of that name, in use or not, or NULL. */
const drafter_choice *choice_find(const choice_list *list, const char *name);
/* The options that the plugin `name` would get if it were named now. */
const sprig_options *choice_options(const choice_list *list, const char *name);

#endif
