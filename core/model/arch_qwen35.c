/* Qwen3.5 and Ternary Bonsai 2: gated delta-net layers, with gated attention in some. */
#include "model/architecture.h"
#include "model/graph.h"

static sprig_value_id mixer(sprig_graph *g, const sprig_scope *layer, sprig_layer_kind kind, uint32_t cache_layer,
                            sprig_value_id normed)
{
    if (kind == SPRIG_LAYER_DELTA) return block_delta_net(g, layer, cache_layer, normed);
    sprig_attention_style style = {.size = sizeof style, .layer = cache_layer, .head_norms = true, .gated = true};
    return block_attention(g, layer, &style, normed);
}

/* The model cards' figures. No file names its card, so the rotation marks a Bonsai, and the width gives the size. */
static void advise(const sprig_file_info *file, bool thinking, sprig_sampling *s)
{
    bool bonsai = file->rotation, small = file->model->width <= 2048, large = file->model->width >= 5120;
    s->top_k = 20;
    s->min_p = thinking && bonsai && large ? 0.05F : 0;
    s->repetition_penalty = 1;
    if (thinking) {
        s->temperature = 1;
        s->top_p = 0.95F;
        s->presence_penalty = large ? 0 : bonsai ? 1 : 1.5F;
    } else if (small && !bonsai) {
        s->temperature = 1;
        s->top_p = 1;
        s->presence_penalty = 2;
    } else {
        s->temperature = 0.7F;
        s->top_p = 0.8F;
        s->presence_penalty = 1.5F;
    }
}

const architecture qwen35_architecture = {.name = "qwen35", .mixer = mixer, .advise = advise};
