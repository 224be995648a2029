#include "tool_calls_branches.h"

#include "grammar/schema.h"
#include "wide_json.h"

typedef struct search {
    compiler judge; /* Its limit on steps bounds the whole search. */
    json_t *texts;
    branch *best;
    size_t best_score; /* 1, and 1 for each value that fits, and 1 if the whole does. */
} search;

static const char *const choices[] = {"anyOf", "oneOf"};
enum { CHOICES = sizeof choices / sizeof *choices };

/* Adds a schema with all that it always brings along. Each comes once, as references may form a loop. */
static void add_part(compiler *c, branch *b, json_t *schema)
{
    if (!compiler_spend(c, 1) || !schema || b->count == MOST_PARTS) return;
    for (size_t i = 0; i < b->count; i++)
        if (b->parts[i] == schema) return;
    b->parts[b->count++] = schema;
    add_part(c, b, schema_target(c, schema));
    const json_t *all = json_object_get(schema, "allOf");
    for (size_t i = 0; i < json_array_size(all); i++)
        add_part(c, b, json_array_get(all, i));
}

bool find_only_branch(json_t *parameters, branch *out)
{
    *out = (branch){.root = parameters};
    add_part(&(compiler){.root = parameters}, out, parameters);
    for (size_t i = 0; i < out->count * CHOICES; i++)
        if (json_array_size(json_object_get(out->parts[i / CHOICES], choices[i % CHOICES]))) return false;
    return true;
}

static json_t *read_argument(compiler *c, const branch *b, sprig_string key, json_t *written)
{
    size_t steps;
    sprig_string typed = spell_typed_value(b, key, text_of(written), &steps);
    (void)compiler_spend(c, steps);
    if (!typed.data) return json_incref(written);
    return wide_json_load(typed, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static void score_branch(search *s, const branch *b)
{
    compiler *c = &s->judge;
    json_t *arguments = json_object();
    size_t score = 1;
    for (void *at = json_object_iter(s->texts); at; at = json_object_iter_next(s->texts, at)) {
        sprig_string key = {json_object_iter_key(at), json_object_iter_key_len(at)};
        if (!compiler_spend(c, b->count + json_string_length(json_object_iter_value(at)) / 64)) break;
        json_t *value = read_argument(c, b, key, json_object_iter_value(at));
        bool fits = compiler_got(c, json_object_setn_new(arguments, key.data, key.length, value) == 0);
        for (size_t i = 0; fits && i < b->count; i++)
            fits = schema_satisfied(c, schema_property(b->parts[i], key.data), value);
        score += fits;
    }
    bool valid = compiler_got(c, arguments) && score > json_object_size(s->texts);
    for (size_t i = 0; valid && i < b->count; i++)
        valid = schema_admits(c, b->parts[i], arguments, "");
    json_decref(arguments);
    if (score + valid <= s->best_score) return;
    s->best_score = score + valid;
    *s->best = *b;
}

/* Tries each way of settling the parts' choices, of which `settled` are behind. */
static void try_choices(search *s, branch *b, size_t settled)
{
    if (s->best_score == json_object_size(s->texts) + 2 || !compiler_spend(&s->judge, 1)) return;
    if (settled == b->count * CHOICES) {
        score_branch(s, b);
        return;
    }
    const json_t *options = json_object_get(b->parts[settled / CHOICES], choices[settled % CHOICES]);
    if (!json_array_size(options)) try_choices(s, b, settled + 1);
    for (size_t i = 0, count = b->count; i < json_array_size(options); i++) {
        b->count = count;
        add_part(&s->judge, b, json_array_get(options, i));
        try_choices(s, b, settled + 1);
    }
}

bool choose_branch(branch *b, json_t *texts)
{
    search s = {.judge = {.root = b->root}, .texts = texts, .best = b};
    branch tried = *b;
    try_choices(&s, &tried, 0);
    return s.judge.status != SPRIG_NO_MEMORY;
}
