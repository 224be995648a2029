/* Attention's kernels, which differ in how they bring the splits of the cache together.
 *
 * The splits are either blocks, of which the last to finish merges them, or turns of one block. A tile or a split of
 * which a query sees nothing leaves its bits alone, so the result is the same either way and in any company. */
#pragma once

#include "attend_tiles.cuh"

/* For many queries: one block takes every split in turn. */
template <bool INT8, int M, int GROUPS> DEVICE void attend_whole(const attention_args &a)
{
    query_block b;
    bool has_queries = find_queries(b, a, M * QUERY_TILE);
    await_inputs();
    if (!has_queries) return;
    staged_queries queries = stage_queries<M, GROUPS>(a, b);
    attended<M, GROUPS> total;
    NO_UNROLL
    for (uint32_t split = 0, turn = 0; split < a.splits; split++) {
        if (first_tile_of(a, b, split) >= b.end_tile) continue;
        attended<M, GROUPS> y;
        attend_split<INT8>(y, a, b, queries, split, turn);
        UNROLL
        for (int r = 0; r < 2 * M; r++) {
            float2 factors = merge(total.rows[r], y.rows[r]);
            UNROLL
            for (int i = 0; i < 8 * GROUPS; i++) {
                float &sum = total.sums[r / 2][i / 2][r % 2 * 2 + i % 2];
                sum = merge_sum(sum, y.sums[r / 2][i / 2][r % 2 * 2 + i % 2], factors);
            }
        }
    }
    UNROLL
    for (int r = 0; r < 2 * M; r++) {
        if (quad() + 8 * r >= b.count) break;
        float *out = a.out + head_of(a, b, quad() + 8 * r) * a.width, scale = __fdividef(1, total.rows[r].weight);
        UNROLL
        for (int i = 0; i < 8 * GROUPS; i++)
            if (uint32_t at = summed_value(i / 2) + i % 2; at < a.width)
                out[at] = total.sums[r / 2][i / 2][r % 2 * 2 + i % 2] * scale;
    }
}

/* Of the splits that had a tile, which are a run that may wrap around, the `i`th in the order of merging. */
struct busy_splits {
    uint32_t wrapped, skipped;

    __device__ __forceinline__ uint32_t operator[](uint32_t i) const
    {
        return i < wrapped ? i : i + skipped;
    }
};

/* For each query, every split's softmax, which one thread turns into the factors of its merge. Then come 1 over the
 * total weight, and padding for 16-byte loads. */
typedef float2 merge_factors[QUERY_TILE][MOST_SPLITS + 2];

DEVICE void find_factors(merge_factors &to, const attention_args &a, const query_block &b, const float *partials,
                         busy_splits splits, uint32_t busy)
{
    static_assert((int)MOST_SPLITS == WARP, "a lane loads each split's softmax");
    constexpr uint32_t WARPS = ATTEND_THREADS / WARP;
    uint32_t stride = partial_floats(a.groups);
    float2 rows[QUERY_TILE / WARPS];
    UNROLL
    for (uint32_t i = 0; i < QUERY_TILE / WARPS; i++) {
        uint32_t query = warp() + i * WARPS;
        const float *from = partials + (splits[lane()] * QUERY_TILE + query + 1) * stride - 4;
        rows[i] = lane() < busy && query < b.count ? __ldcg(reinterpret_cast<const float2 *>(from))
                                                   : make_float2(NO_SCORE, 0);
    }
    UNROLL
    for (uint32_t i = 0; i < QUERY_TILE / WARPS; i++)
        to[warp() + i * WARPS][lane()] = rows[i];
    __syncthreads();
    if (threadIdx.x < b.count) {
        float2 *mine = to[threadIdx.x];
        softmax total;
        UNROLL
        for (uint32_t i = 0; i < MOST_SPLITS; i++)
            mine[i] = merge(total, {mine[i].x, mine[i].y});
        mine[MOST_SPLITS].x = __fdividef(1, total.weight);
    }
    __syncthreads();
}

DEVICE void merge_splits(const attention_args &a, const query_block &b, const float *partials, uint32_t busy)
{
    constexpr uint32_t IN_FLIGHT = 16;
    static_assert(MOST_SPLITS % IN_FLIGHT == 0, "the last round stays within the factors");
    SHARED(merge_factors, factors, [1]);
    uint32_t start = b.first_tile % a.splits, wrapped = max(start + busy, a.splits) - a.splits;
    const busy_splits splits = {wrapped, start - wrapped};
    find_factors(factors[0], a, b, partials, splits, busy);
    uint32_t stride = partial_floats(a.groups);
    NO_UNROLL
    for (uint32_t item = threadIdx.x; item < b.count * 8 * a.groups; item += ATTEND_THREADS) {
        uint32_t query = item / (8 * a.groups), at = item % (8 * a.groups) * 4;
        const float *mine = partials + query * stride + at;
        float sums[4] = {0, 0, 0, 0};
        NO_UNROLL
        for (uint32_t first = 0; first < busy; first += IN_FLIGHT) {
            float theirs[IN_FLIGHT][4];
            UNROLL
            for (uint32_t i = 0; i < IN_FLIGHT; i++) {
                const float *from = mine + splits[first + i] * (QUERY_TILE * stride);
                unpack(theirs[i],
                       first + i < busy ? __ldcg(reinterpret_cast<const float4 *>(from)) : make_float4(0, 0, 0, 0));
            }
            UNROLL
            for (uint32_t i = 0; i < 4 * IN_FLIGHT; i++)
                sums[i % 4] = merge_sum(sums[i % 4], theirs[i / 4][i % 4], factors[0][query][first + i / 4]);
        }
        float *out = a.out + head_of(a, b, query) * a.width, scale = factors[0][query][MOST_SPLITS].x;
        UNROLL
        for (uint32_t j = 0; j < 4; j++)
            if (at + j < a.width) out[at + j] = sums[j] * scale;
    }
}

/* For few queries: blockIdx.z is the split. */
template <bool INT8> DEVICE void attend_in_splits(const attention_args &a)
{
    constexpr int GROUPS = 2;
    query_block b;
    if (!find_queries(b, a, QUERY_TILE) || first_tile_of(a, b, blockIdx.z) >= b.end_tile) return await_inputs();
    prefetch_tile(a, kv_tile(a, b.s, b.kv_head, first_tile_of(a, b, blockIdx.z)));
    await_inputs();
    attended<1, GROUPS> y;
    uint32_t turn = 0, stride = partial_floats(a.groups), index = blockIdx.x * gridDim.y + blockIdx.y;
    attend_split<INT8>(y, a, b, stage_queries<1, GROUPS>(a, b), blockIdx.z, turn);

    float *partials = a.partials + (size_t)index * a.splits * QUERY_TILE * stride;
    UNROLL
    for (int r = 0; r < 2; r++) {
        if (quad() + 8 * r >= b.count) break;
        float *to = partials + (blockIdx.z * QUERY_TILE + quad() + 8 * r) * stride;
        if (warp() == 0 && member() == 0) store(to + stride - 4, make_float2(y.rows[r].largest, y.rows[r].weight));
        UNROLL
        for (int n = 0; n < 4 * GROUPS; n++)
            if (summed_group(n) < a.groups)
                store(to + summed_value(n), make_float2(y.sums[0][n][2 * r], y.sums[0][n][2 * r + 1]));
    }
    uint32_t busy = min(b.end_tile - b.first_tile, a.splits);
    if (is_last_to_arrive(a.arrivals + index, busy)) merge_splits(a, b, partials, busy);
}

/* clang-format off */
KERNEL(attend_bf16, attention_args, ATTEND_THREADS, 3) { attend_in_splits<false>(a); }
KERNEL(attend_int8, attention_args, ATTEND_THREADS, 3) { attend_in_splits<true>(a); }
KERNEL(attend_bf16_wide, attention_args, ATTEND_THREADS, 2) { attend_whole<false, 2, 2>(a); }
KERNEL(attend_int8_wide, attention_args, ATTEND_THREADS, 2) { attend_whole<true, 2, 2>(a); }
KERNEL(attend_bf16_512, attention_args, ATTEND_THREADS, 2) { attend_whole<false, 1, 4>(a); }
KERNEL(attend_int8_512, attention_args, ATTEND_THREADS, 2) { attend_whole<true, 1, 4>(a); }
/* clang-format on */
