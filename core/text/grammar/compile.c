/* Turns a vetted schema into rules.
 *
 * A rule stands for a set of schemas that a value must satisfy together, which is how keywords beside $ref and anyOf
 * keep their force. Each way of choosing among the set's anyOfs gives shapes, whose parts are sets again. */
#include "schema.h"

#include "../utf8.h"
#include "../wide_json.h"

enum { MAX_SET = 64 };

typedef struct schema_set {
    json_t *items[MAX_SET];
    uint32_t count;
} schema_set;

/* The rule being made. */
typedef struct draft {
    compiler *c;
    rule rule;
    json_t *constants; /* The keys are their spellings. */
} draft;

static void set_add(compiler *c, schema_set *set, json_t *schema)
{
    if (!schema || json_is_true(schema)) return;
    for (uint32_t i = 0; i < set->count; i++)
        if (set->items[i] == schema) return;
    if (set->count < MAX_SET)
        set->items[set->count++] = schema;
    else
        COMPILER_FAIL(c, SPRIG_INVALID, "the schema is too complex: over %d of its parts apply to one value", MAX_SET);
}

/* A new rule is only noted here, and made later, so recursive schemas need no recursion. */
static uint32_t rule_for(compiler *c, const schema_set *set, rule_role role)
{
    char key[MAX_SET * sizeof(address_key) + 2] = {(char)('0' + role)}, *end = key + 1;
    for (uint32_t i = 0; i < set->count; i++)
        end = stpcpy(end, address_of(set->items[i]).text);
    if (!compiler_spend(c, 1 + set->count)) return NO_RULE;
    const json_t *known = json_object_get(c->known, key);
    if (known) return (uint32_t)json_integer_value(known);

    uint32_t index = c->grammar->rules.count;
    json_t *schemas = json_array();
    bool stored = json_array_append_new(c->sets, schemas) == 0;
    for (uint32_t i = 0; stored && i < set->count; i++)
        stored = json_array_append(schemas, set->items[i]) == 0;
    stored = stored && json_object_set_new(c->known, key, json_integer(index)) == 0 &&
             LIST_ADD(c->grammar->rules, (rule){.role = role, .height = IMPOSSIBLE});
    return compiler_got(c, stored) ? index : NO_RULE;
}

/* The rule for a keyword's subschemas, or if `keyword` is NULL for those of the property `name`. */
static uint32_t child_rule(draft *d, const schema_set *set, const char *keyword, const char *name)
{
    schema_set children = {.count = 0};
    for (uint32_t i = 0; i < set->count; i++)
        set_add(d->c, &children,
                keyword ? json_object_get(set->items[i], keyword) : schema_property(set->items[i], name));
    compiler_spend(d->c, set->count * (1 + (name ? strlen(name) / 64 : 0)));
    return rule_for(d->c, &children, d->rule.role == ROLE_ARGUMENTS ? ROLE_ARGUMENT : ROLE_JSON);
}

static void add_shape(draft *d, shape s)
{
    sprig_grammar *g = d->c->grammar;
    if (g->shapes.count - d->rule.shapes.first == MAX_ALTERNATIVES)
        COMPILER_FAIL(d->c, SPRIG_INVALID, "a value has more than the limit of %d alternatives", MAX_ALTERNATIVES);
    s.height = IMPOSSIBLE;
    d->rule.has_container |= s.kind == SHAPE_ARRAY || s.kind == SHAPE_OBJECT;
    if (compiler_spend(d->c, 1)) compiler_got(d->c, LIST_ADD(g->shapes, s));
}

static shape bounded_shape(const schema_set *set, shape_kind kind, unsigned type)
{
    shape s = {.kind = kind, .most = UNBOUNDED, .rest = NO_RULE};
    for (uint32_t i = 0; i < set->count; i++)
        schema_bounds(set->items[i], type, &s.least, &s.most);
    return s;
}

/* As JSON, with 0.1 rather than 0.10000000000000001 wherever that reads back the same. The caller frees it. */
static char *spell(const json_t *value)
{
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_t *reread = text ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    bool exact = json_equal(value, reread);
    json_decref(reread);
    if (exact) return text;
    free(text);
    return json_dumps(value, JSON_ENCODE_ANY);
}

static void add_spelling(draft *d, const char *text)
{
    if (compiler_got(d->c, text) && text && compiler_spend(d->c, 2 + strlen(text) / 4))
        compiler_got(d->c, json_object_set_nocheck(d->constants, text, json_null()) == 0);
}

/* Qwen3.5's template writes an argument's true, false and null as Python does. */
static void add_literal(draft *d, const json_t *value)
{
    add_spelling(d, json_is_null(value) ? "null" : json_is_true(value) ? "true" : "false");
    if (d->rule.role == ROLE_ARGUMENT)
        add_spelling(d, json_is_null(value) ? "None" : json_is_true(value) ? "True" : "False");
}

static void add_constant(draft *d, const json_t *value)
{
    if (d->rule.role == ROLE_ARGUMENT && json_is_string(value)) {
        if (!strstr(json_string_value(value), ARGUMENT_CLOSING)) add_spelling(d, json_string_value(value));
        return;
    }
    if (json_is_null(value) || json_is_boolean(value)) {
        add_literal(d, value);
        return;
    }
    d->rule.has_container |= json_is_array(value) || json_is_object(value);
    char *text = spell(value);
    add_spelling(d, text);
    free(text);
}

/* If the set lists its values, adds those that satisfy all of it. */
static bool add_listed_values(draft *d, const schema_set *set)
{
    for (uint32_t source = 0; source < set->count; source++) {
        json_t *constant = json_object_get(set->items[source], "const");
        const char *keyword = constant ? "const" : "enum";
        const json_t *list = json_object_get(set->items[source], keyword);
        if (!list) continue;
        if (d->rule.role == ROLE_ARGUMENTS) {
            if (!d->c->lenient)
                COMPILER_FAIL(d->c, SPRIG_UNSUPPORTED, "`%s` is not supported for the arguments as a whole", keyword);
            return false;
        }
        for (size_t i = 0; i < (constant ? 1 : json_array_size(list)) && d->c->status == SPRIG_OK; i++) {
            json_t *value = constant ? constant : json_array_get(list, i);
            bool valid = true;
            for (uint32_t k = 0; valid && k < set->count; k++)
                valid = schema_admits(d->c, set->items[k], value, k == source ? keyword : "");
            if (valid) add_constant(d, value);
        }
        return true;
    }
    return false;
}

static void note_name(compiler *c, json_t *names, const char *name, bool required)
{
    if (compiler_spend(c, 1 + strlen(name) / 4))
        compiler_got(c, json_object_set(names, name, json_boolean(required)) == 0);
}

/* Every property that the set names, in order, and whether it is required. */
static json_t *named_properties(compiler *c, const schema_set *set)
{
    json_t *names = json_object();
    for (uint32_t i = 0; i < set->count; i++) {
        json_t *properties = json_object_get(set->items[i], "properties");
        for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
            note_name(c, names, json_object_iter_key(at), false);
    }
    for (uint32_t i = 0; i < set->count; i++) {
        const json_t *required = json_object_get(set->items[i], "required");
        for (size_t k = 0; k < json_array_size(required); k++)
            note_name(c, names, json_string_value(json_array_get(required, k)), true);
    }
    if (json_object_size(names) > MAX_PROPERTIES)
        COMPILER_FAIL(c, SPRIG_INVALID, "an object names more than the limit of %d properties", MAX_PROPERTIES);
    return names;
}

/* A key's word runs from after its opening quote or `=` to its closing quote or `>`. */
static bool add_key(sprig_grammar *g, const char *name, bool raw)
{
    if (raw) return grammar_add_word(g, string_of(name), ">", g->members.count);
    json_t *string = json_string(name);
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    bool added = quoted && grammar_add_word(g, string_of(quoted + 1), "", g->members.count);
    free(quoted);
    json_decref(string);
    return added;
}

static void add_member(draft *d, const schema_set *set, shape *s, const char *name, bool required)
{
    sprig_grammar *g = d->c->grammar;
    bool raw = s->kind == SHAPE_PARAMETERS, writable = !raw || (*name && !strpbrk(name, ">\n"));
    member m = {.required_before = s->required_count, .required = required};
    m.rule = writable ? child_rule(d, set, NULL, name) : NO_RULE;
    for (const char *at = name; *at; at++)
        m.hash = key_hash(m.hash, (uint8_t)*at);
    s->required_count += required;
    compiler_got(d->c, add_key(g, name, raw) && LIST_ADD(g->members, m));
}

static bool mentions(const schema_set *set, const char *keyword)
{
    for (uint32_t i = 0; i < set->count; i++)
        if (json_object_get(set->items[i], keyword)) return true;
    return false;
}

static void add_object(draft *d, const schema_set *set)
{
    sprig_grammar *g = d->c->grammar;
    shape s = bounded_shape(set, d->rule.role == ROLE_ARGUMENTS ? SHAPE_PARAMETERS : SHAPE_OBJECT, TYPE_OBJECT);
    uint32_t first_word = g->words.count, first_member = g->members.count;
    json_t *names = named_properties(d->c, set);
    for (void *at = json_object_iter(names); at && d->c->status == SPRIG_OK; at = json_object_iter_next(names, at))
        add_member(d, set, &s, json_object_iter_key(at), json_is_true(json_object_iter_value(at)));
    json_decref(names);
    s.ordered = d->c->ordered;
    s.words = grammar_sort_words(g, first_word);
    s.members = (span){first_member, g->members.count};
    /* Whoever lists properties and says nothing of others would accept them, but does not want them invented. */
    if (!mentions(set, "properties") || mentions(set, "additionalProperties") || s.least > s.required_count)
        s.rest = child_rule(d, set, "additionalProperties", NULL);
    add_shape(d, s);
}

/* For a set whose references and choices have all been taken into it. */
static void add_shapes(draft *d, const schema_set *set)
{
    if (!compiler_spend(d->c, set->count) || add_listed_values(d, set)) return;
    unsigned types = d->rule.role == ROLE_ARGUMENTS ? TYPE_OBJECT : TYPE_ANY;
    for (uint32_t i = 0; i < set->count; i++)
        types &= schema_types(json_object_get(set->items[i], "type"));
    if (types & TYPE_NULL) add_literal(d, json_null());
    if (types & TYPE_BOOLEAN) {
        add_literal(d, json_true());
        add_literal(d, json_false());
    }
    if (types & TYPE_INTEGER) add_shape(d, (shape){.kind = types & TYPE_FRACTION ? SHAPE_NUMBER : SHAPE_INTEGER});
    if (types & TYPE_STRING)
        add_shape(d, bounded_shape(set, d->rule.role == ROLE_ARGUMENT ? SHAPE_RAW : SHAPE_STRING, TYPE_STRING));
    if (types & TYPE_ARRAY) {
        shape s = bounded_shape(set, SHAPE_ARRAY, TYPE_ARRAY);
        s.rest = child_rule(d, set, "items", NULL);
        add_shape(d, s);
    }
    if (types & TYPE_OBJECT) add_object(d, set);
}

/* Takes in the references and choices of the set's schemas from `next` on. */
static void expand(draft *d, schema_set *set, uint32_t next)
{
    if (!compiler_spend(d->c, 1)) return;
    if (next == set->count) {
        add_shapes(d, set);
        return;
    }
    const json_t *schema = set->items[next], *options = json_object_get(schema, "anyOf");
    if (json_is_false(schema)) return;
    set_add(d->c, set, schema_target(d->c, schema));
    if (!options) expand(d, set, next + 1);
    uint32_t count = set->count;
    for (size_t i = 0; i < json_array_size(options) && d->c->status == SPRIG_OK; i++) {
        set->count = count;
        set_add(d->c, set, json_array_get(options, i));
        expand(d, set, next + 1);
    }
}

static void make_rule(compiler *c, uint32_t index, const json_t *schemas)
{
    sprig_grammar *g = c->grammar;
    draft d = {c, g->rules.items[index], json_object()};
    d.rule.shapes.first = g->shapes.count;
    schema_set set = {.count = 0};
    for (size_t i = 0; i < json_array_size(schemas); i++)
        set_add(c, &set, json_array_get(schemas, i));
    expand(&d, &set, 0);

    uint32_t first_word = g->words.count;
    const char *ending = d.rule.role == ROLE_ARGUMENT ? "\n" : "";
    for (void *at = json_object_iter(d.constants); at; at = json_object_iter_next(d.constants, at))
        compiler_got(c, grammar_add_word(g, string_of(json_object_iter_key(at)), ending, 0));
    json_decref(d.constants);
    if (g->words.count > first_word)
        add_shape(&d, (shape){.kind = SHAPE_WORDS, .words = grammar_sort_words(g, first_word)});
    d.rule.shapes.end = g->shapes.count;
    g->rules.items[index] = d.rule;
}

static uint32_t make_rules(compiler *c, rule_role role)
{
    schema_set set = {.count = 0};
    set_add(c, &set, c->root);
    uint32_t root = rule_for(c, &set, role);
    for (uint32_t i = 0; i < json_array_size(c->sets) && c->status == SPRIG_OK; i++)
        make_rule(c, root + i, json_array_get(c->sets, i));
    if (c->status != SPRIG_OK) return NO_RULE;
    grammar_measure(c->grammar, root);
    if (!rule_fits(c->grammar, root, MAX_REPLY_DEPTH))
        COMPILER_FAIL(c, SPRIG_INVALID, "no %s can satisfy the schema", role == ROLE_ARGUMENTS ? "arguments" : "value");
    return root;
}

sprig_status schema_compile(compiler *c, sprig_string text, rule_role role, uint32_t *out)
{
    if (text.length > MAX_SCHEMA_BYTES)
        return sprig_fail(c->err, SPRIG_INVALID, "the schema is larger than the limit of %d KiB",
                          MAX_SCHEMA_BYTES >> 10);
    if (!compiler_spend(c, text.length / 16)) return c->status;
    json_error_t problem;
    c->root = wide_json_load(text, JSON_DECODE_ANY, &problem);
    if (!c->root && json_error_code(&problem) == json_error_null_character)
        return sprig_fail(c->err, SPRIG_UNSUPPORTED, "the character U+0000 is not supported in a schema");
    if (!c->root)
        return sprig_fail(c->err, SPRIG_INVALID, "the schema is not valid JSON: line %d: %s", problem.line,
                          problem.text);
    c->ordered = role == ROLE_JSON;
    c->targets = json_object();
    c->known = json_object();
    c->sets = json_array();
    if (compiler_got(c, c->targets && c->known && c->sets)) schema_vet(c);
    if (c->status == SPRIG_OK) *out = make_rules(c, role);
    json_t *owned[] = {c->root, c->targets, c->known, c->sets};
    for (size_t i = 0; i < sizeof owned / sizeof owned[0]; i++)
        json_decref(owned[i]);
    return c->status;
}
