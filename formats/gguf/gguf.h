/* The steps of opening a GGUF model, in their order. */
#ifndef SPRIG_GGUF_H
#define SPRIG_GGUF_H

#include "architecture.h"
#include "header.h"

typedef struct gguf {
    sprig_file *file;
    const gguf_header **parts;
    uint32_t part_count;
    gguf_totals totals;
    const gguf_header *header; /* The first part's, which describes the model. */
    const architecture *architecture;
    bool declares_head;
    bool rotated_out_grouped; /* A rotated ssm_out has its columns in grouped order. */
} gguf;

bool gguf_read_shape(gguf *g);
bool gguf_read_tensors(gguf *g);
bool gguf_read_rotation(gguf *g);
bool gguf_bind(gguf *g);
bool gguf_read_vocabulary(sprig_file *file, sprig_vocabulary *out);

#endif
