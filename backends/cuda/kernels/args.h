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
    X(delta_mix_128) X(delta_mix_256) X(delta_128) X(delta_256) X(append) \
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

    /* Outside the tensor cores, a warp holds a chunk of a row: four values of each of its tiles in every lane. */
    CHUNK_TILES = 4,
    CHUNK_COLUMNS = CHUNK_TILES * TILE_COLUMNS,
    MOST_WARPS = 16,
    MOST_THREADS_IN_BLOCK = MOST_WARPS * WARP,

    /* Every matmul sums runs of columns apart, and then adds them in order. A run is a chunk of a ternary or a thin
     * matrix, a tile of another integer one, and a quarter of a float one. */
    LEAST_MATMUL_WARPS = 4,
    FLOAT_RUNS = LEAST_MATMUL_WARPS,
    WIDE_TOKENS = 64,
    FLOAT_WIDE_TOKENS = 32,
    THIN_WIDE_ROWS = 4,
    FUSED_ROUNDS = 2, /* Of a chunk for each warp. A block would take longer over more than a launch does. */
    MOST_FUSED_CHUNKS = FUSED_ROUNDS * MOST_WARPS,
    FUSED_SUMS = 4 * MOST_FUSED_CHUNKS, /* Pairs of a run and a token whose sums shared memory holds. */
    MOST_FUSED_THIN_ROWS = 8,           /* For each block. */

    COPY_THREADS = 256,
    MOST_SPANS = 8,

    DELTA_THREADS = 128,
    DELTA_COLUMNS = 32,                    /* Of one head's state, in a block. */
    LOG_BLOCK_COLUMNS = 4 * DELTA_THREADS, /* Of a log, in one of the further blocks that only write it. */
    TAP_RUN = 4,                           /* Convolutions get leading zeros up to a multiple of this. */

    ATTEND_THREADS = 128,
    KV_TILE_ROWS = 32,
    MOST_SPLITS = 32,
    QUERY_TILE = 16, /* Pairs of a row and a head. */

    PICK_THREADS = 256,
    PICK_CHUNK = 16 * PICK_THREADS,
    PICK_BLOCKS = PICK_CHUNK / SPRIG_MAX_PICKS,
};

BOTH_SIDES uint32_t divide_up(uint32_t count, uint32_t unit)
{
    return (count + unit - 1) / unit;
}

/* Division takes a card some twenty instructions. This takes two, while the dividend times `value` is under 2^31. */
typedef struct divisor {
    uint32_t value, reciprocal;
} divisor;

BOTH_SIDES divisor divisor_of(uint32_t value)
{
    divisor d = {value, 0x80000000U / value + 1};
    return d;
}

BOTH_SIDES uint32_t quotient(uint32_t dividend, divisor d)
{
    return (uint32_t)((uint64_t)(2 * dividend) * d.reciprocal >> 32);
}

BOTH_SIDES uint32_t rest_of(uint32_t dividend, divisor d)
{
    return dividend - quotient(dividend, d) * d.value;
}

/* An operand's rows are padded with zeros to whole chunks. */
BOTH_SIDES uint32_t operand_tiles_across(uint32_t width)
{
    return divide_up(width, CHUNK_COLUMNS) * CHUNK_TILES;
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

/* What a later launch will read first, which this one sends for while memory would idle. */
typedef struct upcoming_reads {
    uint32_t count;
    struct {
        const void *from;
        uint32_t bytes;
    } spans[MOST_SPANS];
} upcoming_reads;

typedef struct embed_args {
    row_count rows;
    const int32_t *tokens;
    float *out;
    matrix table;
    const int8_t *signs; /* Padded to a multiple of 4, as in prepare. */
    uint32_t hadamard;
} embed_args;

/* The two common norms need no second look at their inputs. */
typedef enum norm_kind { NORM_NONE, NORM_OF_TILES, NORM_OF_ROW, NORM_OF_ANY_RUN } norm_kind;

typedef struct prepare_args {
    row_count rows;
    const float *in, *residual, *gate, *gains;
    const int8_t *signs;
    float *sum, *plain;
    void *operand;
    uint32_t width, norm_kind, norm_width, gate_kind, hadamard, group;
    float epsilon, norm_share; /* The second is 1 / norm_width. */
    upcoming_reads upcoming;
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

/* Here `first_block` counts the ternary products' tiles of rows, and the thin products' rows. */
typedef struct fused_args {
    prepare_args prepare;
    uint32_t count, row_tiles, thin_count, thin_rows;
    divisor chunks, most_tokens, blocks;
    uint32_t round_chunks;     /* How many warps prepare at once: those of whole rows if they fit, as norms need. */
    uint32_t batch;            /* The tiles of rows whose sums shared memory holds. */
    uint32_t prefetches_first; /* Only if its own weights cannot push the next ones out of L2 again. */
    product products[SPRIG_MAX_PRODUCTS], thin[SPRIG_MAX_PRODUCTS];
} fused_args;

/* A slot's layer is its state, in the order of the kernel's registers, and then two logs. A log's rows hold qkv, alpha
 * and beta as they came in: taps - 1 rows of history, and then the tentative ones. */
typedef struct delta_args {
    pass_table pass;
    const float *qkv, *alpha, *beta;
    const float *conv; /* taps x channels */
    const float *decay, *bias;
    float *out, *layer; /* The layer in slot 0. */
    float *mixed;       /* In a wide pass, what delta_mix made of each row. */
    uint64_t slot_floats, state_floats, log_floats;
    uint32_t key_heads, value_heads, width, taps, tiled;
    float epsilon;
} delta_args;

/* A mixed row holds every head of q, k and v, padded to the kernel's width, and then each value head's two gates. */
BOTH_SIDES uint32_t mixed_floats(uint32_t key_heads, uint32_t value_heads, uint32_t padded_width)
{
    return (2 * key_heads + value_heads) * padded_width + 4 * value_heads;
}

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
