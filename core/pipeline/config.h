/* The pipeline's settings, after parsing and checking. */
#ifndef SPRIG_CORE_CONFIG_H
#define SPRIG_CORE_CONFIG_H

#include <sprig/backend.h>
#include <sprig/sprig.h>

#define CONFIG_AUTO UINT32_MAX
#define CONFIG_NO_CUTOFF UINT32_MAX

typedef enum weights_mode { WEIGHTS_STORED, WEIGHTS_Q8, WEIGHTS_Q4 } weights_mode;

typedef struct plugin_choice {
    char *name;
    sprig_options *options;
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

struct sprig_config {
    char *model;
    plugin_choice *backends; /* With none, every installed backend is tried, by priority. */
    uint32_t backend_count;
    drafter_choice *drafters;
    uint32_t drafter_count;
    uint32_t context; /* Or CONFIG_AUTO. */
    sprig_kv_type kv_type;
    weights_mode weights;
    sampling_settings sampling;
};

#endif
