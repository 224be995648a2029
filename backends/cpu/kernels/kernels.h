/* The arithmetic of the CPU backend, and the layouts that it works on.
 *
 * Matrices are cut into tiles of 16 rows, and a vector lane always belongs to one row. No kernel sums across lanes
 * or splits a sum, so a row's result is the same whichever loop, thread or batch computed it. */
#ifndef SPRIG_CPU_KERNELS_H
#define SPRIG_CPU_KERNELS_H

#include <sprig/ops.h>

#define TILE_ROWS 16
#define UNIT_BYTES 64    /* Four bytes of each row of a tile. */
#define STREAMS 4        /* Long runs of memory read at once. Some cores read several faster than one. */
#define STATE_COLUMNS 64 /* The delta rule's state is kept in blocks of this many columns. */

/* Adding this rounds a small float to a whole number, ties to even, which is left in the sum's low bits. */
#define ROUNDER 12582912.0F

/* A float tile is 16 values for each column in turn. An integer tile is, for each group in turn, its units and its
 * 16 scales, with perhaps 16 offsets after those. In a unit, bit field p of a row's byte j is the unit's column
 * 4p + j. A dense tile has the same groups, with their codes packed as dense.h says. */
struct sprig_weight {
    uint32_t rows, columns;
    sprig_encoding encoding;
    bool ternary; /* Two bits with no offsets, in groups of 128, and no code is 3. */
    bool dense;   /* Ternary, at a level that packs such matrices as dense.h says. */
    size_t tile_bytes;
    uint8_t *tiles;
    struct memory_block *block;
};

/* A band is STREAMS tiles, the least that a task takes. Which tiles they are is up to the kernel. */
static inline uint32_t band_count(const sprig_weight *weight)
{
    return (weight->rows + STREAMS * TILE_ROWS - 1) / (STREAMS * TILE_ROWS);
}

/* Where a group's units and scales are, given where the group starts. A group that starts in the middle of a cache
 * line has its scales first, so that no unit straddles two lines. */
static inline size_t units_at(size_t group_at)
{
    return group_at + group_at % UNIT_BYTES;
}

static inline size_t scales_at(size_t group_at, size_t code_bytes)
{
    return group_at % UNIT_BYTES ? group_at : group_at + code_bytes;
}

/* A dense group is its units, half a unit more of codes, and its scales, in whole cache lines. */
#define DENSE_UNITS 6
#define DENSE_CODE_BYTES (DENSE_UNITS * UNIT_BYTES + UNIT_BYTES / 2)

static inline size_t dense_group_bytes(uint32_t scale_type)
{
    return (DENSE_UNITS + (scale_type == SPRIG_F32 ? 2 : 1)) * UNIT_BYTES;
}

/* What a matmul needs to know about a group of quantised activations. */
typedef struct group_facts {
    float scale;
    float total;             /* scale * the sum of the codes */
    int32_t minus_sum;       /* of the codes */
    int32_t minus_first_sum; /* of the first 16 codes */
} group_facts;

/* A group of quantised activations for multiply_bytes, each as its size and what to XOR a weight's code with. */
#define SPLIT_COLUMNS 32
typedef struct split_group {
    int8_t sizes[SPLIT_COLUMNS], flips[SPLIT_COLUMNS];
    int32_t negatives; /* The sum of the negative codes' sizes. */
    float scale;
} split_group;

/* out[t][r] = weight[r] . x[t], for the rows of some bands. */
typedef struct integer_product {
    const sprig_weight *weight;
    uint32_t first_band, bands, tokens;
    bool fetches_near;   /* For a few tokens, one stream of weights is prefetched to the first-level cache. */
    bool bypasses_cache; /* If they are dense, it then goes past the last-level cache. */
    const int8_t *codes;
    const group_facts *facts;
    float *out;
} integer_product;

/* Multiplying by table takes up to this many rows at once, with this much memory to work in. */
#define TABLE_ROWS 3072
#define TABLE_SCRATCH_BYTES(tokens) ((28 << 10) + TABLE_ROWS * (tokens)*6)

/* How many tokens multiply_by_amx takes. It works in a float for each column, which every thread has. */
#define AMX_FEWEST_TOKENS 16
#define AMX_MOST_TOKENS 128

/* out[t][r] = the sum over k < depth of x[t][k] * tile[r / 16][k][r % 16], added in order of k. */
typedef struct float_product {
    const void *tiles;
    size_t tile_bytes;
    uint32_t type; /* SPRIG_F32, SPRIG_F16 or SPRIG_BF16 */
    uint32_t rows, depth, tokens;
    const float *x;
    float *out;
    size_t x_stride, out_stride;
} float_product;

/* Queries or softmax weights, as 16-bit codes and a scale for each row. */
typedef struct rounded_rows {
    int16_t *codes;
    float *scales;
    size_t stride;
} rounded_rows;

/* Attention takes this many positions at a time, and a query's scores or weights are a row of that length. */
#define SPAN_PAGES 4
#define SPAN_ROWS (SPAN_PAGES * SPRIG_PAGE_ROWS)

/* In a cache of 16-bit codes, a key's Euclidean length is under 2^KEY_BITS and each number of a value is under
 * 2^VALUE_BITS. Queries and weights are scaled so that their sums with those fit 32 bits. */
#define KEY_BITS 15
#define VALUE_BITS 13

/* A span's keys or its values, for one KV head. In each page, they are cut along the head into groups: a float scale
 * for each position, then tiles of codes. A tile has, for each two columns in turn, each of its 16 rows' two codes.
 * Keys have positions for rows, and values have them for columns. */
#define PAGE_SCALE_BYTES (SPRIG_PAGE_ROWS * sizeof(float))
typedef struct cached_span {
    const uint8_t *pages[SPAN_PAGES];
    uint32_t first_tile, end_tile;      /* The positions to read, in sixteens. Other pages are not set. */
    const uint8_t *next[SPAN_PAGES];    /* The pages to prefetch. */
    uint32_t next_count;                /* At least 1. */
    uint32_t bits, groups, group_width; /* 8 bits in groups of 32, or 16 in one group. */
    size_t group_bytes;
    bool fetches_near, bypasses_cache;
} cached_span;

/* out[q] += the sum over positions of weights[q][position] * value[position] */
typedef struct weighing {
    const float *weights;
    uint32_t queries;
    float *out;
    size_t out_stride;
    rounded_rows room; /* For the weights. */
} weighing;

/* One token of the delta rule for one head. `value` and `out` have room for whole blocks of columns. */
typedef struct delta_step {
    float query[SPRIG_MAX_DELTA_WIDTH], key[SPRIG_MAX_DELTA_WIDTH];
    float value[SPRIG_MAX_DELTA_WIDTH], out[SPRIG_MAX_DELTA_WIDTH];
    float decay, beta;
} delta_step;

/* The best `count` logits so far, in order. */
typedef struct best_logits {
    uint32_t count, found;
    int32_t *columns;
    float *logits;
} best_logits;

/* Every kernel, as X(result, name, parameters). An output may be the same array as an input. */
#define CPU_KERNELS(X)                                                                                                 \
    X(void, multiply_integers, (const integer_product *product))                                                       \
    X(void, multiply_floats, (const float_product *product))                                                           \
    /* out = a * a_factor + b * b_factor */                                                                            \
    X(void, blend, (float *out, const float *a, float a_factor, const float *b, float b_factor, size_t count))         \
    X(float, sum_of_squares, (const float *x, size_t count))                                                           \
    /* out = x * factor * gains, where `gains` may be NULL */                                                          \
    X(void, scale, (float *out, const float *x, float factor, const float *gains, size_t count))                       \
    X(void, gate, (float *out, const float *x, const float *gate, uint32_t kind, size_t count))                        \
    X(void, apply_signs, (float *out, const float *x, const int8_t *signs, size_t count))                              \
    X(void, hadamard, (float *out, const float *x, uint32_t block, size_t count))                                      \
    /* `group` is a multiple of 32, and divides `count`. */                                                            \
    X(void, quantise, (int8_t * codes, group_facts * facts, const float *x, uint32_t group, size_t count))             \
    /* Makes one of rounded_rows from `count` floats, a multiple of 16, and returns its scale. */                      \
    X(float, round_query, (int16_t * codes, const float *x, size_t count))                                             \
    /* scores[q][position] = queries[q] . key[position]. It may also write the rest of a page. */                      \
    X(void, score_keys, (const cached_span *keys, rounded_rows queries, uint32_t count, float *scores))                \
    X(void, weigh_values, (const cached_span *values, const weighing *with))                                           \
    /* Replaces a whole number of tiles of scores by e^(score - *largest), and returns their sum. */                   \
    X(float, exponentiate, (float *scores, size_t count, float *largest))                                              \
    /* out[c] = silu(the sum over taps t of rows[t][c] * weights[t * stride + c]) */                                   \
    X(void, convolve,                                                                                                  \
      (float *out, const float *const *rows, const float *weights, size_t stride, uint32_t taps, size_t count))        \
    /* Takes a head through `count` steps, at least one. The first `certain` change its state, and the others are      \
     * worked out in `spare`, which holds a block of its columns. */                                                   \
    X(void, recur, (float *state, float *spare, uint32_t width, delta_step *steps, uint32_t count, uint32_t certain))  \
    X(void, pick, (best_logits * best, const float *logits, uint32_t count))                                           \
    /* Reads `bytes` as `streams` interleaved runs, and returns something that depends on all of them. */              \
    X(int32_t, stream, (const uint8_t *data, size_t bytes, uint32_t streams, size_t ahead))

#define KERNEL_FIELD(result, name, parameters) result(*name) parameters; /* NOLINT(*-parentheses) */

typedef struct cpu_kernels {
    const char *level;
    bool one_stream;          /* A narrow pass reads its bands in the order of their addresses. */
    uint32_t read_ahead_rows; /* The most in a pass for which idle threads fetch weights. */
    CPU_KERNELS(KERNEL_FIELD)
    /* multiply_integers for a ternary matrix, with the same bits, or NULL at a level where it would be no faster. */
    void (*multiply_by_table)(const integer_product *product, void *scratch);
    uint32_t table_tokens;      /* The most that it takes. */
    uint32_t fewest_table_rows; /* In a task, to repay building the tables. */
    /* The same on a matrix unit, or NULL. */
    void (*multiply_by_amx)(const integer_product *product, void *scratch);
    /* The same for 8-bit weights in groups of 32 without offsets, and what prepares its activations; or NULL. */
    void (*multiply_bytes)(const integer_product *product, const split_group *activations);
    void (*split_signs)(split_group *split, const int8_t *codes, const group_facts *facts, size_t count);
    /* Between a ternary group's 2-bit units and its dense codes, or NULL at a level that has no dense matrices. */
    void (*pack_dense)(uint8_t *group, const uint8_t *units);
    void (*unpack_dense)(uint8_t *units, const uint8_t *group);
} cpu_kernels;

#endif
