#include "comparison.h"
#include "table.h"

#include <math.h>

short_text row_label(const depth_row *row)
{
    short_text out;
    bool in_k = row->depth && row->depth % 1024 == 0;
    uint32_t longest = row->cards[row->cards[1].context > row->cards[0].context].context;
    uint32_t tokens = row->depth ? row->depth : longest;
    (void)snprintf(out.text, sizeof out.text, "%u%s", in_k ? tokens / 1024 : tokens, in_k ? "K" : "");
    return out;
}

static void start_row(table *t, const char *name)
{
    table_row(t);
    table_cell(t, "%s", name);
}

static void pair_row(table *t, const char *name, const char *a, const char *b)
{
    start_row(t, name);
    table_cell(t, "%s", *a ? a : "-");
    table_cell(t, "%s", *b ? b : "-");
}

static void print_sides(const comparison *c, table *t)
{
    const side *a = &c->sides[0], *b = &c->sides[1];
    pair_row(t, "", "A", "B");
    pair_row(t, "side", a->spec, b->spec);
    pair_row(t, "model", a->model.text, b->model.text);
    pair_row(t, "backend", a->backend.text, b->backend.text);
    pair_row(t, "device", a->device.text, b->device.text);
    pair_row(t, "drafter", a->drafter.text, b->drafter.text);
    pair_row(t, "standing", standing_name(c->findings[0].standing), standing_name(c->findings[1].standing));
    table_flush(t);
}

static void spread_cell(table *t, const double *samples, uint32_t count, double scale)
{
    spread s = spread_of(samples, count);
    int digits = s.median * scale < 100;
    if (isnan(s.median))
        table_cell(t, "-");
    else
        table_cell(t, "%.*f (%.*f-%.*f)", digits, s.median * scale, digits, s.least * scale, digits, s.most * scale);
}

static void ratio_cell(table *t, ratio r)
{
    if (isnan(r.value))
        table_cell(t, "-");
    else if (isnan(r.low))
        table_cell(t, "no clear difference (one round)");
    else if (r.clear)
        table_cell(t, r.low < 0.1 ? "%.2g (%.2g-%.2g)" : "%.2f (%.2f-%.2f)", r.value, r.low, r.high);
    else if (r.low < 0.01 || r.high > 100)
        table_cell(t, "no clear difference (too few rounds)");
    else
        table_cell(t, "no clear difference (%.2f-%.2f)", r.low, r.high);
}

static void measure_row(table *t, const char *name, const double *a, const double *b, uint32_t count, double scale)
{
    start_row(t, name);
    spread_cell(t, a, count, scale);
    spread_cell(t, b, count, scale);
    ratio_cell(t, paired_ratio(a, b, count));
}

static short_text acceptance_text(const scorecard *card)
{
    short_text out = {""};
    if (card->drafted)
        (void)snprintf(out.text, sizeof out.text, "%.0f%% of %llu",
                       100 * (double)card->accepted / (double)card->drafted, (unsigned long long)card->drafted);
    return out;
}

static short_text memory_text(const scorecard *card)
{
    return card->weight_bytes ? format_bytes(card->weight_bytes + card->cache_bytes) : (short_text){""};
}

static void print_speed(const comparison *c, const depth_row *row, table *t)
{
    const scorecard *a = &row->cards[0], *b = &row->cards[1];
    table_row(t);
    table_cell(t, "context %s", row_label(row).text);
    table_cell(t, "A (range)");
    table_cell(t, "B (range)");
    table_cell(t, "B/A (%.0f%% interval)", 100 * RATIO_CONFIDENCE);
    measure_row(t, "prefill, tokens/s", a->prefill, b->prefill, c->rounds, 1);
    measure_row(t, "decode, tokens/s", a->decode, b->decode, c->rounds, 1);
    measure_row(t, "first token, ms", a->first_token, b->first_token, c->rounds, 1000);
    pair_row(t, "memory", memory_text(a).text, memory_text(b).text);
    pair_row(t, "drafts accepted", acceptance_text(a).text, acceptance_text(b).text);
    table_flush(t);
}

static void print_profile(const depth_row *row, table *t)
{
    static const char *const keys[] = {"a_prefill_us", "b_prefill_us", "a_decode_us", "b_decode_us"};
    static const char *const headings[] = {"kind", "prefill A", "prefill B", "decode A", "decode B"};
    enum { KEYS = sizeof keys / sizeof *keys };
    if (!json_array_size(row->profile)) return;
    table_row(t);
    table_cell(t, "microseconds a token, context %s", row_label(row).text);
    for (size_t i = 0; i <= KEYS; i++)
        table_cell(t, "%s", headings[i]);
    double sums[KEYS] = {0};
    for (size_t i = 0; i < json_array_size(row->profile); i++) {
        const json_t *entry = json_array_get(row->profile, i);
        start_row(t, json_string_value(json_object_get(entry, "op")));
        table_cell(t, "%s", json_string_value(json_object_get(entry, "kind")));
        for (size_t k = 0; k < KEYS; k++) {
            const json_t *time = json_object_get(entry, keys[k]);
            sums[k] += json_number_value(time);
            table_cell(t, time ? "%.1f" : "-", json_number_value(time));
        }
    }
    start_row(t, "all");
    table_cell(t, "%s", "");
    for (size_t k = 0; k < KEYS; k++)
        table_cell(t, sums[k] > 0 ? "%.1f" : "-", sums[k]);
    table_flush(t);
}

/* In quotes, with line feeds shown. */
static short_text quoted(const char *text)
{
    json_t *label = json_label(text);
    short_text out = {""};
    if (json_dumpb(label, out.text, sizeof out.text - 1, JSON_ENCODE_ANY) >= sizeof out.text) out = printable(text);
    json_decref(label);
    return out;
}

static void parting_cell(table *t, const parting *p)
{
    char place[32] = "";
    if (p->token != NO_TOKEN) (void)snprintf(place, sizeof place, ", token %d", p->token + 1);
    if (p->found)
        table_cell(t, "prompt %u%s: A %s, B %s", p->prompt + 1, place, quoted(p->texts[0].text).text,
                   quoted(p->texts[1].text).text);
    else
        table_cell(t, "none");
}

static void print_agreement(const comparison *c, table *t)
{
    pair_row(t, "context", "top token agrees", "mean KL");
    table_cell(t, "logit distance");
    table_cell(t, "first difference");
    for (const depth_row *row = c->rows; row < c->rows + c->row_count; row++) {
        const agreement *a = &row->agreement;
        start_row(t, row_label(row).text);
        table_cell(t, a->positions ? "%.1f%% of %u" : "-", 100 * agreement_share(a), a->positions);
        table_cell(t, a->positions ? "%.3g" : "-", agreement_divergence(a));
        table_cell(t, isnan(a->distance) ? "-" : "%.3g", agreement_distance(a));
        parting_cell(t, &a->first);
    }
    table_flush(t);
}

static void print_report(const comparison *c, table *t)
{
    print_sides(c, t);
    for (uint32_t i = 0; i < c->row_count; i++)
        print_speed(c, &c->rows[i], t);
    for (uint32_t i = 0; i < c->row_count; i++)
        print_profile(&c->rows[i], t);
    print_agreement(c, t);
    for (size_t i = 0; i < json_array_size(c->notes); i++)
        table_line(t, "- ", json_string_value(json_array_get(c->notes, i)), "");
    if (json_array_size(c->notes)) fputc('\n', t->to);
    table_line(t, "**", c->verdict.message, "**");
}

void report_text(const comparison *c, FILE *to)
{
    print_report(c, &(table){.to = to});
}

void report_markdown(const comparison *c, FILE *to)
{
    print_report(c, &(table){.to = to, .markdown = true});
}
