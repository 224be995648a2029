#include "hf.h"

const json_t *hf_text_config(const json_t *config)
{
    const json_t *nested = field(config, "text_config");
    return nested ? nested : config;
}

static bool check_features(sprig_file *file, const json_t *text)
{
    static const char *const biases[] = {"attention_bias", "mlp_bias"};
    static const char *const experts[] = {"num_experts", "num_local_experts"};
    for (size_t i = 0; i < 2; i++) {
        if (field_flag(file, text, biases[i], false))
            return unsupported(file, "%s: biases are not supported", biases[i]);
        if (field_number(file, text, experts[i], 0) != 0)
            return unsupported(file, "%s: a mixture of experts is not supported", experts[i]);
    }
    if (field_flag(file, text, "use_sliding_window", true) && field(text, "sliding_window"))
        return unsupported(file, "a sliding window is not supported");
    if (field_flag(file, text, "rope_interleaved", false) || field_flag(file, text, "rope_traditional", false))
        return unsupported(file, "interleaved rotary positions are not supported");
    if (!field_flag(file, text, "attn_output_gate", true))
        return unsupported(file, "attn_output_gate: attention without its gate is not supported");
    if (!field_flag(file, text, "is_causal", true))
        return unsupported(file, "is_causal: attention that is not causal is not supported");
    static const char *const activations[] = {"hidden_act", "output_gate_type"};
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        const char *activation = field_word(file, text, activations[i], "silu");
        if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
            return unsupported(file, "%s: the activation %s is not supported, only silu", activations[i], activation);
    }
    return true;
}

static bool read_yarn(sprig_file *file, const json_t *text, const json_t *rope, const architecture *arch)
{
    static const struct {
        const char *key;
        double usual; /* 0 if it must be unset. */
    } fixed[] = {{"attention_factor", 0}, {"mscale", 0},    {"mscale_all_dim", 0},      {"attn_factor", 1},
                 {"beta_fast", 32},       {"beta_slow", 1}, {"extrapolation_factor", 1}};
    static const char first[] = "original_max_position_embeddings";
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (field_number(file, rope, fixed[i].key, fixed[i].usual) != fixed[i].usual)
            return unsupported(file, "YaRN with its own %s is not supported", fixed[i].key);
    if (!field_flag(file, rope, "truncate", true)) return unsupported(file, "YaRN without truncate is not supported");
    uint32_t context = field_size(file, rope, first, field_size(file, text, "max_position_embeddings", 0));
    return architecture_set_yarn(file, arch, field_number(file, rope, "factor", 0),
                                 field_size(file, text, first, context));
}

/* The rope's settings lie at the top, or in an object that has had two names. */
static bool read_rope(sprig_file *file, const json_t *text, const architecture *arch)
{
    static const char *const places[] = {"rope_scaling", "rope_parameters"};
    sprig_shape *shape = &file->shape;
    double part = field_number(file, text, "partial_rotary_factor", arch->hybrid ? 0.25 : 1);
    shape->rope_base = field_number(file, text, "rope_theta", 10000);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const json_t *rope = field(text, places[i]);
        if (rope && !json_is_object(rope)) return damaged(file, "%s must be an object", places[i]);
        const char *unnamed = field_number(file, rope, "factor", 1) == 1 ? "default" : "linear";
        const char *type = field_word(file, rope, "rope_type", field_word(file, rope, "type", unnamed));
        const bool yarn = strcmp(type, "yarn") == 0;
        if (yarn && !read_yarn(file, text, rope, arch)) return false;
        /* For text, every axis of a multimodal rope holds the same position. */
        if (!yarn && strcmp(type, "default") != 0 && strcmp(type, "mrope") != 0)
            return unsupported(file, "rope scaling (%s) is not supported", type);
        part = field_number(file, rope, "partial_rotary_factor", part);
        shape->rope_base = field_number(file, rope, "rope_theta", shape->rope_base);
    }
    if (part <= 0 || part > 1 || (!arch->hybrid && part != 1))
        return unsupported(file, "a partial_rotary_factor of %g is not supported", part);
    shape->rotary_width = (uint32_t)(shape->head_width * part);
    return true;
}

static bool read_layers(sprig_file *file, const json_t *text, const architecture *arch)
{
    uint8_t *kinds =
        architecture_lay_out(file, arch->hybrid ? field_size(file, text, "full_attention_interval", 4) : 1);
    const json_t *types = field(text, "layer_types");
    if (!kinds || !types) return kinds;
    if (json_array_size(types) != file->shape.layers) return damaged(file, "layer_types does not list every layer");
    for (uint32_t i = 0; i < file->shape.layers; i++) {
        const char *type = json_string_value(json_array_get(types, i));
        if (!type) return damaged(file, "layer_types must hold strings");
        bool delta = arch->hybrid && strcmp(type, "linear_attention") == 0;
        if (!delta && strcmp(type, "full_attention") != 0)
            return unsupported(file, "the layer type %s is not supported", type);
        kinds[i] = delta ? SPRIG_LAYER_DELTA : SPRIG_LAYER_ATTENTION;
    }
    return true;
}

static bool read_delta_net(sprig_file *file, const json_t *text)
{
    sprig_shape *shape = &file->shape;
    shape->conv_taps = field_size(file, text, "linear_conv_kernel_dim", 0);
    shape->delta_key_heads = field_size(file, text, "linear_num_key_heads", 0);
    shape->delta_value_heads = field_size(file, text, "linear_num_value_heads", 0);
    shape->delta_head_width = field_size(file, text, "linear_key_head_dim", 0);
    return field_size(file, text, "linear_value_head_dim", 0) == shape->delta_head_width ||
           unsupported(file, "delta-net keys and values of different lengths are not supported");
}

const architecture *hf_read_config(sprig_file *file, const json_t *config)
{
    const json_t *text = hf_text_config(config);
    const char *type = field_word(file, config, "model_type", field_word(file, text, "model_type", NULL));
    type = type ? file_print(file, "%s", type) : NULL;
    if (!type) file_fail(file, SPRIG_BAD_FILE, "model_type is missing");
    const architecture *arch = type ? architecture_choose(file, type) : NULL;
    if (!arch || !check_features(file, text)) return NULL;

    sprig_shape *shape = &file->shape;
    shape->layers = field_size(file, text, "num_hidden_layers", 0);
    shape->width = field_size(file, text, "hidden_size", 0);
    shape->ffn_width = field_size(file, text, "intermediate_size", 0);
    shape->vocabulary = field_size(file, text, "vocab_size", 0);
    shape->context = field_size(file, text, "max_position_embeddings", 0);
    shape->heads = field_size(file, text, "num_attention_heads", 0);
    shape->kv_heads = field_size(file, text, "num_key_value_heads", shape->heads);
    shape->head_width = field_size(file, text, "head_dim", shape->width / shape->heads);
    double epsilon = field_number(file, text, "rms_norm_eps", 1e-6);
    shape->norm_epsilon = epsilon >= 0 && epsilon <= 1 ? (float)epsilon : -1;
    bool read = read_rope(file, text, arch) && read_layers(file, text, arch) &&
                (!arch->hybrid || read_delta_net(file, text)) && architecture_check_shape(file);
    return read ? arch : NULL;
}

/* Advice that makes no sense is as good as none. */
static float advice(const json_t *generation, const char *key)
{
    const json_t *value = field(generation, key);
    double number = json_is_number(value) ? json_number_value(value) : -1;
    return number >= 0 && number <= MAX_SIZE ? (float)number : -1;
}

bool hf_read_sampling(sprig_file *file, document generation_config)
{
    json_t *generation = document_parse(file, generation_config);
    if (!generation) return false;
    file->sampling.temperature = advice(generation, "temperature");
    file->sampling.top_p = advice(generation, "top_p");
    file->sampling.top_k = advice(generation, "top_k");
    file->sampling.min_p = advice(generation, "min_p");
    file->sampling.repetition_penalty = advice(generation, "repetition_penalty");
    json_decref(generation);
    return true;
}
