/* Flash attention. A block takes some queries of one KV head through the cache, a tile at a time. Its four warps
 * share out the positions to score them and then the head's values to sum them, so each byte of the cache goes
 * straight to the one lane that needs it. */
#pragma once

#include "append.cuh"

#define NO_SCORE (-1e30F)

struct visible {
    uint32_t first, end;
};

/* The queries of a block are `count` pairs of a row and a head of `kv_head`, from pair `first` of the segment. */
struct query_block {
    pass_segment s;
    uint32_t kv_head, sharing, first, count;
    uint32_t first_tile, end_tile;
};

DEVICE visible seen_by(const attention_args &a, const query_block &b, uint32_t query)
{
    uint32_t position = b.s.position + (b.first + min(query, b.count - 1)) / b.sharing;
    return {max(b.s.first_visible, a.window && position >= a.window ? position + 1 - a.window : 0),
            a.sees_segment ? b.s.position + b.s.rows : position + 1};
}

/* Counted through the rows and heads of the pass. */
DEVICE size_t head_of(const attention_args &a, const query_block &b, uint32_t query)
{
    uint32_t pair = b.first + query;
    return (size_t)(b.s.first_row + pair / b.sharing) * a.heads + b.kv_head * b.sharing + pair % b.sharing;
}

DEVICE bool find_queries(query_block &b, const attention_args &a, uint32_t most)
{
    b.kv_head = blockIdx.y;
    b.sharing = a.heads / a.kv_heads;
    b.first = blockIdx.x * most;
    for (uint32_t i = 0; i < a.pass.most_segments; i++) {
        b.s = a.pass.segments[i];
        uint32_t pairs = b.s.rows * b.sharing;
        if (b.first < pairs) {
            b.count = min(pairs - b.first, most);
            b.first_tile = seen_by(a, b, 0).first / KV_TILE_ROWS;
            b.end_tile = divide_up(seen_by(a, b, most).end, KV_TILE_ROWS);
            return true;
        }
        b.first -= divide_up(pairs, most) * most;
    }
    return false;
}

DEVICE uint32_t first_tile_of(const attention_args &a, const query_block &b, uint32_t split)
{
    return b.first_tile + (split + a.splits - b.first_tile % a.splits) % a.splits;
}

/* Eight values of the cache. They are loaded well before they are widened. */
template <bool INT8> DEVICE uint4 load_cached(const uint8_t *half, uint32_t index)
{
    if (!INT8) return load_streaming(half + 2 * index);
    uint2 codes = load<uint2>(half + index);
    return make_uint4(codes.x, codes.y, 0, 0);
}

/* Value i has the scale scales[i * STEP]. */
template <bool INT8, int STEP> DEVICE uint4 widen(uint4 cached, const float *scales)
{
    if (!INT8) return cached;
    float x[8];
    UNROLL
    for (int i = 0; i < 8; i++) {
        /* A byte in the last place of 2^23 is a float already, which spares the slow conversion unit. */
        uint32_t biased = __byte_perm((i < 4 ? cached.x : cached.y) ^ 0x80808080U, 0x4b000000U, 0x7440 + i % 4);
        x[i] = (__uint_as_float(biased) - 8388736.0F) * scales[i * STEP];
    }
    return pack_bf16(x);
}

/* The running softmax of one query. Scores are in powers of two. */
struct softmax {
    float largest = NO_SCORE, weight = 0;
};

/* Takes `other` in, and returns the factors for the sums of this and of the other. */
DEVICE float2 merge(softmax &into, softmax other)
{
    float largest = fmaxf(into.largest, other.largest);
    float2 factors = make_float2(exp2_fast(into.largest - largest), exp2_fast(other.largest - largest));
    into.largest = largest;
    into.weight = fmaf(other.weight, factors.y, into.weight * factors.x);
    return factors;
}

DEVICE float merge_sum(float sum, float other, float2 factors)
{
    return fmaf(other, factors.y, sum * factors.x);
}

/* A lane's share of M tiles of queries: row r is query quad + 8 * r. A warp sums GROUPS groups of the head, in four
 * fragments each: sums[m][n][i] is for row 2 * m + i / 2 and value summed_value(n) + i % 2. */
template <int M, int GROUPS> struct attended {
    softmax rows[2 * M];
    float sums[M][4 * GROUPS][4] = {};
};

DEVICE uint32_t summed_group(int n)
{
    return warp() + n / 4 * 4;
}

DEVICE uint32_t summed_value(int n)
{
    return 32 * summed_group(n) + n % 4 * 8 + 2 * member();
}

/* Runs of four change places, so that neither the writers nor the readers of scores meet in a bank. */
DEVICE uint32_t score_index(int r, uint32_t position)
{
    return (quad() + 8 * r) * KV_TILE_ROWS + (position ^ (quad() % 4 * 8 + quad() % 2 * 4));
}

/* Queries are staged as fragments, lane after lane. */
template <int M> DEVICE uint32_t query_fragment(uint32_t group, uint32_t m, uint32_t half)
{
    return ((group * M + m) * 2 + half) * WARP + lane();
}

/* Takes groups COUNT at a time while there are that many left. A branch among the loads would make each wait for the
 * one before. */
template <bool INT8, int COUNT, int M>
DEVICE void score_groups(float (&c)[2][M][4], uint32_t &group, const attention_args &a, const uint4 *queries,
                         const uint8_t *keys)
{
    uint32_t position = 8 * warp() + quad();
    NO_UNROLL
    for (; group + COUNT <= a.groups; group += COUNT) {
        uint4 cached[COUNT];
        float scales[COUNT];
        UNROLL
        for (uint32_t i = 0; i < COUNT; i++) {
            cached[i] = load_cached<INT8>(keys, (group + i) * KV_GROUP_VALUES + key_index(position, 8 * member()));
            scales[i] = INT8 ? load<float>(keys + kv_scale_offset(a, position, group + i)) : 0;
        }
        UNROLL
        for (uint32_t i = 0; i < COUNT; i++) {
            uint4 fragments[M][2];
            UNROLL
            for (int j = 0; j < 2 * M; j++)
                fragments[j / 2][j % 2] = queries[query_fragment<M>(group + i, j / 2, j % 2)];
            mma_bf16_32(c[i % 2], fragments, widen<INT8, 0>(cached[i], scales + i));
        }
    }
}

template <bool INT8, int M, int GROUPS>
DEVICE void score_tile(float *scores, const attention_args &a, const uint4 *queries, const uint8_t *keys)
{
    float c[2][M][4] = {};
    uint32_t group = 0;
    constexpr int MOST = M * GROUPS > 2 ? 4 : 8; /* As many as there are registers for. */
    score_groups<INT8, MOST>(c, group, a, queries, keys);
    score_groups<INT8, 2>(c, group, a, queries, keys);
    score_groups<INT8, 1>(c, group, a, queries, keys);
    UNROLL
    for (int r = 0; r < 2 * M; r++) {
        const float *even = c[0][r / 2] + r % 2 * 2, *odd = c[1][r / 2] + r % 2 * 2;
        store(scores + score_index(r, 8 * warp() + 2 * member()),
              make_float2((even[0] + odd[0]) * a.score_scale, (even[1] + odd[1]) * a.score_scale));
    }
}

/* The weights of a lane's eight positions. `row.weight` is the lane's own share until the split ends. */
DEVICE uint4 weigh(softmax &row, float &shrink, const float *scores, int r, uint32_t position, visible seen)
{
    float x[8], largest = row.largest, sum = 0;
    unpack(x, load<float4>(scores + score_index(r, 8 * member())));
    unpack(x + 4, load<float4>(scores + score_index(r, 8 * member() + 4)));
    UNROLL
    for (uint32_t i = 0; i < 8; i++) {
        if (position + i < seen.first || position + i >= seen.end) x[i] = -INFINITY;
        largest = fmaxf(largest, x[i]);
    }
    largest = max_across<4>(largest);
    UNROLL
    for (int i = 0; i < 8; i++)
        sum += x[i] = exp2_fast(x[i] - largest);
    shrink = exp2_fast(row.largest - largest);
    row.largest = largest;
    row.weight = fmaf(row.weight, shrink, sum);
    return pack_bf16(x);
}

/* A lane's part of two of a warp's groups of values. Past the head's last group, it has that one again. */
struct cached_values {
    enum { FRAGMENTS = 8 };
    uint4 fragments[FRAGMENTS];
    float scales[FRAGMENTS / 4][8];
};

template <bool INT8>
DEVICE void load_values(cached_values &to, const attention_args &a, const uint8_t *values, int first)
{
    UNROLL
    for (int j = 0; j < cached_values::FRAGMENTS; j++) {
        uint32_t present = min(summed_group(first + j), a.groups - 1);
        to.fragments[j] = load_cached<INT8>(values, value_index(8 * member(), 32 * present + j % 4 * 8 + quad()));
        if (INT8 && j % 4 < 2)
            unpack(to.scales[j / 4] + j % 4 * 4,
                   load<float4>(values + kv_scale_offset(a, 8 * member() + j % 4 * 4, present)));
    }
}

/* `cached` holds the first values. */
template <bool INT8, int M, int GROUPS>
DEVICE void sum_tile(attended<M, GROUPS> &y, const attention_args &a, const float *scores, const uint8_t *values,
                     cached_values &cached, uint32_t tile, const visible *seen)
{
    uint4 weights[2 * M];
    float shrink[2 * M];
    UNROLL
    for (int r = 0; r < 2 * M; r++)
        weights[r] = weigh(y.rows[r], shrink[r], scores, r, tile * KV_TILE_ROWS + 8 * member(), seen[quad() + 8 * r]);
    UNROLL
    for (int n = 0; n < 4 * GROUPS; n++) {
        int j = n % cached_values::FRAGMENTS;
        if (summed_group(n) >= a.groups) return;
        if (n && !j) load_values<INT8>(cached, a, values, n);
        float c[M][4] = {}; /* Tensor cores truncate their sums, so the long one is kept out of them. */
        mma_bf16_32(c, weights, widen<INT8, 1>(cached.fragments[j], cached.scales[j / 4]));
        UNROLL
        for (int i = 0; i < 4 * M; i++) {
            float &sum = y.sums[i / 4][n][i % 4];
            sum = fmaf(sum, shrink[i / 2], c[i / 4][i % 4]);
        }
    }
}

struct staged_queries {
    const uint4 *values;
    const visible *seen;
};

DEVICE void prefetch_tile(const attention_args &a, const uint8_t *keys)
{
    prefetch_share(keys, 2 * a.half_bytes, warp(), ATTEND_THREADS / WARP);
}

/* `turn` counts the block's tiles, whose scores go to two places by turns, so that a tile needs one barrier. */
template <bool INT8, int M, int GROUPS>
DEVICE void attend_split(attended<M, GROUPS> &y, const attention_args &a, const query_block &b, staged_queries queries,
                         uint32_t split, uint32_t &turn)
{
    SHARED(float, scores, [2][M * QUERY_TILE * KV_TILE_ROWS]);
    uint32_t tile = first_tile_of(a, b, split);
    const uint8_t *keys = kv_tile(a, b.s, b.kv_head, tile);
    NO_UNROLL
    for (; tile < b.end_tile; tile += a.splits, turn++) {
        bool is_last = tile + a.splits >= b.end_tile;
        const uint8_t *next = kv_tile(a, b.s, b.kv_head, is_last ? tile : tile + a.splits);
        const uint8_t *values = keys + a.half_bytes;
        cached_values cached;
        constexpr bool WITH_KEYS = M * GROUPS <= 2; /* Where there are registers to hold both. */
        if (WITH_KEYS) load_values<INT8>(cached, a, values, 0);
        score_tile<INT8, M, GROUPS>(scores[turn % 2], a, queries.values, keys);
        if (!WITH_KEYS) load_values<INT8>(cached, a, values, 0);
        if (!is_last) prefetch_tile(a, next);
        __syncthreads();
        if (warp() < a.groups) sum_tile<INT8>(y, a, scores[turn % 2], values, cached, tile, queries.seen);
        keys = next;
    }
    UNROLL
    for (int r = 0; r < 2 * M; r++)
        y.rows[r].weight = sum_across<4>(y.rows[r].weight);
}

template <int M, int GROUPS> DEVICE staged_queries stage_queries(const attention_args &a, const query_block &b)
{
    SHARED(uint4, queries, [4 * GROUPS * M * 2 * WARP]);
    SHARED(visible, seen, [M * QUERY_TILE]);
    uint4 rows[GROUPS][2 * M];
    UNROLL
    for (int r = 0; r < 2 * M; r++) {
        const uint16_t *from = a.queries + head_of(a, b, min(quad() + 8 * r, b.count - 1)) * 32 * a.groups;
        UNROLL
        for (int i = 0; i < GROUPS; i++)
            rows[i][r] = load<uint4>(from + 32 * min(warp() + 4 * i, a.groups - 1) + 8 * member());
    }
    if (threadIdx.x < M * QUERY_TILE) seen[threadIdx.x] = seen_by(a, b, threadIdx.x);
    UNROLL
    for (int i = 0; i < GROUPS * M; i++) {
        uint4 fragments[2];
        interleave(fragments, rows[i / M][i % M * 2], rows[i / M][i % M * 2 + 1]);
        queries[query_fragment<M>(warp() + i / M * 4, i % M, 0)] = fragments[0];
        queries[query_fragment<M>(warp() + i / M * 4, i % M, 1)] = fragments[1];
    }
    __syncthreads();
    return {queries, seen};
}
