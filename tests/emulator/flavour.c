/* The emulated plugin, whose kernels are already in its driver. */
#include "driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

static const uint64_t empty_fatbin = 0xba55ed50;

/* $ORIGIN would be a sanitizer's own folder, since it wraps dlopen. */
static void *open_library(void)
{
    Dl_info self;
    char path[PATH_MAX];
    const char *slash = dladdr(&flavour, &self) ? strrchr(self.dli_fname, '/') : NULL;
    (void)snprintf(path, sizeof path, "%.*s/../emulator/libcuda.so.1", slash ? (int)(slash - self.dli_fname) : 0,
                   slash ? self.dli_fname : "");
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

const cuda_flavour flavour = {"cuda-emulated", "The CUDA kernels on the CPU, slowly, for testing them", open_library,
                              &empty_fatbin, 0};
