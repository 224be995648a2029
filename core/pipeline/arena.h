/* Small allocations that are freed together. */
#ifndef SPRIG_CORE_ARENA_H
#define SPRIG_CORE_ARENA_H

#include <sprig/base.h>

/* Starts as zeros. */
typedef struct arena {
    struct arena_block *newest;
} arena;

/* Zeroed. These two return NULL when out of memory. */
void *arena_allocate(arena *memory, size_t bytes);
char *arena_format(arena *memory, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Frees what was allocated since `mark` was copied from it: everything, if `mark` is zeros. */
void arena_rewind(arena *memory, arena mark);

#define fail_no_memory(err, where) sprig_fail(err, SPRIG_NO_MEMORY, "%s: out of memory", where)

#endif
