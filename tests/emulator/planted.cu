/* One kernel, which reverses 64 vectors through shared memory, with the bug that it is told to have. */
#include "planted.h"

KERNEL(reverse, reverse_args, PLANTED_THREADS, 1)
{
    SHARED(uint4, staged, [PLANTED_THREADS]);
    const char *from = a.in + 16 * (threadIdx.x + (a.bug == READ_PAST_THE_END)) + 4 * (a.bug == MISALIGNED);
    if (a.bug == NEVER_AWAITS) return;
    if (a.bug != EARLY_READ) await_inputs();
    copy_async(staged + threadIdx.x, from);
    if (a.bug != GROUP_NOT_ENDED) copy_async_end_group();
    if (a.bug == SPARED_GROUP) copy_async_wait_but<1>();
    if (a.bug != NO_WAIT && a.bug != SPARED_GROUP) copy_async_wait_but<0>();
    float mine[1] = {1}, theirs[1];
    if (a.bug == DIVERGENT_SHUFFLE && threadIdx.x % 2) shuffle_xor(theirs, mine, 1);
    if (a.bug == EARLY_EXIT && threadIdx.x >= LANES) return;
    if (a.bug != NO_BARRIER) __syncthreads();
    if (a.bug != RESULT_NOT_WRITTEN)
        reinterpret_cast<uint4 *>(a.out)[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
    copy_async_end_group();
    copy_async_wait_but<0>();
}
