/* What the host and the kernels agree on: layouts in device memory, block shapes, and each kernel's one argument.
 * Every pointer here is a device address. */
#ifndef CUDA_ARGS_H
#define CUDA_ARGS_H

#include <sprig/ops.h>

#ifdef __CUDACC__
#define BOTH_SIDES static inline __host__ __device__
#else
#define BOTH_SIDES static inline
#endif

/* clang-format off */
#define KERNELS(X) \
    X(embed) X(prepare) X(prepare_unaligned) X(join) X(gather) X(pick) X(read_through) \
    X(matmul_ternary) X(matmul_ternary_wide) X(matmul_integer) X(matmul_integer_wide) \
    X(matmul_float) X(matmul_float_wide) X(matmul_thin) X(matmul_thin_wide) X(matmul_fused) \
    X(delta_128) X(delta_256) X(append) \
    X(attend_bf16) X(attend_bf16_wide) X(attend_bf16_512) X(attend_int8) X(attend_int8_wide) X(attend_int8_512)
/* clang-format on */

enum {
    WARP = 32,

    /* An integer tile is TILE_ROWS x TILE_COLUMNS. Its codes come first, in planes of PLANE_BYTES. The fields of a
     * byte belong to rows 8 apart, so one AND makes an mma operand. Then, for each group, come the rows' scales and
     * perhaps their offsets. A float tile is TILE_ROWS x FLOAT_COLUMNS, row after row. */
    TILE_ROWS = 32,
    TILE_COLUMNS = 128,
    FLOAT_COLUMNS = 32,
    PLANE_BYTES = 1024,
    TERNARY_TILE_BYTES = PLANE_BYTES + 2 * TILE_ROWS,

    /* An operand tile is a plane of int8 for TILE_TOKENS rows of the pass. Each token's scale and sum of codes follow,
     * for the whole tile and then for each 32 columns. */
    TILE_TOKENS = 8,
    TOTALS_BYTES = 8 * TILE_TOKENS,
    OPERAND_TILE_BYTES = PLANE_BYTES + 5 * TOTALS_BYTES,

    SLICES = 4, /* Every matmul sums this many runs of columns apart, and then adds them in order. */
    SLICE_THREADS = SLICES * WARP,
    WIDE_TOKENS = 64,
    FLOAT_WIDE_TOKENS = 32,
    THIN_WIDE_ROWS = 8,
    FUSED_THREADS = 512,
    MOST_FUSED_COLUMNS = 3 * 4 * FUSED_THREADS, /* A block would take longer over a wider row than a launch does. */

    LEAST_ROW_CHUNK = 512, /* Values that a block of `embed` or `prepare` takes, four to a thread. */
    COPY_THREADS = 256,

    DELTA_THREADS = 128,
    DELTA_COLUMNS = 32, /* Of one head's state, in a block. */
    TAP_RUN = 4,        /* Convolutions get leading zeros up to a multiple of this. */

    ATTEND_THREADS = 128,
    KV_TILE_ROWS = 32,
    QUERY_TILE = 16, /* Pairs of a row and a head. */

    PICK_THREADS = 256,
    PICK_CHUNK = 16 * PICK_THREADS,
    PICK_BLOCKS = PICK_CHUNK / SPRIG_MAX_PICKS,
};

BOTH_SIDES uint32_t divide_up(uint32_t count, uint32_t unit)
{
    return (count + unit - 1) / unit;
}

/* Where a plane keeps a column of one of its 8 rows: lane 4 * row + t finds its fragments in two 16-byte loads. */
BOTH_SIDES uint32_t plane_offset(uint32_t row, uint32_t column)
{
    return column / 64 * 512 + 64 * row + column % 16 / 4 * 16 + column / 16 % 4 * 4 + column % 4;
}

/* Rows 8 apart are neighbours, since one lane needs all four. */
BOTH_SIDES uint32_t scale_index(uint32_t row)
{
    return row % 8 * 4 + row / 8;
}

/* A graph serves passes of several sizes. If `actual` is NULL, this one has exactly `most` rows. */
typedef struct row_count {
    const uint32_t *actual;
    uint32_t most;
} row_count;

/* A sprig_segment and its place in the pass. Those that a pass does not use have no rows. */
typedef struct pass_segment {
    uint32_t rows, first_row, outputs, first_output;
    uint32_t position, first_visible, first_page;
    uint32_t slot, tentative, keep, log;
} pass_segment;

typedef struct pass_table {
    const pass_segment *segments;
    const uint32_t *pages;
    uint32_t most_segments;
} pass_table;

typedef struct matrix {
    uint8_t *tiles; /* All those of the first TILE_ROWS rows, then those of the next. Padding is zero. */
    uint32_t rows, columns, tiles_across, tile_bytes;
    uint32_t type, scale_type, has_offset, group;
} matrix;

typedef struct embed_args {
    row_count rows;
    const int32_t *tokens;
    float *out;
    matrix table;
    const int8_t *signs; /* Padded to a multiple of 4, as in prepare. */
    uint32_t hadamard;
} embed_args;

typedef struct prepare_args {
    row_count rows;
    const float *in, *residual, *gate, *gains;
    const int8_t *signs;
    float *sum, *plain;
    void *operand;
    uint32_t width, norm_width, gate_kind, hadamard, group;
    float epsilon;
    /* Memory would idle through a narrow pass's prepare, so spare blocks send for the next matmul's first bytes. */
    const uint8_t *upcoming;
    uint32_t upcoming_bytes;
} prepare_args;

typedef struct join_args {
    row_count rows;
    const float *first, *second;
    float *out;
    uint32_t first_width, second_width;
} join_args;

typedef struct gather_args {
    pass_table pass;
    const float *in;
    float *out;
    uint32_t width;
} gather_args;

typedef struct product {
    matrix weights;
    float *out;
    uint32_t first_block;
} product;

/* Block b works on token block b % token_blocks of row block b / token_blocks, counted through the products. */
typedef struct matmul_args {
    row_count rows;
    const void *in;
    uint32_t count, token_blocks;
    product products[SPRIG_MAX_PRODUCTS];
} matmul_args;

/* Ternary products, and then thin ones. Their `first_block` counts jobs. */
typedef struct fused_args {
    prepare_args prepare;
    uint32_t count, jobs;
    uint32_t prefetch_bytes; /* For each warp. */
    product products[2 * SPRIG_MAX_PRODUCTS];
} fused_args;

/* A slot's layer is its state, in the order of the kernel's registers, and then two logs. A log's rows hold qkv, alpha
 * and beta as they came in: taps - 1 rows of history, and then the tentative ones. */
typedef struct delta_args {
    pass_table pass;
    const float *qkv, *alpha, *beta;
    const float *conv; /* taps x channels */
    const float *decay, *bias;
    float *out, *layer; /* The layer in slot 0. */
    uint64_t slot_floats, state_floats, log_floats;
    uint32_t key_heads, value_heads, width, taps, tiled;
    float epsilon;
} delta_args;

/* A KV tile is KV_TILE_ROWS positions of one head: a half for keys, then one for values. In an int8 cache, each half
 * ends with a float scale for every group of 32 values and position. A new cache is zero, and values are stored
 * finite, so a weight of zero is enough to hide one. */
typedef struct attention_args {
    pass_table pass;
    const float *query, *key, *value, *query_gains, *key_gains, *frequencies;
    float *out;
    uint8_t *layer;     /* The layer in page 0. */
    uint16_t *queries;  /* Placed and rounded to BF16, each head padded to whole groups. */
    float *partials;    /* What each split found, if the splits are blocks. */
    uint32_t *arrivals; /* Zero between launches. */
    uint64_t page_bytes;
    uint32_t half_bytes, is_int8;
    uint32_t heads, kv_heads, width, groups, rotary_width, window, sees_segment;
    uint32_t splits; /* Tile t belongs to split t % splits. Splits are summed apart and merged in order. */
    float epsilon, score_scale;
} attention_args;

/* A query's sums, then its largest score and its total weight, padded for 16-byte loads. */
BOTH_SIDES uint32_t partial_floats(uint32_t groups)
{
    return 32 * groups + 4;
}

typedef struct pick_args {
    row_count rows;
    const float *in;
    const int32_t *id_map;
    int32_t *ids;
    float *logits;
    uint64_t *finalists; /* count x blocks for each row. */
    uint32_t *arrivals;
    uint32_t width, columns, count;
} pick_args;

typedef struct read_args {
    const uint8_t *from;
    uint32_t *sink;
    uint32_t block_bytes;
} read_args;

#endif
