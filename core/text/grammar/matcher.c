/* Follows a reply token by token, and finds the tokens that may come next.
 *
 * Both try each reading on its own, so the limit on readings cannot make them disagree. */
#include "index.h"
#include "machine.h"

#include <math.h>

enum { SPARE_FRAMES = 256 };

/* The machine as it is after some bytes of a token. */
typedef struct level {
    span readings;
    uint32_t held_count;
} level;

struct sprig_matcher {
    const sprig_token_index *index;
    machine machine; /* Between calls, its readings are those of the reply so far. */
    bool reasoning;
    uint32_t sweep_at; /* A number of held frames. */
    level *levels;     /* One for each byte of the longest token, and one more. */
    uint8_t *allowed;  /* For each token. */
};

static const sprig_vocabulary *vocabulary_of(const sprig_matcher *matcher)
{
    return matcher->index->tokenizer->vocabulary;
}

/* The readings that `from` become after `byte`, which are added to the machine's. */
static span advance(machine *m, span from, uint8_t byte)
{
    m->newest = m->readings.count;
    for (uint32_t i = from.first; i < from.end; i++)
        machine_feed(m, m->readings.items[i], byte);
    return (span){m->newest, m->readings.count};
}

/* Allows those of the trie's tokens that one reading can take. */
static void walk(sprig_matcher *matcher, const trie *t, uint32_t reading)
{
    machine *m = &matcher->machine;
    uint32_t reading_count = m->readings.count;
    matcher->levels[0] = (level){{reading, reading + 1}, m->held.count};
    for (uint32_t i = 0; i + 1 < t->nodes.count;) {
        const trie_node *node = &t->nodes.items[i];
        level *before = &matcher->levels[node->depth];
        m->readings.count = node->depth ? before->readings.end : reading_count;
        m->held.count = before->held_count;
        span after = advance(m, before->readings, node->byte);
        if (after.first == after.end) {
            i = node->after;
            continue;
        }
        before[1] = (level){after, m->held.count};
        for (uint32_t k = node->first_token; k < node[1].first_token; k++)
            matcher->allowed[t->tokens.items[k]] = true;
        i++;
    }
    m->readings.count = reading_count;
    m->held.count = matcher->levels[0].held_count;
}

static void allow_plain(uint8_t *restrict allowed, const uint8_t *restrict lengths, uint32_t count, uint32_t room)
{
    uint8_t most = room < NOT_PLAIN ? (uint8_t)room : NOT_PLAIN - 1;
    for (uint32_t i = 0; i < count; i++)
        allowed[i] |= lengths[i] <= most;
}

static void find_allowed(sprig_matcher *matcher)
{
    const sprig_token_index *index = matcher->index;
    const machine *m = &matcher->machine;
    uint32_t count = vocabulary_of(matcher)->count, rooms[TEXT_KINDS] = {0};
    memset(matcher->allowed, 0, count);
    for (uint32_t i = 0; i < m->readings.count; i++) {
        text_kind kind = TEXT_QUOTED;
        uint32_t room = 0;
        bool in_text = frame_in_text(m, &m->readings.items[i], &kind, &room);
        walk(matcher, in_text ? &index->text[kind].special : &index->all, i);
        if (room > rooms[kind]) rooms[kind] = room;
    }
    for (text_kind kind = 0; kind < TEXT_KINDS; kind++)
        if (rooms[kind]) allow_plain(matcher->allowed, index->text[kind].lengths, count, rooms[kind]);
}

static void forbid_others(float *restrict logits, const uint8_t *restrict allowed, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        float kept = logits[i]; /* Read either way, so that the loop is vectorised. */
        logits[i] = allowed[i] ? kept : -INFINITY;
    }
}

/* A call that began in the reasoning would escape its schema. */
static int32_t token_barred_from_reasoning(const sprig_matcher *matcher)
{
    span tools = matcher->machine.grammar->tools;
    return tools.end > tools.first ? matcher->index->call_token : -1;
}

static bool may_end(const sprig_matcher *matcher)
{
    for (uint32_t i = 0; !matcher->reasoning && i < matcher->machine.readings.count; i++)
        if (frame_is_complete(&matcher->machine.readings.items[i])) return true;
    return false;
}

void sprig_matcher_mask(sprig_matcher *matcher, float *logits, uint32_t count)
{
    const sprig_vocabulary *v = vocabulary_of(matcher);
    if (matcher->reasoning) {
        int32_t barred = token_barred_from_reasoning(matcher);
        memset(matcher->allowed, true, v->count);
        if (barred >= 0) matcher->allowed[barred] = false;
    } else {
        find_allowed(matcher);
    }
    bool complete = may_end(matcher);
    for (uint32_t i = 0; i < v->stop_count; i++)
        if ((uint32_t)v->stops[i] < v->count) matcher->allowed[v->stops[i]] = complete;
    forbid_others(logits, matcher->allowed, count < v->count ? count : v->count);
    for (uint32_t i = v->count; i < count; i++)
        logits[i] = -INFINITY;
}

static void relink(frame *f, const uint32_t *moved)
{
    f->parent = moved[f->parent];
    f->keys = moved[f->keys];
}

/* Frees the held frames that no reading leads to. Links only ever point backwards. */
static void sweep(machine *m)
{
    uint32_t *moved = calloc(m->held.count, sizeof *moved), kept = 1;
    if (!moved) return;
    for (uint32_t i = 0; i < m->readings.count; i++)
        moved[m->readings.items[i].parent] = moved[m->readings.items[i].keys] = true;
    for (uint32_t i = m->held.count - 1; i > 0; i--)
        if (moved[i]) moved[m->held.items[i].parent] = moved[m->held.items[i].keys] = true;
    moved[0] = 0;
    for (uint32_t i = 1; i < m->held.count; i++) {
        if (!moved[i]) continue;
        moved[i] = kept;
        m->held.items[kept] = m->held.items[i];
        relink(&m->held.items[kept++], moved);
    }
    m->held.count = kept;
    for (uint32_t i = 0; i < m->readings.count; i++)
        relink(&m->readings.items[i], moved);
    free(moved);
}

static bool accept_bytes(machine *m, sprig_string bytes)
{
    uint32_t old_count = m->readings.count, held_count = m->held.count;
    for (uint32_t reading = 0; reading < old_count; reading++) {
        uint32_t kept = m->readings.count;
        span now = {reading, reading + 1};
        for (size_t i = 0; i < bytes.length; i++)
            now = advance(m, now, (uint8_t)bytes.data[i]);
        m->readings.count = kept;
        m->newest = old_count;
        for (uint32_t i = now.first; i < now.end; i++)
            machine_merge(m, m->readings.items[i]);
    }
    if (m->readings.count == old_count) {
        m->held.count = held_count;
        return false;
    }
    m->readings.count -= old_count;
    memmove(m->readings.items, m->readings.items + old_count, m->readings.count * sizeof(frame));
    return true;
}

bool sprig_matcher_accept(sprig_matcher *matcher, int32_t token)
{
    const sprig_token_index *index = matcher->index;
    machine *m = &matcher->machine;
    if ((uint32_t)token >= vocabulary_of(matcher)->count) return false;
    if (index_is_stop(index, token)) return may_end(matcher);
    if (matcher->reasoning) {
        matcher->reasoning = token != index->tokenizer->think_close;
        return token != token_barred_from_reasoning(matcher);
    }
    if (!index_is_text(index, token) || !accept_bytes(m, sprig_token_bytes(index->tokenizer, token))) return false;
    if (m->held.count >= matcher->sweep_at) {
        sweep(m);
        matcher->sweep_at = 2 * m->held.count + SPARE_FRAMES;
    }
    return true;
}

/* No reply can reach a dead end if there is a stop token, and a token for each byte that may be the only way on. */
static sprig_status check_vocabulary(const sprig_token_index *index, const sprig_grammar *g, sprig_error *err)
{
    if (index->tokenizer->vocabulary->stop_count == 0)
        return sprig_fail(err, SPRIG_UNSUPPORTED, "constrained output needs a stop token, and the model has none");
    bool written[256] = {false};
    for (uint32_t i = 0; i < g->text.count; i++)
        written[(uint8_t)g->text.items[i]] = true;
    for (int byte = 0; byte < 256; byte++) {
        bool needed = written[byte] || (byte >= ' ' && byte <= '~') || utf8_is_continuation((char)byte);
        if (needed && !index_is_text(index, index->tokenizer->byte_tokens[byte]))
            return sprig_fail(err, SPRIG_UNSUPPORTED, "constrained output needs a token for the byte 0x%02x", byte);
    }
    return SPRIG_OK;
}

sprig_status sprig_matcher_open(const sprig_token_index *index, const sprig_grammar *grammar, sprig_reply_mode mode,
                                sprig_matcher **out, sprig_error *err)
{
    *out = NULL;
    sprig_status status = check_vocabulary(index, grammar, err);
    if (status != SPRIG_OK) return status;
    sprig_matcher *matcher = malloc(sizeof *matcher);
    if (!matcher) return grammar_no_memory(err);
    *matcher = (sprig_matcher){.index = index,
                               .machine = {.grammar = grammar},
                               .reasoning = mode == SPRIG_REPLY_THINKING && index->tokenizer->think_close >= 0,
                               .levels = calloc(index->longest + 1, sizeof(level)),
                               .allowed = malloc(index->tokenizer->vocabulary->count)};
    machine_hold(&matcher->machine, (frame){0}); /* So that the link 0 can mean none. */
    machine_begin(&matcher->machine, matcher->reasoning);
    if (!matcher->levels || !matcher->allowed || matcher->machine.starved) {
        sprig_matcher_close(matcher);
        return grammar_no_memory(err);
    }
    *out = matcher;
    return SPRIG_OK;
}

void sprig_matcher_close(sprig_matcher *matcher)
{
    if (!matcher) return;
    free(matcher->machine.held.items);
    free(matcher->machine.readings.items);
    free(matcher->levels);
    free(matcher->allowed);
    free(matcher);
}
