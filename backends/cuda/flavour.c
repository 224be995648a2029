/* The real plugin, with the compiled kernels inside it. */
#include "driver.h"

#include <dlfcn.h>

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "compiled_kernels:\n"
        ".incbin \"" FATBIN "\"\n"
        ".popsection\n");
extern const char compiled_kernels[] __attribute__((visibility("hidden")));

static void *open_library(void)
{
    return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
}

const cuda_flavour flavour = {"cuda", "Tensor-core kernels for NVIDIA RTX 30 and newer", open_library, compiled_kernels,
                              TOOLKIT};
