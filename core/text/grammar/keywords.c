/* What the keywords of a vetted schema mean, and whether a given value satisfies them. */
#include "schema.h"

#include "../reference.h"
#include "../utf8.h"

#include <math.h>

enum { MAX_CHECK_DEPTH = 256, TYPE_NAMES = 7 };

bool compiler_spend(compiler *c, size_t steps)
{
    if (steps > MAX_COMPILE_STEPS - c->steps)
        COMPILER_FAIL(c, SPRIG_INVALID, "the schema is too complex: the limit is %d steps", MAX_COMPILE_STEPS);
    else
        c->steps += (uint32_t)steps;
    return c->status == SPRIG_OK;
}

bool compiler_got(compiler *c, bool allocated)
{
    if (!allocated && c->status == SPRIG_OK) c->status = grammar_no_memory(c->err);
    return allocated && c->status == SPRIG_OK;
}

address_key address_of(const json_t *schema)
{
    address_key key;
    (void)snprintf(key.text, sizeof key.text, "%p", (const void *)schema);
    return key;
}

json_t *schema_target(const compiler *c, const json_t *schema)
{
    const char *reference = json_string_value(json_object_get(schema, "$ref"));
    if (!reference) return NULL;
    return c->targets ? json_object_get(c->targets, address_of(schema).text) : reference_resolve(c->root, reference);
}

json_t *schema_property(const json_t *schema, const char *name)
{
    json_t *named = json_object_get(json_object_get(schema, "properties"), name);
    return named ? named : json_object_get(schema, "additionalProperties");
}

static unsigned named_type(const json_t *name)
{
    static const struct {
        const char *name;
        unsigned bits;
    } types[TYPE_NAMES] = {
        {"null", TYPE_NULL},     {"boolean", TYPE_BOOLEAN}, {"integer", TYPE_INTEGER},
        {"string", TYPE_STRING}, {"array", TYPE_ARRAY},     {"number", TYPE_INTEGER | TYPE_FRACTION},
        {"object", TYPE_OBJECT},
    };
    for (size_t i = 0; json_is_string(name) && i < TYPE_NAMES; i++)
        if (strcmp(types[i].name, json_string_value(name)) == 0) return types[i].bits;
    return 0;
}

unsigned schema_types(const json_t *type)
{
    if (!type) return TYPE_ANY;
    if (json_array_size(type) > TYPE_NAMES) return 0;
    unsigned all = named_type(type);
    for (size_t i = 0; i < json_array_size(type); i++) {
        unsigned bits = named_type(json_array_get(type, i));
        if (!bits) return 0;
        all |= bits;
    }
    return all;
}

void schema_bounds(const json_t *schema, unsigned type, uint32_t *least, uint32_t *most)
{
    static const char *const names[][2] = {
        {"minLength", "maxLength"}, {"minItems", "maxItems"}, {"minProperties", "maxProperties"}};
    const char *const *pair = names[(type == TYPE_ARRAY) + 2 * (type == TYPE_OBJECT)];
    const json_t *low = json_object_get(schema, pair[0]), *high = json_object_get(schema, pair[1]);
    if (low) *least = (uint32_t)fmax(*least, fmin(json_number_value(low), UNBOUNDED));
    if (high) *most = (uint32_t)fmin(*most, fmax(json_number_value(high), 0));
}

static unsigned type_of(const json_t *value)
{
    switch (json_typeof(value)) {
    case JSON_OBJECT: return TYPE_OBJECT;
    case JSON_ARRAY: return TYPE_ARRAY;
    case JSON_STRING: return TYPE_STRING;
    case JSON_INTEGER: return TYPE_INTEGER;
    case JSON_REAL: return json_real_value(value) == floor(json_real_value(value)) ? TYPE_INTEGER : TYPE_FRACTION;
    case JSON_NULL: return TYPE_NULL;
    default: return TYPE_BOOLEAN;
    }
}

static long double exact_number(const json_t *number)
{
    return json_is_integer(number) ? (long double)json_integer_value(number) : json_real_value(number);
}

/* Unlike json_equal, this takes 1 and 1.0 for the same number. */
static bool equal(compiler *c, json_t *a, json_t *b)
{
    if (!a || !b || !compiler_spend(c, 1 + json_string_length(a) / 64) || type_of(a) != type_of(b)) return false;
    if (json_is_number(a)) return exact_number(a) == exact_number(b);
    if (!json_is_array(a) && !json_is_object(a)) return json_equal(a, b);
    bool same = json_array_size(a) == json_array_size(b) && json_object_size(a) == json_object_size(b);
    for (size_t i = 0; same && i < json_array_size(a); i++)
        same = equal(c, json_array_get(a, i), json_array_get(b, i));
    for (void *at = json_object_iter(a); same && at; at = json_object_iter_next(a, at))
        same = equal(c, json_object_iter_value(at), json_object_get(b, json_object_iter_key(at)));
    return same;
}

static bool is_listed(compiler *c, const json_t *list, json_t *value)
{
    for (size_t i = 0; i < json_array_size(list) && c->status == SPRIG_OK; i++)
        if (equal(c, json_array_get(list, i), value)) return true;
    return false;
}

static bool is_within_bounds(const json_t *schema, const json_t *value)
{
    unsigned type = type_of(value);
    if (!(type & (TYPE_STRING | TYPE_ARRAY | TYPE_OBJECT))) return true;
    size_t size = json_array_size(value) + json_object_size(value);
    for (size_t i = 0; i < json_string_length(value); i++)
        size += !utf8_is_continuation(json_string_value(value)[i]);
    uint32_t least = 0, most = UNBOUNDED;
    schema_bounds(schema, type, &least, &most);
    return size >= least && size <= most;
}

static bool satisfies(compiler *c, json_t *schema, json_t *value, int depth);

static bool admits(compiler *c, json_t *schema, json_t *value, const char *except, int depth)
{
    json_t *constant = strcmp(except, "const") != 0 ? json_object_get(schema, "const") : NULL;
    const json_t *list = strcmp(except, "enum") != 0 ? json_object_get(schema, "enum") : NULL;
    const json_t *required = json_is_object(value) ? json_object_get(schema, "required") : NULL;
    bool valid = compiler_spend(c, 1 + json_string_length(value) / 16) && !json_is_false(schema) &&
                 schema_types(json_object_get(schema, "type")) & type_of(value) && is_within_bounds(schema, value) &&
                 (!constant || equal(c, constant, value)) && (!list || is_listed(c, list, value));
    for (size_t i = 0; valid && i < json_array_size(required); i++) {
        const json_t *name = json_array_get(required, i);
        valid = compiler_spend(c, 1 + json_string_length(name) / 64) && json_object_get(value, json_string_value(name));
    }
    for (size_t i = 0; valid && i < json_array_size(value); i++)
        valid = satisfies(c, json_object_get(schema, "items"), json_array_get(value, i), depth);
    for (void *at = json_object_iter(value); valid && at; at = json_object_iter_next(value, at)) {
        const char *name = json_object_iter_key(at);
        valid = compiler_spend(c, strlen(name) / 64) &&
                satisfies(c, schema_property(schema, name), json_object_iter_value(at), depth);
    }
    return valid;
}

static bool satisfies(compiler *c, json_t *schema, json_t *value, int depth)
{
    if (++depth > MAX_CHECK_DEPTH) COMPILER_FAIL(c, SPRIG_INVALID, "a value of enum or const is nested too deeply");
    if (!compiler_spend(c, 1)) return false;
    if (!schema) return true;
    if (!admits(c, schema, value, "", depth) || !satisfies(c, schema_target(c, schema), value, depth)) return false;
    const json_t *options = json_object_get(schema, "anyOf");
    for (size_t i = 0; i < json_array_size(options) && c->status == SPRIG_OK; i++)
        if (satisfies(c, json_array_get(options, i), value, depth)) return true;
    return !options;
}

bool schema_admits(compiler *c, json_t *schema, json_t *value, const char *except)
{
    return admits(c, schema, value, except, 0);
}

bool schema_satisfied(compiler *c, json_t *schema, json_t *value)
{
    return satisfies(c, schema, value, 0);
}
