/* The timed rounds. Replies within one visit share its luck, so a whole visit makes one sample. */
#include "comparison.h"
#include "notes.h"

#include <math.h>
#include <time.h>

typedef struct totals {
    double prompt_tokens, prefill_seconds, first_token_seconds, cold_prompts, tokens, decode_seconds, bursts;
} totals;

static void add_reply(totals *sum, scorecard *card, const timing *t, bool meant_cold)
{
    if (meant_cold && 2 * t->cached_tokens <= t->prompt_tokens) {
        if (!t->in_burst) {
            sum->prompt_tokens += t->prompt_tokens - t->cached_tokens;
            sum->prefill_seconds += t->prefill_seconds;
        }
        sum->first_token_seconds += t->first_token_seconds;
        sum->cold_prompts++;
    }
    sum->bursts += t->in_burst;
    if (t->tokens > 1 && t->decode_seconds > 0) {
        sum->tokens += t->tokens - 1;
        sum->decode_seconds += t->decode_seconds;
    }
    card->drafted += t->drafted;
    card->accepted += t->accepted;
    if (t->prompt_tokens + t->tokens > card->context) card->context = t->prompt_tokens + t->tokens;
}

/* Timed replies take the device's own pick of the top token, which comparing logits does not see. */
static void check_tokens(const int32_t *tokens, const int32_t *expected, uint32_t count, finding *f)
{
    for (uint32_t i = 0; i < count && expected[i] != NO_TOKEN; i++)
        if (tokens[i] != expected[i])
            judge_record(f, STANDING_WRONG, "a timed reply is not the one that its own logits gave");
}

static sprig_status visit(comparison *c, depth_row *row, uint32_t index, uint32_t round, const batch *b,
                          sprig_error *err)
{
    side *s = &c->sides[index];
    scorecard *card = &row->cards[index];
    totals sum = {0};
    sprig_status status = side_load(s, b, err);
    if (status == SPRIG_OK) status = side_warm_up(s, b, err);
    for (uint32_t i = 0; status == SPRIG_OK && i < b->count; i++) {
        timing t;
        int32_t tokens[MOST_NEW_TOKENS];
        status = side_time(s, b, i, &t, tokens, err);
        if (status != SPRIG_OK) break;
        add_reply(&sum, card, &t, !b->shares_start || i == 0);
        if (!s->remote) check_tokens(tokens, card->expected + (size_t)i * b->new_tokens, t.tokens, &c->findings[index]);
    }
    side_unload(s);
    if (status != SPRIG_OK) return status;
    card->prefill[round] = sum.prompt_tokens / sum.prefill_seconds;
    card->decode[round] = sum.tokens / sum.decode_seconds;
    card->first_token[round] = sum.first_token_seconds / sum.cold_prompts;
    card->weight_bytes = s->weight_bytes;
    card->cache_bytes = s->cache_bytes;
    if (!sum.cold_prompts)
        notes_add(c->notes, SPRIG_LOG_INFO,
                  "%s had most of each prompt cached in some rounds; their prefill is left out", s->name);
    if (sum.bursts) {
        s->sent_a_burst = true;
        notes_add(c->notes, SPRIG_LOG_WARNING,
                  "%s has replies that came in a burst and without `timings`, so they could not be timed; "
                  "does a proxy buffer its stream?",
                  s->name);
    } else if (!sum.tokens) {
        notes_add(c->notes, SPRIG_LOG_WARNING, "%s's replies were too short to time", s->name);
    }
    return SPRIG_OK;
}

/* Differs between rounds, and between one comparison and the next. */
static uint32_t fresh_tag(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return 1 + (uint32_t)(now.tv_nsec / 1000);
}

static sprig_status race_round(comparison *c, depth_row *row, uint32_t round, sprig_error *err)
{
    /* A server that is both sides would answer the second from what it kept of the first's prompts. */
    bool one_server = has_server(c) && strcmp(c->sides[0].spec, c->sides[1].spec) == 0;
    batch b;
    sprig_status status = prompts_build(c, row, has_server(c) ? fresh_tag() : 0, &b, err);
    /* A B, B A, A B: a machine that is warming up or slowing down then favours neither. */
    if (status == SPRIG_OK) status = visit(c, row, round % SIDES, round, &b, err);
    if (status == SPRIG_OK && one_server) {
        batch_free(&b);
        status = prompts_build(c, row, fresh_tag(), &b, err);
    }
    if (status == SPRIG_OK) status = visit(c, row, (round + 1) % SIDES, round, &b, err);
    batch_free(&b);
    return status;
}

static short_text decode_progress(const scorecard *card, uint32_t round)
{
    short_text words = {"could not be timed"};
    if (isfinite(card->decode[round]))
        (void)snprintf(words.text, sizeof words.text, "decodes %.1f tokens/s", card->decode[round]);
    return words;
}

sprig_status race_row(comparison *c, depth_row *row, sprig_error *err)
{
    for (uint32_t round = 0; round < c->rounds; round++) {
        sprig_status status = race_round(c, row, round, err);
        if (status != SPRIG_OK) return status;
        fprintf(stderr, "context %s, round %u of %u: A %s, and B %s\n", row_label(row).text, round + 1, c->rounds,
                decode_progress(&row->cards[0], round).text, decode_progress(&row->cards[1], round).text);
    }
    return SPRIG_OK;
}
