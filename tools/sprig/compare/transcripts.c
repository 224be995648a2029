/* A server cannot be made to read given tokens, so two replies are comparable only up to where they part. */
#include "comparison.h"
#include "notes.h"

#include <math.h>
#include <stdlib.h>

/* Rounding can swap two tokens whose log-probabilities are this close. */
#define NEAR_TIE 1.0

enum { FEWEST_SHARED_BYTES = 32, EXCERPT_BYTES = 16 };

static bool same_token(const candidate *a, const candidate *b)
{
    return a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0;
}

static const candidate *find_listed(const reply_step *step, const candidate *wanted)
{
    for (uint32_t i = 0; i < step->top_count; i++)
        if (same_token(&step->top[i], wanted)) return &step->top[i];
    return NULL;
}

static double step_divergence(const reply_step *a, const reply_step *b)
{
    /* What B leaves out is no likelier than the least that it lists, nor than all that it leaves out. */
    double least = 0, rest = 1, p[MOST_CANDIDATES], q[MOST_CANDIDATES];
    for (uint32_t i = 0; i < b->top_count; i++) {
        least = fmin(least, b->top[i].log_probability);
        rest -= exp(b->top[i].log_probability);
    }
    least = fmin(least, log(fmax(rest, 1e-6)));
    uint32_t count = 0;
    for (const candidate *own = a->top; own < a->top + a->top_count; own++) {
        const candidate *other = find_listed(b, own);
        if (find_listed(a, own) != own || (!other && own->log_probability <= least)) continue;
        p[count] = own->log_probability;
        q[count++] = other ? other->log_probability : least;
    }
    return listed_divergence(p, q, count);
}

static bool goes_on_with(sprig_string text, size_t at, const candidate *c)
{
    if (!c->length) return at == text.length;
    return c->length <= text.length - at && memcmp(text.data + at, c->bytes, c->length) == 0;
}

/* Whether `other`, which parts from `own` at byte `shared`, took a token that `own` found nearly as likely. */
static bool is_near_tie(const transcript *own, sprig_string other, size_t shared)
{
    size_t at = 0;
    for (const reply_step *step = own->steps; step < own->steps + own->step_count && at <= shared; step++) {
        for (const candidate *c = step->top; c < step->top + step->top_count; c++) {
            bool decides = at + step->chosen.length > shared || at + c->length > shared || at == shared;
            if (decides && !same_token(c, &step->chosen) && goes_on_with(other, at, c) &&
                step->chosen.log_probability - c->log_probability <= NEAR_TIE)
                return true;
        }
        at += step->chosen.length;
    }
    return false;
}

/* The token that holds byte `shared`, in a transcript with steps; otherwise a few bytes from there. */
static parting describe_parting(const transcript *const *pair, uint32_t prompt, size_t shared)
{
    parting out = {.found = true, .prompt = prompt, .token = NO_TOKEN};
    const transcript *stepped = pair[pair[1]->step_count > pair[0]->step_count];
    size_t start = 0;
    uint32_t index = 0;
    while (index < stepped->step_count && stepped->steps[index].chosen.length &&
           start + stepped->steps[index].chosen.length <= shared)
        start += stepped->steps[index++].chosen.length;
    if (index < stepped->step_count || (index && start == shared)) out.token = (int32_t)index;
    for (uint32_t i = 0; i < SIDES; i++)
        (void)snprintf(out.texts[i].text, sizeof out.texts[i].text, "%.*s", EXCERPT_BYTES,
                       buffer_view(&pair[i]->text).data + (out.token == NO_TOKEN ? shared : start));
    return out;
}

/* A token limit may fall inside a character, which a pipeline gives as it is and a server as U+FFFD. */
static sprig_string whole_characters(sprig_string text)
{
    while (text.length >= 3 && memcmp(text.data + text.length - 3, "\xef\xbf\xbd", 3) == 0)
        text.length -= 3;
    for (size_t count = 1; count <= 3 && count <= text.length; count++) {
        const uint8_t byte = (uint8_t)text.data[text.length - count];
        if ((byte & 0xc0) == 0x80) continue;
        const size_t needed = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;
        return (sprig_string){text.data, text.length - (count < needed ? count : 0)};
    }
    return text;
}

/* Returns how many bytes the two replies share. */
static size_t compare_pair(const transcript *a, const transcript *b, uint32_t prompt, agreement *out)
{
    for (uint32_t i = 0; i < a->step_count && i < b->step_count; i++) {
        out->positions++;
        out->divergence += step_divergence(&a->steps[i], &b->steps[i]);
        if (!same_token(&a->steps[i].chosen, &b->steps[i].chosen)) break;
        out->matches++;
    }
    sprig_string left = whole_characters(buffer_view(&a->text)), right = whole_characters(buffer_view(&b->text));
    size_t shared = 0;
    while (shared < left.length && shared < right.length && left.data[shared] == right.data[shared])
        shared++;
    if (shared == left.length && shared == right.length) return shared;
    if (!out->first.found) out->first = describe_parting((const transcript *[]){a, b}, prompt, shared);
    out->apart |= !is_near_tie(a, right, shared) && !is_near_tie(b, left, shared);
    return shared;
}

static sprig_status visit(side *s, const batch *b, transcript *out, sprig_error *err)
{
    sprig_status status = side_load(s, b, err);
    for (uint32_t i = 0; status == SPRIG_OK && i < b->count; i++)
        status = side_transcribe(s, b, i, &out[i], err);
    side_unload(s);
    return status;
}

sprig_status transcripts_compare(side *sides, const batch *b, agreement *out, sprig_error *err)
{
    *out = (agreement){.distance = NAN};
    transcript *first = calloc((size_t)SIDES * b->count, sizeof *first);
    if (!first) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    transcript *second = first + b->count;
    sprig_status status = visit(&sides[0], b, first, err);
    if (status == SPRIG_OK) status = visit(&sides[1], b, second, err);
    size_t shared = 0;
    for (uint32_t i = 0; status == SPRIG_OK && i < b->count; i++)
        shared += compare_pair(&first[i], &second[i], i, out);
    /* Replies that part at once have shown nothing, even at a tie. */
    out->apart |= agreement_divergence(out) > MOST_HONEST_KL || (out->first.found && shared < FEWEST_SHARED_BYTES);
    if (first->prompt_tokens && second->prompt_tokens && first->prompt_tokens != second->prompt_tokens)
        notes_add(sides->notes, SPRIG_LOG_WARNING,
                  "the first prompt is %u tokens for A and %u for B: their templates or tokenizers differ",
                  first->prompt_tokens, second->prompt_tokens);
    for (uint32_t i = 0; i < SIDES * b->count; i++)
        buffer_free(&first[i].text);
    free(first);
    return status;
}
