/* Qwen3 and the first Bonsai models: attention with normalised queries and keys in every layer. */
#include "model/architecture.h"
#include "model/graph.h"

static sprig_value_id mixer(sprig_graph *g, const sprig_scope *layer, sprig_layer_kind kind, uint32_t cache_layer,
                            sprig_value_id normed)
{
    (void)kind;
    sprig_attention_style style = {.size = sizeof style, .layer = cache_layer, .head_norms = true};
    return block_attention(g, layer, &style, normed);
}

const architecture qwen3_architecture = {.name = "qwen3", .mixer = mixer};
