/* The cases: every op and encoding, at awkward sizes and at the published models' own. */
#include "check/trial.h"

#include <math.h>

/* Float arithmetic in another order, with room for a GPU's fast exponentials. */
#define FLOATS 1e-4
/* The same, compounded along a sequence. */
#define RECURRENT 5e-4
/* A last-bit difference can round an activation to the next int8 code. */
#define QUANTISED 4e-3
/* Tensor cores take activations, queries and softmax weights in BF16, which has 8 bits. */
#define HALVES 1e-2

static void plain_row(float *row, uint32_t width, uint64_t seed)
{
    for (uint32_t i = 0; i < width; i++)
        row[i] = 2 * random_signed(seed + i);
}

/* Runs of different sizes, some all zero and some all at the limit, which would overflow a careless sum. */
static void uneven_row(float *row, uint32_t width, uint64_t seed)
{
    for (uint32_t i = 0; i < width; i++) {
        uint64_t kind = i < 128 ? 2 : mix64(seed ^ i / 128) % 6;
        row[i] = kind == 0 ? 0 : kind == 1 ? 1.5F : random_signed(seed + i) * (1 + (float)(i / 32 % 3));
    }
}

/* A few gates are far enough out to overflow a naive exponential. */
static void gate_row(float *row, uint32_t width, uint64_t seed)
{
    for (uint32_t i = 0; i < width; i++)
        row[i] = random_signed(seed + i) * ((seed + i) % 29 ? 3.0F : 120.0F);
}

/* Ids up to 79, and some that need clamping. */
static void token_row(float *row, uint32_t width, uint64_t seed)
{
    int32_t token = seed % 7 ? (int32_t)(seed % 80) : (int32_t)(seed >> 33) - (1 << 30);
    memcpy(row, &token, width * sizeof token);
}

/* Many ties, and some values that are not finite. */
static void logit_row(float *row, uint32_t width, uint64_t seed)
{
    for (uint32_t i = 0; i < width; i++) {
        uint64_t r = mix64(seed + i) % 1000;
        row[i] = r < 5 ? NAN : r < 10 || (seed % 5 == 0 && i > 2) ? -INFINITY : (float)r / 16 - 50.03125F;
    }
}

static sprig_value_id floats(trial *t, uint32_t width, fill_fn fill)
{
    return trial_input(t, SPRIG_VALUE_FLOAT, width, fill);
}

static sprig_hadamard rotation(trial *t, const check_case *c)
{
    int8_t *signs = c->block && !c->variant ? trial_allocate(t, c->width) : NULL;
    for (uint32_t i = 0; signs && i < c->width; i++)
        signs[i] = mix64(i) & 1 ? 1 : -1;
    return (sprig_hadamard){c->block, signs};
}

static void add_op(trial *t, sprig_op op)
{
    op.size = sizeof op;
    op.name = t->is->name;
    graph_op(t->g, &op);
}

static void build_embed(trial *t, const check_case *c)
{
    sprig_embed_op op = {.tokens = trial_input(t, SPRIG_VALUE_INTEGER, 1, token_row), .rotation = rotation(t, c)};
    op.table = graph_weight(t->g, trial_tensor(t, 75, c->width, c->encoding));
    op.out = graph_floats(t->g, "out", c->width, op.tokens);
    add_op(t, (sprig_op){.kind = SPRIG_OP_EMBED, .embed = op});
    trial_output(t, op.out);
}

/* Every step at once, with a norm over runs of `rows` values. With integer weights, the operand is seen through a
 * matmul. */
static void build_prepare(trial *t, const check_case *c)
{
    sprig_prepare_op op = {.norm_width = c->rows, .epsilon = c->no_epsilon ? 0 : 1e-2F, .rotation = rotation(t, c)};
    op.in = floats(t, c->width, plain_row);
    op.residual = floats(t, c->width, uneven_row);
    op.gate = floats(t, c->width, gate_row);
    op.gate_kind = c->variant ? SPRIG_GATE_SIGMOID : SPRIG_GATE_SILU;
    op.gains = c->rows ? trial_floats(t, c->rows, 1, 0.5F) : NULL;
    op.sum = graph_floats(t->g, "sum", c->width, op.in);
    op.plain = graph_floats(t->g, "plain", c->width, op.in);
    uint32_t group = sprig_activation_group(c->encoding);
    op.operand = graph_value(t->g, &(sprig_value){.size = sizeof(sprig_value),
                                                  .width = c->width,
                                                  .group = group,
                                                  .kind = group ? SPRIG_VALUE_QUANTISED : SPRIG_VALUE_FLOAT});
    add_op(t, (sprig_op){.kind = SPRIG_OP_PREPARE, .prepare = op});
    sprig_matmul_op product = {.in = op.operand, .count = 1, .out = {op.operand}};
    if (group) {
        product.weights[0] = graph_weight(t->g, trial_tensor(t, 48, c->width, c->encoding));
        product.out[0] = graph_floats(t->g, "product", 48, op.in);
        add_op(t, (sprig_op){.kind = SPRIG_OP_MATMUL, .matmul = product});
    }
    trial_output(t, op.sum);
    trial_output(t, op.plain);
    trial_output(t, product.out[0]);
}

static sprig_value_id multiply(trial *t, const sprig_tensor *matrix, sprig_value_id x)
{
    return graph_multiply(t->g, &(sprig_file_info){0}, matrix, x);
}

/* A variant works on the output rows only. */
static void build_matmul(trial *t, const check_case *c)
{
    sprig_value_id x = floats(t, c->width, uneven_row);
    if (c->variant) x = graph_gather(t->g, x);
    trial_output(t, multiply(t, trial_tensor(t, c->rows, c->width, c->encoding), x));
    trial_output(t, multiply(t, trial_tensor(t, 21, c->width, c->encoding), x));
}

/* With the inputs' runs that are all at the limit, these weights give the largest sums that there can be. */
static void build_largest_sums(trial *t, const check_case *c)
{
    const sprig_tensor *matrix = trial_tensor(t, c->rows, c->width, c->encoding);
    t->tensors[0].largest = true;
    t->tensors[0].ternary = !c->variant;
    trial_output(t, multiply(t, matrix, floats(t, c->width, uneven_row)));
}

static void build_mixed_matmul(trial *t, const check_case *c)
{
    static const sprig_encoding encodings[] = {{SPRIG_INT8, SPRIG_F16, false, 32},
                                               {SPRIG_INT4, SPRIG_F32, true, 32},
                                               {SPRIG_INT8, SPRIG_F32, false, 16},
                                               {SPRIG_INT2, SPRIG_F16, true, 32}};
    sprig_value_id x = floats(t, c->width, uneven_row);
    for (uint32_t i = 0; i < 4; i++)
        trial_output(t, multiply(t, trial_tensor(t, c->rows + 7 * i, c->width, encodings[i]), x));
}

/* How a delta layer starts, which a backend may run as one. The square product shares memory with the norm's input. */
static void build_projections(trial *t, const check_case *c)
{
    sprig_value_id half = floats(t, c->width / 2, plain_row);
    sprig_prepare_op norm = {.norm_width = c->width, .epsilon = 1e-2F};
    norm.in = graph_join(t->g, half, floats(t, c->width / 2, uneven_row));
    norm.gains = trial_floats(t, c->width, 1, 0.5F);
    sprig_value_id x = graph_prepare(t->g, "norm", norm);
    sprig_value_id square = multiply(t, trial_tensor(t, c->width, c->width, c->encoding), x);
    trial_output(t, multiply(t, trial_tensor(t, c->rows, c->width, (sprig_encoding){.type = SPRIG_F32}), x));
    trial_output(t, multiply(t, trial_tensor(t, 5, c->width, (sprig_encoding){.type = SPRIG_F32}), x));
    trial_output(t, graph_join(t->g, square, half));
}

/* Two runs of rows, one of them the short last one, are replaced by another matrix's. */
static void build_reload(trial *t, const check_case *c)
{
    const sprig_tensor *first = trial_tensor(t, c->rows, c->width, c->encoding),
                       *second = trial_tensor(t, c->rows, c->width, c->encoding);
    trial_output(t, multiply(t, first, floats(t, c->width, plain_row)));
    sprig_weight *weight = (sprig_weight *)graph_weight(t->g, first);
    const backend_device *on = &t->store.on;
    for (uint32_t row = SPRIG_RELOAD_ROWS; row < c->rows && t->g->status == SPRIG_OK; row += 2 * SPRIG_RELOAD_ROWS) {
        uint32_t count = c->rows - row < SPRIG_RELOAD_ROWS ? c->rows - row : SPRIG_RELOAD_ROWS;
        t->g->status = on->backend->weight_reload(on->device, weight, second, row, count, &t->g->error);
    }
}

static void build_delta(trial *t, const check_case *c)
{
    uint32_t heads = c->cache.value_heads, channels = (2 * c->cache.key_heads + heads) * c->cache.delta_width;
    sprig_delta_op op = {.epsilon = 1e-3F, .tiled = c->variant};
    op.qkv = floats(t, channels, plain_row);
    op.alpha = floats(t, heads, gate_row);
    op.beta = floats(t, heads, plain_row);
    for (op.layer = 0; op.layer < c->cache.delta_layers; op.layer++) {
        op.conv = trial_floats(t, (size_t)channels * c->cache.taps, 0, 0.7F);
        op.decay = trial_floats(t, heads, -0.06F, 0.05F);
        op.bias = trial_floats(t, heads, 0, 1);
        op.out = graph_floats(t->g, "out", heads * c->cache.delta_width, op.qkv);
        add_op(t, (sprig_op){.kind = SPRIG_OP_DELTA, .delta = op});
        trial_output(t, op.out);
    }
}

/* A variant has norms. Of three layers, the middle one only appends, which must not disturb its neighbours. */
static void build_attention(trial *t, const check_case *c)
{
    uint32_t width = c->cache.head_width, half = c->attention.rotary_width / 2;
    sprig_attention_op op = c->attention;
    float *frequencies = trial_allocate(t, half * sizeof *frequencies);
    for (uint32_t i = 0; frequencies && i < half; i++)
        frequencies[i] = powf(1e4F, -(float)i / (float)half);
    op.frequencies = frequencies;
    op.epsilon = 1e-2F;
    sprig_value_id query = floats(t, op.heads * width, plain_row), inputs[2];
    for (int i = 0; i < 2; i++)
        inputs[i] = floats(t, c->cache.kv_heads * width, plain_row);
    for (op.layer = 0; op.layer < c->cache.attention_layers; op.layer++) {
        op.mode = op.layer == 1 ? SPRIG_ATTEND_NONE : c->attention.mode;
        op.key = inputs[op.layer > 0];
        op.value = inputs[op.layer == 0];
        op.query = op.layer == 1 ? 0 : query;
        op.out = op.query ? graph_floats(t->g, "out", op.heads * width, query) : 0;
        op.query_gains = c->variant ? trial_floats(t, width, 1.3F, 0.5F) : NULL;
        op.key_gains = c->variant ? trial_floats(t, width, 1, 0.5F) : NULL;
        add_op(t, (sprig_op){.kind = SPRIG_OP_ATTENTION, .attention = op});
        if (op.out) trial_output(t, op.out);
    }
}

static void build_join(trial *t, const check_case *c)
{
    sprig_value_id first = floats(t, c->width, plain_row),
                   joined = graph_join(t->g, first, floats(t, c->rows, plain_row));
    trial_output(t, joined);
    trial_output(t, graph_gather(t->g, joined));
}

/* The best `rows` of all but three columns. A variant maps the ids. */
static void build_pick(trial *t, const check_case *c)
{
    int32_t *ids = c->variant ? trial_allocate(t, c->width * sizeof *ids) : NULL;
    for (uint32_t i = 0; ids && i < c->width; i++)
        ids[i] = (int32_t)(mix64(i) % 250000);
    sprig_buffer *id_map = ids ? trial_buffer(t, c->width * sizeof *ids) : NULL;
    if (t->g->status == SPRIG_OK && id_map)
        t->store.on.backend->write(t->store.on.device, id_map, 0, ids, c->width * sizeof *ids);
    sprig_value_id logits = 0, row = graph_gather(t->g, floats(t, c->width, logit_row));
    trial_output(t, graph_pick(t->g, row, c->width - 3, c->rows, id_map, &logits));
    trial_output(t, logits);
}

/* clang-format off */
#define TERNARY .encoding = {SPRIG_INT2, SPRIG_F16, false, 128}
#define INTEGERS(bits, scale, offset, group) .encoding = {SPRIG_INT##bits, SPRIG_##scale, offset, group}
#define FLOAT(type) .encoding = {SPRIG_##type, 0, false, 0}
#define DELTA(layers, keys, values, width, length) \
    .cache = {.delta_layers = (layers), .key_heads = (keys), .value_heads = (values), .delta_width = (width), .taps = (length)}
#define KV(type, layers, heads, width) \
    .cache = {.kv_type = SPRIG_KV_##type, .attention_layers = (layers), .kv_heads = (heads), .head_width = (width)}
#define QUICK true
#define FULL false

const check_case check_cases[] = {
    {"embed: ternary, rotated", build_embed, QUICK, 12, FLOATS, .width = 768, .block = 256, TERNARY},
    {"embed: 2 bits with offsets, block 4096", build_embed, FULL, 9, FLOATS, .width = 4096, .block = 4096, INTEGERS(2, BF16, true, 64), .variant = true},
    {"embed: 4 bits", build_embed, QUICK, 9, FLOATS, .width = 96, INTEGERS(4, F16, false, 32)},
    {"embed: 4 bits with offsets", build_embed, FULL, 9, FLOATS, .width = 576, INTEGERS(4, BF16, true, 64)},
    {"embed: 8 bits", build_embed, QUICK, 9, FLOATS, .width = 576, INTEGERS(8, F16, false, 32)},
    {"embed: 8 bits in 16s", build_embed, FULL, 9, FLOATS, .width = 160, .block = 8, INTEGERS(8, F32, false, 16)},
    {"embed: BF16", build_embed, QUICK, 9, FLOATS, .width = 50, FLOAT(BF16)},
    {"embed: F16", build_embed, FULL, 9, FLOATS, .width = 33, FLOAT(F16)},
    {"embed: F32", build_embed, FULL, 9, FLOATS, .width = 7, FLOAT(F32)},

    {"prepare: odd width", build_prepare, QUICK, 10, FLOATS, .width = 101, .rows = 101},
    {"prepare: no norm, block 2", build_prepare, FULL, 10, FLOATS, .width = 70, .block = 2},
    {"prepare: norms of 24, block 8", build_prepare, FULL, 10, FLOATS, .width = 120, .rows = 24, .block = 8, .variant = true},
    {"prepare: norms of 128, block 32", build_prepare, FULL, 10, FLOATS, .width = 384, .rows = 128, .block = 32},
    {"prepare: block 512", build_prepare, FULL, 8, FLOATS, .width = 2560, .rows = 2560, .block = 512},
    {"prepare: block 4096", build_prepare, FULL, 6, FLOATS, .width = 12288, .block = 4096},
    {"prepare: width 17408", build_prepare, FULL, 6, FLOATS, .width = 17408, .rows = 17408, .block = 1024, .variant = true},
    {"prepare: int8 in 128s", build_prepare, QUICK, 10, QUANTISED, .width = 1024, .rows = 128, .block = 512, TERNARY},
    {"prepare: int8 in 128s, block 64", build_prepare, FULL, 10, QUANTISED, .width = 1152, .rows = 1152, .block = 64, TERNARY},
    {"prepare: int8 in 128s, no epsilon", build_prepare, FULL, 30, QUANTISED, .width = 640, .rows = 128, TERNARY, .no_epsilon = true},
    {"prepare: int8 in 32s", build_prepare, QUICK, 10, QUANTISED, .width = 1056, .rows = 1056, INTEGERS(8, F16, false, 32), .variant = true},

    {"matmul: ternary", build_matmul, QUICK, 41, QUANTISED, .width = 640, .rows = 77, TERNARY},
    {"matmul: ternary, a tall matrix", build_matmul, QUICK, 29, QUANTISED, .width = 256, .rows = 581, TERNARY},
    {"matmul: ternary, F32 scales", build_matmul, FULL, 35, QUANTISED, .width = 256, .rows = 528, INTEGERS(2, F32, false, 128)},
    {"matmul: ternary, one group", build_matmul, FULL, 150, QUANTISED, .width = 128, .rows = 259, TERNARY},
    {"matmul: ternary, BF16 scales, many tokens", build_matmul, FULL, 150, QUANTISED, .width = 256, .rows = 45, INTEGERS(2, BF16, false, 128)},
    {"matmul: ternary, many rows and tokens", build_matmul, FULL, 140, QUANTISED, .width = 128, .rows = 3700, TERNARY},
    {"matmul: ternary, the largest sums", build_largest_sums, FULL, 40, QUANTISED, .width = 512, .rows = 512, TERNARY},
    {"matmul: the fourth code, the largest sums", build_largest_sums, FULL, 40, QUANTISED, .width = 512, .rows = 48, TERNARY, .variant = true},
    {"matmul: ternary, output rows", build_matmul, FULL, 20, QUANTISED, .width = 256, .rows = 4100, TERNARY, .variant = true},
    {"matmul: ternary, 2048 x 2048", build_matmul, FULL, 18, QUANTISED, .width = 2048, .rows = 2048, TERNARY},
    {"matmul: ternary, 9216 wide", build_matmul, FULL, 70, QUANTISED, .width = 9216, .rows = 96, TERNARY},
    {"matmul: 2 bits in 64s", build_matmul, QUICK, 21, QUANTISED, .width = 576, .rows = 50, INTEGERS(2, F16, false, 64)},
    {"matmul: 2 bits in 128s with offsets", build_matmul, FULL, 21, QUANTISED, .width = 384, .rows = 33, INTEGERS(2, BF16, true, 128)},
    {"matmul: 2 bits in 32s with offsets", build_matmul, FULL, 21, QUANTISED, .width = 160, .rows = 33, INTEGERS(2, F32, true, 32)},
    {"matmul: 4 bits", build_matmul, QUICK, 21, QUANTISED, .width = 576, .rows = 70, INTEGERS(4, F16, false, 32)},
    {"matmul: 4 bits in 64s", build_matmul, FULL, 21, QUANTISED, .width = 320, .rows = 64, INTEGERS(4, F16, false, 64)},
    {"matmul: 4 bits with offsets", build_matmul, FULL, 70, QUANTISED, .width = 1536, .rows = 130, INTEGERS(4, F32, true, 32)},
    {"matmul: 4 bits in 128s with offsets", build_matmul, FULL, 21, QUANTISED, .width = 384, .rows = 40, INTEGERS(4, BF16, true, 128)},
    {"matmul: 8 bits", build_matmul, QUICK, 21, QUANTISED, .width = 288, .rows = 45, INTEGERS(8, F16, false, 32)},
    {"matmul: 8 bits, 1536 x 576", build_matmul, FULL, 70, QUANTISED, .width = 576, .rows = 1536, INTEGERS(8, F16, false, 32)},
    {"matmul: 8 bits, BF16 scales, 8224 wide", build_matmul, FULL, 36, QUANTISED, .width = 8224, .rows = 70, INTEGERS(8, BF16, false, 32)},
    {"matmul: 8 bits, the largest sums", build_largest_sums, FULL, 9, QUANTISED, .width = 512, .rows = 48, INTEGERS(8, F16, false, 32), .variant = true},
    {"matmul: 8 bits in 16s", build_matmul, FULL, 21, QUANTISED, .width = 288, .rows = 31, INTEGERS(8, F32, false, 16)},
    {"matmul: 8 bits in 64s with offsets", build_matmul, FULL, 21, QUANTISED, .width = 320, .rows = 65, INTEGERS(8, F16, true, 64)},
    {"matmul: four encodings at once", build_mixed_matmul, QUICK, 12, QUANTISED, .width = 256, .rows = 30},
    {"matmul: ternary and float of one norm", build_projections, QUICK, 4, QUANTISED, .width = 640, .rows = 4, TERNARY},
    {"matmul: ternary and float of one norm, 2560 wide", build_projections, FULL, 4, QUANTISED, .width = 2560, .rows = 32, TERNARY},
    {"matmul: F32", build_matmul, QUICK, 21, FLOATS, .width = 203, .rows = 37, FLOAT(F32)},
    {"matmul: F32, 2048 wide", build_matmul, FULL, 70, FLOATS, .width = 2048, .rows = 16, FLOAT(F32)},
    {"matmul: F16", build_matmul, QUICK, 21, HALVES, .width = 99, .rows = 100, FLOAT(F16)},
    {"matmul: BF16", build_matmul, QUICK, 21, HALVES, .width = 200, .rows = 81, FLOAT(BF16)},
    {"matmul: BF16, output rows", build_matmul, FULL, 70, HALVES, .width = 576, .rows = 1000, FLOAT(BF16), .variant = true},
    {"matmul: reloaded ternary rows", build_reload, QUICK, 6, QUANTISED, .width = 256, .rows = 110, TERNARY},
    {"matmul: reloaded rows bring the fourth code", build_reload, FULL, 25, QUANTISED, .width = 128, .rows = 528, TERNARY},
    {"matmul: reloaded 4-bit rows", build_reload, FULL, 6, QUANTISED, .width = 576, .rows = 100, INTEGERS(4, F16, true, 32)},
    {"matmul: reloaded BF16 rows", build_reload, FULL, 6, HALVES, .width = 70, .rows = 128, FLOAT(BF16)},

    {"delta: heads of 128", build_delta, QUICK, 24, RECURRENT, DELTA(1, 1, 2, 128, 4)},
    {"delta: three heads a key, two layers", build_delta, FULL, 90, RECURRENT, DELTA(2, 2, 6, 64, 4)},
    {"delta: tiled heads of 40", build_delta, FULL, 50, RECURRENT, DELTA(1, 2, 4, 40, 3), .variant = true},
    {"delta: heads of 256, 8 taps", build_delta, FULL, 20, RECURRENT, DELTA(1, 1, 1, 256, 8)},
    {"delta: one tap", build_delta, FULL, 30, RECURRENT, DELTA(1, 3, 3, 16, 1)},
    {"delta: the 4B's heads", build_delta, FULL, 12, RECURRENT, DELTA(1, 16, 32, 128, 4)},
    {"delta: long runs that end in drafts", build_delta, FULL, 700, RECURRENT, DELTA(1, 1, 1, 16, 4)},

    {"attention: heads of 256", build_attention, QUICK, 70, HALVES, KV(BF16, 1, 1, 256), .attention = {.heads = 2, .rotary_width = 64}, .variant = true},
    {"attention: int8, heads of 64", build_attention, QUICK, 70, HALVES, KV(INT8, 1, 1, 64), .attention = {.heads = 3, .rotary_width = 64}},
    {"attention: narrow heads, a long window", build_attention, QUICK, 290, HALVES, KV(BF16, 1, 1, 32), .attention = {.heads = 1, .window = 270, .rotary_width = 16}, .first_visible = 1},
    {"attention: long, three layers", build_attention, FULL, 600, HALVES, KV(BF16, 3, 1, 64), .attention = {.heads = 3, .rotary_width = 64}},
    {"attention: int8, the 27B's heads", build_attention, FULL, 80, HALVES, KV(INT8, 1, 4, 256), .attention = {.heads = 24, .rotary_width = 64}, .variant = true},
    {"attention: eight KV heads, long", build_attention, FULL, 460, HALVES, KV(INT8, 1, 8, 32), .attention = {.heads = 8, .window = 300, .rotary_width = 16}, .first_visible = 40},
    {"attention: a window", build_attention, FULL, 400, HALVES, KV(BF16, 1, 2, 128), .attention = {.heads = 2, .window = 64, .rotary_width = 32}, .first_visible = 1},
    {"attention: int8, a late start", build_attention, FULL, 330, HALVES, KV(INT8, 3, 2, 80), .attention = {.heads = 4, .window = 100, .rotary_width = 80}, .first_visible = 77},
    {"attention: heads of 22", build_attention, FULL, 140, HALVES, KV(BF16, 1, 3, 22), .attention = {.heads = 3}, .variant = true},
    {"attention: heads of 112", build_attention, FULL, 80, HALVES, KV(BF16, 1, 1, 112), .attention = {.heads = 5}},
    {"attention: heads of 512", build_attention, FULL, 40, HALVES, KV(BF16, 1, 1, 512), .attention = {.heads = 2, .rotary_width = 512}},
    {"attention: int8, heads of 512", build_attention, FULL, 40, HALVES, KV(INT8, 1, 1, 512), .attention = {.heads = 2, .rotary_width = 512}},
    {"attention: 64 heads a key", build_attention, FULL, 30, HALVES, KV(BF16, 1, 1, 32), .attention = {.heads = 64, .rotary_width = 16}},
    {"attention: both ways", build_attention, FULL, 90, HALVES, KV(BF16, 1, 2, 64), .attention = {.heads = 4, .mode = SPRIG_ATTEND_BLOCK, .rotary_width = 64}},

    {"later rows not finite: ternary matmul", build_matmul, FULL, 58, QUANTISED, .width = 256, .rows = 520, TERNARY, .spoiled = true},
    {"later rows not finite: float matmul", build_matmul, FULL, 35, HALVES, .width = 100, .rows = 40, FLOAT(BF16), .spoiled = true},
    {"later rows not finite: delta", build_delta, FULL, 20, RECURRENT, DELTA(1, 1, 2, 32, 4), .spoiled = true},
    {"later rows not finite: attention", build_attention, FULL, 70, HALVES, KV(BF16, 1, 1, 64), .attention = {.heads = 2, .rotary_width = 32}, .spoiled = true},
    {"later rows not finite: int8 attention", build_attention, FULL, 70, HALVES, KV(INT8, 1, 1, 64), .attention = {.heads = 2, .rotary_width = 32}, .variant = true, .spoiled = true},

    {"join and gather", build_join, QUICK, 20, 0, .width = 130, .rows = 7},
    {"pick: the best 64", build_pick, QUICK, 9, 0, .width = 3001, .rows = 64},
    {"pick: one, with an id map", build_pick, QUICK, 9, 0, .width = 517, .rows = 1, .variant = true},
    {"pick: every column", build_pick, FULL, 9, 0, .width = 20, .rows = 17},
    {"pick: 50,000 logits", build_pick, FULL, 9, 0, .width = 50000, .rows = 64, .variant = true},
    {"pick: 248,320 logits", build_pick, FULL, 3, 0, .width = 248320, .rows = 64},
    {"pick: 300,000 logits", build_pick, FULL, 2, 0, .width = 300000, .rows = 20},
    {0},
};
/* clang-format on */
