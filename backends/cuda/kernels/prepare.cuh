/* Everything between one matmul and the next. A block works on a chunk of one row, four values to a thread, and no
 * result depends on the size of the chunk. */
#pragma once

#include "rows.cuh"

enum { NORM_THREADS = LEAST_ROW_CHUNK / 4 };

struct row_chunk {
    size_t row; /* Its first value, among those of all rows. */
    uint32_t start;

    __device__ __forceinline__ uint32_t column() const
    {
        return start + 4 * threadIdx.x;
    }
};

template <bool ALIGNED>
DEVICE void fetch_sum(float (&x)[4], const prepare_args &a, size_t row, uint32_t at, uint32_t end)
{
    float residual[4];
    fetch_four<ALIGNED>(x, a.in + row, at, end);
    fetch_four<ALIGNED>(residual, a.residual ? a.residual + row : a.in, at, a.residual ? end : 0);
    UNROLL
    for (int i = 0; i < 4; i++)
        x[i] += residual[i];
}

/* This thread's share of a run's sum of squares, if it is `thread` of THREADS. */
template <bool ALIGNED, uint32_t THREADS>
DEVICE float squares_in_run(const prepare_args &a, size_t row, uint32_t run, uint32_t thread)
{
    constexpr uint32_t IN_FLIGHT = ALIGNED && THREADS > WARP ? 4 : 1;
    float sum = 0;
    uint32_t end = thread < THREADS ? (run + 1) * a.norm_width : 0;
    NO_UNROLL
    for (uint32_t at = run * a.norm_width + 4 * thread; at < end; at += IN_FLIGHT * 4 * THREADS) {
        float x[IN_FLIGHT][4];
        UNROLL
        for (uint32_t i = 0; i < IN_FLIGHT; i++)
            fetch_sum<ALIGNED>(x[i], a, row, at + i * 4 * THREADS, end);
        UNROLL
        for (uint32_t i = 0; i < 4 * IN_FLIGHT; i++)
            sum = fmaf(x[i / 4][i % 4], x[i / 4][i % 4], sum);
    }
    return sum;
}

/* Each block sums every run that it touches for itself, which costs less than another launch. */
template <bool ALIGNED> DEVICE void normalise(float (&x)[4], const prepare_args &a, row_chunk c, float *squares)
{
    uint32_t first = c.start / a.norm_width, last = (min(c.start + 4 * blockDim.x, a.width) - 1) / a.norm_width,
             runs[4];
    float gains[4];
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t column = ALIGNED ? min(c.column(), a.width - 4) : min(c.column() + i, a.width - 1);
        runs[i] = column / a.norm_width;
        if (!ALIGNED) gains[i] = fetch<float>(a.gains + column % a.norm_width);
        if (ALIGNED && i == 0) unpack(gains, fetch<float4>(a.gains + column % a.norm_width));
    }
    if (a.norm_width <= 8 * WARP) {
        for (uint32_t run = first + warp(); run <= last; run += blockDim.x / WARP) {
            float sum = sum_across<WARP>(squares_in_run<ALIGNED, WARP>(a, c.row, run, lane()));
            if (lane() == 0) squares[run - first] = sum;
        }
        __syncthreads();
    } else {
        for (uint32_t run = first; run <= last; run++) {
            float sum = sum_over_block(squares_in_run<ALIGNED, NORM_THREADS>(a, c.row, run, threadIdx.x));
            if (threadIdx.x == 0) squares[run - first] = sum;
            __syncthreads();
        }
    }
    UNROLL
    for (int i = 0; i < 4; i++)
        x[i] = gains[i] * x[i] * rsqrtf(__fdividef(squares[runs[i] - first], (float)a.norm_width) + a.epsilon);
}

/* Up to `plain`, which it leaves in x. Where several blocks do the same work, only one `stores`. */
template <bool ALIGNED>
DEVICE void prepare_plain(float (&x)[4], const prepare_args &a, row_chunk c, float4 *room, bool stores)
{
    uint32_t at = c.column();
    float gate[4];
    fetch_sum<ALIGNED>(x, a, c.row, at, a.width);
    fetch_four<ALIGNED>(gate, a.gate ? a.gate + c.row : a.in, at, a.gate ? a.width : 0);
    const float sum[4] = {x[0], x[1], x[2], x[3]};
    if (a.norm_width) normalise<ALIGNED>(x, a, c, reinterpret_cast<float *>(room));
    if (a.sum && stores) store_four<ALIGNED>(a.sum + c.row, at, a.width, sum);
    UNROLL
    for (int i = 0; i < 4; i++)
        if (a.gate) x[i] *= sigmoid(gate[i]) * (a.gate_kind == SPRIG_GATE_SILU ? gate[i] : 1);
    if (a.plain && stores) store_four<ALIGNED>(a.plain + c.row, at, a.width, x);
}

/* A lane's part of the TILE_COLUMNS values that its warp holds. */
struct quantised_four {
    uint32_t codes;
    float scale, sum_of_32, sum;
};

DEVICE quantised_four quantise_tile(const float (&x)[4], uint32_t group)
{
    float largest = max_across<8>(fmaxf(fmaxf(fabsf(x[0]), fabsf(x[1])), fmaxf(fabsf(x[2]), fabsf(x[3]))));
    for (uint32_t mask = 8; mask < group / 4; mask *= 2)
        largest = fmaxf(largest, shuffle_xor(largest, mask));
    quantised_four q = {0, largest / 127, 0, 0};
    UNROLL
    for (int i = 0; i < 4; i++) {
        int code = quantise(x[i], largest);
        q.codes |= (uint32_t)(code & 0xff) << 8 * i;
        q.sum += fmaf(x[i], 0, (float)code); /* So that a value that is not finite shows in the product. */
    }
    q.sum = q.sum_of_32 = sum_across<8>(q.sum);
    q.sum += shuffle_xor(q.sum, 8);
    q.sum += shuffle_xor(q.sum, 16);
    return q;
}

DEVICE void store_quantised(const float (&x)[4], const prepare_args &a)
{
    uint32_t tiles_across = divide_up(a.width, TILE_COLUMNS), across = first_column() / TILE_COLUMNS;
    if (across >= tiles_across) return;
    quantised_four q = quantise_tile(x, a.group);
    uint32_t token = blockIdx.y % TILE_TOKENS;
    uint8_t *tile = static_cast<uint8_t *>(a.operand) +
                    ((size_t)(blockIdx.y / TILE_TOKENS) * tiles_across + across) * OPERAND_TILE_BYTES;
    store(tile + plane_offset(token, 4 * lane()), q.codes);
    uint8_t *totals = tile + PLANE_BYTES + 8 * token;
    if (lane() % 8 == 0) store(totals + (1 + lane() / 8) * TOTALS_BYTES, make_float2(q.scale, q.sum_of_32));
    if (lane() == 0) store(totals, make_float2(q.scale, q.sum));
}

DEVICE void prefetch_upcoming(const prepare_args &a)
{
    uint32_t working = divide_up(a.width, 4 * blockDim.x), spare = gridDim.x - working;
    uint32_t block = blockIdx.y * spare + blockIdx.x - working, threads = gridDim.y * spare * blockDim.x;
    NO_UNROLL
    for (uint32_t at = 64 * (block * blockDim.x + threadIdx.x); at < a.upcoming_bytes; at += 64 * threads)
        prefetch_l2(a.upcoming + at);
}

template <bool ALIGNED> DEVICE void prepare_row(const prepare_args &a)
{
    SHARED(float4, room, [MOST_ROW_THREADS]);
    const row_chunk c = {(size_t)blockIdx.y * a.width, 4 * blockIdx.x * blockDim.x};
    if (c.start >= a.width) return prefetch_upcoming(a);
    if (blockIdx.y >= rows_now(a.rows)) return;
    float x[4];
    uint32_t signs = fetch_signs(a.signs, c.column(), a.width);
    prepare_plain<ALIGNED>(x, a, c, room, true);
    if (!a.operand) return;
    apply_signs(x, signs);
    hadamard(x, a.hadamard, room);
    if (a.group)
        store_quantised(x, a);
    else
        store_four<ALIGNED>(static_cast<float *>(a.operand) + c.row, c.column(), a.width, x);
}

KERNEL(prepare, prepare_args, MOST_ROW_THREADS, 1)
{
    prepare_row<true>(a);
}

KERNEL(prepare_unaligned, prepare_args, MOST_ROW_THREADS, 1)
{
    prepare_row<false>(a);
}
