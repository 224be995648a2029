#include "tool_calls_types.h"

#include "reference.h"
#include "utf8.h"

#include <ctype.h>
#include <math.h>

/* A set of bits 1 << json_type. */
typedef unsigned value_types;

enum {
    ONLY_STRING = 1 << JSON_STRING,
    ANY_TYPE = 0xff,
    BOOLEANS = 1 << JSON_TRUE | 1 << JSON_FALSE,
    NUMBERS = 1 << JSON_INTEGER | 1 << JSON_REAL,
    CONTAINERS = 1 << JSON_ARRAY | 1 << JSON_OBJECT,
    MOST_VISITS = 512, /* References may form a loop. */
};

typedef struct schema_walk {
    const json_t *root;
    const json_t *value; /* If not NULL, a listed number counts only if it is this one. */
    sprig_string text;   /* How that value was written. */
    bool text_is_listed;
    bool nullable; /* Inside a schema that says so, `type` allows null too. Listed values stay as they are. */
    unsigned visits;
    size_t steps; /* Its work, listed values included. */
} schema_walk;

static value_types named_types(const json_t *name)
{
    static const struct {
        const char *name;
        value_types types;
    } known[] = {{"string", ONLY_STRING},     {"integer", 1 << JSON_INTEGER}, {"number", NUMBERS},
                 {"boolean", BOOLEANS},       {"null", 1 << JSON_NULL},       {"array", 1 << JSON_ARRAY},
                 {"object", 1 << JSON_OBJECT}};
    for (size_t i = 0; json_is_string(name) && i < sizeof known / sizeof *known; i++)
        if (strcmp(json_string_value(name), known[i].name) == 0) return known[i].types;
    value_types types = 0;
    for (size_t i = 0; i < json_array_size(name); i++)
        types |= named_types(json_array_get(name, i));
    return types ? types : ANY_TYPE;
}

static value_types type_of(const json_t *value)
{
    if (!json_is_real(value)) return 1U << json_typeof(value);
    return json_real_value(value) == floor(json_real_value(value)) ? NUMBERS : 1 << JSON_REAL;
}

static value_types listed_type(schema_walk *walk, const json_t *listed)
{
    walk->steps++;
    if (json_is_string(listed)) walk->text_is_listed |= strings_equal(walk->text, text_of(listed));
    bool differs = walk->value && json_is_number(listed) && json_number_value(listed) != json_number_value(walk->value);
    return differs ? 0 : type_of(listed);
}

static const json_t *follow(const schema_walk *walk, const json_t *schema)
{
    const char *reference = json_string_value(json_object_get(schema, "$ref"));
    return reference ? reference_resolve(walk->root, reference) : NULL;
}

static value_types schema_types(schema_walk *walk, const json_t *schema)
{
    walk->steps += 1 + json_array_size(json_object_get(schema, "type"));
    if (!json_is_object(schema) || walk->visits++ >= MOST_VISITS) return ANY_TYPE;
    bool was_nullable = walk->nullable;
    walk->nullable |= json_is_true(json_object_get(schema, "nullable"));
    value_types types = named_types(json_object_get(schema, "type")) | (walk->nullable ? 1U << JSON_NULL : 0);
    types &= schema_types(walk, follow(walk, schema));
    const json_t *constant = json_object_get(schema, "const"), *all = json_object_get(schema, "allOf");
    if (constant) types &= listed_type(walk, constant);
    for (size_t i = 0; i < json_array_size(all); i++)
        types &= schema_types(walk, json_array_get(all, i));

    static const char *const unions[] = {"enum", "anyOf", "oneOf"};
    for (size_t u = 0; u < sizeof unions / sizeof *unions; u++) {
        const json_t *choices = json_object_get(schema, unions[u]);
        value_types any = 0;
        for (size_t i = 0; i < json_array_size(choices); i++)
            any |=
                u == 0 ? listed_type(walk, json_array_get(choices, i)) : schema_types(walk, json_array_get(choices, i));
        if (json_array_size(choices)) types &= any;
    }
    walk->nullable = was_nullable;
    return types;
}

static const json_t *own_member(const json_t *schema, sprig_string key)
{
    const json_t *named = json_object_getn(json_object_get(schema, "properties"), key.data, key.length);
    const json_t *others = json_object_get(schema, "additionalProperties");
    return named || !json_is_object(others) ? named : others;
}

/* The schema of one member, wherever the object's schema first declares it. */
static const json_t *find_member(schema_walk *walk, const json_t *schema, sprig_string key)
{
    walk->steps++;
    if (!json_is_object(schema) || walk->visits++ >= MOST_VISITS) return NULL;
    const json_t *found = own_member(schema, key);
    if (!found) found = find_member(walk, follow(walk, schema), key);
    static const char *const lists[] = {"allOf", "anyOf", "oneOf"};
    for (size_t l = 0; l < sizeof lists / sizeof *lists; l++) {
        const json_t *parts = json_object_get(schema, lists[l]);
        for (size_t i = 0; !found && i < json_array_size(parts); i++)
            found = find_member(walk, json_array_get(parts, i), key);
    }
    return found;
}

static value_types parameter_types(schema_walk *walk, const branch *b, sprig_string key)
{
    value_types types = ANY_TYPE;
    const json_t *member = NULL;
    for (size_t i = 0; i < b->count; i++) {
        const json_t *own = own_member(b->parts[i], key);
        if (own) types &= schema_types(walk, member = own);
    }
    if (member) return types;
    /* This branch takes any value, so another may say which is meant. */
    schema_walk search = {.root = b->root};
    member = find_member(&search, b->root, key);
    walk->steps += search.steps;
    return member ? schema_types(walk, member) : ONLY_STRING;
}

bool parameter_is_named(const branch *b, sprig_string key)
{
    for (size_t i = 0; i < b->count; i++)
        if (json_object_getn(json_object_get(b->parts[i], "properties"), key.data, key.length)) return true;
    return false;
}

bool parameter_is_string(const branch *b, sprig_string key)
{
    return parameter_types(&(schema_walk){.root = b->root}, b, key) == ONLY_STRING;
}

sprig_string spell_typed_value(const branch *b, sprig_string key, sprig_string text, size_t *steps)
{
    schema_walk walk = {.root = b->root, .text = text};
    while (text.length && isspace((unsigned char)text.data[0]))
        text = string_part(text, 1, text.length);
    while (text.length && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    static const char *const python[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    for (size_t i = 0; i < sizeof python / sizeof *python; i++)
        if (strings_equal(text, string_of(python[i][0]))) text = string_of(python[i][1]);

    /* The text itself is passed on, so numbers keep every digit. */
    json_t *value =
        json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    value_types types = parameter_types(&walk, b, key);
    if (types & ONLY_STRING) {
        schema_walk again = {.root = b->root, .value = value};
        types = parameter_types(&again, b, key);
        walk.steps += again.steps;
        /* A container's type does not show that it is valid, as a listed string is. */
        if (walk.text_is_listed) types &= ~(value_types)CONTAINERS;
    }
    if (steps) *steps = walk.steps;
    bool fits = value && !json_is_string(value) && (type_of(value) & types);
    json_decref(value);
    return fits ? text : (sprig_string){0};
}
