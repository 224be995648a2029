/* The leader answers, and the follower is made to give the same answer. Both go through the decoding path that is
 * timed, drafter included, and one token that differs does not end the comparison. */
#include "comparison.h"
#include "local.h"

#include <math.h>
#include <stdlib.h>

/* The leader's rows wait on the host while the follower has the device. */
enum { MOST_KEPT_BYTES = 256 << 20 };

typedef struct lockstep {
    const side *side; /* The one that is running. */
    bool leading, parted;
    uint32_t columns, steps, prompt, at;
    float *rows;
    int32_t *tokens, *expected;
    agreement *out;
} lockstep;

static short_text token_text(const side *s, int32_t token)
{
    sprig_string bytes = sprig_token_bytes(s->session.tokenizer, token);
    short_text out;
    (void)snprintf(out.text, sizeof out.text, "%.*s", (int)bytes.length, bytes.length ? bytes.data : "");
    return out;
}

static void follow(lockstep *l, size_t place, const float *logits, int32_t own)
{
    agreement *a = l->out;
    int32_t led = l->tokens[place];
    a->positions++;
    a->matches += own == led;
    a->divergence += logit_divergence(l->rows + place * l->columns, logits, l->columns);
    a->distance += logit_distance(l->rows + place * l->columns, logits, l->columns);
    l->parted |= own != led;
    if (l->parted && !a->first.found)
        a->first = (parting){true, l->prompt, (int32_t)l->at, {token_text(l->side, led), token_text(l->side, own)}};
}

static void steer(void *user, float *logits, uint32_t count)
{
    lockstep *l = user;
    size_t place = (size_t)l->prompt * l->steps + l->at;
    int32_t own = local_best(l->side, logits);
    if (l->expected && !l->parted) l->expected[l->at] = own;
    if (l->leading) {
        memcpy(l->rows + place * l->columns, logits, l->columns * sizeof *logits);
        l->tokens[place] = own;
    } else {
        follow(l, place, logits, own);
    }
    for (uint32_t i = 0; i < count; i++)
        logits[i] = -INFINITY;
    logits[l->tokens[place]] = 0;
    l->at++;
}

static sprig_status visit(lockstep *l, side *s, const batch *b, scorecard *card, sprig_error *err)
{
    l->side = s;
    sprig_status status = side_load(s, b, err);
    for (l->prompt = 0; status == SPRIG_OK && l->prompt < b->count; l->prompt++) {
        l->at = 0;
        l->parted = false;
        l->expected = card ? card->expected + (size_t)l->prompt * b->new_tokens : NULL;
        sprig_request request = local_request(s, l->prompt, l->steps);
        request.user = l;
        request.mask = steer;
        status = side_blame(s, local_run(s, &request, err), err);
    }
    side_unload(s);
    return status;
}

sprig_status lockstep_compare(side *leader, side *follower, const batch *b, scorecard *cards, agreement *out,
                              sprig_error *err)
{
    *out = (agreement){0};
    lockstep l = {.leading = true, .columns = leader->columns, .out = out};
    size_t fitting = MOST_KEPT_BYTES / sizeof(float) / l.columns / b->count;
    l.steps = fitting >= b->new_tokens ? b->new_tokens : (uint32_t)(fitting ? fitting : 1);
    l.rows = calloc((size_t)b->count * l.steps, l.columns * sizeof *l.rows);
    l.tokens = calloc((size_t)b->count * l.steps, sizeof *l.tokens);
    sprig_status status = l.rows && l.tokens ? visit(&l, leader, b, cards, err)
                                             : sprig_fail(err, SPRIG_NO_MEMORY, "out of memory for the logits");
    l.leading = false;
    if (status == SPRIG_OK) status = visit(&l, follower, b, cards ? cards + 1 : NULL, err);
    free(l.rows);
    free(l.tokens);
    /* A model that is very sure, or unsure of everything, keeps a low divergence through large errors. */
    out->apart = agreement_divergence(out) > MOST_HONEST_KL || agreement_distance(out) > MOST_HONEST_DISTANCE;
    return status;
}

static bool same_vocabulary(const side *a, const side *b)
{
    if (a->columns != b->columns) return false;
    for (int32_t i = 0; (uint32_t)i < a->columns; i++) {
        sprig_string left = sprig_token_bytes(a->session.tokenizer, i);
        sprig_string right = sprig_token_bytes(b->session.tokenizer, i);
        if (left.length != right.length || (left.length && memcmp(left.data, right.data, left.length) != 0))
            return false;
    }
    return true;
}

sprig_status lockstep_possible(side *a, side *b, const batch *prompts, bool *possible, sprig_error *err)
{
    *possible = !a->remote && !b->remote && same_vocabulary(a, b);
    if (!*possible) return SPRIG_OK;
    sprig_status status = side_blame(a, local_prepare(a, prompts, err), err);
    if (status == SPRIG_OK) status = side_blame(b, local_prepare(b, prompts, err), err);
    for (uint32_t i = 0; status == SPRIG_OK && *possible && i < prompts->count; i++)
        *possible = a->prompts[i].count == b->prompts[i].count &&
                    memcmp(a->prompts[i].ids, b->prompts[i].ids, a->prompts[i].count * sizeof(int32_t)) == 0;
    return status;
}
