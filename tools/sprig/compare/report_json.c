#include "comparison.h"

#include <math.h>

static const char *const side_keys[SIDES] = {"a", "b"};

const char *standing_name(standing_kind standing)
{
    static const char *const names[] = {"agrees", "right", "unsettled", "wrong"};
    return names[standing];
}

static json_t *label_or_null(const char *text)
{
    return json_label(*text ? text : NULL);
}

static json_t *samples_json(const double *samples, uint32_t count)
{
    json_t *array = json_array();
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(array, json_figure(samples[i] > 0 ? samples[i] : NAN));
    return array;
}

static json_t *bytes_json(const side *s, uint64_t bytes)
{
    return s->remote ? json_null() : json_integer((json_int_t)bytes);
}

// clang-format off
static json_t *card_json(const comparison *c, const side *s, const scorecard *card)
{
    double acceptance = card->drafted ? (double)card->accepted / (double)card->drafted : 0;
    return json_pack("{so so so so sI sI so so so sI s{so so so}}",
        "prefill_tps", json_figure(spread_of(card->prefill, c->rounds).median),
        "decode_tps", json_figure(spread_of(card->decode, c->rounds).median),
        "first_token_seconds", json_figure(spread_of(card->first_token, c->rounds).median),
        "acceptance", json_figure(s->reports_drafts ? acceptance : NAN),
        "drafted", (json_int_t)card->drafted,
        "accepted", (json_int_t)card->accepted,
        "memory_bytes", bytes_json(s, card->weight_bytes + card->cache_bytes),
        "weight_bytes", bytes_json(s, card->weight_bytes),
        "cache_bytes", bytes_json(s, card->cache_bytes),
        "context", (json_int_t)card->context,
        "rounds",
            "prefill_tps", samples_json(card->prefill, c->rounds),
            "decode_tps", samples_json(card->decode, c->rounds),
            "first_token_seconds", samples_json(card->first_token, c->rounds));
}

static json_t *identity_json(const side *s, const finding *f)
{
    return json_pack("{so so so so so ss so}",
        "side", json_label(s->spec),
        "model", label_or_null(s->model.text),
        "backend", label_or_null(s->backend.text),
        "device", label_or_null(s->device.text),
        "drafter", label_or_null(s->drafter.text),
        "standing", standing_name(f->standing),
        "reason", label_or_null(f->reason.message));
}

static json_t *agreement_json(const agreement *a)
{
    const parting *p = &a->first;
    json_t *first = !p->found ? json_null() : json_pack("{sI so so so}",
        "prompt", (json_int_t)p->prompt,
        "token", p->token == NO_TOKEN ? json_null() : json_integer(p->token),
        "a", json_label(p->texts[0].text),
        "b", json_label(p->texts[1].text));
    return json_pack("{so so so sI so sb}",
        "top1_agreement", json_figure(agreement_share(a)),
        "mean_kl", json_figure(agreement_divergence(a)),
        "logit_distance", json_figure(agreement_distance(a)),
        "compared_tokens", (json_int_t)a->positions,
        "first_difference", first,
        "agree", !a->apart);
}

static json_t *speed_json(const comparison *c, const depth_row *row)
{
    ratio decode = decode_ratio(c, row), prefill = prefill_ratio(c, row);
    return json_pack("{so so so s[oo] sb so s[oo] sb}",
        "a", card_json(c, &c->sides[0], &row->cards[0]),
        "b", card_json(c, &c->sides[1], &row->cards[1]),
        "decode_ratio", json_figure(decode.value),
        "decode_interval", json_figure(decode.low), json_figure(decode.high),
        "decode_clear", decode.clear,
        "prefill_ratio", json_figure(prefill.value),
        "prefill_interval", json_figure(prefill.low), json_figure(prefill.high),
        "prefill_clear", prefill.clear);
}
// clang-format on

static json_t *row_json(const comparison *c, const depth_row *row)
{
    json_t *out =
        json_pack("{so sO*}", "depth", row->depth ? json_integer(row->depth) : json_null(), "profile", row->profile);
    json_object_update_new(out, speed_json(c, row));
    json_object_update_new(out, agreement_json(&row->agreement));
    return out;
}

json_t *report_json(const comparison *c)
{
    json_t *out = speed_json(c, &c->rows[0]), *rows = json_array();
    for (uint32_t i = 0; i < SIDES; i++)
        json_object_update_new(json_object_get(out, side_keys[i]), identity_json(&c->sides[i], &c->findings[i]));
    agreement all = judge_overall(c);
    json_object_update_new(out, agreement_json(&all));
    for (uint32_t i = 0; i < c->row_count; i++)
        json_array_append_new(rows, row_json(c, &c->rows[i]));
    bool same_device = memcmp(c->sides[0].device_uuid, c->sides[1].device_uuid, sizeof c->sides->device_uuid) == 0;
    json_object_update_new(out, json_pack("{so ss? so sO so}", "same_device",
                                          has_server(c) ? json_null() : json_boolean(same_device), "winner",
                                          c->winner == NO_SIDE ? NULL : side_keys[c->winner], "verdict",
                                          json_label(c->verdict.message), "notes", c->notes, "rows", rows));
    return out;
}
