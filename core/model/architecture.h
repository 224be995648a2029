/* The model families that the core can run. Each is one short file, listed in architecture.c. */
#ifndef SPRIG_CORE_ARCHITECTURE_H
#define SPRIG_CORE_ARCHITECTURE_H

#include <sprig/graph.h>
#include <sprig/sprig.h>

typedef struct architecture {
    const char *name;
    /* The first half of a layer: what it adds to the stream, given the normed stream. `cache_layer` counts the
     * earlier layers of the same kind. */
    sprig_value_id (*mixer)(sprig_graph *g, const sprig_scope *layer, sprig_layer_kind kind, uint32_t cache_layer,
                            sprig_value_id normed);
    /* Optional. The publisher's sampling settings, which win over the file's because they know the thinking mode. */
    void (*advise)(const sprig_file_info *file, bool thinking, sprig_sampling *sampling);
} architecture;

extern const architecture qwen35_architecture, qwen3_architecture, llama_architecture;

/* NULL if there is none by that name. */
const architecture *architecture_find(const char *name);
sprig_status architecture_check(const char *name, const char *path, sprig_error *err);

#endif
