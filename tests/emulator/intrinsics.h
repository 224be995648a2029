/* What nvcc and kernels/ptx.cuh give a kernel, for a C++ compiler. */
#pragma once

#include "machine.h"

#include <math.h>
#include <sprig/tensor.h>

#define __device__
#define __forceinline__ inline
#define DEVICE static inline

#define threadIdx (machine.thread)
#define blockIdx (machine.block)
#define blockDim (machine.block_size)
#define gridDim (machine.grid_size)

/* One block runs at a time, so shared memory is static. The first thread to get here poisons it. */
#define SHARED(type, name, extent)                                                                                     \
    alignas(16) static type name extent;                                                                               \
    static uint64_t name##_block;                                                                                      \
    if (name##_block != machine.block_serial)                                                                          \
    name##_block = machine.block_serial, machine_claim_shared(name, sizeof name)

#define KERNEL(name, args, most_threads, least_blocks)                                                                 \
    static void name##_body(const args &a);                                                                            \
    static machine_kernel name##_kernel = {#name, [](const void *a) { name##_body(*static_cast<const args *>(a)); },   \
                                           sizeof(args), most_threads, nullptr};                                       \
    [[maybe_unused]] static const bool name##_registered = (machine_register(&name##_kernel), true);                   \
    static void name##_body(const args &a)

/* Aligned as CUDA's are, so that UBSan sees a load that a card would refuse. */
template <typename T> struct alignas(8) two {
    T x, y;
};
template <typename T> struct alignas(16) four {
    T x, y, z, w;
};
typedef two<uint32_t> uint2;
typedef two<float> float2;
typedef four<uint32_t> uint4;
typedef four<float> float4;

/* clang-format off */
DEVICE uint2 make_uint2(uint32_t x, uint32_t y) { return {x, y}; }
DEVICE float2 make_float2(float x, float y) { return {x, y}; }
DEVICE uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w) { return {x, y, z, w}; }
DEVICE float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
template <typename T> DEVICE T min(T a, decltype(+a) b) { return a < b ? a : b; }
template <typename T> DEVICE T max(T a, decltype(+a) b) { return a > b ? a : b; }

DEVICE void __syncthreads() { machine_join(STEP_BARRIER); }
DEVICE void __threadfence() {}
DEVICE uint32_t atomicAdd(uint32_t *at, uint32_t n) { return (*at += n) - n; }
DEVICE uint32_t atomicInc(uint32_t *at, uint32_t last) { uint32_t old = *at; *at = old >= last ? 0 : old + 1; return old; }

DEVICE int __ffs(int x) { return __builtin_ffs(x); }
DEVICE int __popc(uint32_t x) { return __builtin_popcount(x); }
DEVICE float __uint_as_float(uint32_t bits) { return sprig_float_from_bits(bits); }
DEVICE uint32_t __float_as_uint(float x) { return sprig_float_bits(x); }
DEVICE int __float2int_rn(float x) { return isnan(x) ? 0 : (int)lrintf(x); }
DEVICE float __fdividef(float a, float b) { return a / b; }
DEVICE float rsqrtf(float x) { return 1 / sqrtf(x); }
DEVICE void sincospif(float x, float *sine, float *cosine) { sincosf((float)(M_PI * x), sine, cosine); }
DEVICE float exp2_fast(float x) { return x < -126 ? 0 : exp2f(x); }
DEVICE float from_f16(uint16_t bits) { return sprig_from_f16(bits); }
DEVICE uint32_t pack_bf16(float low, float high) { return sprig_to_bf16(low) | (uint32_t)sprig_to_bf16(high) << 16; }

DEVICE void copy_async(void *to, const void *from) { machine_copy_async(to, from); }
DEVICE void copy_async_wait() { machine_copy_wait(); }
DEVICE void prefetch_l2(const void *from) { (void)*static_cast<const volatile char *>(from); }
/* clang-format on */

template <typename T> DEVICE T __ldg(const T *from)
{
    if ((uintptr_t)from % sizeof(T) == 0) return *from;
    machine_check_alignment(from, sizeof(T));
    return T{};
}

#define __ldcg __ldg

DEVICE uint4 load_streaming(const void *from)
{
    return __ldg(static_cast<const uint4 *>(from));
}

DEVICE uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors)
{
    uint32_t result = 0;
    for (int i = 0; i < 4; i++)
        result |= (uint32_t)(((uint64_t)high << 32 | low) >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

/* These touch only the emulator's own registers, and instrumenting them would take most of the time. */
#define WARP_WIDE static inline __attribute__((no_sanitize("address", "undefined")))

WARP_WIDE float shuffle_xor(float value, uint32_t mask)
{
    warp_registers &r = machine.registers;
    uint32_t lane = threadIdx.x % LANES;
    memcpy(r.a[lane], &value, sizeof value);
    r.b[lane][0] = mask;
    machine_join(STEP_SHUFFLE);
    memcpy(&value, r.c[lane], sizeof value);
    return value;
}

WARP_WIDE void mma(machine_step step, void *c, uint4 a, uint2 b)
{
    warp_registers &r = machine.registers;
    uint32_t lane = threadIdx.x % LANES;
    memcpy(r.a[lane], &a, sizeof a);
    memcpy(r.b[lane], &b, sizeof b);
    memcpy(r.c[lane], c, sizeof r.c[lane]);
    machine_join(step);
    memcpy(c, r.c[lane], sizeof r.c[lane]);
}

template <bool SIGNED> DEVICE void mma_int8(int (&c)[4], uint4 a, uint2 b)
{
    mma(SIGNED ? STEP_MMA_S8 : STEP_MMA_U8, c, a, b);
}

DEVICE void mma_bf16(float (&c)[4], uint4 a, uint2 b)
{
    mma(STEP_MMA_BF16, c, a, b);
}
