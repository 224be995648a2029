/* The tensor-core instructions m16n8k32 on bytes and m16n8k16 on BF16. A vector holds one value for each of the 8
 * columns of B, and both instructions treat each word of an operand as two halves: its even and odd elements. */
#include "machine.h"

#include <immintrin.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

INLINE __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

/* As 16-bit integers, or as floats. */
INLINE __m256i widen(__m256i words, int odd, machine_step as)
{
    if (as == STEP_MMA_BF16)
        return odd ? _mm256_slli_epi32(_mm256_srli_epi32(words, 16), 16) : _mm256_slli_epi32(words, 16);
    if (as == STEP_MMA_S8) return _mm256_srai_epi16(odd ? words : _mm256_slli_epi16(words, 8), 8);
    return odd ? _mm256_srli_epi16(words, 8) : _mm256_and_si256(words, _mm256_set1_epi16(0xff));
}

INLINE __m256i add(__m256i a, __m256i b, machine_step step)
{
    return step == STEP_MMA_BF16 ? (__m256i)((__m256)a + (__m256)b) : _mm256_add_epi32(a, b);
}

INLINE __m256i multiply_add(__m256i a, __m256i b, __m256i sum, machine_step step)
{
    if (step == STEP_MMA_BF16) return (__m256i)_mm256_fmadd_ps((__m256)a, (__m256)b, (__m256)sum);
    return _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
}

/* From the 8 words of each quad to a vector for each word. */
INLINE void transpose(__m256i *to, const uint32_t *from)
{
    __m256i pairs[8], fours[8];
    UNROLL
    for (size_t i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_epi32(load(from + 8 * i), load(from + 8 * i + 8));
        pairs[i + 1] = _mm256_unpackhi_epi32(load(from + 8 * i), load(from + 8 * i + 8));
    }
    UNROLL
    for (size_t i = 0; i < 8; i += 2) {
        size_t first = i / 4 * 4 + i / 2 % 2;
        fours[i] = _mm256_unpacklo_epi64(pairs[first], pairs[first + 2]);
        fours[i + 1] = _mm256_unpackhi_epi64(pairs[first], pairs[first + 2]);
    }
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        to[i] = _mm256_permute2x128_si256(fours[i], fours[i + 4], 0x20);
        to[i + 4] = _mm256_permute2x128_si256(fours[i], fours[i + 4], 0x31);
    }
}

/* Word 2 * i + r of a quad's A is in row quad + 8 * r, and meets word i of B. */
INLINE void multiply_one(uint32_t *c, const uint32_t *a, const __m256i (*b)[8], machine_step step)
{
    _Alignas(32) int32_t wide[2][4 * LANES];
    UNROLL
    for (size_t i = 0; i < sizeof wide[0] / sizeof wide[0][0]; i += 8) {
        _mm256_store_si256((__m256i *)(wide[0] + i), widen(load(a + i), 0, step));
        _mm256_store_si256((__m256i *)(wide[1] + i), widen(load(a + i), 1, step));
    }
    __asm__("" : "+m"(wide)); /* Broadcasts from memory are cheaper than those from registers. */
    for (size_t first = 0; first < 8; first += 4) {
        __m256i sums[4][2] = {0};
        _Pragma("GCC unroll 1") for (size_t i = 0; i < 8; i++)
        {
            UNROLL
            for (size_t j = 0; j < 16; j++) {
                size_t odd = j / 8, quad = j / 2 % 4, r = j % 2;
                __m256i x = _mm256_set1_epi32(wide[odd][16 * (first + quad) + 2 * i + r]);
                sums[quad][r] = multiply_add(x, b[odd][i], sums[quad][r], step);
            }
        }
        UNROLL
        for (size_t quad = 0; quad < 4; quad++) {
            __m256i even = _mm256_unpacklo_epi64(sums[quad][0], sums[quad][1]);
            __m256i odd = _mm256_unpackhi_epi64(sums[quad][0], sums[quad][1]);
            __m256i *to = (__m256i *)(c + 16 * (first + quad));
            _mm256_storeu_si256(to, add(load(to), _mm256_permute2x128_si256(even, odd, 0x20), step));
            _mm256_storeu_si256(to + 1, add(load(to + 1), _mm256_permute2x128_si256(even, odd, 0x31), step));
        }
    }
}

INLINE void multiply_all(mma_operands *operands, machine_step step, uint32_t down, uint32_t across)
{
    for (uint32_t k = 0; k < across; k++) {
        __m256i words[8], b[2][8];
        transpose(words, (const uint32_t *)operands->b[k]);
        UNROLL
        for (int i = 0; i < 16; i++)
            b[i / 8][i % 8] = widen(words[i % 8], i / 8, step == STEP_MMA_U8 ? STEP_MMA_S8 : step);
        for (uint32_t m = 0; m < down; m++)
            multiply_one((uint32_t *)operands->c[m], (const uint32_t *)operands->a[m][k], b, step);
    }
}

void multiply_fragments(mma_operands *operands, machine_step step, uint32_t down, uint32_t across)
{
    switch (step) {
    case STEP_MMA_U8: multiply_all(operands, STEP_MMA_U8, down, across); break;
    case STEP_MMA_S8: multiply_all(operands, STEP_MMA_S8, down, across); break;
    default: multiply_all(operands, STEP_MMA_BF16, down, across); break;
    }
}
