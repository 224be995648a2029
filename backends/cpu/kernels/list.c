#include "level.h"

#define QUOTE_(word) #word
#define QUOTE(word) QUOTE_(word)
#define KERNEL_ENTRY(result, name, parameters) .name = AT_LEVEL(name),

const cpu_kernels AT_LEVEL(kernels) = {.level = QUOTE(LEVEL),
#ifdef LEVEL_avx2
                                       .multiply_by_table = multiply_by_table_avx2,
#endif
                                       CPU_KERNELS(KERNEL_ENTRY)};
