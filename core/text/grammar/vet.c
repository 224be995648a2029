/* Checks the form of every schema that the root leads to, and resolves the references. */
#include "schema.h"

#include "../reference.h"

#include <math.h>

/* Each between spaces. Any keyword that is neither here nor implemented is an annotation. */
static const char refused[] = " allOf oneOf not if then else dependencies dependentRequired dependentSchemas pattern"
                              " minimum maximum exclusiveMinimum exclusiveMaximum multipleOf divisibleBy prefixItems"
                              " additionalItems unevaluatedItems contains minContains maxContains uniqueItems"
                              " patternProperties propertyNames unevaluatedProperties $dynamicRef $recursiveRef"
                              " extends disallow ";
static const char bounds[] = " minLength maxLength minItems maxItems minProperties maxProperties ";

/* Where a schema stands. */
typedef struct place {
    json_t *schema;
    int depth;      /* In properties and items. */
    int chain;      /* In $ref and anyOf, since the last of those. */
    char path[160]; /* For messages; cut short if need be. */
} place;

typedef struct vetter {
    compiler *c;
    LIST(place) queue;
    json_t *finished; /* By address: false while a schema's own $ref and anyOf are being followed, and then true. */
    json_t *dropped;  /* Keeps what leniency removed alive, since places point into it. */
    bool has_inner_id;
} vetter;

static bool is_among(const char *keyword, const char *list)
{
    char spaced[32];
    int length = snprintf(spaced, sizeof spaced, " %s ", keyword);
    return length < (int)sizeof spaced && !strchr(keyword, ' ') && strstr(list, spaced);
}

static bool is_schema(const json_t *value)
{
    return json_is_object(value) || json_is_boolean(value);
}

static bool is_name(const json_t *value)
{
    return json_is_string(value);
}

static bool holds_only(json_t *container, bool (*test)(const json_t *))
{
    for (size_t i = 0; i < json_array_size(container); i++)
        if (!test(json_array_get(container, i))) return false;
    for (void *at = json_object_iter(container); at; at = json_object_iter_next(container, at))
        if (!test(json_object_iter_value(at))) return false;
    return true;
}

/* An integer past 64 bits arrives rounded, and cannot be told from a real of that size. */
static bool is_exact(const json_t *value)
{
    if (json_is_real(value)) return fabs(json_real_value(value)) < 0x1p63;
    return holds_only((json_t *)value, is_exact);
}

/* What the keyword's value should have been, or NULL if it is well formed. */
static const char *expected_form(const char *keyword, json_t *value)
{
    double number = json_is_number(value) ? json_number_value(value) : -1;
    if (is_among(keyword, bounds)) return number >= 0 && number == floor(number) ? NULL : "a whole number, 0 or more";
    if (is_among(keyword, " items additionalProperties ")) return is_schema(value) ? NULL : "one schema";
    if (strcmp(keyword, "type") == 0) return schema_types(value) ? NULL : "the name of a JSON type, or a list of them";
    if (strcmp(keyword, "enum") == 0) return json_is_array(value) ? NULL : "a list";
    if (strcmp(keyword, "$ref") == 0) return json_is_string(value) ? NULL : "a string";
    if (strcmp(keyword, "required") == 0)
        return json_is_array(value) && holds_only(value, is_name) ? NULL : "a list of names";
    if (strcmp(keyword, "anyOf") == 0)
        return json_array_size(value) && holds_only(value, is_schema) ? NULL : "a list of schemas";
    if (strcmp(keyword, "properties") == 0)
        return json_is_object(value) && holds_only(value, is_schema) ? NULL : "an object of schemas";
    return NULL;
}

static void drop(vetter *v, json_t *schema, const char *keyword)
{
    json_t *value = json_object_get(schema, keyword);
    if (value && compiler_got(v->c, json_array_append(v->dropped, value) == 0)) json_object_del(schema, keyword);
}

static void vet_keywords(vetter *v, const place *p)
{
    compiler *c = v->c;
    for (void *at = json_object_iter(p->schema), *next = NULL; at; at = next) {
        next = json_object_iter_next(p->schema, at);
        const char *keyword = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        const char *form = expected_form(keyword, value);
        bool harmless = strcmp(keyword, "uniqueItems") == 0 && json_is_false(value);
        bool rounded = is_among(keyword, " const enum ") && !is_exact(value);
        if ((form || rounded) && c->lenient)
            drop(v, p->schema, keyword);
        else if (form)
            COMPILER_FAIL(c, SPRIG_INVALID, "`%s` at %s must be %s", keyword, p->path, form);
        else if (rounded)
            COMPILER_FAIL(c, SPRIG_UNSUPPORTED,
                          "`%s` at %s holds a whole number past 64 bits, which cannot be written exactly", keyword,
                          p->path);
        else if (!c->lenient && !harmless && is_among(keyword, refused))
            COMPILER_FAIL(c, SPRIG_UNSUPPORTED, "the keyword `%s` at %s is not supported", keyword, p->path);
    }
    /* These apply only to what the keyword passed over leaves. */
    if (json_object_get(p->schema, "patternProperties")) drop(v, p->schema, "additionalProperties");
    if (json_object_get(p->schema, "prefixItems")) drop(v, p->schema, "items");
    if (p->schema != c->root && json_object_get(p->schema, "$id")) v->has_inner_id = true;
}

static place place_at(json_t *schema, int depth, int chain, const char *path, const char *keyword, const char *name)
{
    place p = {schema, depth, chain, ""};
    if (snprintf(p.path, sizeof p.path, "%s%s%s", path, keyword, name) >= (int)sizeof p.path)
        memcpy(p.path + sizeof p.path - 4, "...", 4);
    return p;
}

static void queue_child(vetter *v, const place *p, json_t *child, const char *keyword, const char *name)
{
    if (child) compiler_got(v->c, LIST_ADD(v->queue, place_at(child, p->depth + 1, 0, p->path, keyword, name)));
}

static void visit(vetter *v, place p);

static void follow_reference(vetter *v, const place *p)
{
    compiler *c = v->c;
    const char *reference = json_string_value(json_object_get(p->schema, "$ref"));
    if (!reference) return;
    json_t *target = reference_resolve(c->root, reference);
    if (is_schema(target) && compiler_got(c, json_object_set(c->targets, address_of(p->schema).text, target) == 0))
        visit(v, place_at(target, p->depth, p->chain + 1, reference, "", ""));
    else if (!c->lenient && strlen(reference) > MAX_REFERENCE_BYTES)
        COMPILER_FAIL(c, SPRIG_INVALID, "`$ref` at %s is longer than the limit of %d bytes", p->path,
                      MAX_REFERENCE_BYTES);
    else if (!c->lenient)
        COMPILER_FAIL(c, SPRIG_INVALID, "`$ref` at %s must point into this schema, as #/$defs/name does: %.200s",
                      p->path, reference);
}

static void visit(vetter *v, place p)
{
    compiler *c = v->c;
    if (!json_is_object(p.schema) || !compiler_spend(c, 1)) return;
    address_key key = address_of(p.schema);
    const json_t *finished = json_object_get(v->finished, key.text);
    if (json_is_false(finished)) COMPILER_FAIL(c, SPRIG_INVALID, "`$ref` makes %s stand for itself", p.path);
    if (finished) return;
    if (p.depth > MAX_SCHEMA_DEPTH || p.chain > MAX_SCHEMA_DEPTH)
        COMPILER_FAIL(c, SPRIG_INVALID, "the schema is nested deeper than the limit of %d at %s", MAX_SCHEMA_DEPTH,
                      p.path);
    if (!compiler_got(c, json_object_set(v->finished, key.text, json_false()) == 0)) return;

    vet_keywords(v, &p);
    follow_reference(v, &p);
    const json_t *options = json_object_get(p.schema, "anyOf");
    for (size_t i = 0; i < json_array_size(options); i++) {
        char index[24];
        (void)snprintf(index, sizeof index, "%zu", i);
        visit(v, place_at(json_array_get(options, i), p.depth, p.chain + 1, p.path, "/anyOf/", index));
    }
    json_object_set(v->finished, key.text, json_true());

    json_t *properties = json_object_get(p.schema, "properties");
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        queue_child(v, &p, json_object_iter_value(at), "/properties/", json_object_iter_key(at));
    queue_child(v, &p, json_object_get(p.schema, "additionalProperties"), "/additionalProperties", "");
    queue_child(v, &p, json_object_get(p.schema, "items"), "/items", "");
}

void schema_vet(compiler *c)
{
    vetter v = {.c = c, .finished = json_object(), .dropped = json_array()};
    if (!is_schema(c->root)) COMPILER_FAIL(c, SPRIG_INVALID, "a schema must be an object, true or false");
    if (compiler_got(c, v.finished && v.dropped)) visit(&v, (place){.schema = c->root, .path = "#"});
    for (uint32_t i = 0; i < v.queue.count; i++)
        visit(&v, v.queue.items[i]);
    if (v.has_inner_id && json_object_size(c->targets) && !c->lenient)
        COMPILER_FAIL(c, SPRIG_UNSUPPORTED, "the keyword `$id` below the root is not supported together with `$ref`");
    free(v.queue.items);
    json_decref(v.finished);
    json_decref(v.dropped);
}
