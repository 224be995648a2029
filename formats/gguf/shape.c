/* The architecture and its sizes, from the keys. */
#include "gguf.h"

/* Keys that would change the mathematics unless they are 0. */
static const struct {
    const char *key, *feature;
} features[] = {
    {"expert_count", "a mixture of experts"},    {"attention.sliding_window", "a sliding window"},
    {"attention.scale", "an attention scale"},   {"attention.clamp_kqv", "clamping"},
    {"attention.max_alibi_bias", "ALiBi"},       {"attn_logit_softcapping", "soft-capping"},
    {"final_logit_softcapping", "soft-capping"}, {"logit_scale", "a logit scale"},
    {"embedding_scale", "an embedding scale"},   {"residual_scale", "a residual scale"},
};

static bool check_features(const gguf *g, const char *prefix)
{
    const gguf_header *h = g->header;
    for (size_t i = 0; i < COUNT_OF(features); i++)
        if (header_number(h, prefix, features[i].key, 0) != 0)
            return unsupported(g->file, "%s%s: %s is not supported", prefix, features[i].key, features[i].feature);

    const char *activation = header_word(h, prefix, "hidden_activation", "silu");
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swiglu") != 0)
        return unsupported(g->file, "the activation %s is not supported, only silu", activation);
    if (!header_flag(h, prefix, "attention.causal", true))
        return unsupported(g->file, "attention that is not causal is not supported");
    if (!header_flag(h, prefix, "ssm.v_head_reordered", true))
        return unsupported(g->file, "%sssm.v_head_reordered: value heads that were left grouped are not supported",
                           prefix);
    return file_ok(g->file);
}

/* Never 0, even on failure. A `fallback` of 0 makes the key required. */
static uint32_t read_size(const gguf *g, const char *prefix, const char *name, uint32_t fallback)
{
    if (!fallback) (void)header_require(g->header, prefix, name);
    uint32_t size = header_integer(g->header, prefix, name, fallback);
    if (size && size <= MAX_SIZE) return size;
    file_fail(g->file, SPRIG_BAD_FILE, "key %s%s is %u, but must be from 1 to %d", prefix, name, size, MAX_SIZE);
    return 1;
}

static bool read_rope_scaling(const gguf *g, const char *prefix)
{
    static const struct {
        const char *key;
        double usual;
    } fixed[] = {{"attn_factor", 1},     {"yarn_attn_factor", 1}, {"yarn_ext_factor", 1},
                 {"yarn_beta_fast", 32}, {"yarn_beta_slow", 1},   {"yarn_log_multiplier", 0}};
    const gguf_header *h = g->header;
    const char *scaling = file_print(g->file, "%srope.scaling.", prefix);
    if (!scaling) return false;
    const char *type = header_word(h, scaling, "type", "linear");
    const bool yarn = strcmp(type, "yarn") == 0;
    for (size_t i = 0; i < (yarn ? COUNT_OF(fixed) : 1); i++)
        if (header_number(h, scaling, fixed[i].key, fixed[i].usual) != fixed[i].usual)
            return unsupported(g->file, "%s%s: only %g is supported", scaling, fixed[i].key, fixed[i].usual);
    double factor = header_number(h, scaling, "factor", header_number(h, prefix, "rope.scale_linear", 0));
    if (yarn)
        return architecture_set_yarn(g->file, g->architecture, factor,
                                     read_size(g, scaling, "original_context_length", g->file->shape.context));
    return strcmp(type, "none") == 0 || (strcmp(type, "linear") == 0 && (factor == 0 || factor == 1)) ||
           unsupported(g->file, "rope scaling (%s, factor %g) is not supported", type, factor);
}

static bool read_attention(const gguf *g, const char *prefix, sprig_shape *shape)
{
    const gguf_key *kv_heads = header_find(g->header, prefix, "attention.head_count_kv");
    if (kv_heads && kv_heads->is_array)
        return unsupported(g->file, "key %s is a list, as in Ollama's own layout, which is not supported",
                           kv_heads->name);
    shape->heads = read_size(g, prefix, "attention.head_count", 0);
    shape->kv_heads = read_size(g, prefix, "attention.head_count_kv", shape->heads);
    shape->head_width = read_size(g, prefix, "attention.key_length", shape->width / shape->heads);
    shape->rotary_width = read_size(g, prefix, "rope.dimension_count", shape->head_width);
    shape->rope_base = header_number(g->header, prefix, "rope.freq_base", 10000);
    if (read_size(g, prefix, "attention.value_length", shape->head_width) != shape->head_width)
        return unsupported(g->file, "keys and values of different lengths are not supported");
    if (g->architecture->paired_rows && shape->rotary_width != shape->head_width)
        return unsupported(g->file, "rotary positions on part of a head are not supported in this architecture");
    return true;
}

static bool read_delta_net(const gguf *g, const char *prefix, sprig_shape *shape)
{
    shape->conv_taps = read_size(g, prefix, "ssm.conv_kernel", 0);
    shape->delta_head_width = read_size(g, prefix, "ssm.state_size", 0);
    shape->delta_key_heads = read_size(g, prefix, "ssm.group_count", 0);
    shape->delta_value_heads = read_size(g, prefix, "ssm.time_step_rank", 0);
    if (read_size(g, prefix, "ssm.inner_size", 0) != (uint64_t)shape->delta_value_heads * shape->delta_head_width)
        return unsupported(g->file, "delta-net keys and values of different lengths are not supported");

    uint8_t *kinds = architecture_lay_out(g->file, header_integer(g->header, prefix, "full_attention_interval", 4));
    const gguf_key *recurrent = header_integers(g->header, prefix, "attention.recurrent_layers");
    if (!kinds || !recurrent) return kinds;
    if (recurrent->count < shape->layers) return damaged(g->file, "key %s does not list every layer", recurrent->name);
    for (uint32_t i = 0; i < shape->layers; i++)
        kinds[i] = header_integer_at(g->header, recurrent, i) ? SPRIG_LAYER_DELTA : SPRIG_LAYER_ATTENTION;
    return true;
}

bool gguf_read_shape(gguf *g)
{
    sprig_file *file = g->file;
    const char *name = header_word(g->header, "general.", "architecture", NULL);
    if (!name) return damaged(file, "key general.architecture is missing");
    g->architecture = architecture_choose(file, name);
    const char *prefix = file_print(file, "%s.", name);
    if (!g->architecture || !prefix || !check_features(g, prefix)) return false;

    sprig_shape *shape = &file->shape;
    uint32_t blocks = read_size(g, prefix, "block_count", 0);
    uint32_t heads = header_integer(g->header, prefix, "nextn_predict_layers", 0);
    if (heads > (g->architecture->hybrid ? 1 : 0) || heads >= blocks)
        return unsupported(file, "%u MTP layers among %u are not supported in a %s model", heads, blocks, name);
    g->declares_head = heads;
    shape->layers = blocks - heads;
    shape->width = read_size(g, prefix, "embedding_length", 0);
    shape->ffn_width = read_size(g, prefix, "feed_forward_length", 0);
    shape->context = read_size(g, prefix, "context_length", 0);
    (void)header_require(g->header, prefix, "attention.layer_norm_rms_epsilon");
    shape->norm_epsilon = (float)header_number(g->header, prefix, "attention.layer_norm_rms_epsilon", 0);
    if (!read_attention(g, prefix, shape) || !read_rope_scaling(g, prefix)) return false;
    if (g->architecture->hybrid ? !read_delta_net(g, prefix, shape) : !architecture_lay_out(file, 1)) return false;
    return architecture_check_shape(file);
}
