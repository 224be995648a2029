#include "fields.h"

#include "../common/client_json.h"

#include <math.h>

bool failure_begin(failure *f, unsigned status, const char *code, const char *param)
{
    if (f->status) return false;
    *f = (failure){.status = status, .code = code, .param = param};
    return true;
}

void fail_for_memory(failure *f)
{
    fail_with(f, HTTP_FAILED, "out_of_memory", "out of memory, or past the limit of %d MiB", BUFFER_LIMIT >> 20);
}

bool check_status(failure *f, const char *param, sprig_status status, const sprig_error *err)
{
    if (status == SPRIG_OK) return true;
    bool ours = status == SPRIG_NO_MEMORY || status == SPRIG_DEVICE;
    if (failure_begin(f, ours ? HTTP_FAILED : HTTP_BAD_REQUEST, NULL, param)) f->why = *err;
    return false;
}

json_t *field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

json_t *field_of(failure *f, const json_t *object, const char *key, json_type type)
{
    json_t *value = field(object, key);
    if (!value || (type == JSON_OBJECT ? client_json_is_object(value) : json_typeof(value) == type)) return value;
    refuse(f, key, "'%s' must be %s", key,
           type == JSON_STRING  ? "a string"
           : type == JSON_ARRAY ? "an array"
                                : "an object");
    return NULL;
}

json_t *field_required(failure *f, const json_t *object, const char *key, json_type type)
{
    if (!field(object, key)) refuse(f, key, "'%s' is required", key);
    return field_of(f, object, key, type);
}

const char *field_text(failure *f, const json_t *object, const char *key)
{
    return json_string_value(field_of(f, object, key, JSON_STRING));
}

bool field_flag(failure *f, const json_t *object, const char *key, bool otherwise)
{
    const json_t *value = field(object, key);
    if (json_is_boolean(value)) return json_is_true(value);
    if (value) refuse(f, key, "'%s' must be true or false", key);
    return otherwise;
}

double field_number(failure *f, const json_t *object, const char *key, double least, double most, double otherwise)
{
    const json_t *value = field(object, key);
    double number = client_json_number(value);
    if (number >= least && number <= most) return number;
    if (value) refuse(f, key, "'%s' must be a number from %g to %g", key, least, most);
    return otherwise;
}

int64_t field_count(failure *f, const json_t *object, const char *key, double most, int64_t otherwise)
{
    const json_t *value = field(object, key);
    double number = client_json_number(value);
    if (number >= 0 && number <= most && number == floor(number)) return (int64_t)fmin(number, INT32_MAX);
    if (value && isinf(most)) refuse(f, key, "'%s' must be a whole number, and not negative", key);
    if (value) refuse(f, key, "'%s' must be a whole number from 0 to %g", key, most);
    return otherwise;
}

void refuse_fields(failure *f, const json_t *object, const char *const *keys)
{
    for (; *keys; keys++) {
        const json_t *value = field(object, *keys);
        bool empty = json_is_false(value) || is_word(value, "") || (json_is_array(value) && !json_array_size(value));
        if (value && !empty) refuse(f, *keys, "'%s' is not supported", *keys);
    }
}

bool is_word(const json_t *value, const char *word)
{
    return json_is_string(value) && json_string_length(value) == strlen(word) &&
           !strcmp(json_string_value(value), word);
}

bool has_word(const json_t *object, const char *key, const char *word)
{
    return is_word(json_object_get(object, key), word);
}

sprig_string text_of(const json_t *value)
{
    return json_is_string(value) ? (sprig_string){json_string_value(value), json_string_length(value)} : literal("");
}

json_t *json_text(sprig_string text)
{
    return json_stringn(text.data, text.length);
}

void put(failure *f, json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0) fail_for_memory(f);
}

void push(failure *f, json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) != 0) fail_for_memory(f);
}

void append(failure *f, buffer *to, sprig_string text)
{
    if (!buffer_append(to, text.data, text.length)) fail_for_memory(f);
}

void append_json(failure *f, buffer *to, const json_t *value)
{
    if (!client_json_append(to, value)) fail_for_memory(f);
}
