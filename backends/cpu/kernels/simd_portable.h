/* Four lanes in the compiler's own vector types, which any CPU can run, and Arm's dot product; for simd.h. */
#ifdef __aarch64__
#include <arm_neon.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

INLINE vf vf_fma(vf a, vf b, vf c)
{
#ifdef __aarch64__
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

INLINE vf vf_max(vf a, vf b)
{
    return vf_select(a > b, a, b);
}

INLINE vf vf_swap(vf v, int stride)
{
    return (vf){v[0 ^ stride], v[1 ^ stride], v[2 ^ stride], v[3 ^ stride]};
}

INLINE vf vf_from_bf16(const uint16_t *from)
{
    uint16_t __attribute__((vector_size(8))) halves;
    memcpy(&halves, from, sizeof halves);
    return (vf)(__builtin_convertvector(halves, vu) << 16);
}

INLINE vf vf_from_f16(const uint16_t *from)
{
#ifdef __aarch64__
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    vu high = (vu)vf_from_bf16(from), sign = high & 0x80000000U;
    vi rest = (vi)((high ^ sign) >> 16);
    vf normal = (vf)((rest << 13) + 0x38000000 + ((rest >= 0x7c00) & 0x38000000));
    return (vf)(sign | (vu)vf_select(rest < 0x400, vf_from_ints(rest) * (1 / 16777216.0F), normal));
#endif
}

INLINE vf vf_from_bytes(const int8_t *from)
{
    return (vf){from[0], from[1], from[2], from[3]};
}

INLINE vi vi_halves_from_bytes(const int8_t *from)
{
    int8_t __attribute__((vector_size(8))) bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (vi) __builtin_convertvector(bytes, vs);
}

INLINE vi dot_halves(vi sum, vi a, vi b)
{
#ifdef __aarch64__
    return vmlal_s16(vmlal_s16(sum, vmovn_s32(a), vmovn_s32(b)), vshrn_n_s32(a, 16), vshrn_n_s32(b, 16));
#elif defined(__SSE2__)
    return (vi)((vu)sum + (vu)_mm_madd_epi16((__m128i)a, (__m128i)b));
#else
    const vi low = ((vi)((vu)a << 16) >> 16) * ((vi)((vu)b << 16) >> 16);
    return (vi)((vu)sum + (vu)low + (vu)((a >> 16) * (b >> 16)));
#endif
}

INLINE void vi_store_bytes(int8_t *to, vi v)
{
    UNROLLED_FOR (int i = 0; i < LANES; i++)
        to[i] = (int8_t)v[i];
}

#define DOT_BYTES_BIAS 128

#ifdef LEVEL_neon
#define DOT_IS_WIDE 1

INLINE vi dot_small(vi sum, vi codes, vi x)
{
    return vdotq_s32(sum, (int8x16_t)codes, (int8x16_t)x);
}

INLINE vi dot_small_total(vi sum)
{
    return sum;
}

INLINE vi dot_bytes(vi sum, vi codes, vi x)
{
    return dot_small(sum, (vi)((vu)codes ^ 0x80808080U), x);
}
#else
#define DOT_IS_WIDE 0

typedef int16_t vs __attribute__((vector_size(16)));
typedef uint16_t vus __attribute__((vector_size(16)));

INLINE vs pair_products(vs low, vs high, vi x)
{
    return low * ((vs)((vus)x << 8) >> 8) + high * ((vs)x >> 8);
}

INLINE vi dot_small(vi sum, vi codes, vi x)
{
    return (vi)((vs)sum + pair_products((vs)codes & 0xff, (vs)codes >> 8, x));
}

INLINE vi dot_small_total(vi sum)
{
    return ((vi)((vu)sum << 16) >> 16) + (sum >> 16);
}

INLINE vi dot_bytes(vi sum, vi codes, vi x)
{
    return sum + dot_small_total((vi)pair_products(((vs)codes & 0xff) - 128, (vs)((vus)codes >> 8) - 128, x));
}
#endif
