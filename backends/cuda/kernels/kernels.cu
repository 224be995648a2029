/* Every kernel, as one module. The emulator compiles this same file with its own version of ptx.cuh. */
#ifdef __CUDACC__
#include "ptx.cuh"
#endif

#include "attend.cuh"
#include "delta.cuh"
#include "matmul_float.cuh"
#include "matmul_fused.cuh"
#include "matmul_integer.cuh"
#include "matmul_ternary_wide.cuh"
#include "pick.cuh"
#include "prepare.cuh"
#include "rows.cuh"
