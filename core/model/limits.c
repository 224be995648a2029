/* The sizes that the engine accepts. They keep every product of dimensions within its type. */
#include "model/model.h"

#include <math.h>

typedef struct dimension {
    const char *name;
    uint32_t value, least, most;
} dimension;

static sprig_status check_dimensions(const dimension *d, const char *path, sprig_error *err)
{
    for (; d->name; d++)
        if (d->value < d->least || d->value > d->most)
            return sprig_fail(err, SPRIG_UNSUPPORTED, "%s: %s is %u, but must be from %u to %u", path, d->name,
                              d->value, d->least, d->most);
    return SPRIG_OK;
}

static sprig_status check_attention(const sprig_shape *s, const char *path, sprig_error *err)
{
    sprig_status status = check_dimensions((dimension[]){{"the number of attention heads", s->heads, 1, 256},
                                                         {"the number of KV heads", s->kv_heads, 1, s->heads},
                                                         {"the head size", s->head_width, 2, SPRIG_MAX_HEAD_WIDTH},
                                                         {"the rotary size", s->rotary_width, 0, s->head_width},
                                                         {0}},
                                           path, err);
    if (status != SPRIG_OK) return status;
    if (s->heads % s->kv_heads)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: %u KV heads do not divide %u heads", path, s->kv_heads, s->heads);
    if (s->rotary_width % 2)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: the rotary size %u is odd", path, s->rotary_width);
    if (!isfinite(s->rope_base) || s->rope_base < 1)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: the rope base %g is not a number from 1 up", path, s->rope_base);
    /* The fastest pair takes 2 pi positions to turn once. */
    if (s->yarn_factor && !(isfinite(s->yarn_factor) && s->yarn_factor >= 1 && s->yarn_context > 6 && s->rope_base > 1))
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: YaRN cannot stretch %u positions by %g at the base %g", path,
                          s->yarn_context, s->yarn_factor, s->rope_base);
    return SPRIG_OK;
}

static sprig_status check_delta(const sprig_shape *s, const char *path, sprig_error *err)
{
    sprig_status status =
        check_dimensions((dimension[]){{"the number of delta-net value heads", s->delta_value_heads, 1, 256},
                                       {"the number of delta-net key heads", s->delta_key_heads, 1, 256},
                                       {"the delta-net head size", s->delta_head_width, 1, SPRIG_MAX_DELTA_WIDTH},
                                       {"the convolution's length", s->conv_taps, 1, SPRIG_MAX_CONV_TAPS},
                                       {0}},
                         path, err);
    if (status == SPRIG_OK && s->delta_value_heads % s->delta_key_heads)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: %u delta-net key heads do not divide %u value heads", path,
                          s->delta_key_heads, s->delta_value_heads);
    return status;
}

sprig_status shape_check(const sprig_shape *s, bool is_head, const char *path, sprig_error *err)
{
    sprig_status status =
        check_dimensions((dimension[]){{"the number of layers", s->layers, !is_head, 512},
                                       {"the hidden size", s->width, 1, 1 << 16},
                                       {"the feed-forward size", s->ffn_width, 1, 1 << 18},
                                       {"the vocabulary size", s->vocabulary, !is_head, 1 << 22},
                                       {"the context length", s->context, is_head ? 0 : 2, UINT32_MAX},
                                       {0}},
                         path, err);
    if (status != SPRIG_OK) return status;
    if (!isfinite(s->norm_epsilon) || s->norm_epsilon <= 0)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: the norm epsilon %g is not positive", path, s->norm_epsilon);
    bool attention = is_head, delta = false;
    for (uint32_t i = 0; i < s->layers && (!is_head || s->layer_kinds); i++) {
        if (!s->layer_kinds || s->layer_kinds[i] > SPRIG_LAYER_DELTA)
            return sprig_fail(err, SPRIG_UNSUPPORTED, "%s: layer %u is of an unknown kind", path, i);
        attention |= s->layer_kinds[i] == SPRIG_LAYER_ATTENTION;
        delta |= s->layer_kinds[i] == SPRIG_LAYER_DELTA;
    }
    if (attention) status = check_attention(s, path, err);
    return status == SPRIG_OK && delta ? check_delta(s, path, err) : status;
}

sprig_status encoding_check(const sprig_tensor *t, const char *path, sprig_error *err)
{
    sprig_encoding e = t->encoding;
    if (sprig_is_float(e)) return SPRIG_OK;
    bool group_known =
        e.group == 32 || e.group == 64 || e.group == 128 || (e.group == 16 && e.type == SPRIG_INT8 && !e.has_offset);
    if (e.type > SPRIG_INT8 || e.scale_type > SPRIG_BF16 || !group_known || t->columns % e.group || t->columns % 32)
        return sprig_fail(err, SPRIG_UNSUPPORTED, "%s: tensor %s cannot be computed in groups of %u over %u columns",
                          path, t->name, e.group, t->columns);
    return SPRIG_OK;
}
