#include "odds.h"

#include <math.h>

void odds_measure(const sprig_vocabulary *vocabulary, const float *logits, int32_t chosen, int alternatives,
                  token_odds *record)
{
    token_odds *best = record + 1;
    float peak = -INFINITY;
    for (int i = 0; i < alternatives; i++)
        best[i] = (token_odds){.id = UNSET, .logprob = -INFINITY};
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        if (vocabulary->kinds[id] == SPRIG_TOKEN_PADDING) continue;
        if (logits[id] > peak) peak = logits[id];
        for (int at = alternatives; at > 0 && logits[id] > best[at - 1].logprob; at--) {
            if (at < alternatives) best[at] = best[at - 1];
            best[at - 1] = (token_odds){.id = (int32_t)id, .logprob = logits[id]};
        }
    }
    double total = 0;
    for (uint32_t id = 0; id < vocabulary->count; id++)
        if (vocabulary->kinds[id] != SPRIG_TOKEN_PADDING) total += expf(logits[id] - peak);
    record[0] = (token_odds){.id = chosen, .logprob = logits[chosen]};
    for (int i = 0; i <= alternatives; i++)
        record[i].logprob = (float)((double)record[i].logprob - peak - log(total));
}

/* A token that is only part of a character is written as OpenAI writes it. */
static json_t *token_text(failure *f, sprig_string bytes)
{
    json_t *text = json_text(bytes);
    if (text) return text;
    buffer spelt = {0};
    append(f, &spelt, literal("bytes:"));
    for (size_t i = 0; i < bytes.length; i++) {
        char escape[8];
        (void)snprintf(escape, sizeof escape, "\\x%02x", (unsigned char)bytes.data[i]);
        append(f, &spelt, literal(escape));
    }
    text = json_text(buffer_view(&spelt));
    buffer_free(&spelt);
    return text;
}

static json_t *logprob_of(token_odds odds)
{
    return json_real(isfinite(odds.logprob) ? odds.logprob : -9999);
}

static token_odds odds_at(sprig_string records, size_t index)
{
    token_odds odds;
    memcpy(&odds, records.data + index * sizeof odds, sizeof odds);
    return odds;
}

static json_t *describe(failure *f, const model *m, token_odds odds)
{
    sprig_string bytes = sprig_token_bytes(m->options->tokenizer, odds.id);
    json_t *numbers = json_array();
    for (size_t i = 0; i < bytes.length; i++)
        push(f, numbers, json_integer((unsigned char)bytes.data[i]));
    return json_pack("{si so so so}", "id", odds.id, "token", token_text(f, bytes), "logprob", logprob_of(odds),
                     "bytes", numbers);
}

json_t *odds_for_chat(failure *f, const model *m, sprig_string records, int alternatives)
{
    json_t *content = json_array();
    for (size_t at = 0; at < records.length / sizeof(token_odds); at += 1 + (size_t)alternatives) {
        json_t *entry = describe(f, m, odds_at(records, at)), *best = json_array();
        for (int i = 1; i <= alternatives && odds_at(records, at + i).id != UNSET; i++)
            push(f, best, describe(f, m, odds_at(records, at + i)));
        put(f, entry, "top_logprobs", best);
        push(f, content, entry);
    }
    return json_pack("{so sn}", "content", content, "refusal");
}

json_t *odds_for_completion(failure *f, const model *m, sprig_string records, int alternatives)
{
    json_t *out = json_pack("{s[] s[] s[] s[]}", "tokens", "token_logprobs", "top_logprobs", "text_offset");
    for (size_t at = 0; at < records.length / sizeof(token_odds); at += 1 + (size_t)alternatives) {
        token_odds chosen = odds_at(records, at);
        sprig_string bytes = sprig_token_bytes(m->options->tokenizer, chosen.id);
        json_t *best = json_object();
        for (int i = 1; i <= alternatives && odds_at(records, at + i).id != UNSET; i++) {
            token_odds other = odds_at(records, at + i);
            json_t *text = token_text(f, sprig_token_bytes(m->options->tokenizer, other.id));
            put(f, best, text_of(text).data, logprob_of(other));
            json_decref(text);
        }
        push(f, field(out, "tokens"), token_text(f, bytes));
        push(f, field(out, "token_logprobs"), logprob_of(chosen));
        push(f, field(out, "top_logprobs"), best);
        push(f, field(out, "text_offset"), json_integer(chosen.text_offset));
    }
    return out;
}
