/* Compiles only if driver.h declares what NVIDIA's header does. */
#define __CUDA_API_VERSION_INTERNAL /* Leaves each name as the symbol that the library exports. */
#include <cuda.h>

#include "driver.h"

#define SAME_CALL(name, symbol, parameters)                                                                            \
    _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), CUresult parameters), #symbol);
#define SAME_VALUE(name, theirs, value) _Static_assert((theirs) == (value), #theirs);

DRIVER_CALLS(SAME_CALL)
DRIVER_CONSTANTS(SAME_VALUE)
_Static_assert(sizeof(CUdeviceptr) == sizeof(char *) && sizeof(CUdevice) == sizeof(int) && sizeof(CUuuid) == 16,
               "types");
