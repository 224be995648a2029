/* The real plugin, with the compiled kernels inside it. */
#include "driver.h"

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "compiled_kernels:\n"
        ".incbin \"" FATBIN "\"\n"
        ".popsection\n");
extern const char compiled_kernels[] __attribute__((visibility("hidden")));

const cuda_flavour flavour = {"cuda", "Tensor-core kernels for NVIDIA RTX 30 and newer", "libcuda.so.1",
                              compiled_kernels, TOOLKIT};
