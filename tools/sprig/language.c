#include "language.h"

#include "../common/console.h"
#include "statistics.h"

#include <math.h>

/* In the plainest words, so that the smallest models can read it. */
static const char paragraph[] =
    "The gardener kept a small tree in a pot by the window. Every morning she gave it a little water, and she turned "
    "the pot so that each branch had the sun. The tree grew slowly. One winter a storm came in the night, and in the "
    "morning there was snow on the floor. The gardener moved the tree to a new pot, and waited. In spring it was green "
    "again. Her friends came from the village to see it, and they asked how she had done it. She said that the sun had "
    "done all the work.";

/* Guessing gives the right token a typical rank of over a third of the vocabulary, and working models a single digit.
 */
enum { WORST_TYPICAL_RANK = 32 };

double token_loss(const float *logits, uint32_t count, int32_t token)
{
    return log_total(logits, count) - logits[token];
}

typedef struct tally {
    sprig_tokens tokens;
    uint32_t vocabulary;
    double loss, log_rank;
} tally;

static sprig_status tally_row(void *user, uint32_t position, const float *logits, const float *hidden, sprig_error *err)
{
    (void)hidden, (void)err;
    tally *t = user;
    if (position + 1 == t->tokens.count) return SPRIG_OK;
    int32_t next = t->tokens.ids[position + 1];
    /* Ties and NaN count against the model. */
    uint32_t rank = 0;
    for (uint32_t i = 0; i < t->vocabulary; i++)
        rank += !(logits[i] < logits[next]);
    t->log_rank += log(rank);
    t->loss += token_loss(logits, t->vocabulary, next);
    return SPRIG_OK;
}

/* By the geometric mean of the ranks, since the loss would also fail a small model that is merely too sure. */
static void judge(const tally *t, language_verdict *verdict)
{
    double rank = exp(t->log_rank / (t->tokens.count - 1));
    verdict->perplexity = exp(t->loss / (t->tokens.count - 1));
    verdict->passed = rank < WORST_TYPICAL_RANK && isfinite(verdict->perplexity);
    (void)snprintf(verdict->summary, sizeof verdict->summary,
                   "reads as %s: the right token typically ranks %.1f of %u (the limit is %d), perplexity %.4g",
                   verdict->passed ? "language" : "noise", rank, t->vocabulary, WORST_TYPICAL_RANK,
                   verdict->perplexity);
}

sprig_status language_check(session *s, language_verdict *verdict, sprig_error *err)
{
    tally t = {.vocabulary = session_shape(s)->vocabulary};
    sprig_status status = session_tokenize(s, s->path, (sprig_string){paragraph, sizeof paragraph - 1}, &t.tokens, err);
    if (status == SPRIG_OK) status = session_open_engine(s, (sprig_engine_limits){.scoring = true}, err);
    if (status == SPRIG_OK) {
        uint32_t context = sprig_engine_describe(s->engine)->context;
        if (t.tokens.count > context) t.tokens.count = context;
        status = t.tokens.count < 16 ? sprig_fail(err, SPRIG_INVALID, "too few tokens fit to judge the model by")
                                     : sprig_engine_score(s->engine, t.tokens.ids, t.tokens.count, tally_row, &t, err);
    }
    if (status == SPRIG_OK) judge(&t, verdict);
    sprig_tokens_free(&t.tokens);
    sprig_engine_close(s->engine);
    s->engine = NULL;
    return blame(s->path, status, err);
}
