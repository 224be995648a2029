/* Small helpers that the whole core uses. */
#ifndef SPRIG_CORE_COMMON_H
#define SPRIG_CORE_COMMON_H

#include <sprig/ops.h>
#include <stdlib.h>
#include <string.h>

#define out_of_memory(err) sprig_fail(err, SPRIG_NO_MEMORY, "out of memory")

/* Makes room for `needed` elements in the array that `pointer` points to. On failure the array is as it was. */
static inline bool array_reserve(void *pointer, size_t *capacity, size_t needed, size_t element)
{
    if (needed <= *capacity) return true;
    size_t grown = needed < 2 * *capacity ? 2 * *capacity : needed + 16;
    void *array;
    memcpy(&array, pointer, sizeof array);
    array = reallocarray(array, grown, element);
    if (!array) return false;
    memcpy(pointer, &array, sizeof array);
    *capacity = grown;
    return true;
}

static inline uint32_t min_u32(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static inline uint32_t max_u32(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint32_t pages_for(uint32_t positions)
{
    return (positions + SPRIG_PAGE_ROWS - 1) / SPRIG_PAGE_ROWS;
}

/* The SplitMix64 finaliser: consecutive inputs give unrelated outputs. */
static inline uint64_t mix64(uint64_t x)
{
    x += 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

/* Adds to a list of words for a message. What does not fit is cut off. */
static inline void list_append(char *list, size_t capacity, const char *separator, const char *word)
{
    size_t used = strlen(list);
    (void)snprintf(list + used, capacity - used, "%s%s", used ? separator : "", word);
}

/* Reads a caller's sized struct, which may be older or newer than ours, or NULL. Absent fields become zero. */
static inline void read_sized(void *to, size_t size, const void *from)
{
    memset(to, 0, size);
    if (!from) return;
    memcpy(to, from, min_u32(*(const uint32_t *)from, (uint32_t)size));
    *(uint32_t *)to = (uint32_t)size;
}

/* Fills the fields that fit in a caller's sized struct. */
static inline void write_sized(void *to, const void *from, size_t size)
{
    size_t bytes = min_u32(*(const uint32_t *)to, (uint32_t)size);
    if (bytes > sizeof(uint32_t)) memcpy((uint32_t *)to + 1, (const uint32_t *)from + 1, bytes - sizeof(uint32_t));
}

#endif
