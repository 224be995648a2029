#include "model/forward.h"

#include "model/architecture.h"

sprig_value_id forward_embed(sprig_graph *g, const sprig_file_info *file, sprig_value_id tokens)
{
    return graph_embed(g, &(sprig_scope){file, file->model, ""}, "embedding", tokens);
}

/* What a layer's first half adds to the stream. `cache_layer` counts the earlier layers of the same kind. */
static sprig_value_id mixer(sprig_graph *g, const sprig_scope *layer, sprig_layer_kind kind, uint32_t cache_layer,
                            sprig_value_id normed)
{
    if (kind == SPRIG_LAYER_DELTA) return block_delta_net(g, layer, cache_layer, normed);
    const architecture *family = architecture_find(layer->file->architecture);
    sprig_attention_style style = {
        .size = sizeof style, .layer = cache_layer, .head_norms = family->head_norms, .gated = family->gated_attention};
    return block_attention(g, layer, &style, normed);
}

sprig_value_id forward_hidden(sprig_graph *g, const sprig_file_info *file, sprig_value_id tokens,
                              sprig_value_id *streams, bool outputs_only)
{
    char prefix[32];
    sprig_scope layer = {file, file->model, prefix};
    uint32_t seen[2] = {0, 0};

    sprig_value_id x = forward_embed(g, file, tokens);
    for (uint32_t i = 0; i < file->model->layers; i++) {
        (void)snprintf(prefix, sizeof prefix, "layers.%u.", i);
        sprig_layer_kind kind = file->model->layer_kinds[i];
        x = graph_add(g, x, mixer(g, &layer, kind, seen[kind]++, graph_norm(g, &layer, "mixer_norm", x)));
        if (outputs_only && i + 1 == file->model->layers) x = graph_gather(g, x);
        x = graph_add(g, x, block_feed_forward(g, &layer, graph_norm(g, &layer, "ffn_norm", x)));
        if (streams) streams[i] = x;
    }
    return graph_norm(g, &(sprig_scope){file, file->model, ""}, "final_norm", x);
}

const sprig_tensor *forward_head(const sprig_file_info *file)
{
    const sprig_tensor *own = file_tensor(file, "", "output");
    return own ? own : file_tensor(file, "", "embedding");
}

sprig_value_id forward_logits(sprig_graph *g, const sprig_file_info *file, sprig_value_id hidden)
{
    const sprig_tensor *head = forward_head(file);
    return graph_project(g, &(sprig_scope){file, file->model, ""}, head ? head->name : "output",
                         file->model->vocabulary, hidden);
}

sprig_cache_shape forward_cache_shape(const sprig_shape *shape, sprig_kv_type kv_type)
{
    sprig_cache_shape cache = {.size = sizeof cache, .kv_type = kv_type};
    for (uint32_t i = 0; shape->layer_kinds && i < shape->layers; i++)
        cache.delta_layers += shape->layer_kinds[i] == SPRIG_LAYER_DELTA;
    cache.attention_layers = shape->layers - cache.delta_layers;
    if (cache.attention_layers) {
        cache.kv_heads = shape->kv_heads;
        cache.head_width = shape->head_width;
    }
    if (cache.delta_layers) {
        cache.key_heads = shape->delta_key_heads;
        cache.value_heads = shape->delta_value_heads;
        cache.delta_width = shape->delta_head_width;
        cache.taps = shape->conv_taps;
    }
    return cache;
}
