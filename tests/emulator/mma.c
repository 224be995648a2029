/* The tensor-core instructions m16n8k32 on bytes and m16n8k16 on BF16. The layouts are checked against CuTe. */
#include "machine.h"

#include <sprig/tensor.h>

/* Lets the compiler use wide vectors where the CPU has them. */
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#define UNROLLED _Pragma("GCC unroll 32")

inline fragment_place place_in_a(int lane, int i, int bits)
{
    int packed = 32 / bits, word = i / packed;
    return (fragment_place){lane / 4 + 8 * (word % 2), packed * (lane % 4 + 4 * (word / 2)) + i % packed};
}

inline fragment_place place_in_b(int lane, int i, int bits)
{
    int packed = 32 / bits;
    return (fragment_place){packed * (lane % 4 + 4 * (i / packed)) + i % packed, lane / 4};
}

inline fragment_place place_in_c(int lane, int i)
{
    return (fragment_place){lane / 4 + 8 * (i / 2), 2 * (lane % 4) + i % 2};
}

/* The rows of A and the columns of B. A register's elements are neighbours in both, so whole words move. */
typedef union operands {
    uint32_t words[16 + 8][8];
    uint8_t bytes[(16 + 8) * 32];
    uint16_t halves[16 + 8][16];
} operands;

static inline void collect(operands *to, const warp_registers *r, int bits)
{
    int packed = 32 / bits;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        for (int word = 0; word < 4; word++) {
            fragment_place a = place_in_a(lane, word * packed, bits), b = place_in_b(lane, word * packed, bits);
            to->words[a.row][a.column / packed] = r->a[lane][word];
            if (word < 2) to->words[16 + b.column][b.row / packed] = r->b[lane][word];
        }
    }
}

VECTORISED static void multiply_bytes(warp_registers *r, bool is_signed)
{
    operands in;
    int16_t wide[(16 + 8) * 32];
    int32_t product[16][8];
    collect(&in, r, 8);
    for (int i = 0, sign = is_signed ? 128 : 0; i < 16 * 32; i++)
        wide[i] = (int16_t)((in.bytes[i] ^ sign) - sign);
    for (int i = 16 * 32; i < (16 + 8) * 32; i++)
        wide[i] = (int16_t)((in.bytes[i] ^ 128) - 128);
    for (int row = 0; row < 16; row++) {
        for (int column = 0; column < 8; column++) {
            int32_t sum = 0;
            for (int k = 0; k < 32; k++)
                sum += wide[32 * row + k] * wide[32 * (16 + column) + k];
            product[row][column] = sum;
        }
    }
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 4; i++)
            r->c[lane][i] += (uint32_t)product[place_in_c(lane, i).row][place_in_c(lane, i).column];
}

VECTORISED static void multiply_halves(warp_registers *r)
{
    typedef float eight __attribute__((vector_size(32)));
    operands in;
    eight b[16], product[16] = {0};
    collect(&in, r, 16);
    for (int k = 0; k < 16; k++)
        for (int column = 0; column < 8; column++)
            b[k][column] = sprig_from_bf16(in.halves[16 + column][k]);
    for (int k = 0; k < 16; k++)
        for (int row = 0; row < 16; row++)
            product[row] += sprig_from_bf16(in.halves[row][k]) * b[k];
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < 4; i++)
            r->c[lane][i] = sprig_float_bits(sprig_float_from_bits(r->c[lane][i]) +
                                             product[place_in_c(lane, i).row][place_in_c(lane, i).column]);
}

void multiply_fragments(warp_registers *r, machine_step step)
{
    if (step == STEP_MMA_BF16)
        multiply_halves(r);
    else
        multiply_bytes(r, step == STEP_MMA_S8);
}
