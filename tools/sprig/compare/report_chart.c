/* Speed against context, as SVG: a panel for decoding and one for prefill. */
#include "comparison.h"

#include <math.h>

enum { WIDTH = 900, HEIGHT = 440, PANEL_WIDTH = 350, PANEL_TOP = 110, PANEL_HEIGHT = 260, INSET = 45 };

/* Told apart with any colour vision, and by the dashes without colour. */
static const char *const colours[SIDES] = {"#0072b2", "#d55e00"}, *const dashes[SIDES] = {"none", "7 4"};

typedef struct panel {
    const comparison *c;
    FILE *to;
    bool decode;
    double left, top_rate;
} panel;

static void put_escaped(FILE *to, const char *text)
{
    json_t *label = json_label(printable(text).text);
    for (const char *c = json_string_value(label); c && *c; c++)
        fprintf(to, strchr("<>&", *c) ? "&#%d;" : "%c", *c);
    json_decref(label);
}

static spread rates(const panel *p, uint32_t row, uint32_t index)
{
    const scorecard *card = &p->c->rows[row].cards[index];
    return spread_of(p->decode ? card->decode : card->prefill, p->c->rounds);
}

/* Depths rise, and lie on a logarithmic scale. */
static double x_of(const panel *p, uint32_t row)
{
    const depth_row *rows = p->c->rows;
    if (p->c->row_count == 1) return p->left + PANEL_WIDTH / 2.0;
    double span = log((double)rows[p->c->row_count - 1].depth / rows->depth);
    return p->left + INSET + (PANEL_WIDTH - 2 * INSET) * log((double)rows[row].depth / rows->depth) / span;
}

static double y_of(const panel *p, double rate)
{
    return PANEL_TOP + PANEL_HEIGHT * (1 - rate / p->top_rate);
}

static void draw_axes(panel *p)
{
    double most = 1e-3;
    for (uint32_t i = 0; i < SIDES * p->c->row_count; i++)
        most = fmin(fmax(most, rates(p, i / SIDES, i % SIDES).most), 1e12);
    double step = pow(10, floor(log10(most / 5)));
    step *= most / step > 25 ? 10 : most / step > 12 ? 5 : 2;
    int steps = (int)ceil(1.05 * most / step);
    p->top_rate = steps * step;
    for (int i = 0; i <= steps; i++) {
        double y = y_of(p, i * step);
        fprintf(p->to, "<path d='M%.1f %.1fh%d' stroke='%s'/>\n", p->left, y, PANEL_WIDTH, i ? "#e2e2e2" : "#555");
        fprintf(p->to, "<text x='%.1f' y='%.1f' text-anchor='end'>%g</text>\n", p->left - 8, y + 4, i * step);
    }
    for (uint32_t row = 0; row < p->c->row_count; row++)
        fprintf(p->to, "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n", x_of(p, row),
                PANEL_TOP + PANEL_HEIGHT + 18, row_label(&p->c->rows[row]).text);
    fprintf(p->to, "<text x='%.1f' y='%d' font-weight='bold'>%s, tokens a second</text>\n", p->left, PANEL_TOP - 14,
            p->decode ? "Decode" : "Prefill");
    fprintf(p->to, "<text x='%.1f' y='%d' text-anchor='middle'>Context, tokens</text>\n", p->left + PANEL_WIDTH / 2.0,
            PANEL_TOP + PANEL_HEIGHT + 38);
}

static void draw_side(const panel *p, uint32_t index)
{
    double last_x = NAN, last_y = NAN;
    for (uint32_t row = 0; row < p->c->row_count; row++) {
        spread s = rates(p, row, index);
        if (isnan(s.median)) continue;
        /* A little apart, so that equal speeds do not hide each other. */
        double x = x_of(p, row) + (index ? 4 : -4), y = y_of(p, s.median);
        if (!isnan(last_x))
            fprintf(p->to, "<path d='M%.1f %.1fL%.1f %.1f' stroke='%s' stroke-width='2' stroke-dasharray='%s'/>\n",
                    last_x, last_y, x, y, colours[index], dashes[index]);
        fprintf(p->to, "<path d='M%.1f %.1fh6m-3 0V%.1fm-3 0h6' fill='none' stroke='%s'/>\n", x - 3, y_of(p, s.least),
                y_of(p, s.most), colours[index]);
        fprintf(p->to, "<circle cx='%.1f' cy='%.1f' r='4' fill='%s'/>\n", x, y, colours[index]);
        /* Lines mostly fall, which leaves the upper right and the lower left free. */
        double other = rates(p, row, !index).median;
        bool above = s.median > other || (s.median == other && index);
        fprintf(p->to, "<text x='%.1f' y='%.1f' text-anchor='%s' fill='%s'>%.*f</text>\n", x + (above ? 7 : -7),
                y + (above ? -8 : 16), above ? "start" : "end", colours[index], s.median < 100, s.median);
        last_x = x;
        last_y = y;
    }
}

static void draw_key(const comparison *c, uint32_t index, FILE *to)
{
    const side *s = &c->sides[index];
    standing_kind standing = c->findings[index].standing;
    uint32_t y = 30 + 22 * index;
    fprintf(to, "<path d='M70 %uh30' stroke='%s' stroke-width='2' stroke-dasharray='%s'/>\n", y - 4, colours[index],
            dashes[index]);
    fprintf(to, "<text x='110' y='%u'>%s", y, s->name);
    if (standing > STANDING_RIGHT) fprintf(to, " (%s)", standing_name(standing));
    fputs(": ", to);
    put_escaped(to, s->spec);
    fputs(" with ", to);
    put_escaped(to, s->model.text[0] ? s->model.text : "its model");
    if (!s->remote) fputs(" on ", to);
    put_escaped(to, s->device.text);
    fputs("</text>\n", to);
}

void report_chart(const comparison *c, FILE *to)
{
    fprintf(to,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13' fill='#222'>\n<title>Speed against context</title>\n"
            "<rect width='%d' height='%d' fill='white'/>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT, WIDTH, HEIGHT);
    for (uint32_t i = 0; i < SIDES; i++)
        draw_key(c, i, to);
    for (int decode = 1; decode >= 0; decode--) {
        panel p = {.c = c, .to = to, .decode = decode, .left = decode ? 70 : 510};
        draw_axes(&p);
        for (uint32_t i = 0; i < SIDES; i++)
            draw_side(&p, i);
    }
    fprintf(to, "<text x='70' y='%d' font-size='11' fill='#666'>Medians and ranges of %u rounds</text>\n</svg>\n",
            HEIGHT - 10, c->rounds);
}
