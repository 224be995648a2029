/* Seeded random weights that take no memory until they are read. */
#ifndef SPRIG_CORE_RANDOM_TENSOR_H
#define SPRIG_CORE_RANDOM_TENSOR_H

#include "common.h"

#include <sprig/tensor.h>

typedef struct random_tensor {
    sprig_tensor tensor; /* First, so that `read` finds the rest. */
    char name[48];
    uint64_t seed;
    float mean, spread; /* Floats are uniform within `spread` of `mean`; integer weights are about `spread` in size. */
    bool ternary;       /* 2-bit codes avoid 3. */
    bool largest;       /* Every code is the largest. */
} random_tensor;

/* A matrix that keeps the size of its input. The seed comes from the name. */
void random_tensor_init(random_tensor *t, const char *name, uint32_t rows, uint32_t columns, sprig_encoding encoding);

/* From -1 to 1. */
static inline float random_signed(uint64_t seed)
{
    return (float)(mix64(seed) >> 40) / 8388608.0F - 1;
}

#endif
