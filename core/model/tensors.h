/* Reading a tensor's rows: as they are, as floats, or rounded to fewer bits. */
#ifndef SPRIG_CORE_TENSORS_H
#define SPRIG_CORE_TENSORS_H

#include <sprig/tensor.h>

/* Room for `count` of the tensor's rows, in one block that starts at out->codes. */
sprig_status rows_allocate(const sprig_tensor *tensor, uint32_t count, sprig_rows *out, sprig_error *err);
sprig_status tensor_read_floats(const sprig_tensor *tensor, uint32_t first, uint32_t count, float *out,
                                sprig_error *err);
/* True if `tensor` is a large matrix, which may be quantised. */
bool tensor_can_requantise(const sprig_tensor *tensor);
/* A view of `source` that rounds its rows to SPRIG_INT4 or SPRIG_INT8 as they are read. */
sprig_tensor tensor_requantised(const sprig_tensor *source, sprig_type type);

#endif
