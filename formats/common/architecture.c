#include "architecture.h"

#include <math.h>

static const architecture architectures[] = {
    {"qwen35", {"qwen3_5", "qwen3_5_text", "qwen3_5_mtp"}, .hybrid = true, .head_norms = true},
    {"qwen3", {"qwen3"}, .head_norms = true},
    {"llama", {"llama"}, .paired_rows = true},
};

static bool goes_by(const architecture *candidate, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(candidate->model_types) && candidate->model_types[i]; i++)
        if (strcmp(candidate->model_types[i], name) == 0) return true;
    return strcmp(candidate->name, name) == 0;
}

const architecture *architecture_choose(sprig_file *file, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (goes_by(&architectures[i], name))
            return file_set_architecture(file, architectures[i].name) ? &architectures[i] : NULL;
    if (file_set_architecture(file, name))
        file_fail(file, SPRIG_UNSUPPORTED, "the architecture %s cannot be read from this format", name);
    return NULL;
}

uint8_t *architecture_lay_out(sprig_file *file, uint32_t interval)
{
    uint32_t layers = file->shape.layers;
    if (layers > MAX_LAYERS) file_fail(file, SPRIG_UNSUPPORTED, "has %u layers; the limit is %d", layers, MAX_LAYERS);
    if (!interval) file_fail(file, SPRIG_BAD_FILE, "full_attention_interval is 0");
    uint8_t *kinds = file_ok(file) && interval ? file_alloc(file, layers, 1) : NULL;
    for (uint32_t i = 0; kinds && i < layers; i++)
        kinds[i] = (i + 1) % interval ? SPRIG_LAYER_DELTA : SPRIG_LAYER_ATTENTION;
    file->shape.layer_kinds = kinds;
    return kinds;
}

bool architecture_set_yarn(sprig_file *file, const architecture *arch, double factor, uint32_t first_context)
{
    sprig_shape *s = &file->shape;
    if (!arch->head_norms) return unsupported(file, "rope scaling (yarn) is not supported in a %s model", arch->name);
    if (!(factor >= 1 && factor * first_context <= MAX_SIZE))
        return damaged(file, "YaRN's factor is missing or out of range");
    s->yarn_factor = (float)factor;
    s->yarn_context = first_context;
    s->context = (uint32_t)fmax(s->context, factor * first_context);
    return true;
}

bool architecture_check_shape(sprig_file *file)
{
    const sprig_shape *s = &file->shape;
    if (!file_ok(file)) return false;
    if (!s->head_width || s->head_width % 2 || !s->rotary_width || s->rotary_width % 2 ||
        s->rotary_width > s->head_width)
        return damaged(file, "heads of %u values cannot have %u rotary ones", s->head_width, s->rotary_width);
    if (!s->kv_heads || s->heads % s->kv_heads)
        return damaged(file, "%u query heads cannot share %u key heads", s->heads, s->kv_heads);
    if (s->delta_key_heads && s->delta_value_heads % s->delta_key_heads)
        return damaged(file, "%u delta-net value heads cannot share %u key heads", s->delta_value_heads,
                       s->delta_key_heads);
    if (!isfinite(s->norm_epsilon) || s->norm_epsilon < 0) return damaged(file, "the norm epsilon is out of range");
    if (!isfinite(s->rope_base) || s->rope_base <= 0) return damaged(file, "the rope base is out of range");
    return true;
}
