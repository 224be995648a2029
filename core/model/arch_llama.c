/* Llama and SmolLM2: plain attention in every layer. */
#include "model/architecture.h"
#include "model/graph.h"

static sprig_value_id mixer(sprig_graph *g, const sprig_scope *layer, sprig_layer_kind kind, uint32_t cache_layer,
                            sprig_value_id normed)
{
    (void)kind;
    return block_attention(
        g, layer, &(sprig_attention_style){.size = sizeof(sprig_attention_style), .layer = cache_layer}, normed);
}

const architecture llama_architecture = {.name = "llama", .mixer = mixer};
