/* The ops that a forward pass is made of. Each comment is a contract, which the core's plain C reference obeys.
 *
 * Every result for a row depends, bit for bit, on that row and the earlier rows of its sequence alone: never on how
 * many rows, segments or threads share the pass. Between backends, float sums may differ by their order. */
#ifndef SPRIG_OPS_H
#define SPRIG_OPS_H

#include <sprig/tensor.h>

#define SPRIG_PAGE_ROWS 64      /* Positions in a page of the KV cache. */
#define SPRIG_MAX_TENTATIVE 15  /* Tentative rows in a segment. */
#define SPRIG_MAX_PRODUCTS 4    /* Matrices in a matmul. */
#define SPRIG_MAX_PICKS 64      /* Logits that a pick returns for a row. */
#define SPRIG_MAX_HADAMARD 4096 /* Values in a Hadamard block. */
#define SPRIG_MAX_HEAD_WIDTH 512
#define SPRIG_MAX_DELTA_WIDTH 256
#define SPRIG_MAX_CONV_TAPS 8

/* Each backend defines these three for itself. */
typedef struct sprig_weight sprig_weight; /* A matrix in the backend's own tiles. */
typedef struct sprig_buffer sprig_buffer; /* Plain bytes on the device. */
typedef struct sprig_cache sprig_cache;   /* KV pages and recurrent state. */

/* An index into a program's values. Value 0 is never used, so that 0 means none. */
typedef uint32_t sprig_value_id;

typedef enum sprig_value_kind {
    SPRIG_VALUE_FLOAT,
    SPRIG_VALUE_INTEGER, /* int32 */
    /* For each `group` values x: scale = max|x| / 127, and int8 codes nearest to x * (127 / max|x|), ties to even,
     * or all zero if max|x| < 1e-30. The layout is the backend's. Only prepare writes one and only matmul reads it. */
    SPRIG_VALUE_QUANTISED,
} sprig_value_kind;

/* `width` numbers for each row of the pass. It is written by one op, or else it is an input in a buffer. */
typedef struct sprig_value {
    uint32_t size;
    uint32_t kind; /* sprig_value_kind */
    uint32_t width;
    uint32_t group;    /* 32, 64 or 128 if quantised. */
    bool outputs_only; /* It has a row for each output row of the pass, not for every row. */
    /* If set, the value lives there from byte 0, row after row, where the host and other programs can reach it. */
    sprig_buffer *buffer;
    /* Otherwise, values with the same number may share memory: they are never live, or used by one op, together. */
    uint32_t storage;
    const char *name;
} sprig_value;

/* The signed Hadamard transform of sprig_rotation. `block` is 0 for none, and `signs` is NULL for all +1. */
typedef struct sprig_hadamard {
    uint32_t block;
    const int8_t *signs;
} sprig_hadamard;

/* out = row `tokens` of the table, with the id clamped to the table's rows; then out = signs * Hb(out). */
typedef struct sprig_embed_op {
    sprig_value_id tokens, out;
    const sprig_weight *table;
    sprig_hadamard rotation;
} sprig_embed_op;

typedef enum sprig_gate_kind { SPRIG_GATE_SILU, SPRIG_GATE_SIGMOID } sprig_gate_kind;

/* Everything between one matmul and the next. Each step is skipped if its field is zero:
 *     x = in + residual                                            stored in `sum`
 *     x = gains * x / sqrt(mean(x^2) + epsilon)                    over each run of `norm_width` values
 *     x = x * silu(gate), or x * sigmoid(gate)                     stored in `plain`
 *     x = Hb(signs * x)                                            stored in `operand`, float or quantised */
typedef struct sprig_prepare_op {
    sprig_value_id in, residual, gate;
    sprig_value_id sum, plain, operand;
    const float *gains; /* norm_width values. */
    uint32_t norm_width;
    float epsilon;
    uint32_t gate_kind; /* sprig_gate_kind */
    sprig_hadamard rotation;
} sprig_prepare_op;

/* out[i] = weights[i] . in, for i < count. The matrices may differ in encoding but share a sprig_activation_group:
 * `in` is quantised in that group, or is float if it is 0. Within a group, integer products are summed exactly. A
 * backend may round float activations to BF16 where the weights have 16 bits. */
typedef struct sprig_matmul_op {
    sprig_value_id in;
    uint32_t count;
    const sprig_weight *weights[SPRIG_MAX_PRODUCTS];
    sprig_value_id out[SPRIG_MAX_PRODUCTS];
} sprig_matmul_op;

/* The gated delta rule, with the sizes of the cache's delta layer `layer`. Row by row, each channel of `qkv` is
 * convolved over the last `taps` rows (zero before position 0) and passed through SiLU. Each q and k head is divided
 * by sqrt(sum of squares + epsilon). Then for value head h, with D values a head and S a D x D state from zero:
 *     S = exp(decay[h] * softplus(alpha[h] + bias[h])) * S
 *     S = S + k (sigmoid(beta[h]) * (v - S^T k))^T
 *     out = S^T q / sqrt(D)
 * Head h uses key head h / (value_heads / key_heads), or h % key_heads if `tiled`. See sprig_segment for how
 * tentative rows are rolled back. */
typedef struct sprig_delta_op {
    sprig_value_id qkv, alpha, beta, out;
    uint32_t layer;
    const float *conv; /* channels x taps; the last tap meets the current row. */
    const float *decay, *bias;
    float epsilon;
    bool tiled;
} sprig_delta_op;

typedef enum sprig_attention_mode {
    SPRIG_ATTEND_CAUSAL, /* A row sees up to its own position. */
    SPRIG_ATTEND_BLOCK,  /* A row sees up to the last position of its segment. */
    SPRIG_ATTEND_NONE,   /* Only appends to the cache: `query` and `out` are 0. */
} sprig_attention_mode;

/* Attention with the sizes of the cache's attention layer `layer`. Each query and key head is RMS-normalised if it
 * has gains. For i < rotary_width / 2, its values i and i + rotary_width / 2 turn by the float product
 * position * frequencies[i]. Keys and values are rounded to the cache's type and stored before any use. Query head h
 * reads KV head h / (heads / kv_heads):
 *     out = sum over visible s of softmax(q . k[s] / sqrt(head_width)) * v[s]
 * A row at position p sees nothing before the segment's `first_visible`, nor, given a window, before
 * p + 1 - window. What it does not see never affects it, whatever bytes are there. A backend may take both products
 * in 16-bit floats or integers. */
typedef struct sprig_attention_op {
    sprig_value_id query, key, value, out;
    uint32_t layer, heads;
    uint32_t mode; /* sprig_attention_mode */
    uint32_t window;
    uint32_t rotary_width;
    float epsilon;
    const float *query_gains, *key_gains; /* head_width values each, or NULL. */
    const float *frequencies;
} sprig_attention_op;

/* out = the values of `first`, then those of `second`. */
typedef struct sprig_join_op {
    sprig_value_id first, second, out;
} sprig_join_op;

/* out = the output rows of `in`, in order. The one op that leads from every row to `outputs_only`. */
typedef struct sprig_gather_op {
    sprig_value_id in, out;
} sprig_gather_op;

/* The largest of the first `columns` values of `in`, as many as `ids` is wide: the best first, and the lower column
 * first on a tie. NaN counts as -infinity, and is returned as that. `ids` gets each column, or id_map[column]. */
typedef struct sprig_pick_op {
    sprig_value_id in, ids, logits;
    uint32_t columns;           /* At least the width of `ids`. */
    const sprig_buffer *id_map; /* int32 for each column, or NULL. */
} sprig_pick_op;

typedef enum sprig_op_kind {
    SPRIG_OP_EMBED,
    SPRIG_OP_PREPARE,
    SPRIG_OP_MATMUL,
    SPRIG_OP_DELTA,
    SPRIG_OP_ATTENTION,
    SPRIG_OP_JOIN,
    SPRIG_OP_GATHER,
    SPRIG_OP_PICK,
} sprig_op_kind;

/* Values are floats unless said otherwise. An op with no rows to work on is skipped.
 * The structs above never change. A new kind joins the union, and a new field for an old kind goes after it. */
typedef struct sprig_op {
    uint32_t size;
    uint32_t kind; /* sprig_op_kind */
    const char *name;
    union {
        sprig_embed_op embed;
        sprig_prepare_op prepare;
        sprig_matmul_op matmul;
        sprig_delta_op delta;
        sprig_attention_op attention;
        sprig_join_op join;
        sprig_gather_op gather;
        sprig_pick_op pick;
        uint64_t room[16]; /* So that a new kind moves no later field. */
    };
} sprig_op;

#endif
