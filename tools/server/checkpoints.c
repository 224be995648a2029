/* A recurrent state cannot be cut back, so a later prompt can resume only where this one saved its state. Each
 * checkpoint takes a whole state from the budget, so they go only where later prompts are likely to part from this. */
#include "model.h"

enum { LEAST_GAIN = 32 };

static int rising(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

static uint32_t percent(uint32_t count, uint32_t share)
{
    return (uint32_t)((uint64_t)count * share / 100);
}

void prompt_place_checkpoints(prompt *p, const model *m, uint32_t stable)
{
    /* The same prompt again has to read its last token, to get that token's logits. */
    uint32_t count = p->tokens.count;
    if (stable >= count) stable = count - 1;

    uint32_t turns = 0, second_turn = 0, last_message = 0, reply = 0, first_reasoning = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (p->tokens.ids[i] == m->think_open && !first_reasoning) first_reasoning = i;
        if (p->tokens.ids[i] != m->turn_open) continue;
        if (++turns == 2) second_turn = i + 1;
        last_message = reply;
        reply = i + 1;
    }
    uint32_t places[MOST_CHECKPOINTS - 1] = {
        second_turn < reply ? second_turn : 0, /* Another conversation has the same system message and tools. */
        last_message,                          /* That message is replaced. */
        first_reasoning,                       /* A new question ends a tool loop, whose reasoning is then dropped. */
    };
    /* The end of a long last message is edited, such as the question after a document. */
    if (last_message < percent(count, 90) && count >= 8 * LEAST_GAIN) {
        places[3] = percent(count, 92);
        places[4] = percent(count, 98);
    }
    qsort(places, COUNT(places), sizeof *places, rising);

    uint32_t previous = 0, gain = percent(count, 2) > LEAST_GAIN ? percent(count, 2) : LEAST_GAIN;
    for (size_t i = 0; i < COUNT(places); i++)
        if (places[i] >= previous + gain && places[i] < stable)
            p->checkpoints[p->checkpoint_count++] = previous = places[i];
    if (stable) p->checkpoints[p->checkpoint_count++] = stable;
}
