/* What nvcc and kernels/ptx.cuh give a kernel, for a C++ compiler. */
#pragma once

#include "machine.h"

#include <immintrin.h>
#include <math.h>
#include <sprig/tensor.h>

#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define DEVICE static __forceinline__
/* As on a card, this turns arrays into registers, which no sanitizer needs to watch. */
#define UNROLL _Pragma("GCC unroll 64")
#define NO_UNROLL
#define MAY_START_EARLY true

/* These never change while a thread runs. As calls of const functions, they are read once and not after each store. */
#define PER_THREAD(type, name, value)                                                                                  \
    [[maybe_unused]] __attribute__((const, noinline, no_sanitize("address", "undefined"))) static type name()          \
    {                                                                                                                  \
        return value;                                                                                                  \
    }
PER_THREAD(uint32_t, this_thread, machine.running->thread)
PER_THREAD(uint32_t, block_threads, machine.threads)
PER_THREAD(uint32_t, block_x, machine.block.x)
PER_THREAD(uint32_t, block_y, machine.block.y)

#define threadIdx (extent{this_thread(), 0, 0})
#define blockDim (extent{block_threads(), 1, 1})
#define blockIdx (extent{block_x(), block_y(), machine.block.z})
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

DEVICE void __syncthreads() { MACHINE_JOIN(STEP_BARRIER); }
DEVICE void __threadfence() {}
DEVICE uint32_t atomicAdd(uint32_t *at, uint32_t n) { return (*at += n) - n; }
DEVICE uint32_t atomicInc(uint32_t *at, uint32_t last) { uint32_t old = *at; *at = old >= last ? 0 : old + 1; return old; }

DEVICE int __ffs(int x) { return __builtin_ffs(x); }
DEVICE int __popc(uint32_t x) { return __builtin_popcount(x); }
DEVICE float __uint_as_float(uint32_t bits) { return sprig_float_from_bits(bits); }
DEVICE uint32_t __float_as_uint(float x) { return sprig_float_bits(x); }
DEVICE int __float2int_rn(float x) { return isnan(x) ? 0 : _mm_cvt_ss2si(_mm_set_ss(x)); }
DEVICE float __fdividef(float a, float b) { return a / b; }
DEVICE float rsqrtf(float x) { return 1 / sqrtf(x); }
DEVICE void sincospif(float x, float *sine, float *cosine) { sincosf((float)(M_PI * x), sine, cosine); }
DEVICE float reciprocal_fast(float x) { return fabsf(x) > 0x1p126F ? 0 : 1 / x; }
DEVICE float exp2_fast(float x) { return x < -126 ? 0 : exp2f(x); }
DEVICE float from_f16(uint16_t bits) { return _cvtsh_ss(bits); }
/* The library's versions are calls. */
DEVICE float fmaxf_inline(float a, float b) { return a > b || b != b ? a : b; }
DEVICE float fminf_inline(float a, float b) { return a < b || b != b ? a : b; }
#define fmaxf fmaxf_inline
#define fminf fminf_inline

DEVICE uint32_t uniform(uint32_t x) { return x; }
DEVICE void await_inputs() { machine.running->has_inputs = true; }
DEVICE void copy_async(void *to, const void *from) { machine_copy_async(to, from); }
DEVICE void copy_async_end_group() { machine.running->copy_groups++; }
template <int GROUPS> DEVICE void copy_async_wait_but() { machine_copy_wait(GROUPS); }
DEVICE void prefetch_l2(const void *from) { (void)*static_cast<const volatile char *>(from); }
/* clang-format on */

DEVICE void prefetch_span(const void *from, uint32_t bytes)
{
    if (((uintptr_t)from | bytes) % 16) machine_refuse_access();
    prefetch_l2(from);
    prefetch_l2(static_cast<const char *>(from) + bytes - 1);
}

template <typename T> DEVICE T __ldg(const T *from)
{
    if ((uintptr_t)from % sizeof(T)) machine_refuse_access();
    T value;
    if constexpr (sizeof(T) == 16) { /* In one piece, which a sanitizer checks once. */
        typedef decltype(value.x) whole __attribute__((vector_size(16)));
        whole v = *reinterpret_cast<const whole *>(from);
        value = {v[0], v[1], v[2], v[3]};
    } else {
        value = *from;
    }
    return value;
}

template <typename T> DEVICE void store(void *to, T value)
{
    if ((uintptr_t)to % sizeof(T) || !machine.running->has_inputs) machine_refuse_access();
    if constexpr (sizeof(T) == 16) {
        typedef decltype(value.x) whole __attribute__((vector_size(16)));
        *static_cast<whole *>(to) = whole{value.x, value.y, value.z, value.w};
    } else {
        *static_cast<T *>(to) = value;
    }
}

template <typename T> DEVICE T load(const void *from)
{
    if (!machine.running->has_inputs) machine_refuse_access();
    return __ldg(static_cast<const T *>(from));
}

template <typename T> DEVICE T __ldcg(const T *from)
{
    return load<T>(from);
}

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

/* A NaN keeps its first bits, and so its poison. */
DEVICE __m128i round_to_bf16(__m128 x)
{
    typedef uint32_t words __attribute__((vector_size(16)));
    words bits = (words)x;
    return (__m128i)(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

DEVICE uint32_t pack_bf16(float low, float high)
{
    __m128i halves = round_to_bf16(_mm_setr_ps(low, high, low, high));
    return (uint32_t)_mm_cvtsi128_si32(_mm_packus_epi32(halves, halves));
}

DEVICE uint4 pack_bf16(const float (&x)[8])
{
    __v4su words = (__v4su)_mm_packus_epi32(round_to_bf16(_mm_setr_ps(x[0], x[1], x[2], x[3])),
                                            round_to_bf16(_mm_setr_ps(x[4], x[5], x[6], x[7])));
    return {words[0], words[1], words[2], words[3]};
}

/* For the machine's own memory: sanitizers do not look inside assembly. */
template <typename T> DEVICE void put(void *to, T value)
{
    if constexpr (sizeof(T) == 16) __asm__("vmovups %1, %0" : "=m"(*static_cast<T *>(to)) : "x"(value));
    if constexpr (sizeof(T) == 4) __asm__("vmovd %1, %0" : "=m"(*static_cast<T *>(to)) : "x"(value));
    if constexpr (sizeof(T) == 8) __asm__("vmovq %1, %0" : "=m"(*static_cast<T *>(to)) : "x"(value));
}

template <typename T> DEVICE T get(const void *from)
{
    T value;
    if constexpr (sizeof(T) == 16) __asm__("vmovups %1, %0" : "=x"(value) : "m"(*static_cast<const T *>(from)));
    if constexpr (sizeof(T) == 4) __asm__("vmovd %1, %0" : "=x"(value) : "m"(*static_cast<const T *>(from)));
    return value;
}

template <int N> DEVICE void shuffle_xor(float (&theirs)[N], const float (&mine)[N], uint32_t mask)
{
    static_assert(N <= MOST_SHUFFLED);
    UNROLL
    for (int i = 0; i < N; i++)
        put(&machine.offered[i][this_thread() % LANES], mine[i]);
    MACHINE_JOIN(REQUEST(STEP_SHUFFLE, N, 0));
    UNROLL
    for (int i = 0; i < N; i++)
        theirs[i] = get<float>(&machine.shuffled[i][(this_thread() ^ mask) % LANES]);
}

template <typename T, typename JOIN> DEVICE T reduce_over_warp(T x, JOIN join)
{
    typedef T words __attribute__((vector_size(16)));
    put(&machine.offered[0][this_thread() % LANES], x);
    MACHINE_JOIN(REQUEST(STEP_SHUFFLE, 1, 0));
    words all = get<words>(machine.shuffled[0]);
    UNROLL
    for (int i = 4; i < LANES; i += 4)
        all = join(all, get<words>(machine.shuffled[0] + i));
    return join(join(all[0], all[1]), join(all[2], all[3]));
}

DEVICE uint32_t max_over_warp(uint32_t x)
{
    return reduce_over_warp(x, [](auto a, auto b) { return a > b ? a : b; });
}

DEVICE int sum_over_warp(int x)
{
    return reduce_over_warp(x, [](auto a, auto b) { return a + b; });
}

template <machine_step STEP, typename T, int M, int K>
DEVICE void mma(T (&c)[M][4], const uint4 (&a)[M][K], const uint2 (&b)[K])
{
    static_assert(M <= MOST_DOWN && K <= MOST_ACROSS);
    typedef T sums __attribute__((vector_size(16)));
    typedef uint32_t pair __attribute__((vector_size(8)));
    mma_operands &operands = machine.operands;
    uint32_t lane = this_thread() % LANES;
    UNROLL
    for (int i = 0; i < M * K; i++) {
        uint4 fragment = a[i / K][i % K];
        put(operands.a[i / K][i % K][lane], __v4su{fragment.x, fragment.y, fragment.z, fragment.w});
    }
    UNROLL
    for (int k = 0; k < K; k++)
        put(operands.b[k][lane], pair{b[k].x, b[k].y});
    UNROLL
    for (int m = 0; m < M; m++)
        put(operands.c[m][lane], sums{c[m][0], c[m][1], c[m][2], c[m][3]});
    MACHINE_JOIN(REQUEST(STEP, M, K));
    UNROLL
    for (int m = 0; m < M; m++) {
        sums result = get<sums>(operands.c[m][lane]);
        c[m][0] = result[0], c[m][1] = result[1], c[m][2] = result[2], c[m][3] = result[3];
    }
}

template <bool SIGNED, int M, int K> DEVICE void mma_int8(int (&c)[M][4], const uint4 (&a)[M][K], const uint2 (&b)[K])
{
    mma<SIGNED ? STEP_MMA_S8 : STEP_MMA_U8>(c, a, b);
}

template <int M, int K> DEVICE void mma_bf16(float (&c)[M][4], const uint4 (&a)[M][K], const uint2 (&b)[K])
{
    mma<STEP_MMA_BF16>(c, a, b);
}
