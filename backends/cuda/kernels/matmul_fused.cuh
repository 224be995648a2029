/* For a pass of one row: a prepare, the ternary matmul of its operand, and perhaps a thin matmul of its plain form,
 * with the bits of the three launches that it replaces. Each SM has one block, which prepares the whole row for itself
 * while its first weights are on their way. Blocks never wait for each other. */
#pragma once

#include "matmul_integer.cuh"
#include "prepare.cuh"

/* Its operand tiles hold one token, which every column of the mma reads: codes, and then the scale and their sum. */
struct lone_ternary_tile : ternary_tile {
    enum { OPERAND_STEP = TILE_COLUMNS + 16 };

    __device__ __forceinline__ void multiply(tile_sums (&y)[1], const matrix &, const uint8_t *, const uint8_t *x) const
    {
        float2 totals = load<float2>(x + TILE_COLUMNS);
        multiply_by(y[0], x + 16 * member(), TILE_COLUMNS / 2, make_float4(totals.x, totals.y, totals.x, totals.y));
    }
};

/* The tiles of ternary rows and the single thin rows are jobs, which are dealt to the blocks in turn. */
struct fused_job {
    const product &is;
    uint32_t index;

    __device__ __forceinline__ bool is_thin() const
    {
        return is.weights.type != SPRIG_INT2;
    }
};

DEVICE fused_job find_job(const fused_args &a, uint32_t turn)
{
    uint32_t job = blockIdx.x + turn * gridDim.x, index = 0;
    UNROLL
    for (uint32_t i = 1; i < 2 * SPRIG_MAX_PRODUCTS; i++)
        if (i < a.count && job >= a.products[i].first_block) index = i;
    return {a.products[index], job - a.products[index].first_block};
}

DEVICE void prefetch_first_slice(const fused_args &a, fused_job job)
{
    if (job.is_thin()) return;
    tile_run run = find_slice<lone_ternary_tile>(job.is.weights, job.index, warp() % SLICES);
    NO_UNROLL
    for (uint32_t at = 64 * lane(); at < min(run.count * TERNARY_TILE_BYTES, a.prefetch_bytes); at += 64 * WARP)
        prefetch_l2(run.weights + at);
}

DEVICE void prepare_whole_row(float *plain, uint8_t *operand, const prepare_args &a, float4 *room)
{
    NO_UNROLL
    for (row_chunk c = {0, 0}; c.start < a.width; c.start += 4 * blockDim.x) {
        float x[4];
        uint32_t at = c.column(), signs = fetch_signs(a.signs, at, a.width);
        prepare_plain<true>(x, a, c, room, blockIdx.x == 0);
        store_four<true>(plain, at, a.width, x);
        apply_signs(x, signs);
        hadamard(x, a.hadamard, room);
        if (at < a.width) {
            quantised_four q = quantise_tile(x, TILE_COLUMNS);
            uint8_t *tile = operand + at / TILE_COLUMNS * lone_ternary_tile::OPERAND_STEP;
            store(tile + lane() / 16 * 64 + plane_offset(0, 4 * lane() % 64), q.codes);
            if (lane() == 0) store(tile + TILE_COLUMNS, make_float2(q.scale, q.sum));
        }
        __syncthreads();
    }
}

/* In the order of `multiply_thin`. */
DEVICE float multiply_thin_slice(const matrix &m, uint32_t row, const float *plain)
{
    constexpr uint32_t IN_FLIGHT = 4, STRIDE = 4 * SLICE_THREADS;
    float y = 0;
    NO_UNROLL
    for (uint32_t at = 4 * (threadIdx.x % SLICE_THREADS); at < m.columns; at += IN_FLIGHT * STRIDE) {
        float w[IN_FLIGHT][4] = {}, x[IN_FLIGHT][4] = {};
        UNROLL
        for (uint32_t i = 0; i < IN_FLIGHT; i++) {
            if (at + i * STRIDE >= m.columns) continue;
            fetch_floats(w[i], m.type, float_weight(m, row, at + i * STRIDE));
            unpack(x[i], load<float4>(plain + at + i * STRIDE));
        }
        UNROLL
        for (uint32_t i = 0; i < 4 * IN_FLIGHT; i++)
            y = fmaf(w[i / 4][i % 4], x[i / 4][i % 4], y);
    }
    return sum_across<WARP>(y);
}

/* A warp's slice of a job. Returns the sum for row quad + 8 * member. */
DEVICE float multiply_job(fused_job job, const float *plain, const uint8_t *operand)
{
    const matrix &m = job.is.weights;
    if (job.is_thin()) return multiply_thin_slice(m, job.index, plain);
    tile_sums y[1] = {};
    multiply_run<lone_ternary_tile>(y, m, find_slice<lone_ternary_tile>(m, job.index, warp() % SLICES), operand);
    return member() == 0 ? y[0][0][0] : member() == 1 ? y[0][0][2] : member() == 2 ? y[0][1][0] : y[0][1][2];
}

DEVICE void store_job(fused_job job, const float *slices)
{
    float total = 0;
    UNROLL
    for (int slice = 0; slice < SLICES; slice++)
        total += slices[slice * TILE_ROWS + lane()];
    uint32_t row = job.is_thin() ? job.index : job.index * TILE_ROWS + lane();
    if (job.is_thin() ? lane() == 0 : row < job.is.weights.rows) job.is.out[row] = total;
}

KERNEL(matmul_fused, fused_args, FUSED_THREADS, 1)
{
    constexpr uint32_t JOB_FLOATS = SLICES * TILE_ROWS, BATCH = 4 * FUSED_THREADS / JOB_FLOATS;
    SHARED(float4, room, [FUSED_THREADS]); /* For preparing, and then for the slices of a batch of jobs. */
    SHARED(float, plain, [MOST_FUSED_COLUMNS]);
    SHARED(uint8_t, operand, [MOST_FUSED_COLUMNS / TILE_COLUMNS * lone_ternary_tile::OPERAND_STEP]);
    if (!rows_now(a.prepare.rows)) return;
    uint32_t turns = divide_up(a.jobs - blockIdx.x, gridDim.x), team = warp() / SLICES;
    if (team < turns) prefetch_first_slice(a, find_job(a, team));
    prepare_whole_row(plain, operand, a.prepare, room);

    float *slices = reinterpret_cast<float *>(room);
    NO_UNROLL
    for (uint32_t first = 0; first < turns; first += BATCH) {
        uint32_t count = min(turns - first, BATCH);
        if (first) __syncthreads();
        NO_UNROLL
        for (uint32_t i = team; i < count; i += blockDim.x / SLICE_THREADS)
            slices[i * JOB_FLOATS + warp() % SLICES * TILE_ROWS + quad() + 8 * member()] =
                multiply_job(find_job(a, first + i), plain, operand);
        __syncthreads();
        NO_UNROLL
        for (uint32_t i = warp(); i < count; i += blockDim.x / WARP)
            store_job(find_job(a, first + i), slices + i * JOB_FLOATS);
    }
}
