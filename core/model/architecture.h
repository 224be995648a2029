/* The model families that the core can run, by what sets each apart. Their sizes come from the file. */
#ifndef SPRIG_CORE_ARCHITECTURE_H
#define SPRIG_CORE_ARCHITECTURE_H

#include <sprig/sprig.h>

typedef struct architecture {
    const char *name;
    bool head_norms;      /* Each query and key head is normalised. */
    bool gated_attention; /* A second query matrix gates what attention gives. */
    /* Optional. The publisher's sampling settings, which win over the file's because they know the thinking mode. */
    void (*advise)(const sprig_file_info *file, bool thinking, sprig_sampling *sampling);
} architecture;

/* NULL if there is none by that name. */
const architecture *architecture_find(const char *name);
sprig_status architecture_check(const char *name, const char *path, sprig_error *err);

#endif
