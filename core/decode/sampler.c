#include "decode/sampler.h"

#include "common.h"

#include <math.h>

static sprig_status check_settings(const sprig_sampling *s, sprig_error *err)
{
    const struct {
        const char *name;
        float value, least, most;
    } ranges[] = {{"temperature", s->temperature, 0, 1000},
                  {"top_p", s->top_p, 0, 1},
                  {"min_p", s->min_p, 0, 1},
                  {"presence_penalty", s->presence_penalty, -1000, 1000},
                  {"frequency_penalty", s->frequency_penalty, -1000, 1000},
                  {"repetition_penalty", s->repetition_penalty, 0, 1000}};
    for (size_t i = 0; i < sizeof ranges / sizeof ranges[0]; i++)
        if (!(ranges[i].value >= ranges[i].least && ranges[i].value <= ranges[i].most))
            return sprig_fail(err, SPRIG_INVALID, "%s is %g, but must be from %g to %g", ranges[i].name,
                              ranges[i].value, ranges[i].least, ranges[i].most);
    return SPRIG_OK;
}

sprig_status sampler_open(sampler *s, const sprig_sampling *settings, uint32_t columns, const uint8_t *kinds,
                          sprig_error *err)
{
    *s = (sampler){.columns = columns, .kinds = kinds};
    read_sized(&s->settings, sizeof s->settings, settings);
    sprig_status status = check_settings(&s->settings, err);
    if (status != SPRIG_OK) return status;
    if (s->settings.repetition_penalty == 0) s->settings.repetition_penalty = 1;
    if (s->settings.top_p == 0) s->settings.top_p = 1;
    if (s->settings.temperature == 0) s->settings.top_k = 1;
    if (s->settings.top_k >= columns) s->settings.top_k = 0;
    s->counts = calloc(columns, sizeof *s->counts);
    s->candidates = calloc(columns, sizeof *s->candidates);
    if (!s->counts || !s->candidates) return out_of_memory(err);
    /* A fresh page that is read before it is written faults twice, and the second time interrupts every thread. */
    explicit_bzero(s->counts, columns * sizeof *s->counts);
    return SPRIG_OK;
}

void sampler_close(sampler *s)
{
    free(s->counts);
    free(s->candidates);
}

void sampler_accept(sampler *s, int32_t token)
{
    s->counts[token]++;
}

static uint64_t noise_bits(uint64_t key, int32_t token)
{
    return mix64(key + (uint64_t)token * 0x9e3779b97f4a7c15U);
}

static uint64_t noise_key(uint64_t seed, uint32_t position)
{
    return mix64(mix64(seed) + position);
}

static double gumbel(uint64_t bits)
{
    return -log(-log(((double)(bits >> 12) + 0.5) / 4503599627370496.0));
}

double sampler_noise(uint64_t seed, uint32_t position, int32_t token)
{
    return gumbel(noise_bits(noise_key(seed, position), token));
}

static bool is_better(candidate a, candidate b)
{
    return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
}

static int better_first(const void *a, const void *b)
{
    return is_better(*(const candidate *)a, *(const candidate *)b) ? -1 : 1;
}

/* Puts `c` in a heap whose root is its worst candidate, in place of that one. */
static void replace_worst(candidate *heap, uint32_t count, candidate c)
{
    uint32_t at = 0;
    for (uint32_t child = 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && is_better(heap[child], heap[child + 1])) child++;
        if (!is_better(c, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = c;
}

static candidate penalised(const sampler *s, float logit, int32_t id)
{
    const sprig_sampling *set = &s->settings;
    if (!s->counts[id]) return (candidate){logit, id};
    logit = logit > 0 ? logit / set->repetition_penalty : logit * set->repetition_penalty;
    return (candidate){logit - (set->presence_penalty + set->frequency_penalty * (float)s->counts[id]), id};
}

/* Fills `candidates` with the allowed tokens after penalties, and returns how many. With top-k, they are in order. */
static uint32_t collect(sampler *s, const int32_t *ids, const float *logits, uint32_t count)
{
    uint32_t k = s->settings.top_k, found = 0;
    candidate *c = s->candidates;
    for (uint32_t i = 0; i < k; i++)
        c[i] = (candidate){-INFINITY, INT32_MAX - (int32_t)i};
    for (uint32_t i = 0; i < count; i++) {
        candidate next = penalised(s, logits[i], ids ? ids[i] : (int32_t)i);
        if (!(next.logit > -INFINITY) || (k && !is_better(next, c[0]))) continue;
        if (s->kinds && s->kinds[next.id] == SPRIG_TOKEN_PADDING) continue;
        if (k)
            replace_worst(c, k, next);
        else
            c[found] = next;
        found++;
    }
    if (k > 1) qsort(c, k, sizeof *c, better_first);
    return k ? min_u32(found, k) : found;
}

/* Keeps the fewest best candidates whose probabilities reach top_p. */
static uint32_t keep_nucleus(sampler *s, uint32_t count, double best)
{
    const double temperature = s->settings.temperature, top_p = s->settings.top_p;
    candidate *c = s->candidates;
    double total = 0;
    for (uint32_t i = 0; i < count; i++)
        total += exp((c[i].logit - best) / temperature);
    if (!s->settings.top_k) {
        /* Tokens below this cannot add up to 1 - top_p, so they need no sorting. */
        double floor = best + temperature * log((1 - top_p) * total / count);
        uint32_t kept = 0;
        for (uint32_t i = 0; i < count; i++)
            if (c[i].logit >= floor || c[i].logit == best) c[kept++] = c[i];
        count = kept;
        qsort(c, count, sizeof *c, better_first);
    }
    double sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        sum += exp((c[i].logit - best) / temperature);
        if (sum >= top_p * total) return i + 1;
    }
    return count;
}

static int32_t draw(sampler *s, uint32_t count, uint32_t position)
{
    const candidate *c = s->candidates;
    candidate best = {-INFINITY, SAMPLER_NO_TOKEN};
    for (uint32_t i = 0; i < count; i++)
        if (is_better(c[i], best)) best = c[i];
    if (!isfinite(best.logit)) return SAMPLER_NO_TOKEN;
    if (count == 1 || s->settings.temperature == 0) return best.id;
    if (s->settings.top_p < 1) count = keep_nucleus(s, count, best.logit);

    const uint64_t key = noise_key(s->settings.seed, position);
    const double least = s->settings.min_p > 0 ? log((double)s->settings.min_p) : -INFINITY;
    double top_score = gumbel(noise_bits(key, best.id));
    int32_t token = best.id;
    for (uint32_t i = 0; i < count; i++) {
        double scaled = ((double)c[i].logit - best.logit) / s->settings.temperature;
        uint64_t bits = noise_bits(key, c[i].id);
        /* The leading one bits bound the noise, which spares most tokens both logarithms. */
        if (scaled < least || scaled + 0.7 * (__builtin_clzll(~bits | 1) + 1) < top_score) continue;
        double score = scaled + gumbel(bits);
        if (score > top_score || (score == top_score && c[i].id < token)) {
            top_score = score;
            token = c[i].id;
        }
    }
    return token;
}

int32_t sampler_choose(sampler *s, const float *row, uint32_t position)
{
    return draw(s, collect(s, NULL, row, s->columns), position);
}

bool sampler_can_use_best(const sampler *s, uint32_t count)
{
    const sprig_sampling *set = &s->settings;
    bool only_lowers = set->presence_penalty >= 0 && set->frequency_penalty >= 0 && set->repetition_penalty >= 1;
    return only_lowers && set->top_k && set->top_k < count;
}

int32_t sampler_choose_from_best(sampler *s, const int32_t *ids, const float *logits, uint32_t count, uint32_t position)
{
    if (!sampler_can_use_best(s, count)) return SAMPLER_NEEDS_ROW;
    for (uint32_t i = 0; i < count; i++)
        if ((uint32_t)ids[i] >= s->columns) return SAMPLER_NEEDS_ROW;
    /* Every token that was left out is worse than the last pick, ties included, and penalties only lower it. */
    const candidate last = {logits[count - 1], ids[count - 1]};
    uint32_t kept = collect(s, ids, logits, count);
    if (kept < s->settings.top_k || is_better(last, s->candidates[kept - 1])) return SAMPLER_NEEDS_ROW;
    return draw(s, kept, position);
}

int32_t sampler_guess(sampler *s, const int32_t *ids, const float *logits, uint32_t count, uint32_t position)
{
    for (uint32_t i = 0; i < count; i++)
        if ((uint32_t)ids[i] >= s->columns) return SAMPLER_NO_TOKEN;
    return draw(s, collect(s, ids, logits, min_u32(count, s->columns)), position);
}

double sampler_log_odds(const sampler *s, const int32_t *ids, const float *logits, uint32_t count, uint32_t position,
                        int32_t token)
{
    /* The noise decides less than it would among the model's own logits, since a drafter's have errors too. */
    const double noise_weight = 0.5 * s->settings.temperature;
    double own = 0, others = 0;
    for (uint32_t i = 0; i < count; i++) {
        double noise = noise_weight > 0 ? noise_weight * sampler_noise(s->settings.seed, position, ids[i]) : 0;
        *(ids[i] == token ? &own : &others) += exp(penalised(s, logits[i], ids[i]).logit - logits[0] + noise);
    }
    return log(own / others);
}
