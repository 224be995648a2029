/* NumPy arrays in a zip archive, as tensors. */
#ifndef SPRIG_NPZ_NPY_H
#define SPRIG_NPZ_NPY_H

#include "zip.h"

#define NPY_SUFFIX ".npy"

typedef enum npy_type { NPY_INT8, NPY_UINT8, NPY_FLOAT16, NPY_FLOAT32, NPY_FLOAT64 } npy_type;

/* The context of each stored tensor. */
typedef struct npy_array {
    const zip_member *member;
    uint64_t start; /* Of the values, within the member. */
    npy_type type;
    const float *row_scales;
} npy_array;

/* Describes a member. Float arrays can be read at once, and int8 ones when they have their scales. */
bool npy_describe(sprig_file *file, const zip_member *member, sprig_tensor *out);
/* Makes an int8 matrix stand for its rows times `scales`. */
bool npy_scale_rows(sprig_file *file, sprig_tensor *matrix, const sprig_tensor *scales);

#endif
