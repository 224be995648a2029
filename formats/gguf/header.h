/* The header of one GGUF file: its keys and its tensor records. */
#ifndef SPRIG_GGUF_HEADER_H
#define SPRIG_GGUF_HEADER_H

#include "input.h"

typedef struct gguf_key {
    const char *name;
    uint32_t type; /* Of the value, or of an array's elements. */
    bool is_array;
    uint64_t count;
    size_t at; /* Of the first element, in the header. */
} gguf_key;

typedef struct gguf_record {
    const char *name;
    uint32_t rows, columns, type;
    uint64_t offset; /* From the start of the file. */
    uint64_t room;   /* The distance to the next tensor, or to the end of the file. */
} gguf_record;

/* What a model's parts have held so far, since they share the limits. */
typedef struct gguf_totals {
    uint64_t bytes, keys, records;
} gguf_totals;

typedef struct gguf_header {
    sprig_file *file;
    gguf_totals before;
    const input *input;
    uint8_t *bytes;
    size_t loaded, at;
    gguf_key *keys;       /* By name. */
    gguf_record *records; /* By offset. */
    uint32_t key_count, record_count, alignment;
} gguf_header;

const gguf_header *header_read(sprig_file *file, const char *path, gguf_totals *totals);

/* Keys are named in two parts, such as "llama." and "block_count". One that is absent yields the fallback, and one
 * of the wrong type or out of range also fails the file. */
const gguf_key *header_find(const gguf_header *header, const char *prefix, const char *name);
uint32_t header_integer(const gguf_header *header, const char *prefix, const char *name, uint32_t fallback);
double header_number(const gguf_header *header, const char *prefix, const char *name, double fallback);
bool header_flag(const gguf_header *header, const char *prefix, const char *name, bool fallback);
/* `data` is NULL if the key is absent. */
sprig_string header_string(const gguf_header *header, const char *prefix, const char *name);
/* A short string, ended by NUL. */
const char *header_word(const gguf_header *header, const char *prefix, const char *name, const char *fallback);
/* Fails the file if the key is absent. */
bool header_require(const gguf_header *header, const char *prefix, const char *name);

/* An array of integers or flags, or of strings; NULL if absent. */
const gguf_key *header_integers(const gguf_header *header, const char *prefix, const char *name);
const gguf_key *header_strings(const gguf_header *header, const char *prefix, const char *name);
int64_t header_integer_at(const gguf_header *header, const gguf_key *key, size_t index);
/* The string at *at, which starts as a key's `at` and moves on to the next element. */
sprig_string header_next_string(const gguf_header *header, size_t *at);

#endif
