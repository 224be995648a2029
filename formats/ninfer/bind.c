/* From the parameters to the canonical view. */
#include "join.h"
#include "ninfer.h"
#include "views.h"

/* A prefix among the bindings, and in the canonical view. */
typedef struct scope {
    ninfer *n;
    char stored[32], canonical[32];
} scope;

static const sprig_tensor *take(const scope *s, const char *name, uint64_t rows, uint64_t columns)
{
    char joined[NAME_BYTES];
    (void)snprintf(joined, sizeof joined, "%s%s", s->stored, name);
    return rotation_apply_uses(s->n, binding_take(s->n, joined, rows, columns));
}

static bool present(const scope *s, const char *name, const sprig_tensor *tensor)
{
    return file_present(s->n->file, s->canonical, name, tensor);
}

static bool matrix(const scope *s, const char *name, const char *stored, uint64_t rows, uint64_t columns)
{
    return present(s, name, take(s, stored, rows, columns));
}

static bool vector(const scope *s, const char *name, const char *stored, uint32_t length, value_change change)
{
    return present(s, name, view_floats(s->n->file, take(s, stored, 1, length), change));
}

static bool bind_attention(const scope *s)
{
    const sprig_shape *m = &s->n->file->shape;
    uint64_t queries = (uint64_t)m->heads * m->head_width, keys = (uint64_t)m->kv_heads * m->head_width;
    return matrix(s, "query", "attention/query", queries, m->width) &&
           matrix(s, "query_gate", "attention/gate", queries, m->width) &&
           matrix(s, "key", "attention/key", keys, m->width) && matrix(s, "value", "attention/value", keys, m->width) &&
           vector(s, "query_norm", "attention/query_norm", m->head_width, PLUS_ONE) &&
           vector(s, "key_norm", "attention/key_norm", m->head_width, PLUS_ONE) &&
           matrix(s, "attention_out", "attention/output", m->width, queries);
}

static const sprig_tensor *join_qkv(const scope *s, uint64_t keys, uint64_t values)
{
    static const char *const names[] = {"gdn/query", "gdn/key", "gdn/value"};
    sprig_file *file = s->n->file;
    slice slices[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const sprig_tensor *part = take(s, names[i], i < 2 ? keys : values, file->shape.width);
        if (!part) return NULL;
        slices[i] = slice_whole(part);
    }
    return join_slices(file, slices->source->name, slices, COUNT_OF(slices), file->shape.width);
}

static bool bind_delta_net(const scope *s)
{
    sprig_file *file = s->n->file;
    const sprig_shape *m = &file->shape;
    uint32_t heads = m->delta_value_heads;
    uint64_t keys = (uint64_t)m->delta_key_heads * m->delta_head_width, values = (uint64_t)heads * m->delta_head_width;
    return present(s, "delta_qkv", join_qkv(s, keys, values)) && matrix(s, "delta_gate", "gdn/z", values, m->width) &&
           matrix(s, "delta_alpha", "gdn/a_projection", heads, m->width) &&
           matrix(s, "delta_beta", "gdn/b_projection", heads, m->width) &&
           vector(s, "delta_decay", "gdn/a_log", heads, NEGATIVE_EXP) &&
           vector(s, "delta_bias", "gdn/dt_bias", heads, AS_STORED) &&
           present(s, "delta_conv",
                   view_transposed(file, take(s, "gdn/convolution", m->conv_taps, 2 * keys + values))) &&
           vector(s, "delta_norm", "gdn/norm", m->delta_head_width, AS_STORED) &&
           matrix(s, "delta_out", "gdn/output", m->width, values);
}

static bool bind_layer(const scope *s, uint8_t kind)
{
    const sprig_shape *m = &s->n->file->shape;
    return vector(s, "mixer_norm", "input_norm", m->width, PLUS_ONE) &&
           (kind == SPRIG_LAYER_DELTA ? bind_delta_net(s) : bind_attention(s)) &&
           vector(s, "ffn_norm", "post_attention_norm", m->width, PLUS_ONE) &&
           matrix(s, "ffn_gate", "mlp/gate", m->ffn_width, m->width) &&
           matrix(s, "ffn_up", "mlp/up", m->ffn_width, m->width) &&
           matrix(s, "ffn_down", "mlp/down", m->width, m->ffn_width);
}

/* A tied model's head is often a second copy of the table, which need not take memory. */
static bool bind_tables(ninfer *n)
{
    const sprig_shape *m = &n->file->shape;
    scope top = {n, "", ""};
    const sprig_tensor *table = take(&top, TABLE, m->vocabulary, m->width);
    const sprig_tensor *output = take(&top, OUTPUT_HEAD, m->vocabulary, m->width);
    if (!table || !output) return false;
    const bool shared = bindings_equal(n, TABLE, OUTPUT_HEAD);
    table = rotation_apply_to_table(n, table, output);
    if (!table || !present(&top, "embedding", table)) return false;
    if (shared && table->rotated != output->rotated)
        return unsupported(n->file, "its token table and output head share their weights, but only one is rotated");
    return shared || present(&top, "output", output);
}

static bool is_not_text(const char *name)
{
    return !starts_with(name, "text/");
}

static bool bind_model(ninfer *n)
{
    sprig_file *file = n->file;
    file->info.model = &file->shape;
    for (uint32_t i = 0; i < file->shape.layers; i++) {
        scope layer = {.n = n};
        (void)snprintf(layer.stored, sizeof layer.stored, "text/layers/%u/", i);
        (void)snprintf(layer.canonical, sizeof layer.canonical, "layers.%u.", i);
        if (!bind_layer(&layer, file->shape.layer_kinds[i])) return false;
    }
    return vector(&(scope){n, "text/", ""}, "final_norm", "final_norm", file->shape.width, PLUS_ONE) &&
           bind_tables(n) && file_check_all_used(file, is_not_text) && file_ok(file);
}

static bool is_not_head(const char *name)
{
    return !starts_with(name, "mtp/");
}

static bool bind_head(ninfer *n, const json_t *component)
{
    const json_t *architectures = field(field(component, "config"), "architectures");
    const char *kind = json_string_value(json_array_get(architectures, 0));
    if (kind && strcmp(kind, "Qwen3_5MTP") != 0)
        return unsupported(n->file, "a head of type %s is not supported", kind);
    uint32_t width = n->file->shape.width;
    scope head = {n, "mtp/", "mtp."}, layer = {n, "mtp/layers/0/", "mtp.layer."};
    return matrix(&head, "join", "input_projection", width, 2ULL * width) &&
           vector(&head, "embedding_norm", "embedding_norm", width, PLUS_ONE) &&
           vector(&head, "hidden_norm", "hidden_norm", width, PLUS_ONE) &&
           vector(&head, "final_norm", "final_norm", width, PLUS_ONE) && bind_layer(&layer, SPRIG_LAYER_ATTENTION) &&
           file_check_all_used(n->file, is_not_head);
}

bool ninfer_bind(ninfer *n)
{
    sprig_file *file = n->file;
    const json_t *head = field(field(n->directory, "components"), "mtp");
    if (!bind_model(n)) return false;
    uint32_t tensors = file->info.tensor_count, sign_vectors = n->rotation.count;
    if (head && bind_head(n, head)) file_describe_head(file);
    if (!file_ok(file) && file_give_up_head(file, tensors, "mtp/")) n->rotation.count = sign_vectors;
    return file_ok(file);
}
