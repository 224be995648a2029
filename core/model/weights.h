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
    uint64_t bytes; /* Of all the matrices that it has uploaded. */
} weight_store;

sprig_status weights_matrix(weight_store *store, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err);
sprig_status weights_floats(weight_store *store, const sprig_tensor *tensor, const float **out, sprig_error *err);
/* Frees a tensor's copies, if it has any, before the tensor itself goes away. */
void weights_forget(weight_store *store, const sprig_tensor *tensor);
void weights_close(weight_store *store);

/* Room for `count` of the tensor's rows, in one block that starts at out->codes. */
sprig_status rows_allocate(const sprig_tensor *tensor, uint32_t count, sprig_rows *out, sprig_error *err);
/* Copies the first `count` rows of `from` into `to`, from row `row` on. */
void rows_copy(const sprig_tensor *tensor, const sprig_rows *to, size_t row, const sprig_rows *from, size_t count);
sprig_status tensor_read_floats(const sprig_tensor *tensor, uint32_t first, uint32_t count, float *out,
                                sprig_error *err);

#endif
