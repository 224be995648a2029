/* NFC from utf8proc's parts. Its all-in-one call orders combining marks in quadratic time, so we order them here. */
#include "tokenizer.h"

#include <stdlib.h>

enum {
    OPTIONS = UTF8PROC_STABLE | UTF8PROC_COMPOSE,
    FIRST_UNSTABLE_LEAD = 0xcc, /* Nothing below U+0300 ever changes. */
    CODE_BITS = 21,
    HANGUL_TAIL_BASE = 0x11a7,
};

static int combining_class(int32_t code)
{
    return code < 0x300 ? 0 : utf8proc_get_property(code)->combining_class;
}

/* Returns the count, which may be more than `capacity`. */
static size_t decompose(sprig_string text, int32_t *codes, size_t capacity)
{
    size_t count = 0;
    for (size_t at = 0; at < text.length;) {
        int32_t code = utf8_next(text, &at), parts[8] = {code};
        utf8proc_ssize_t made = code < 0x80 ? 1 : utf8proc_decompose_char(code, parts, 8, (int)OPTIONS, NULL);
        for (utf8proc_ssize_t i = 0; i < made; i++, count++)
            if (count < capacity) codes[count] = parts[i];
    }
    return count;
}

static int compare_keys(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* A stable sort by combining class. */
static bool order_marks(int32_t *marks, size_t count)
{
    uint64_t *keys = malloc(count * sizeof *keys);
    if (!keys) return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = (uint64_t)combining_class(marks[i]) << 56 | (uint64_t)i << CODE_BITS | (uint64_t)marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++)
        marks[i] = (int32_t)(keys[i] & ((1U << CODE_BITS) - 1));
    free(keys);
    return true;
}

/* Composes in place and returns the length in bytes: UTF-8 never outruns the code points that it is made from. */
static size_t compose(int32_t *codes, size_t count)
{
    size_t length = 0;
    for (size_t start = 0, end = 0; start < count; start = end) {
        /* utf8proc before 2.10 lets a Hangul syllable swallow U+11A7, so that letter starts a new stretch. */
        for (end = start + 1; end < count && codes[end] != HANGUL_TAIL_BASE;)
            end++;
        utf8proc_ssize_t made = utf8proc_normalize_utf32(codes + start, (utf8proc_ssize_t)(end - start), (int)OPTIONS);
        for (utf8proc_ssize_t i = 0; i < made; i++)
            length += (size_t)utf8proc_encode_char(codes[start + (size_t)i], (uint8_t *)codes + length);
    }
    return length;
}

bool nfc_normalise(sprig_string text, char **out, size_t *length)
{
    *out = NULL;
    size_t stable = 0;
    while (stable < text.length && (uint8_t)text.data[stable] < FIRST_UNSTABLE_LEAD)
        stable++;
    if (stable == text.length) return true;

    size_t count = decompose(text, NULL, 0);
    int32_t *codes = calloc(count + 1, sizeof *codes);
    if (!codes) return false;
    decompose(text, codes, count);
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && combining_class(codes[end]) != 0)
            end++;
        if (end - start > 1 && !order_marks(codes + start, end - start)) {
            free(codes);
            return false;
        }
    }
    *length = compose(codes, count);
    *out = (char *)codes;
    return true;
}
