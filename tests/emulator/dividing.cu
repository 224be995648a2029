#include "dividing.h"

static int reciprocal_error;

#define reciprocal_fast(x) __uint_as_float(__float_as_uint(reciprocal_fast(x)) + reciprocal_error)
#include "kernels/common.cuh"

float kernel_scale(float largest)
{
    return quantised_scale(largest);
}

float kernel_factor(float largest, int error)
{
    reciprocal_error = error;
    return quantising_factor(largest);
}
