/* GGUF's tensor types, and how each becomes a compute encoding without changing a weight. */
#ifndef SPRIG_FORMATS_BLOCKS_H
#define SPRIG_FORMATS_BLOCKS_H

#include "input.h"

/* Where the next block's codes, scales and offsets go. */
typedef struct planes {
    uint8_t *codes, *scales, *offsets;
} planes;

typedef struct block_type {
    const char *name;
    uint32_t id, weights, bytes;
    sprig_encoding encoding;
    /* Unpacks `count` blocks and moves `out` past them. NULL for floats. */
    void (*unpack)(const uint8_t *blocks, size_t count, planes *out);
} block_type;

/* Three layouts share one id. `q2_paired` reads two mainline blocks that have the same scale as one. */
enum { Q2_0_ID = 42 };
extern const block_type q2_mainline, q2_paired, q2_legacy;

/* NULL if the type is not supported. */
const block_type *block_type_find(uint32_t id);
/* The same by its name, in either case. */
const block_type *block_type_named(const char *name);
/* The name of a type that is known but not supported, or "unknown". */
const char *block_type_name(uint32_t id);

/* Completes a tensor that has its name and shape, and whose blocks start at `start`. */
bool blocks_describe(sprig_file *file, sprig_tensor *tensor, const block_type *type, extent start);

#endif
