#include "json.h"

#include <stdlib.h>

/* A parsed value takes up to 200 bytes, so a limit on the text alone would not bound memory. */
enum { MAX_VALUES = 4 << 20 };

document document_load(sprig_file *file, const input *in, uint64_t offset, uint64_t length)
{
    if (length > MAX_DOCUMENT_BYTES)
        file_fail(file, SPRIG_UNSUPPORTED, "holds over %d MiB of text", MAX_DOCUMENT_BYTES >> 20);
    char *text = file_ok(file) ? malloc(length + 1) : NULL;
    if (text && input_load(file, in, offset, text, length)) return (document){in->path, {text, length}};
    file_fail(file, SPRIG_NO_MEMORY, "out of memory");
    free(text);
    return (document){0};
}

void document_release(document text)
{
    free((void *)text.text.data);
}

sprig_string document_text(document source)
{
    sprig_string text = source.text;
    if (text.length >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
        return (sprig_string){text.data + 3, text.length - 3};
    return text;
}

/* Turns Python's NaN and Infinity, which JSON lacks, into empty arrays, which no number's reader accepts. `text` ends
 * in NUL. Returns about how many values it holds. */
static size_t replace_non_numbers(char *text, size_t length)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    size_t values = 0;
    bool quoted = false;
    for (size_t at = 0; at < length; at++) {
        char c = text[at];
        if (c == '"') quoted = !quoted;
        if (quoted) {
            at += c == '\\';
            continue;
        }
        values += c == ',' || c == '[' || c == '{';
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            if (c != words[i][0] || !starts_with(text + at, words[i])) continue;
            memset(text + at, ' ', strlen(words[i]));
            text[at] = '[';
            text[at + 1] = ']';
        }
    }
    return values;
}

static json_t *parse(sprig_file *file, document source, size_t flags)
{
    sprig_string text = source.text.data ? document_text(source) : (sprig_string){"{}", 2};
    if (source.name) file->subject = source.name;
    char *copy = malloc(text.length + 1);
    if (!copy) {
        file_fail(file, SPRIG_NO_MEMORY, "out of memory");
        return NULL;
    }
    memcpy(copy, text.data, text.length);
    copy[text.length] = '\0';

    json_t *root = NULL;
    json_error_t error;
    if (text.length > MAX_DOCUMENT_BYTES || replace_non_numbers(copy, text.length) > MAX_VALUES) {
        file_fail(file, SPRIG_UNSUPPORTED, "is over the limit of %d MiB or %d JSON values", MAX_DOCUMENT_BYTES >> 20,
                  MAX_VALUES);
    } else {
        root = json_loadb(copy, text.length, flags | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
        /* A cut may fall within a character, whose first bytes then stay unread. */
        if (!root &&
            (size_t)error.position + (json_error_code(&error) == json_error_invalid_utf8 ? 3 : 0) >= text.length)
            file_fail(file, SPRIG_BAD_FILE, "cut short: its JSON ends early; is the download complete?");
        if (!root) file_fail(file, SPRIG_BAD_FILE, "bad JSON on line %d: %s", error.line, error.text);
    }
    free(copy);
    if (json_is_object(root)) return root;
    file_fail(file, SPRIG_BAD_FILE, "does not hold a JSON object");
    json_decref(root);
    return NULL;
}

json_t *document_parse(sprig_file *file, document source)
{
    return parse(file, source, 0);
}

json_t *document_parse_strictly(sprig_file *file, document source)
{
    return parse(file, source, JSON_REJECT_DUPLICATES);
}

static void release_json(void *json)
{
    json_decref(json);
}

bool file_own_json(sprig_file *file, json_t *json)
{
    return file_own(file, json, release_json);
}

json_t *field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

double field_number(sprig_file *file, const json_t *object, const char *key, double fallback)
{
    const json_t *value = field(object, key);
    if (json_is_number(value)) return json_number_value(value);
    if (value) file_fail(file, SPRIG_BAD_FILE, "%s must be a number", key);
    return fallback;
}

bool field_flag(sprig_file *file, const json_t *object, const char *key, bool fallback)
{
    const json_t *value = field(object, key);
    if (json_is_boolean(value)) return json_is_true(value);
    if (value) file_fail(file, SPRIG_BAD_FILE, "%s must be true or false", key);
    return fallback;
}

const char *field_word(sprig_file *file, const json_t *object, const char *key, const char *fallback)
{
    const json_t *value = field(object, key);
    if (json_is_string(value)) return json_string_value(value);
    if (value) file_fail(file, SPRIG_BAD_FILE, "%s must be a string", key);
    return fallback;
}

int64_t whole_number(const json_t *value, int64_t most)
{
    double number = json_is_number(value) ? json_number_value(value) : -1;
    return number >= 0 && number <= (double)most && number == (double)(int64_t)number ? (int64_t)number : -1;
}

uint32_t field_size(sprig_file *file, const json_t *object, const char *key, uint32_t fallback)
{
    const json_t *value = field(object, key);
    int64_t size = value ? whole_number(value, MAX_SIZE) : fallback;
    if (size > 0) return (uint32_t)size;
    if (!value) file_fail(file, SPRIG_BAD_FILE, "%s is missing", key);
    file_fail(file, SPRIG_BAD_FILE, "%s must be a whole number from 1 to %d", key, MAX_SIZE);
    return 1;
}
