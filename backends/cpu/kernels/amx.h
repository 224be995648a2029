/* The instructions of Intel's matrix unit, with every register set to 16 rows of 64 bytes. They are written out because
 * GCC 12's intrinsics do not tell the compiler what memory they read. */
#ifndef SPRIG_CPU_AMX_H
#define SPRIG_CPU_AMX_H

#include "simd.h"

#define AMX_REGISTER(number) "%%tmm" #number
#define AMX_READ(instruction, to, from, stride)                                                                        \
    __asm__ volatile(instruction " (%0,%1,1), " AMX_REGISTER(to)::"r"(from), "r"((size_t)(stride)) : "memory")

#define AMX_LOAD(to, from) AMX_READ("tileloadd", to, from, UNIT_BYTES)
/* For rows that should not push others out of the first-level cache. */
#define AMX_LOAD_ONCE(to, from, stride) AMX_READ("tileloaddt1", to, from, stride)
#define AMX_STORE(from, to)                                                                                            \
    __asm__ volatile("tilestored " AMX_REGISTER(from) ", (%1,%2,1)" : "=m"(to) : "r"(to), "r"((size_t)UNIT_BYTES))
#define AMX_ZERO(sums) __asm__ volatile("tilezero " AMX_REGISTER(sums)::)
/* sums[t][r] += the sum over k < 64 of tokens[t][k] * weights[k / 4][4 * r + k % 4], of signed bytes */
#define AMX_DOT(sums, tokens, weights)                                                                                 \
    __asm__ volatile("tdpbssd " AMX_REGISTER(weights) ", " AMX_REGISTER(tokens) ", " AMX_REGISTER(sums)::)

INLINE void amx_begin(void)
{
    static const struct {
        uint8_t palette, reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {.palette = 1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("ldtilecfg %0" ::"m"(shapes));
}

/* Otherwise the system saves the registers at every switch, and the core cannot sleep deeply. */
INLINE void amx_end(void)
{
    __asm__ volatile("tilerelease" ::);
}

#endif
