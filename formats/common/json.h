/* JSON as Python writes it. Every number is parsed as a real, so a huge integer does no harm. */
#ifndef SPRIG_FORMATS_JSON_H
#define SPRIG_FORMATS_JSON_H

#include "input.h"

#include <jansson.h>

enum { MAX_DOCUMENT_BYTES = 64 << 20 };

/* The text of a file or of an embedded resource, and what to call it in a failure. Absent if `text.data` is NULL. */
typedef struct document {
    const char *name;
    sprig_string text;
} document;

/* Reads part of an open file, for `document_release`. */
document document_load(sprig_file *file, const input *in, uint64_t offset, uint64_t length);
void document_release(document text);
/* Parses an object, for the caller to release, and makes the document the subject. An absent one is empty. */
json_t *document_parse(sprig_file *file, document source);
/* The same, but refuses an object that has a key twice. */
json_t *document_parse_strictly(sprig_file *file, document source);
/* Releases `json` when the file closes. NULL passes on an earlier failure. */
bool file_own_json(sprig_file *file, json_t *json);
/* The text without its byte-order mark. */
sprig_string document_text(document source);

/* These take a NULL `object`, and treat null as absent. A value of the wrong type fails the file. */
json_t *field(const json_t *object, const char *key);
double field_number(sprig_file *file, const json_t *object, const char *key, double fallback);
bool field_flag(sprig_file *file, const json_t *object, const char *key, bool fallback);
const char *field_word(sprig_file *file, const json_t *object, const char *key, const char *fallback);
/* From 1 to MAX_SIZE, even on failure. A `fallback` of 0 makes the key required. */
uint32_t field_size(sprig_file *file, const json_t *object, const char *key, uint32_t fallback);
/* A whole number from 0 to `most`, or else -1. */
int64_t whole_number(const json_t *value, int64_t most);

#endif
