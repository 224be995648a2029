/* What the formats must know about each architecture to find its tensors. */
#ifndef SPRIG_FORMATS_ARCHITECTURE_H
#define SPRIG_FORMATS_ARCHITECTURE_H

#include "container.h"

typedef struct architecture {
    const char *name;           /* As GGUF spells it. */
    const char *model_types[3]; /* As config.json does. */
    bool hybrid;                /* Has delta-net layers, gated queries, an MTP head, and norms centred on zero. */
    bool head_norms;            /* Normalises each query and key head. */
    bool paired_rows;           /* In GGUF, the two rows of each rotary pair lie side by side. */
} architecture;

/* Looks `name` up as a GGUF name or a model type, has the host check it, and records it. */
const architecture *architecture_choose(sprig_file *file, const char *name);
/* Gives the shape its layer kinds: attention at every `interval`th layer, and delta nets between. */
uint8_t *architecture_lay_out(sprig_file *file, uint32_t interval);
/* Call it once the context has been read, since that may grow to `factor` times `first_context`. */
bool architecture_set_yarn(sprig_file *file, const architecture *arch, double factor, uint32_t first_context);
/* Refuses sizes that the views of a tensor could not be built from. The core checks the rest. */
bool architecture_check_shape(sprig_file *file);

#endif
