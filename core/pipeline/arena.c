#include "pipeline/arena.h"

#include <stdlib.h>

struct arena_block {
    struct arena_block *older;
    max_align_t data[];
};

void *arena_allocate(arena *memory, size_t bytes)
{
    struct arena_block *block = calloc(1, sizeof *block + bytes);
    if (!block) return NULL;
    block->older = memory->newest;
    memory->newest = block;
    return block->data;
}

char *arena_format(arena *memory, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : arena_allocate(memory, (size_t)length + 1);
    if (!text) return NULL;
    va_start(arguments, format);
    (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void arena_rewind(arena *memory, arena mark)
{
    while (memory->newest != mark.newest) {
        struct arena_block *block = memory->newest;
        memory->newest = block->older;
        free(block);
    }
}
