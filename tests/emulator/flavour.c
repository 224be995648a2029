/* The emulated plugin, whose kernels are already in its driver. */
#include "driver.h"

static const uint64_t empty_fatbin = 0xba55ed50;

const cuda_flavour flavour = {"cuda-emulated", "The CUDA kernels on the CPU, slowly, for testing them",
                              "${ORIGIN}/../emulator/libcuda.so.1", &empty_fatbin, 0};
