#include "model/architecture.h"

#include "common.h"

/* The model cards' figures. No file names its card, so the rotation marks a Bonsai, and the width gives the size. */
static void advise_qwen35(const sprig_file_info *file, bool thinking, sprig_sampling *s)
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

static const architecture architectures[] = {
    {.name = "qwen35",
     .head_norms = true,
     .gated_attention = true,
     .advise = advise_qwen35},             /* And Ternary Bonsai 2. */
    {.name = "qwen3", .head_norms = true}, /* And the first Bonsai models. */
    {.name = "llama"},                     /* And SmolLM2. */
    {0},
};

const architecture *architecture_find(const char *name)
{
    for (const architecture *a = architectures; a->name; a++)
        if (name && !strcmp(a->name, name)) return a;
    return NULL;
}

sprig_status architecture_check(const char *name, const char *path, sprig_error *err)
{
    if (architecture_find(name)) return SPRIG_OK;
    char known[256] = "";
    for (const architecture *a = architectures; a->name; a++)
        list_append(known, sizeof known, ", ", a->name);
    return sprig_fail(err, SPRIG_UNSUPPORTED, "%s: unknown architecture \"%.64s\"; Sprig runs %s", path,
                      name ? name : "", known);
}
