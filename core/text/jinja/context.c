#include "context.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 64 << 10 };

typedef struct block {
    struct block *next;
    uint64_t data[];
} block;

sprig_status jinja_try(jinja *j, void (*work)(jinja *j, void *argument), void *argument)
{
    jmp_buf here, *outer = j->exit;
    int depth = j->depth;
    j->exit = &here;
    if (setjmp(here) == 0) {
        work(j, argument);
        j->status = SPRIG_OK;
    }
    j->exit = outer;
    j->depth = depth;
    return j->status;
}

void jinja_stop(jinja *j, sprig_status status, const char *format, ...)
{
    char cause[sizeof j->error.message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments); /* NOLINT(clang-analyzer-valist.Uninitialized) */
    va_end(arguments);
    if (j->line)
        sprig_error_set(&j->error, "%s, line %u: %.900s", j->subject, j->line, cause);
    else
        sprig_error_set(&j->error, "%s: %.900s", j->subject, cause);
    j->status = status;
    longjmp(*j->exit, 1);
}

static void *add_block(jinja *j, size_t size)
{
    block *added = malloc(sizeof *added + size);
    if (!added) jinja_stop(j, SPRIG_NO_MEMORY, "out of memory");
    added->next = j->blocks;
    j->blocks = added;
    return added->data;
}

void *jinja_alloc(jinja *j, size_t size)
{
    if (size >= j->memory_left || j->memory_left - size < sizeof(uint64_t)) jinja_fail(j, "needs too much memory");
    size = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    j->memory_left -= size;
    if (size > BLOCK_BYTES / 16 || JINJA_FUZZED) return add_block(j, size);
    if (size >= j->room_length) {
        j->room = add_block(j, BLOCK_BYTES);
        j->room_length = BLOCK_BYTES;
    }
    j->room_length -= size;
    j->room += size;
    return j->room - size;
}

void *jinja_grow(jinja *j, const void *old, size_t used, size_t size)
{
    void *larger = jinja_alloc(j, size);
    return used ? memcpy(larger, old, used) : larger;
}

void jinja_free(jinja *j)
{
    while (j->blocks) {
        block *next = j->blocks->next;
        free(j->blocks);
        j->blocks = next;
    }
}
