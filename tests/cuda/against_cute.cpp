/* Compares the emulator's fragment layouts with NVIDIA's own, and prints how many places agree and differ. */
#include "fragments.h"
#include "machine.h"

#include <cstdio>
#include <cute/atom/mma_traits_sm80.hpp>

static int agreeing, differing;

/* CuTe numbers the elements of A, B and C down the columns of M x K, N x K and M x N. */
template <typename LAYOUT, typename INDEX> static void compare(LAYOUT layout, INDEX ours)
{
    for (int lane = 0; lane < LANES; lane++)
        for (int i = 0; i < cute::size<1>(layout); i++)
            ++(layout(lane, i) == ours(lane, i) ? agreeing : differing);
}

template <typename INSTRUCTION> static void compare_all(int bits, int swap)
{
    using traits = cute::MMA_Traits<INSTRUCTION>;
    compare(typename traits::ALayout{}, [&](int lane, int i) {
        fragment_place at = place_in_a(lane, i ^ swap, bits);
        return at.row + 16 * at.column;
    });
    compare(typename traits::BLayout{}, [&](int lane, int i) {
        fragment_place at = place_in_b(lane, i, bits);
        return at.column + 8 * at.row;
    });
    compare(typename traits::CLayout{}, [](int lane, int i) {
        fragment_place at = place_in_c(lane, i);
        return at.row + 16 * at.column;
    });
}

/* With any argument, A's registers are swapped, which must be noticed. */
int main(int argc, char **)
{
    int swap = argc > 1 ? 4 : 0;
    compare_all<cute::SM80_16x8x32_S32U8S8S32_TN>(8, swap);
    compare_all<cute::SM80_16x8x32_S32S8S8S32_TN>(8, swap);
    compare_all<cute::SM80_16x8x16_F32BF16BF16F32_TN>(16, swap);
    std::printf("%d %d\n", agreeing, differing);
}
