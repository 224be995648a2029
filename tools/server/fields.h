/* Reading a client's JSON. The first failure sticks, so a reader takes all its fields and looks once at the end. */
#ifndef SPRIG_SERVER_FIELDS_H
#define SPRIG_SERVER_FIELDS_H

#include "../common/buffer.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORISED = 401,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_TOO_LARGE = 413,
    HTTP_BUSY = 429,
    HTTP_CLIENT_GONE = 499,
    HTTP_FAILED = 500,
    HTTP_UNAVAILABLE = 503,
};

/* Starts zeroed. */
typedef struct failure {
    unsigned status;
    const char *code, *param; /* Static, or NULL. */
    sprig_error why;
} failure;

#define fail_with(f, http_status, name, ...)                                                                           \
    (failure_begin((f), (http_status), (name), NULL) ? sprig_error_set(&(f)->why, __VA_ARGS__) : (void)0)
#define refuse(f, key, ...)                                                                                            \
    (failure_begin((f), HTTP_BAD_REQUEST, NULL, (key)) ? sprig_error_set(&(f)->why, __VA_ARGS__) : (void)0)

/* False if it has failed already. */
bool failure_begin(failure *f, unsigned status, const char *code, const char *param);
void fail_for_memory(failure *f);
/* For a library call that was given the client's `param`. True if `status` is SPRIG_OK. */
bool check_status(failure *f, const char *param, sprig_status status, const sprig_error *err);

enum { MOST_JSON_VALUES = 1 << 20 };

typedef struct json_size {
    size_t depth, values;
} json_size;

/* Takes no memory, and any text. */
json_size measure_json(sprig_string body);
/* An object, within the limits on depth and on the number of values. `body` ends in NUL. NULL after a failure. */
json_t *parse_body(failure *f, sprig_string body);

/* Null counts as absent, which gives NULL or `otherwise`. So does a wrong value, once it has been refused. */
json_t *field(const json_t *object, const char *key);
json_t *field_of(failure *f, const json_t *object, const char *key, json_type type);
json_t *field_required(failure *f, const json_t *object, const char *key, json_type type);
const char *field_text(failure *f, const json_t *object, const char *key);
bool field_flag(failure *f, const json_t *object, const char *key, bool otherwise);
double field_number(failure *f, const json_t *object, const char *key, double least, double most, double otherwise);
/* A whole number from 0 to `most`. */
int64_t field_count(failure *f, const json_t *object, const char *key, double most, int64_t otherwise);
/* Refuses those of `keys`, which ends with NULL, that are there and are not false or empty. */
void refuse_fields(failure *f, const json_t *object, const char *const *keys);

bool is_word(const json_t *value, const char *word);
bool has_word(const json_t *object, const char *key, const char *word);
/* Empty for anything but a string. */
sprig_string text_of(const json_t *value);
json_t *json_text(sprig_string text);
/* Both take over `value`. NULL counts as running out of memory. */
void put(failure *f, json_t *object, const char *key, json_t *value);
void push(failure *f, json_t *array, json_t *value);
void append(failure *f, buffer *to, sprig_string text);
/* Appends compact JSON. */
void append_json(failure *f, buffer *to, const json_t *value);

static inline sprig_string literal(const char *text)
{
    return (sprig_string){text, strlen(text)};
}

#endif
