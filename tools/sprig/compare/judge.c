/* Who is right, and who has won. */
#include "comparison.h"
#include "local.h"
#include "notes.h"

#include <math.h>
#include <stdlib.h>

void judge_record(finding *f, standing_kind standing, const char *reason)
{
    if (standing <= f->standing) return;
    f->standing = standing;
    sprig_error_set(&f->reason, "%s", reason);
}

static bool is_on_judge_backend(const side *s)
{
    return strcmp(s->backend.text, JUDGE_BACKEND) == 0;
}

/* The judge has the side's own file and settings, so another quantisation or KV type is not held against it. */
static void judge_side(comparison *c, side *s, const batch *b, finding *f)
{
    if (s->remote) {
        judge_record(f, STANDING_UNSETTLED, "a server's weights and settings cannot be checked from here");
        return;
    }
    judge_record(f, STANDING_RIGHT, "");
    if (f->standing == STANDING_WRONG || (is_on_judge_backend(s) && strcmp(s->drafter.text, "none") == 0)) return;

    fprintf(stderr, "the sides differ: checking %s against the " JUDGE_BACKEND " backend\n", s->name);
    side judge = {.name = "the judge", .spec = s->spec, .notes = c->notes, .was_loaded = true};
    agreement found = {0};
    sprig_error why;
    sprig_status status = local_open(&judge, c->args, true, &why);
    if (status == SPRIG_OK) status = lockstep_compare(&judge, s, b, NULL, &found, &why);
    side_close(&judge);
    if (status != SPRIG_OK) {
        judge_record(f, STANDING_UNSETTLED, why.message);
    } else if (found.apart) {
        sprig_error_set(
            &why,
            "against the " JUDGE_BACKEND
            " backend on the same file, its mean KL is %.3g and its logit distance %.3g (the limits are %g and %g)",
            agreement_divergence(&found), agreement_distance(&found), MOST_HONEST_KL, MOST_HONEST_DISTANCE);
        judge_record(f, STANDING_WRONG, why.message);
    }
}

static sprig_status expect_nothing(scorecard *card, const batch *b, sprig_error *err)
{
    size_t count = (size_t)b->count * b->new_tokens;
    card->expected = malloc(count * sizeof *card->expected);
    if (!card->expected) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    for (size_t i = 0; i < count; i++)
        card->expected[i] = NO_TOKEN;
    return SPRIG_OK;
}

sprig_status judge_row(comparison *c, depth_row *row, sprig_error *err)
{
    batch b;
    bool in_lockstep = false;
    sprig_status status = prompts_build(c, row, 0, &b, err);
    for (uint32_t i = 0; status == SPRIG_OK && i < SIDES; i++)
        status = expect_nothing(&row->cards[i], &b, err);
    if (status == SPRIG_OK) status = lockstep_possible(&c->sides[0], &c->sides[1], &b, &in_lockstep, err);
    if (status == SPRIG_OK)
        status = in_lockstep ? lockstep_compare(&c->sides[0], &c->sides[1], &b, row->cards, &row->agreement, err)
                             : transcripts_compare(c->sides, &b, &row->agreement, err);
    for (uint32_t i = 0; status == SPRIG_OK && row->agreement.apart && i < SIDES; i++)
        judge_side(c, &c->sides[i], &b, &c->findings[i]);
    batch_free(&b);
    return status;
}

agreement judge_overall(const comparison *c)
{
    agreement all = {0};
    for (const depth_row *row = c->rows; row < c->rows + c->row_count; row++) {
        all.positions += row->agreement.positions;
        all.matches += row->agreement.matches;
        all.divergence += row->agreement.divergence;
        all.distance += row->agreement.distance;
        all.apart |= row->agreement.apart;
        if (!all.first.found) all.first = row->agreement.first;
    }
    return all;
}

static void record_case(void *user, const char *name, const char *failure)
{
    if (!failure) return;
    sprig_error why;
    sprig_error_set(&why, "its backend fails `sprig check`: %s: %s", name, failure);
    judge_record(user, STANDING_WRONG, why.message);
}

/* Two sides can agree because they share a fault, so any backend but the judge's is always tested. */
static void test_backend(side *s, bool apart, finding *f)
{
    if (s->remote || f->standing == STANDING_WRONG || (is_on_judge_backend(s) && !apart)) return;
    fprintf(stderr, "testing %s's backend against the reference\n", s->name);
    sprig_error why;
    if (sprig_check_backend(s->session.runtime, s->backend.text, record_case, f, &why) != SPRIG_OK)
        judge_record(f, STANDING_UNSETTLED, why.message);
}

static void note_devices(comparison *c)
{
    const side *a = &c->sides[0], *b = &c->sides[1];
    if (has_server(c))
        notes_add(c->notes, SPRIG_LOG_INFO, "a server's device and memory cannot be seen from here");
    else if (memcmp(a->device_uuid, b->device_uuid, sizeof a->device_uuid) != 0)
        notes_add(c->notes, SPRIG_LOG_WARNING, "the sides ran on different devices: A on %s, and B on %s",
                  a->device.text, b->device.text);
}

/* The side that decodes clearly faster at some depth and slower at none, or NO_SIDE. */
static int describe_speed(const comparison *c, sprig_error *words)
{
    /* Its other replies may be bursts too, spread too wide to be known for one. */
    for (const side *s = c->sides; s < c->sides + SIDES; s++) {
        if (!s->sent_a_burst) continue;
        sprig_error_set(words, "%s's speed is not known, as its stream came in bursts", s->name);
        return NO_SIDE;
    }
    double least[SIDES] = {INFINITY, INFINITY}, most[SIDES] = {0, 0};
    uint32_t ahead[SIDES] = {0, 0};
    for (const depth_row *row = c->rows; row < c->rows + c->row_count; row++) {
        ratio r = decode_ratio(c, row);
        if (!r.clear) continue;
        int faster = r.value > 1;
        double times = faster ? r.value : 1 / r.value;
        ahead[faster]++;
        least[faster] = fmin(least[faster], times);
        most[faster] = fmax(most[faster], times);
    }
    if (!ahead[0] == !ahead[1]) {
        sprig_error_set(words, ahead[0] ? "which side decodes faster depends on the depth"
                                        : "there is no clear difference in decoding speed");
        return NO_SIDE;
    }
    int faster = ahead[1] > 0;
    sprig_error_set(words, "%s decodes %.2f", c->sides[faster].name, least[faster]);
    if (ahead[faster] > 1) sprig_error_set(words, "%s to %.2f", words->message, most[faster]);
    sprig_error_set(words, "%s times as fast as %s", words->message, c->sides[!faster].name);
    if (ahead[faster] < c->row_count)
        sprig_error_set(words, "%s at %u of %u depths", words->message, ahead[faster], c->row_count);
    return faster;
}

void judge_conclude(comparison *c)
{
    bool apart = judge_overall(c).apart;
    for (uint32_t i = 0; i < SIDES; i++)
        test_backend(&c->sides[i], apart, &c->findings[i]);
    note_devices(c);

    sprig_error speed, *verdict = &c->verdict;
    c->winner = describe_speed(c, &speed);
    if (c->winner != NO_SIDE && c->findings[c->winner].standing > STANDING_RIGHT) c->winner = NO_SIDE;
    /* A server that differs may be the one with the better file, so it does not lose for that either. */
    if (c->findings[0].standing == STANDING_UNSETTLED || c->findings[1].standing == STANDING_UNSETTLED)
        c->winner = NO_SIDE;

    sprig_error_set(verdict, "%s%s: %s.", c->winner == NO_SIDE ? "No winner" : c->sides[c->winner].name,
                    c->winner == NO_SIDE ? "" : " wins", speed.message);
    for (uint32_t i = 0; i < SIDES; i++) {
        const finding *f = &c->findings[i];
        if (f->standing > STANDING_RIGHT)
            sprig_error_set(verdict, "%s %s %s: %.350s.", verdict->message, c->sides[i].name,
                            f->standing == STANDING_WRONG ? "is wrong" : "could not be shown to be right",
                            f->reason.message);
    }
    if (apart && c->findings[0].standing == STANDING_RIGHT && c->findings[1].standing == STANDING_RIGHT)
        sprig_error_set(verdict, "%s Their answers differ, but each is right for its own file and settings.",
                        verdict->message);
}
