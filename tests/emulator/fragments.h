/* Where element `i` of a lane's fragment lies, for elements of `bits` bits. One test holds these to CuTe, and another
 * holds mma.c to these. */
#ifndef EMULATOR_FRAGMENTS_H
#define EMULATOR_FRAGMENTS_H

typedef struct fragment_place {
    int row, column;
} fragment_place;

static inline fragment_place place_in_a(int lane, int i, int bits)
{
    int packed = 32 / bits, word = i / packed;
    return (fragment_place){lane / 4 + 8 * (word % 2), packed * (lane % 4 + 4 * (word / 2)) + i % packed};
}

static inline fragment_place place_in_b(int lane, int i, int bits)
{
    int packed = 32 / bits;
    return (fragment_place){packed * (lane % 4 + 4 * (i / packed)) + i % packed, lane / 4};
}

static inline fragment_place place_in_c(int lane, int i)
{
    return (fragment_place){lane / 4 + 8 * (i / 2), 2 * (lane % 4) + i % 2};
}

#endif
