#include "random_model.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { VOCABULARY = 248320, MOST_LAYERS = 64, MOST_TENSORS = 16 * (MOST_LAYERS + 2), WIDEST = 17408 };

typedef struct published {
    const char *name;
    uint32_t layers, width, ffn_width, heads, kv_heads, value_heads, block;
    bool tied;
} published;

static const published sizes[] = {
    {"2B", 24, 2048, 6144, 8, 2, 16, 512, true},
    {"4B", 32, 2560, 9216, 16, 4, 32, 512, true},
    {"9B", 32, 4096, 12288, 16, 4, 32, 4096, false},
    {"27B", 64, 5120, 17408, 24, 4, 48, 1024, false},
};

/* Its weights take no memory until they are read. */
typedef struct random_tensor {
    sprig_tensor tensor; /* First, so that `read` finds the rest. */
    char name[48];
    uint64_t seed;
    float mean, spread; /* Floats are uniform within `spread` of `mean`; integer weights are about `spread` in size. */
} random_tensor;

struct sprig_file {
    sprig_file_info info;
    sprig_shape shape, head;
    sprig_rotation rotation;
    char name[16], prefix[24];
    uint8_t layer_kinds[MOST_LAYERS];
    uint32_t widths[3];
    int8_t signs[WIDEST];
    const int8_t *sign_lists[3];
    random_tensor tensors[MOST_TENSORS];
    const sprig_tensor *list[MOST_TENSORS];
};

/* The SplitMix64 finaliser: consecutive inputs give unrelated outputs. */
static uint64_t mix64(uint64_t x)
{
    x += 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

/* From -1 to 1. */
static float random_signed(uint64_t seed)
{
    return (float)(mix64(seed) >> 40) / 8388608.0F - 1;
}

static void fill_codes(const random_tensor *t, uint64_t seed, uint8_t *codes, uint16_t *scales)
{
    const sprig_encoding e = t->tensor.encoding;
    bool ternary = e.type == SPRIG_INT2;
    for (size_t at = 0; at < sprig_code_bytes(e, t->tensor.columns); at += 8) {
        uint64_t word = mix64(seed + at), threes = word & word >> 1 & 0x5555555555555555U;
        if (ternary) word ^= threes << 1;
        memcpy(codes + at, &word, sizeof word);
    }
    float scale = ternary ? t->spread : t->spread / (seed & 1 ? -128.0F : 128.0F);
    for (size_t g = 0; g < t->tensor.columns / e.group; g++)
        scales[g] = sprig_to_f16(scale * (1 + 0.3F * random_signed(~seed + g)));
}

static sprig_status read_rows(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                              sprig_error *err)
{
    (void)err;
    const random_tensor *t = (const random_tensor *)tensor;
    const sprig_encoding e = tensor->encoding;
    for (size_t r = 0; r < count; r++) {
        uint64_t seed = mix64(t->seed + first + r);
        void *row = (char *)out->codes + r * sprig_code_bytes(e, tensor->columns);
        if (sprig_is_float(e))
            for (size_t c = 0; c < tensor->columns; c++)
                ((float *)row)[c] = t->mean + t->spread * random_signed(seed + c);
        else
            fill_codes(t, seed, row, (uint16_t *)out->scales + r * (tensor->columns / e.group));
    }
    return SPRIG_OK;
}

static void add(sprig_file *f, const char *name, uint32_t rows, uint32_t columns, sprig_encoding encoding, float mean,
                float spread)
{
    random_tensor *t = &f->tensors[f->info.tensor_count];
    *t = (random_tensor){.mean = mean, .spread = spread};
    (void)snprintf(t->name, sizeof t->name, "%s%s", f->prefix, name);
    for (const char *c = t->name; *c; c++)
        t->seed = mix64(t->seed + (uint8_t)*c);
    t->tensor = (sprig_tensor){.size = sizeof t->tensor,
                               .rows = rows,
                               .columns = columns,
                               .encoding = encoding,
                               .rotated = encoding.type == SPRIG_INT2,
                               .name = t->name,
                               .stored_type = "random",
                               .read = read_rows};
    t->tensor.stored_bytes = sprig_tensor_bytes(&t->tensor);
    f->list[f->info.tensor_count++] = &t->tensor;
    f->info.file_bytes += t->tensor.stored_bytes;
}

/* As published: the model is ternary and rotated, and its head has 8 bits. A product keeps the size of its input. */
static void add_matrix(sprig_file *f, const char *name, uint32_t rows, uint32_t columns)
{
    bool in_head = f->prefix[0] == 'm';
    sprig_encoding encoding = {in_head ? SPRIG_INT8 : SPRIG_INT2, SPRIG_F16, false, in_head ? 32 : 128};
    add(f, name, rows, columns, encoding, 0, 1.4F / sqrtf((float)columns));
}

static void add_floats(sprig_file *f, const char *name, uint32_t rows, uint32_t columns, float mean, float spread)
{
    add(f, name, rows, columns, (sprig_encoding){.type = SPRIG_F32}, mean, spread);
}

static void add_gains(sprig_file *f, const char *name, uint32_t width)
{
    add_floats(f, name, 1, width, 1, 0.03F);
}

static void add_layer(sprig_file *f, sprig_layer_kind kind)
{
    const sprig_shape *s = &f->shape;
    add_gains(f, "mixer_norm", s->width);
    add_gains(f, "ffn_norm", s->width);
    add_matrix(f, "ffn_gate", s->ffn_width, s->width);
    add_matrix(f, "ffn_up", s->ffn_width, s->width);
    add_matrix(f, "ffn_down", s->width, s->ffn_width);
    if (kind == SPRIG_LAYER_ATTENTION) {
        add_matrix(f, "query", s->heads * s->head_width, s->width);
        add_matrix(f, "query_gate", s->heads * s->head_width, s->width);
        add_matrix(f, "key", s->kv_heads * s->head_width, s->width);
        add_matrix(f, "value", s->kv_heads * s->head_width, s->width);
        add_matrix(f, "attention_out", s->width, s->heads * s->head_width);
        add_gains(f, "query_norm", s->head_width);
        add_gains(f, "key_norm", s->head_width);
        return;
    }
    uint32_t values = s->delta_value_heads * s->delta_head_width;
    uint32_t channels = 2 * s->delta_key_heads * s->delta_head_width + values;
    add_matrix(f, "delta_qkv", channels, s->width);
    add_matrix(f, "delta_gate", values, s->width);
    add_matrix(f, "delta_out", s->width, values);
    add_floats(f, "delta_alpha", s->delta_value_heads, s->width, 0, 0.03F);
    add_floats(f, "delta_beta", s->delta_value_heads, s->width, 0, 0.03F);
    add_floats(f, "delta_conv", channels, s->conv_taps, 0, 0.7F);
    add_floats(f, "delta_decay", 1, s->delta_value_heads, -0.2F, 0.19F);
    add_floats(f, "delta_bias", 1, s->delta_value_heads, 0, 0.03F);
    add_gains(f, "delta_norm", s->delta_head_width);
}

static void add_tensors(sprig_file *f, bool tied)
{
    uint32_t width = f->shape.width;
    add_matrix(f, "embedding", VOCABULARY, width);
    if (!tied) add_matrix(f, "output", VOCABULARY, width);
    add_gains(f, "final_norm", width);
    for (uint32_t i = 0; i < f->shape.layers; i++) {
        (void)snprintf(f->prefix, sizeof f->prefix, "layers.%u.", i);
        f->layer_kinds[i] = i % 4 == 3 ? SPRIG_LAYER_ATTENTION : SPRIG_LAYER_DELTA;
        add_layer(f, f->layer_kinds[i]);
    }
    (void)snprintf(f->prefix, sizeof f->prefix, "mtp.");
    add_matrix(f, "join", width, 2 * width);
    add_gains(f, "embedding_norm", width);
    add_gains(f, "hidden_norm", width);
    add_gains(f, "final_norm", width);
    (void)snprintf(f->prefix, sizeof f->prefix, "mtp.layer.");
    add_layer(f, SPRIG_LAYER_ATTENTION);
}

static void describe(sprig_file *f, const published *p)
{
    f->shape = (sprig_shape){.size = sizeof f->shape,
                             .layers = p->layers,
                             .width = p->width,
                             .ffn_width = p->ffn_width,
                             .vocabulary = VOCABULARY,
                             .context = 262144,
                             .heads = p->heads,
                             .kv_heads = p->kv_heads,
                             .head_width = 256,
                             .rotary_width = 64,
                             .delta_key_heads = 16,
                             .delta_value_heads = p->value_heads,
                             .delta_head_width = 128,
                             .conv_taps = 4,
                             .norm_epsilon = 1e-6F,
                             .rope_base = 1e7,
                             .layer_kinds = f->layer_kinds};
    f->head = f->shape;
    f->head.layers = 1;
    f->head.layer_kinds = &f->layer_kinds[3];

    for (uint32_t i = 0; i < WIDEST; i++)
        f->signs[i] = mix64(i) & 1 ? 1 : -1;
    f->widths[0] = p->width;
    f->widths[1] = p->ffn_width;
    f->widths[2] = p->heads * 256;
    f->sign_lists[0] = f->sign_lists[1] = f->sign_lists[2] = f->signs;
    f->rotation = (sprig_rotation){sizeof f->rotation, p->block, p->tied ? 2 : 1, 3, f->widths, f->sign_lists};

    (void)snprintf(f->name, sizeof f->name, "random %s", p->name);
    f->info = (sprig_file_info){.size = sizeof f->info,
                                .name = f->name,
                                .architecture = "qwen35",
                                .model = &f->shape,
                                .head = &f->head,
                                .rotation = &f->rotation,
                                .tensors = f->list};
    add_tensors(f, p->tied);
}

static void close_file(sprig_file *f)
{
    free(f);
}

static const sprig_file_info *file_info(const sprig_file *f)
{
    return &f->info;
}

sprig_status random_model_open(sprig_runtime *runtime, const char *size, sprig_model **out, sprig_error *err)
{
    static const sprig_format format = {.size = sizeof format, .close = close_file, .info = file_info};
    *out = NULL;
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        if (strcasecmp(size, sizes[i].name) != 0) continue;
        sprig_file *f = calloc(1, sizeof *f);
        if (!f) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
        describe(f, &sizes[i]);
        return sprig_model_adopt(runtime, f->name, &format, f, out, err);
    }
    return sprig_fail(err, SPRIG_INVALID, "there is no random model \"%s\"; choose 2B, 4B, 9B or 27B", size);
}
