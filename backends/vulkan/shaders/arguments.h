/* What the host and the shaders agree on. This file is both C and GLSL; a uint64_t is a device address.
 * Each *_arguments struct is pushed as constants, after the origin of the dispatch, and has at most 120 bytes. */
#ifndef SPRIG_VULKAN_ARGUMENTS_H
#define SPRIG_VULKAN_ARGUMENTS_H

#ifndef STRUCT
#define STRUCT struct /* GLSL names a struct without the keyword. */
#endif

#define TILE_ROWS 32    /* Weight rows that are stored together; see weights.glsl. */
#define WIDE_TILES 4    /* Tiles for one workgroup of matmul.comp... */
#define WIDE_TOKENS 64  /* ...and rows of the pass. */
#define NARROW_TOKENS 8 /* The most rows of the pass for one workgroup of matvec.comp. */
#define FLOAT_BLOCK 32  /* Columns that make one term of a product; see products.glsl. */
#define INTEGER_BLOCK 128
#define MATMUL_PRODUCTS 4 /* Matrices in one dispatch. */
#define PADDING 32        /* Weight rows and heads are stored with zeros up to a multiple of this many values. */
#define PAGE_ROWS 64
#define LOG_ROWS 15
#define ATTENTION_SPLITS 32 /* Page p of a sequence is summed by split p % ATTENTION_SPLITS. */
#define ATTENTION_HEADS 4   /* Query heads for one workgroup. */
#define PICK_COLUMNS 2048   /* Candidates for one workgroup. */
#define COPY_COLUMNS 256
#define STREAM_BYTES 65536 /* For one workgroup of stream.comp. */

struct pass_segment {
    uint64_t slot, pages; /* `pages` is an array of addresses. */
    uint32_t first_row, position, rows, tentative, keep, written_log, first_visible, unused;
};

struct embed_arguments {
    uint64_t tokens, tiles, signs, result;
    uint32_t columns, tile_bytes;
    uint32_t table_rows, first_row, rows; /* `tiles` holds a slice of the table; other tokens are left alone. */
};

/* A quantised row is its int8 codes, then for each group two floats: the scale and the sum of the codes. */
struct prepare_arguments {
    uint64_t source, residual, gate, gains, signs, sum, plain, operand;
    uint32_t width, gate_is_silu, operand_bytes;
    float epsilon;
};

struct matmul_product {
    uint64_t tiles, result;
    uint32_t rows, result_bytes;
};

struct matmul_arguments {
    uint64_t source;
    STRUCT matmul_product products[MATMUL_PRODUCTS];
    uint32_t source_bytes, columns, tile_bytes, tokens;
};

/* A mixed row is the padded q, k and v heads, then each value head's decay and beta. A row of a log is twice as long:
 * the mixed row, then the convolution's input. The offsets are a layer's, within a slot. */
struct delta_arguments {
    uint64_t segments, row_segments, qkv, alpha, beta, conv, decay, bias, mixed, result;
    uint32_t state_offset, history_offset, log_offset, mixed_bytes, key_heads, value_heads, width, tiled;
    float epsilon;
};

/* Where a layer lies in a page. Each KV head has `half_bytes` of keys, then as many of values; see kv.glsl. */
struct kv_layer {
    uint32_t offset, half_bytes, heads, kv_heads;
};

struct append_arguments {
    uint64_t segments, row_segments, query, key, value, query_gains, key_gains, frequencies, queries;
    STRUCT kv_layer layer;
    uint32_t width, rotary_width;
    float epsilon, query_scale;
};

/* A bundle is a few rows of one segment, and `bundles` lists the first row of each. A partial is a padded head of
 * weighted values, then the largest score and the sum of the weights, in four floats. */
struct attend_arguments {
    uint64_t segments, row_segments, bundles, queries, partials, result;
    STRUCT kv_layer layer;
    uint32_t width, bundle_rows, splits, window, both_ways;
};

struct copy_arguments {
    uint64_t source, source_rows, result; /* Without `source_rows`, each row comes from the same row. */
    uint32_t width, result_width;
};

/* Each round narrows the `count` candidates of a row: `logits` in the first, and `candidates` after it. The last
 * round has no `survivors`, and writes `ids` and `best`. */
struct pick_arguments {
    uint64_t logits, candidates, survivors, id_map, ids, best;
    uint32_t width, count, run, picks, candidate_bytes;
};

struct stream_arguments {
    uint64_t source;
};

#endif
