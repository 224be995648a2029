/* From the text of a JSON schema to rules: it is vetted first, so that later stages can trust its form. */
#ifndef SPRIG_GRAMMAR_SCHEMA_H
#define SPRIG_GRAMMAR_SCHEMA_H

#include "rules.h"

#include <jansson.h>

enum {
    MAX_SCHEMA_BYTES = 256 << 10,
    MAX_SCHEMA_DEPTH = 32,
    MAX_PROPERTIES = 1024,
    MAX_COMPILE_STEPS = 1000000, /* For a whole grammar. */
};

enum {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8,
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_ANY = 127,
};

typedef struct compiler {
    /* The caller's part. */
    sprig_grammar *grammar;
    sprig_error *err;
    bool lenient;
    uint32_t steps;

    sprig_status status; /* The first failure, after which every stage winds down. */
    bool ordered; /* A model is shown its tools' schemas and picks its own order of keys, but not the answer's. */
    json_t *root;
    json_t *targets; /* By the address of a schema, what its $ref points at. */
    json_t *known;   /* By role and addresses, the rule for a set of schemas. */
    json_t *sets;    /* For each of this schema's rules, the schemas that a value must satisfy together. */
} compiler;

#define COMPILER_FAIL(c, code, ...)                                                                                    \
    ((void)((c)->status == SPRIG_OK && ((c)->status = sprig_fail((c)->err, (code), __VA_ARGS__))))

/* Compiles one schema into the grammar. */
sprig_status schema_compile(compiler *c, sprig_string text, rule_role role, uint32_t *out);
void schema_vet(compiler *c);
/* Whether `value` satisfies the schema's own keywords, apart from $ref, anyOf and the one named `except`. */
bool schema_admits(compiler *c, json_t *schema, json_t *value, const char *except);
/* The same with $ref and anyOf. The reader of calls uses both on unvetted schemas, with only `root` set. */
bool schema_satisfied(compiler *c, json_t *schema, json_t *value);

/* The TYPE_ bits that the value of `type` stands for, or 0 if it is malformed. */
unsigned schema_types(const json_t *type);
/* Tightens *least and *most by the schema's bounds on values of one TYPE_. */
void schema_bounds(const json_t *schema, unsigned type, uint32_t *least, uint32_t *most);
/* The schema that applies to a property, or NULL. */
json_t *schema_property(const json_t *schema, const char *name);
/* NULL if it has no $ref. */
json_t *schema_target(const compiler *c, const json_t *schema);

typedef struct address_key {
    char text[24];
} address_key;

address_key address_of(const json_t *schema);
/* Counts work against the limit. False after any failure. */
bool compiler_spend(compiler *c, size_t steps);
/* Notes a failure to allocate, unless `allocated`. False after any failure. */
bool compiler_got(compiler *c, bool allocated);

#endif
