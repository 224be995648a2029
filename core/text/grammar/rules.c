/* Stores a grammar's words, and finds which of its rules can be satisfied. */
#include "rules.h"

#include "../utf8.h"

static bool add_text(sprig_grammar *g, sprig_string text)
{
    for (size_t i = 0; i < text.length; i++)
        if (!LIST_ADD(g->text, text.data[i])) return false;
    return true;
}

bool grammar_add_word(sprig_grammar *g, sprig_string text, const char *ending, uint32_t meaning)
{
    uint32_t start = g->text.count;
    return add_text(g, text) && add_text(g, string_of(ending)) &&
           LIST_ADD(g->words, (word){start, g->text.count - start, meaning});
}

static int compare_words(const void *a, const void *b, void *grammar)
{
    return strings_compare(word_text(grammar, a), word_text(grammar, b));
}

span grammar_sort_words(sprig_grammar *g, uint32_t first)
{
    qsort_r(g->words.items + first, g->words.count - first, sizeof(word), compare_words, g);
    return (span){first, g->words.count};
}

static bool shape_fits(const sprig_grammar *g, const shape *s, uint32_t room)
{
    if (s->least > s->most || s->required_count > s->most) return false;
    if (s->kind != SHAPE_ARRAY && s->kind != SHAPE_OBJECT && s->kind != SHAPE_PARAMETERS) return true;
    if (room == 0) return false;
    uint32_t available = 0;
    for (uint32_t i = s->members.first; i < s->members.end; i++) {
        const member *m = &g->members.items[i];
        if (rule_fits(g, m->rule, room - 1))
            available++;
        else if (m->required)
            return false;
    }
    return available >= s->least || rule_fits(g, s->rest, room - 1);
}

/* Level by level, so that a recursion with no way out is left IMPOSSIBLE. */
void grammar_measure(sprig_grammar *g, uint32_t first)
{
    for (uint32_t room = 0; room <= MAX_REPLY_DEPTH; room++) {
        for (rule *r = g->rules.items + first; r < g->rules.items + g->rules.count; r++) {
            for (uint32_t i = r->shapes.first; i < r->shapes.end; i++) {
                shape *s = &g->shapes.items[i];
                if (s->height != IMPOSSIBLE || !shape_fits(g, s, room)) continue;
                s->height = room;
                if (r->height == IMPOSSIBLE) r->height = room;
            }
        }
    }
}
