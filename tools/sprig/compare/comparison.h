/* A comparison's plan and findings, and the stages that fill them in. */
#ifndef SPRIG_COMPARE_COMPARISON_H
#define SPRIG_COMPARE_COMPARISON_H

#include "../../common/shown.h"
#include "../statistics.h"
#include "side.h"

enum { SIDES = 2, MOST_DEPTHS = 16, NO_SIDE = -1, NO_TOKEN = -1 };

/* Sound backends round activations differently, which gives a KL of about 0.003 and a distance of about 0.05. */
#define MOST_HONEST_KL 0.02
#define MOST_HONEST_DISTANCE 0.2

typedef struct parting {
    bool found;
    uint32_t prompt;
    int32_t token; /* Its place in the reply, from 0, or NO_TOKEN if only text was seen. */
    short_text texts[SIDES];
} parting;

typedef struct agreement {
    uint32_t positions, matches;
    double divergence, distance; /* Summed over the positions. The distance is NaN without whole rows of logits. */
    parting first;
    bool apart; /* By more than rounding explains. */
} agreement;

/* One side at one depth, with a sample for each round. */
typedef struct scorecard {
    double prefill[MOST_SAMPLES], decode[MOST_SAMPLES], first_token[MOST_SAMPLES];
    uint64_t drafted, accepted, weight_bytes, cache_bytes;
    uint32_t context;  /* The longest prompt with its reply. */
    int32_t *expected; /* new_tokens for each prompt: what its logits say that it will answer, or NO_TOKEN. */
} scorecard;

typedef struct depth_row {
    uint32_t depth; /* 0 for the prompts as they are. */
    uint32_t filler_words;
    scorecard cards[SIDES];
    agreement agreement;
    json_t *profile; /* As in the JSON report, or NULL. */
} depth_row;

typedef enum standing_kind { STANDING_AGREES, STANDING_RIGHT, STANDING_UNSETTLED, STANDING_WRONG } standing_kind;

typedef struct finding {
    standing_kind standing;
    sprig_error reason; /* Empty unless it is unsettled or wrong. */
} finding;

typedef struct comparison {
    arguments *args;
    json_t *notes;
    side sides[SIDES];
    batch questions;
    uint32_t rounds, row_count;
    depth_row rows[MOST_DEPTHS];
    finding findings[SIDES];
    int winner; /* A side, or NO_SIDE. */
    sprig_error verdict;
} comparison;

static inline bool has_server(const comparison *c)
{
    return c->sides[0].remote || c->sides[1].remote;
}

static inline double agreement_share(const agreement *a)
{
    return (double)a->matches / a->positions;
}

static inline double agreement_divergence(const agreement *a)
{
    return a->divergence / a->positions;
}

static inline double agreement_distance(const agreement *a)
{
    return a->distance / a->positions;
}

static inline ratio decode_ratio(const comparison *c, const depth_row *row)
{
    return paired_ratio(row->cards[0].decode, row->cards[1].decode, c->rounds);
}

static inline ratio prefill_ratio(const comparison *c, const depth_row *row)
{
    return paired_ratio(row->cards[0].prefill, row->cards[1].prefill, c->rounds);
}

/* prompts.c */
sprig_status prompts_read(comparison *c, sprig_error *err);
/* Finds how much filler makes the longest reply end at the row's depth. */
sprig_status prompts_fit(comparison *c, depth_row *row, sprig_error *err);
/* A `tag` other than 0 starts each prompt, so that no server has seen it. Free `out` even after a failure. */
sprig_status prompts_build(const comparison *c, const depth_row *row, uint32_t tag, batch *out, sprig_error *err);
void batch_free(batch *b);

/* lockstep.c: two local sides read the same tokens, and their whole rows of logits are compared. */
sprig_status lockstep_possible(side *a, side *b, const batch *prompts, bool *possible, sprig_error *err);
/* Fills the `expected` of `cards`, unless that is NULL. */
sprig_status lockstep_compare(side *leader, side *follower, const batch *b, scorecard *cards, agreement *out,
                              sprig_error *err);

/* transcripts.c: any two sides answer by themselves, and are compared up to where they part. */
sprig_status transcripts_compare(side *sides, const batch *b, agreement *out, sprig_error *err);

/* judge.c */
/* Fills the row's agreement, and judges both sides if they are apart. */
sprig_status judge_row(comparison *c, depth_row *row, sprig_error *err);
/* A worse standing replaces a better one. */
void judge_record(finding *f, standing_kind standing, const char *reason);
/* After every row: tests the backends, and gives the verdict. */
void judge_conclude(comparison *c);
/* Over all rows. */
agreement judge_overall(const comparison *c);

/* race.c */
sprig_status race_row(comparison *c, depth_row *row, sprig_error *err);

/* profile.c */
sprig_status profile_row(comparison *c, depth_row *row, sprig_error *err);

/* report_json.c, report_tables.c and report_chart.c */
json_t *report_json(const comparison *c);
const char *standing_name(standing_kind standing);
void report_text(const comparison *c, FILE *to);
void report_markdown(const comparison *c, FILE *to);
void report_chart(const comparison *c, FILE *to);
/* The row's depth as it would be typed, or else its longest context. */
short_text row_label(const depth_row *row);

#endif
