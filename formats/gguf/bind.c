/* From GGUF's tensors to the canonical view. */
#include "gguf.h"
#include "views.h"

/* A layer's prefix in the file, and in the canonical view. */
typedef struct layer {
    const gguf *g;
    sprig_file *file;
    char stored[32], canonical[32];
} layer;

static layer layer_at(const gguf *g, uint32_t index)
{
    layer l = {g, g->file, "", "mtp.layer."};
    (void)snprintf(l.stored, sizeof l.stored, "blk.%u.", index);
    if (index < g->file->shape.layers) (void)snprintf(l.canonical, sizeof l.canonical, "layers.%u.", index);
    return l;
}

static const sprig_tensor *matrix(const layer *l, const char *name)
{
    return file_take(l->file, l->stored, name);
}

static const sprig_tensor *floats(const layer *l, const char *name)
{
    return view_floats(l->file, matrix(l, name), AS_STORED);
}

static bool present(const layer *l, const char *name, const sprig_tensor *tensor)
{
    return file_present(l->file, l->canonical, name, tensor);
}

static bool bind_attention(const layer *l)
{
    sprig_file *file = l->file;
    const sprig_shape *s = &file->shape;
    const architecture *arch = l->g->architecture;
    const sprig_tensor *query, *key, *value;
    if (file_has(file, l->stored, "attn_qkv.weight")) {
        const sprig_tensor *fused = matrix(l, "attn_qkv.weight");
        uint64_t queries = (uint64_t)s->heads * s->head_width * (arch->hybrid ? 2 : 1);
        uint64_t keys = (uint64_t)s->kv_heads * s->head_width, total = queries + 2 * keys;
        query = view_rows(file, fused, map_range(total, 0, queries));
        key = view_rows(file, fused, map_range(total, queries, keys));
        value = view_rows(file, fused, map_range(total, queries + keys, keys));
    } else {
        query = matrix(l, "attn_q.weight");
        key = matrix(l, "attn_k.weight");
        value = matrix(l, "attn_v.weight");
    }
    if (arch->paired_rows) {
        query = view_rows(file, query, map_even_then_odd(s->heads, s->head_width));
        key = view_rows(file, key, map_even_then_odd(s->kv_heads, s->head_width));
    }
    if (!(arch->hybrid ? present_gated_query(file, l->canonical, query) : present(l, "query", query))) return false;
    if (arch->head_norms && !(present(l, "query_norm", floats(l, "attn_q_norm.weight")) &&
                              present(l, "key_norm", floats(l, "attn_k_norm.weight"))))
        return false;
    return present(l, "key", key) && present(l, "value", value) &&
           present(l, "attention_out", matrix(l, "attn_output.weight"));
}

static bool needs_grouping(const sprig_shape *s)
{
    return !s->delta_tiled && s->delta_key_heads > 1 && s->delta_value_heads > s->delta_key_heads;
}

static const sprig_tensor *group_rows(const layer *l, const sprig_tensor *tensor, uint64_t kept, uint32_t width)
{
    const sprig_shape *s = &l->file->shape;
    return needs_grouping(s) ? view_rows(l->file, tensor, map_grouped_heads(s, kept, width)) : tensor;
}

static const sprig_tensor *group_columns(const layer *l, const sprig_tensor *tensor, uint32_t width)
{
    const sprig_shape *s = &l->file->shape;
    return needs_grouping(s) ? view_columns(l->file, tensor, map_grouped_heads(s, 0, width)) : tensor;
}

static bool already_grouped(const gguf *g, const sprig_tensor *out)
{
    return out->rotated && g->rotated_out_grouped;
}

static bool bind_delta_net(const layer *l)
{
    const sprig_shape *s = &l->file->shape;
    uint32_t width = s->delta_head_width;
    uint64_t queries_and_keys = 2ULL * s->delta_key_heads * width;
    const sprig_tensor *out = matrix(l, "ssm_out.weight");
    if (!out) return false;
    if (already_grouped(l->g, out) && s->delta_tiled)
        return unsupported(l->file, "tensor %s has grouped value heads, but another layer's must stay tiled",
                           out->name);
    return present(l, "delta_qkv", group_rows(l, matrix(l, "attn_qkv.weight"), queries_and_keys, width)) &&
           present(l, "delta_gate", group_rows(l, matrix(l, "attn_gate.weight"), 0, width)) &&
           present(l, "delta_alpha", group_rows(l, matrix(l, "ssm_alpha.weight"), 0, 1)) &&
           present(l, "delta_beta", group_rows(l, matrix(l, "ssm_beta.weight"), 0, 1)) &&
           present(l, "delta_decay", group_columns(l, floats(l, "ssm_a"), 1)) &&
           present(l, "delta_bias", group_columns(l, floats(l, "ssm_dt.bias"), 1)) &&
           present(l, "delta_conv", group_rows(l, floats(l, "ssm_conv1d.weight"), queries_and_keys, width)) &&
           present(l, "delta_norm", floats(l, "ssm_norm.weight")) &&
           present(l, "delta_out", already_grouped(l->g, out) ? out : group_columns(l, out, width));
}

static bool bind_layer(const layer *l, uint8_t kind)
{
    const char *ffn_norm = l->g->architecture->hybrid ? "post_attention_norm.weight" : "ffn_norm.weight";
    return present(l, "mixer_norm", floats(l, "attn_norm.weight")) &&
           (kind == SPRIG_LAYER_DELTA ? bind_delta_net(l) : bind_attention(l)) &&
           present(l, "ffn_norm", floats(l, ffn_norm)) && present(l, "ffn_gate", matrix(l, "ffn_gate.weight")) &&
           present(l, "ffn_up", matrix(l, "ffn_up.weight")) && present(l, "ffn_down", matrix(l, "ffn_down.weight"));
}

/* The value heads stay tiled if some layer's output columns are tiled and cannot be moved. */
static bool must_stay_tiled(const gguf *g)
{
    const sprig_shape *s = &g->file->shape;
    for (uint32_t i = 0; i < s->layers && needs_grouping(s); i++) {
        if (s->layer_kinds[i] != SPRIG_LAYER_DELTA) continue;
        layer l = layer_at(g, i);
        const sprig_tensor *out = matrix(&l, "ssm_out.weight");
        if (out && !already_grouped(g, out) && !columns_can_move(out, s->delta_head_width)) return true;
    }
    return false;
}

static bool bind_model(const gguf *g)
{
    sprig_file *file = g->file;
    layer top = {g, file, "", ""};
    file->info.model = &file->shape;
    file->shape.delta_tiled = must_stay_tiled(g);
    if (!present(&top, "embedding", matrix(&top, "token_embd.weight"))) return false;
    for (uint32_t i = 0; i < file->shape.layers; i++) {
        layer l = layer_at(g, i);
        if (!bind_layer(&l, file->shape.layer_kinds[i])) return false;
    }
    return present(&top, "final_norm", floats(&top, "output_norm.weight")) &&
           (!file_find(file, "output.weight") || present(&top, "output", matrix(&top, "output.weight")));
}

/* A head's own table if it has one; otherwise, in a file with no model, the copy of the model's. */
static bool bind_head_table(const layer *head, const char *name, const char *own, const char *copy)
{
    sprig_file *file = head->file;
    const sprig_tensor *table = !file->info.model && file_find(file, copy) ? file_take(file, "", copy) : NULL;
    if (file_has(file, head->stored, own)) table = matrix(head, own);
    return !table || present(head, name, table);
}

static bool bind_head(const layer *block)
{
    sprig_file *file = block->file;
    layer head = *block, top = {block->g, file, "", ""};
    memcpy(head.canonical, "mtp.", sizeof "mtp.");
    const sprig_tensor *norm = file_find(file, "output_norm.weight") ? floats(&top, "output_norm.weight") : NULL;
    if (!norm || file_has(file, head.stored, "nextn.shared_head_norm.weight"))
        norm = floats(&head, "nextn.shared_head_norm.weight");
    const char *output = file_find(file, "output.weight") ? "output.weight" : "token_embd.weight";
    file_describe_head(file);
    return present(&head, "join", matrix(&head, "nextn.eh_proj.weight")) &&
           present(&head, "embedding_norm", floats(&head, "nextn.enorm.weight")) &&
           present(&head, "hidden_norm", floats(&head, "nextn.hnorm.weight")) && present(&head, "final_norm", norm) &&
           bind_head_table(&head, "embedding", "nextn.embed_tokens.weight", "token_embd.weight") &&
           bind_head_table(&head, "output", "nextn.shared_head_head.weight", output) &&
           bind_layer(block, SPRIG_LAYER_ATTENTION);
}

static bool is_vision(const char *name)
{
    return starts_with(name, "v.") || starts_with(name, "mm.");
}

bool gguf_bind(gguf *g)
{
    sprig_file *file = g->file;
    if (file_find(file, "rope_freqs.weight"))
        return unsupported(file, "rope scaling (tensor rope_freqs.weight) is not supported");
    const stored_tensor *embedding = file_find(file, "token_embd.weight");
    if (embedding) file->shape.vocabulary = embedding->tensor.rows;

    layer head = layer_at(g, file->shape.layers);
    bool has_head = g->declares_head && (file_has(file, head.stored, "nextn.eh_proj.weight") ||
                                         file_has(file, head.stored, "attn_norm.weight"));
    bool only_head = has_head && !file_find(file, "blk.0.attn_norm.weight");
    if (!only_head && !bind_model(g)) return false;
    uint32_t kept = file->info.tensor_count;
    return (!has_head || bind_head(&head) || file_give_up_head(file, kept, head.stored)) &&
           file_check_all_used(file, is_vision);
}
