/* Arrays that grow. They start zeroed, and their owner frees `items`. */
#ifndef SPRIG_GRAMMAR_LIST_H
#define SPRIG_GRAMMAR_LIST_H

#include <sprig/base.h>
#include <stdlib.h>
#include <string.h>

#define LIST(type)                                                                                                     \
    struct {                                                                                                           \
        __typeof__(type) *items;                                                                                       \
        uint32_t count, capacity;                                                                                      \
    }

/* False when out of memory. The item must not be read from the list itself, which may move. */
#define LIST_ADD(list, ...)                                                                                            \
    (((list).items = list_make_room((list).items, (list).count, &(list).capacity, sizeof *(list).items)) &&            \
     (list).count < (list).capacity && ((list).items[(list).count++] = (__VA_ARGS__), true))

static inline void *list_make_room(void *items, uint32_t count, uint32_t *capacity, size_t item_size)
{
    if (count < *capacity || *capacity > UINT32_MAX / 2) return items;
    uint32_t wanted = *capacity ? 2 * *capacity : 64;
    void *grown = realloc(items, wanted * item_size);
    if (grown) *capacity = wanted;
    return grown ? grown : items;
}

static inline sprig_status grammar_no_memory(sprig_error *err)
{
    return sprig_fail(err, SPRIG_NO_MEMORY, "constrained output: out of memory");
}

#endif
