/* The blocks that layers are made of. */
#include "common.h"
#include "model/rotary.h"

sprig_value_id block_attention(sprig_graph *g, const sprig_scope *layer, const sprig_attention_style *given,
                               sprig_value_id normed)
{
    sprig_attention_style style;
    read_sized(&style, sizeof style, given);
    sprig_shape shape; /* A drafter's may be older than ours. */
    read_sized(&shape, sizeof shape, layer->shape);
    const sprig_shape *s = &shape;
    uint32_t query_width = s->heads * s->head_width, kv_width = s->kv_heads * s->head_width;
    bool attends = style.mode != SPRIG_ATTEND_NONE;
    sprig_value_id gate = 0;
    sprig_attention_op a = {.layer = style.layer,
                            .heads = s->heads,
                            .mode = style.mode,
                            .window = s->window,
                            .rotary_width = s->rotary_width,
                            .epsilon = s->norm_epsilon,
                            .frequencies = rotary_frequencies(g, s)};

    if (attends) a.query = graph_project(g, layer, "query", query_width, normed);
    if (attends && style.gated) gate = graph_project(g, layer, "query_gate", query_width, normed);
    a.key = graph_project(g, layer, "key", kv_width, normed);
    a.value = graph_project(g, layer, "value", kv_width, normed);
    if (style.head_norms) {
        a.query_gains = rotary_gains(g, s, graph_vector(g, layer, "query_norm", 1, s->head_width));
        a.key_gains = rotary_gains(g, s, graph_vector(g, layer, "key_norm", 1, s->head_width));
    } else if (s->yarn_factor) {
        graph_fail(g, SPRIG_UNSUPPORTED, "YaRN is not supported without query and key norms");
    }
    if (attends) a.out = graph_floats(g, "attended", query_width, normed);
    graph_op(g, &(sprig_op){.size = sizeof(sprig_op), .kind = SPRIG_OP_ATTENTION, .name = "attention", .attention = a});
    if (!attends) return 0;

    sprig_value_id mixed = a.out;
    if (gate)
        mixed = graph_prepare(g, "attention_gate",
                              (sprig_prepare_op){.in = mixed, .gate = gate, .gate_kind = SPRIG_GATE_SIGMOID});
    return graph_project(g, layer, "attention_out", s->width, mixed);
}

sprig_value_id block_delta_net(sprig_graph *g, const sprig_scope *layer, uint32_t cache_layer, sprig_value_id normed)
{
    const sprig_shape *s = layer->shape;
    uint32_t heads = s->delta_value_heads, value_width = heads * s->delta_head_width;
    uint32_t channels = 2 * s->delta_key_heads * s->delta_head_width + value_width;
    sprig_delta_op d = {.layer = cache_layer, .epsilon = s->norm_epsilon, .tiled = s->delta_tiled};

    d.qkv = graph_project(g, layer, "delta_qkv", channels, normed);
    sprig_value_id gate = graph_project(g, layer, "delta_gate", value_width, normed);
    d.alpha = graph_project(g, layer, "delta_alpha", heads, normed);
    d.beta = graph_project(g, layer, "delta_beta", heads, normed);
    d.conv = graph_vector(g, layer, "delta_conv", channels, s->conv_taps);
    d.decay = graph_vector(g, layer, "delta_decay", 1, heads);
    d.bias = graph_vector(g, layer, "delta_bias", 1, heads);
    d.out = graph_floats(g, "recalled", value_width, normed);
    graph_op(g, &(sprig_op){.size = sizeof(sprig_op), .kind = SPRIG_OP_DELTA, .name = "delta_rule", .delta = d});

    sprig_prepare_op gated_norm = {.in = d.out,
                                   .gains = graph_vector(g, layer, "delta_norm", 1, s->delta_head_width),
                                   .norm_width = s->delta_head_width,
                                   .epsilon = s->norm_epsilon,
                                   .gate = gate,
                                   .gate_kind = SPRIG_GATE_SILU};
    return graph_project(g, layer, "delta_out", s->width, graph_prepare(g, "delta_norm", gated_norm));
}

sprig_value_id block_feed_forward(sprig_graph *g, const sprig_scope *layer, sprig_value_id normed)
{
    sprig_prepare_op swiglu = {.gate_kind = SPRIG_GATE_SILU};
    swiglu.gate = graph_project(g, layer, "ffn_gate", layer->shape->ffn_width, normed);
    swiglu.in = graph_project(g, layer, "ffn_up", layer->shape->ffn_width, normed);
    return graph_project(g, layer, "ffn_down", layer->shape->width, graph_prepare(g, "swiglu", swiglu));
}
