/* The steps of opening a .ninfer file.
 *
 * Its directory lists objects, which are ranges of the payload; bindings, which give a parameter's name to an object
 * or to slices of several; and uses, which say what happens to a matrix's input. The stored tensors are the bindings.
 */
#ifndef SPRIG_NINFER_NINFER_H
#define SPRIG_NINFER_NINFER_H

#include "blocks.h"
#include "hf.h"

#define ENTRY_MAGIC "NINFER"
#define PART_MAGIC "NINPRT"
#define BLOCK_OPTION "hadamard_block"
#define TABLE "text/token_embedding"
#define OUTPUT_HEAD "text/output_head"

/* JSON numbers are exact up to here. */
#define MAX_BYTES ((int64_t)1 << 52)

typedef struct object {
    const char *id;
    const json_t *record;
    bool is_tensor;
    extent extent;
    uint64_t bytes;
    const struct split_format *split; /* NULL unless it is in row-split planes. */
    sprig_tensor tensor;              /* `read` is NULL if its format cannot be read. */
} object;

typedef struct ninfer {
    sprig_file *file;
    json_t *directory;
    const json_t *text, *config; /* The text component, and its configuration. */
    input payload;
    object *objects; /* Sorted by id. */
    uint32_t object_count;
    double read_cost; /* Of the tensors in use. */
    bool gguf_codes;  /* A ternary word is the weight plus 1, and not its two's complement. */

    json_t *uses; /* From each parameter's name to an array of its uses. */
    sprig_rotation rotation;
    uint32_t sign_widths[MAX_SIGN_VECTORS];
    const int8_t *signs[MAX_SIGN_VECTORS];
    const json_t *sign_bindings[MAX_SIGN_VECTORS];
} ninfer;

/* Reads the directory, and opens the files that hold the payload. */
bool payload_open(ninfer *n);

bool objects_read(ninfer *n);
/* The object that `id` names. `user` is who asks, for the failure. */
const object *object_find(const ninfer *n, const char *user, const json_t *id, bool is_tensor);

/* NULL if `format` is not a row-split one. */
const struct split_format *row_split_find(const char *format);
/* Completes the tensor of an object that has its shape and `split`. */
bool row_split_describe(const ninfer *n, object *o);
/* Sets `gguf_codes` from the start of each ternary object. */
bool row_split_choose_codes(ninfer *n);

/* Fills the stored tensors. */
bool bindings_read(ninfer *n);
/* The tensor of a binding. Slices, which have no shape of their own, are cut into rows of `columns` unless that is 0.
 * Its `read` is NULL if its format cannot be read. */
const sprig_tensor *binding_resolve(const ninfer *n, const char *name, const json_t *binding, uint64_t columns);
/* Counts a tensor as in use. Bindings may share objects, so a small file could otherwise stand for any amount. */
bool binding_charge(ninfer *n, const sprig_tensor *tensor);
/* A parameter's stored tensor, which must have this shape. */
const sprig_tensor *binding_take(ninfer *n, const char *name, uint64_t rows, uint64_t columns);
/* Whether two parameters are bound to the same bytes, or to equal ones. */
bool bindings_equal(const ninfer *n, const char *left, const char *right);

/* Refuses the dialects whose rotation is not known, and indexes the uses. */
bool rotation_start(ninfer *n);
/* The tensor as its uses have it: rotated, or with its columns put in order. NULL passes on a failure. */
const sprig_tensor *rotation_apply_uses(ninfer *n, const sprig_tensor *tensor);
/* The same for the token table, which has no uses. */
const sprig_tensor *rotation_apply_to_table(ninfer *n, const sprig_tensor *table, const sprig_tensor *output);
/* Chooses the block size, once every sign vector is known. */
bool rotation_finish(ninfer *n);

bool ninfer_bind(ninfer *n);

#endif
