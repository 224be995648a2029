/* Everything for which the emulator has a body of its own. */
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include <stdint.h>

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define DEVICE static __device__ __forceinline__
#define SHARED(type, name, extent) __shared__ __align__(16) type name extent
#define KERNEL(name, args, most_threads, least_blocks)                                                                 \
    extern "C" __global__ void __launch_bounds__(most_threads, least_blocks) name(const __grid_constant__ args a)

/* c += a x b for 16 x 32 by 32 x 8 bytes. b is signed. */
template <bool SIGNED> DEVICE void one_mma_int8(int (&c)[4], uint4 a, uint2 b)
{
    if (SIGNED)
        asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
                     "{%0,%1,%2,%3};"
                     : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    else
        asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
                     "{%0,%1,%2,%3};"
                     : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

/* c += a x b for 16 x 16 by 16 x 8. */
DEVICE void one_mma_bf16(float (&c)[4], uint4 a, uint2 b)
{
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
                 "{%0,%1,%2,%3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

/* c[m] += a[m][k] x b[k], for each k in turn. These and the shuffle take several operands at once because the emulator
 * pays for each call. */
template <bool SIGNED, int M, int K> DEVICE void mma_int8(int (&c)[M][4], const uint4 (&a)[M][K], const uint2 (&b)[K])
{
    UNROLL
    for (int i = 0; i < M * K; i++)
        one_mma_int8<SIGNED>(c[i % M], a[i % M][i / M], b[i / M]);
}

template <int M, int K> DEVICE void mma_bf16(float (&c)[M][4], const uint4 (&a)[M][K], const uint2 (&b)[K])
{
    UNROLL
    for (int i = 0; i < M * K; i++)
        one_mma_bf16(c[i % M], a[i % M][i / M], b[i / M]);
}

template <int N> DEVICE void shuffle_xor(float (&theirs)[N], const float (&mine)[N], uint32_t mask)
{
    UNROLL
    for (int i = 0; i < N; i++)
        theirs[i] = __shfl_xor_sync(0xffffffffU, mine[i], mask);
}

/* For a value that the whole warp shares. Knowing that, the compiler leaves out its code for diverging lanes. */
DEVICE uint32_t uniform(uint32_t x)
{
    return __shfl_sync(0xffffffffU, x, 0);
}

DEVICE uint32_t max_over_warp(uint32_t x)
{
    return __reduce_max_sync(0xffffffffU, x);
}

DEVICE int sum_over_warp(int x)
{
    return __reduce_add_sync(0xffffffffU, x);
}

#define MAY_START_EARLY (__CUDA_ARCH__ >= 900)

/* From sm_90, a launch may start while the one before it still runs. Until this call, which every thread must make, it
 * may only read constants and prefetch. */
DEVICE void await_inputs()
{
#if MAY_START_EARLY
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" : : : "memory");
#endif
}

/* Every access through a pointer of another type is one of these, or an __ldg, so that the emulator can check it. */
template <typename T> DEVICE T load(const void *from)
{
    return *static_cast<const T *>(from);
}

template <typename T> DEVICE void store(void *to, T value)
{
    *static_cast<T *>(to) = value;
}

/* For bytes that are read once, and must not push the activations out of L1. */
DEVICE uint4 load_streaming(const void *from)
{
    uint4 v;
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(__cvta_generic_to_global(from)));
    return v;
}

DEVICE void prefetch_l2(const void *from)
{
    asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(from)));
}

/* By a whole warp. Both the address and the size are multiples of 16. */
DEVICE void prefetch_span(const void *from, uint32_t bytes)
{
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 12
    if (threadIdx.x % 32 == 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(__cvta_generic_to_global(from)), "r"(bytes));
#else
    NO_UNROLL
    for (uint32_t at = threadIdx.x % 32 * 64; at < bytes; at += 32 * 64)
        prefetch_l2(static_cast<const uint8_t *>(from) + at);
#endif
}

/* 16 bytes into shared memory, which arrive when this thread waits for their group. */
DEVICE void copy_async(void *to, const void *from)
{
    __pipeline_memcpy_async(to, from, 16);
}

/* The copies since the last call are a group, even if there were none. */
DEVICE void copy_async_end_group()
{
    __pipeline_commit();
}

/* For every ended group but the latest GROUPS. */
template <int GROUPS> DEVICE void copy_async_wait_but()
{
    __pipeline_wait_prior(GROUPS);
}

DEVICE uint32_t pack_bf16(float low, float high)
{
    __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    return pair.x | (uint32_t)pair.y << 16;
}

DEVICE uint4 pack_bf16(const float (&x)[8])
{
    return make_uint4(pack_bf16(x[0], x[1]), pack_bf16(x[2], x[3]), pack_bf16(x[4], x[5]), pack_bf16(x[6], x[7]));
}

DEVICE float from_f16(uint16_t bits)
{
    return __half2float(__ushort_as_half(bits));
}

/* Within a unit in the last place, but 0 for a magnitude above 2^126 and infinite for a subnormal one. */
DEVICE float reciprocal_fast(float x)
{
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

/* Exactly 1 at 0, and 0 far below it. */
DEVICE float exp2_fast(float x)
{
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}
