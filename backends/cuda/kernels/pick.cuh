/* The best logits of a row. Each block finds the best of its columns, and the last to finish the best of those. */
#pragma once

#include "common.cuh"

enum { THREAD_KEYS = PICK_CHUNK / PICK_THREADS + 1 };

/* Larger is better, no two are equal, and none is 0, which stands for nothing. */
DEVICE uint64_t key_for(float logit, uint32_t column)
{
    uint32_t bits = __float_as_uint(fmaxf(logit, -INFINITY) + 0.0F); /* The sum makes -0 tie with 0. */
    return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000U) << 32 | ~column;
}

DEVICE uint32_t count_above(const uint64_t *keys, uint32_t count, uint64_t key)
{
    uint32_t above = 0;
    _Pragma("unroll 8") for (uint32_t i = 0; i < count; i++) above += keys[i] > key;
    return above;
}

/* Returns the block's best key to thread 0, the next to thread 1, and so on up to `count`. The `count`th largest of
 * the threads' own best is a floor that few keys reach, and those are ranked by counting. */
DEVICE uint64_t select_best(const uint64_t (&keys)[THREAD_KEYS], uint32_t count)
{
    SHARED(uint64_t, tops, [PICK_THREADS]);
    SHARED(uint64_t, candidates, [SPRIG_MAX_PICKS * THREAD_KEYS]);
    SHARED(uint64_t, best, [SPRIG_MAX_PICKS]);
    SHARED(uint64_t, least, [1]);
    SHARED(uint32_t, found, [1]);
    uint64_t top = 0;
    UNROLL
    for (int i = 0; i < THREAD_KEYS; i++)
        top = keys[i] > top ? keys[i] : top;
    tops[threadIdx.x] = top;
    if (threadIdx.x < count) best[threadIdx.x] = 0;
    if (threadIdx.x == 0) least[0] = 1, found[0] = 0;
    __syncthreads();
    if (top && count_above(tops, PICK_THREADS, top) == count - 1) least[0] = top;
    __syncthreads();
    uint64_t floor_key = least[0];
    uint32_t mine = 0;
    UNROLL
    for (int i = 0; i < THREAD_KEYS; i++)
        mine += keys[i] >= floor_key;
    uint32_t place = mine ? atomicAdd(found, mine) : 0;
    UNROLL
    for (int i = 0; i < THREAD_KEYS; i++)
        if (keys[i] >= floor_key) candidates[place++] = keys[i];
    __syncthreads();
    NO_UNROLL
    for (uint32_t i = threadIdx.x; i < found[0]; i += PICK_THREADS)
        if (uint32_t rank = count_above(candidates, found[0], candidates[i]); rank < count) best[rank] = candidates[i];
    __syncthreads();
    return threadIdx.x < count ? best[threadIdx.x] : 0;
}

KERNEL(pick, pick_args, PICK_THREADS, 2)
{
    await_inputs();
    if (blockIdx.y >= rows_now(a.rows)) return;
    const float *row = a.in + (size_t)blockIdx.y * a.width;
    uint64_t keys[THREAD_KEYS], best = 0;
    NO_UNROLL
    for (uint32_t first = blockIdx.x * PICK_CHUNK; first < a.columns; first += gridDim.x * PICK_CHUNK) {
        UNROLL
        for (uint32_t i = 0; i < THREAD_KEYS - 1; i++) {
            uint32_t column = first + i * PICK_THREADS + threadIdx.x;
            uint64_t key = key_for(load<float>(row + min(column, a.columns - 1)), column);
            keys[i] = column < a.columns ? key : 0;
        }
        keys[THREAD_KEYS - 1] = best;
        best = select_best(keys, a.count);
    }
    if (gridDim.x > 1) {
        /* By rank first, so that the best of them fall to different threads. */
        uint64_t *finalists = a.finalists + (size_t)blockIdx.y * a.count * gridDim.x;
        if (threadIdx.x < a.count) finalists[threadIdx.x * gridDim.x + blockIdx.x] = best;
        if (!is_last_to_arrive(a.arrivals + blockIdx.y, gridDim.x)) return;
        UNROLL
        for (uint32_t i = 0; i < THREAD_KEYS; i++) {
            uint32_t at = i * PICK_THREADS + threadIdx.x;
            keys[i] = at < a.count * gridDim.x ? __ldcg(finalists + at) : 0;
        }
        best = select_best(keys, a.count);
    }
    if (threadIdx.x >= a.count) return;
    uint32_t column = ~(uint32_t)best, at = blockIdx.y * a.count + threadIdx.x;
    a.ids[at] = a.id_map ? a.id_map[column] : (int32_t)column;
    a.logits[at] = fmaxf(row[column], -INFINITY);
}
