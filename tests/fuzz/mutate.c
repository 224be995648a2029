/* Changes that keep JSON, YAML and templates well formed more often than changes to single bytes do. */
#include "fuzz.h"

#include <ctype.h>

typedef struct span {
    size_t start, length;
} span;

static bool is_word_byte(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

/* The length of the string or the brackets that open at `start`, or 0. */
static size_t enclosed_length(const uint8_t *data, size_t length, size_t start)
{
    const uint8_t *quote = data[start] == '"' ? memchr(data + start + 1, '"', length - start - 1) : NULL;
    if (quote) return (size_t)(quote - data) - start + 1;
    for (size_t at = start, depth = 0; at < length; at++) {
        depth += data[at] == '[' || data[at] == '{';
        if (!depth) break;
        if ((data[at] == ']' || data[at] == '}') && !--depth) return at - start + 1;
    }
    return 0;
}

/* A word, a number, or a JSON value after its colon. */
static span pick(const uint8_t *data, size_t length, bool whole_value, uint64_t *random)
{
    size_t at = next_random(random) % length;
    const uint8_t *colon = whole_value ? memchr(data + at, ':', length - at) : NULL;
    if (colon && colon + 1 < data + length) at = (size_t)(colon - data) + 1;
    span found = {at, enclosed_length(data, length, at)};
    if (found.length) return found;
    while (found.start && is_word_byte(data[found.start - 1]))
        found.start--;
    while (found.start + found.length < length && is_word_byte(data[found.start + found.length]))
        found.length++;
    return found;
}

static size_t replace(uint8_t *data, size_t length, size_t capacity, span old, const void *text, size_t count)
{
    uint8_t copy[1024];
    if (count > sizeof copy || length - old.length + count > capacity) return length;
    memcpy(copy, text, count);
    memmove(data + old.start + count, data + old.start + old.length, length - old.start - old.length);
    memcpy(data + old.start, copy, count);
    return length - old.length + count;
}

size_t mutate(uint8_t *data, size_t length, size_t capacity, uint64_t *random)
{
    static const char *const values[] = {"0",
                                         "1",
                                         "2",
                                         "3",
                                         "4",
                                         "-1",
                                         "0.5",
                                         "32",
                                         "64",
                                         "128",
                                         "255",
                                         "65536",
                                         "1e308",
                                         "16777216",
                                         "2147483648",
                                         "4294967295",
                                         "null",
                                         "true",
                                         "false",
                                         "\"\"",
                                         "[]",
                                         "{}",
                                         "[[]]",
                                         "[{}]",
                                         "\"\\u0000\"",
                                         "9223372036854775807",
                                         "-9223372036854775808"};
    static const uint32_t numbers[] = {0, 1, 2, 3, 8, 32, 256, 1 << 16, 1 << 24, INT32_MAX, 1U << 31, UINT32_MAX};
    if (!length) return 0;
    uint32_t way = next_random(random) % 8, choice = next_random(random);
    span old = pick(data, length, way % 2, random), other = pick(data, length, way % 2, random);
    const char *value = values[choice % (sizeof values / sizeof *values)];
    size_t at = next_random(random) % length;
    switch (way) {
    case 0:
    case 1: return replace(data, length, capacity, old, value, strlen(value));
    case 2:
    case 3: return replace(data, length, capacity, old, data + other.start, other.length);
    case 4: return replace(data, length, capacity, (span){at, 0}, data + other.start, other.length);
    case 5: return replace(data, length, capacity, (span){at, choice % (length - at) % 64}, "", 0);
    case 6: memcpy(data + at, &numbers[choice % (sizeof numbers / sizeof *numbers)], length - at < 4 ? 1 : 4); break;
    default: data[at] ^= (uint8_t)(1 << choice % 8);
    }
    return length;
}
