/* From a checkpoint's tensors to the canonical view. */
#include "folder.h"
#include "views.h"

/* A module's prefix in the checkpoint and in the canonical view, and what its norms need to become gains. */
typedef struct scope {
    const folder *f;
    value_change gains;
    char stored[96], canonical[32];
} scope;

static scope scope_in(const scope *outer, const char *stored, const char *canonical)
{
    scope inner = *outer;
    size_t used = strlen(inner.stored);
    (void)snprintf(inner.stored + used, sizeof inner.stored - used, "%s", stored);
    (void)snprintf(inner.canonical, sizeof inner.canonical, "%s", canonical);
    return inner;
}

static const sprig_tensor *take_matrix(const scope *s, const char *module)
{
    char path[NAME_BYTES];
    (void)snprintf(path, sizeof path, "%s%s", s->stored, module);
    return mlx_take_matrix(s->f, path);
}

static bool matrix(const scope *s, const char *name, const char *module)
{
    return file_present(s->f->file, s->canonical, name, take_matrix(s, module));
}

static bool floats(const scope *s, const char *name, const char *stored, value_change change)
{
    sprig_file *file = s->f->file;
    return file_present(file, s->canonical, name, view_floats(file, file_take(file, s->stored, stored), change));
}

static bool bind_attention(const scope *layer)
{
    const architecture *arch = layer->f->architecture;
    scope s = scope_in(layer, "self_attn.", layer->canonical);
    if (arch->head_norms &&
        !(floats(&s, "query_norm", "q_norm.weight", s.gains) && floats(&s, "key_norm", "k_norm.weight", s.gains)))
        return false;
    return (arch->hybrid ? present_gated_query(s.f->file, s.canonical, take_matrix(&s, "q_proj"))
                         : matrix(&s, "query", "q_proj")) &&
           matrix(&s, "key", "k_proj") && matrix(&s, "value", "v_proj") && matrix(&s, "attention_out", "o_proj");
}

static bool bind_delta_net(const scope *layer)
{
    scope s = scope_in(layer, "linear_attn.", layer->canonical);
    return matrix(&s, "delta_qkv", "in_proj_qkv") && matrix(&s, "delta_gate", "in_proj_z") &&
           matrix(&s, "delta_alpha", "in_proj_a") && matrix(&s, "delta_beta", "in_proj_b") &&
           floats(&s, "delta_decay", "A_log", NEGATIVE_EXP) && floats(&s, "delta_bias", "dt_bias", AS_STORED) &&
           floats(&s, "delta_conv", "conv1d.weight", AS_STORED) && floats(&s, "delta_norm", "norm.weight", AS_STORED) &&
           matrix(&s, "delta_out", "out_proj");
}

static bool bind_layer(const scope *s, uint8_t kind)
{
    return floats(s, "mixer_norm", "input_layernorm.weight", s->gains) &&
           (kind == SPRIG_LAYER_DELTA ? bind_delta_net(s) : bind_attention(s)) &&
           floats(s, "ffn_norm", "post_attention_layernorm.weight", s->gains) &&
           matrix(s, "ffn_gate", "mlp.gate_proj") && matrix(s, "ffn_up", "mlp.up_proj") &&
           matrix(s, "ffn_down", "mlp.down_proj");
}

static bool bind_output(const scope *top)
{
    sprig_file *file = top->f->file;
    const json_t *config = top->f->config;
    if (file_find(file, "language_model.lm_head.weight")) return matrix(top, "output", "language_model.lm_head");
    bool tied = field_flag(file, config, "tie_word_embeddings", false) ||
                field_flag(file, hf_text_config(config), "tie_word_embeddings", false);
    return (tied && !file_find(file, "lm_head.weight")) || matrix(top, "output", "lm_head");
}

static bool bind_model(const scope *top, const char *prefix)
{
    sprig_file *file = top->f->file;
    scope model = scope_in(top, prefix, "");
    file->info.model = &file->shape;
    if (!matrix(&model, "embedding", "embed_tokens")) return false;
    for (uint32_t i = 0; i < file->shape.layers; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "layers.%u.", i);
        scope layer = scope_in(&model, name, name);
        if (!bind_layer(&layer, file->shape.layer_kinds[i])) return false;
    }
    return floats(&model, "final_norm", "norm.weight", model.gains) && bind_output(top);
}

static bool bind_head(const folder *f, const char *prefix, value_change gains)
{
    scope head = scope_in(&(scope){.f = f, .gains = gains}, prefix, "mtp.");
    scope layer = scope_in(&head, "layers.0.", "mtp.layer.");
    file_describe_head(f->file);
    if (file_has(f->file, prefix, "embed_tokens.weight") && !matrix(&head, "embedding", "embed_tokens")) return false;
    return matrix(&head, "join", "fc") && floats(&head, "embedding_norm", "pre_fc_norm_embedding.weight", gains) &&
           floats(&head, "hidden_norm", "pre_fc_norm_hidden.weight", gains) &&
           floats(&head, "final_norm", "norm.weight", gains) && bind_layer(&layer, SPRIG_LAYER_ATTENTION);
}

/* MLX's converters add the 1 to Qwen3.5's norms, and at the same time move the convolution's unit axis last. */
static bool converted_by_mlx(const sprig_file *file)
{
    for (uint32_t i = 0; i < file->stored_count && file->shape.conv_taps > 1; i++) {
        const sprig_tensor *tensor = &file->stored[i].tensor;
        if (ends_with(tensor->name, ".linear_attn.conv1d.weight"))
            return ((const array *)tensor->context)->last_axis == 1;
    }
    return file_find(file, "language_model.model.embed_tokens.weight");
}

static bool is_not_text(const char *name)
{
    return starts_with(name, "model.visual.") || starts_with(name, "model.language_model.visual.") ||
           starts_with(name, "visual.") || starts_with(name, "vision_tower.") ||
           ends_with(name, ".rotary_emb.inv_freq");
}

/* Nothing says whether the norms of a head that was added to an MLX model have their 1, so it is left out. */
static void leave_out_head(sprig_file *file)
{
    bool found = false;
    for (stored_tensor *stored = file->stored; stored < file->stored + file->stored_count; stored++)
        if (starts_with(stored->tensor.name, "mtp.") || starts_with(stored->tensor.name, "language_model.mtp."))
            found = stored->used = true;
    if (found)
        file->host->log(file->host, SPRIG_LOG_WARNING,
                        "%s: an MTP head inside an MLX model is not used, since the form of its norms is not known",
                        file->path);
}

static const char *model_prefix(const sprig_file *file)
{
    static const char *const prefixes[] = {"model.", "model.language_model.", "language_model.model.",
                                           "model.language_model.language_model.language_model."};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (file_has(file, prefixes[i], "embed_tokens.weight")) return prefixes[i];
    return NULL;
}

static bool bind_all(const folder *f)
{
    sprig_file *file = f->file;
    const char *prefix = model_prefix(file);
    if (!f->architecture->hybrid) return bind_model(&(scope){.f = f, .gains = AS_STORED}, prefix ? prefix : "model.");
    if (!prefix && file_find(file, "fc.weight")) return bind_head(f, "", AS_STORED);
    bool mlx = converted_by_mlx(file), has_head = !mlx && file_find(file, "mtp.fc.weight");
    if (mlx) leave_out_head(file);
    if ((prefix || !has_head) &&
        !bind_model(&(scope){.f = f, .gains = mlx ? AS_STORED : PLUS_ONE}, prefix ? prefix : "model."))
        return false;
    if (has_head && !prefix && mlx_is_quantised(f))
        file->host->log(file->host, SPRIG_LOG_WARNING,
                        "%s: this head's norms are read as Hugging Face stores them, without their 1. If MLX has "
                        "added it, few drafts will stand",
                        file->path);
    uint32_t kept = file->info.tensor_count;
    return !has_head || bind_head(f, "mtp.", PLUS_ONE) || file_give_up_head(file, kept, "mtp.");
}

bool folder_bind(const folder *f)
{
    return bind_all(f) && file_check_all_used(f->file, is_not_text);
}
