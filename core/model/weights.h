/* Each tensor's one copy: matrices on the device, and vectors as floats on the host. */
#ifndef SPRIG_CORE_WEIGHTS_H
#define SPRIG_CORE_WEIGHTS_H

#include "pipeline/runtime.h"

typedef struct stored_weight {
    const sprig_tensor *tensor;
    sprig_weight *matrix;
    float *floats;
} stored_weight;

/* Zero, apart from `on`, is empty. */
typedef struct weight_store {
    backend_device on;
    stored_weight *entries;
    size_t count, capacity;
    uint64_t bytes;
} weight_store;

sprig_status weights_matrix(weight_store *store, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err);
sprig_status weights_floats(weight_store *store, const sprig_tensor *tensor, const float **out, sprig_error *err);
/* Frees all but the first `count` entries. */
void weights_truncate(weight_store *store, size_t count);

/* Room for `count` of the tensor's rows, in one block that starts at out->codes. */
sprig_status rows_allocate(const sprig_tensor *tensor, uint32_t count, sprig_rows *out, sprig_error *err);
/* The same planes, from row `row` on. */
sprig_rows rows_from(const sprig_tensor *tensor, const sprig_rows *rows, size_t row);
sprig_status tensor_read_floats(const sprig_tensor *tensor, uint32_t first, uint32_t count, float *out,
                                sprig_error *err);

#endif
