/* Small helpers for strings: stepping over UTF-8, cutting, comparing and hashing. */
#ifndef SPRIG_TEXT_UTF8_H
#define SPRIG_TEXT_UTF8_H

#include <sprig/base.h>
#include <string.h>
#include <utf8proc.h>

static inline bool utf8_is_continuation(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* Reads the character at *at and moves past it. A bad sequence gives -1 and moves one byte. */
static inline int32_t utf8_next(sprig_string text, size_t *at)
{
    const uint8_t *bytes = (const uint8_t *)text.data + *at;
    int32_t code = bytes[0];
    utf8proc_ssize_t width = code < 0x80 ? 1 : utf8proc_iterate(bytes, (utf8proc_ssize_t)(text.length - *at), &code);
    *at += width > 0 ? (size_t)width : 1;
    return code;
}

/* Reads the character that ends at *at and moves before it. */
static inline int32_t utf8_previous(sprig_string text, size_t *at)
{
    do
        --*at;
    while (*at > 0 && utf8_is_continuation(text.data[*at]));
    size_t start = *at;
    return utf8_next(text, &start);
}

static inline size_t utf8_valid_length(sprig_string text)
{
    for (size_t at = 0; at < text.length;) {
        size_t start = at;
        if (utf8_next(text, &at) < 0) return start;
    }
    return text.length;
}

static inline sprig_string string_of(const char *text)
{
    return (sprig_string){text, strlen(text)};
}

static inline sprig_string string_part(sprig_string text, size_t start, size_t end)
{
    return (sprig_string){text.data + start, end - start};
}

static inline bool strings_equal(sprig_string a, sprig_string b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline int strings_compare(sprig_string a, sprig_string b)
{
    size_t shared = a.length < b.length ? a.length : b.length;
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static inline uint64_t hash_mix(uint64_t x)
{
    x = (x ^ x >> 32) * 0x9e3779b97f4a7c15U;
    return x ^ x >> 32;
}

static inline uint64_t string_hash(sprig_string text, uint64_t seed)
{
    for (size_t i = 0; i < text.length; i++)
        seed = (seed ^ (uint8_t)text.data[i]) * 0x100000001b3U;
    return hash_mix(seed);
}

#endif
