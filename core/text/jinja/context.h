/* The memory, the budgets and the way out of one parse or one rendering.
 *
 * Everything is allocated from the context and freed with it, so an error can jump straight back to jinja_try. */
#ifndef SPRIG_JINJA_CONTEXT_H
#define SPRIG_JINJA_CONTEXT_H

#include <setjmp.h>
#include <sprig/base.h>

enum { JINJA_MAX_DEPTH = 400, JINJA_BYTES_PER_STEP = 8 };

/* A fuzzer gets small budgets, so that it reaches them often, and a block for each allocation, so that it sees
 * overruns. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define JINJA_FUZZED true
#else
#define JINJA_FUZZED false
#endif

typedef struct jinja {
    struct block *blocks;
    char *room; /* The unused end of the newest small block. */
    size_t room_length;
    size_t memory_left;
    uint64_t steps_left;
    int depth;
    const char *subject; /* What errors name: "chat template" or "conversation". */
    uint32_t line;       /* 0 when an error has no line. */
    sprig_status fault;  /* The status of a plain error. */
    sprig_status status;
    sprig_error error;
    jmp_buf *exit;
    struct scope *spare_scopes;
} jinja;

/* Runs `work`, and returns the status of the error that stopped it, if any. The message is in j->error. */
sprig_status jinja_try(jinja *j, void (*work)(jinja *j, void *argument), void *argument);
void jinja_free(jinja *j);

__attribute__((format(printf, 3, 4))) _Noreturn void jinja_stop(jinja *j, sprig_status status, const char *format, ...);
#define jinja_fail(j, ...) jinja_stop((j), (j)->fault, __VA_ARGS__)
/* For what Jinja2 can do and we cannot. */
#define jinja_refuse(j, ...) jinja_stop((j), SPRIG_UNSUPPORTED, __VA_ARGS__)

/* Not zeroed. */
void *jinja_alloc(jinja *j, size_t size);
/* A larger copy. The old memory stays valid. */
void *jinja_grow(jinja *j, const void *old, size_t used, size_t size);

static inline void jinja_spend(jinja *j, uint64_t steps)
{
    if (steps > j->steps_left) jinja_fail(j, "takes too many steps");
    j->steps_left -= steps;
}

static inline void jinja_scan(jinja *j, size_t bytes)
{
    jinja_spend(j, 1 + bytes / JINJA_BYTES_PER_STEP);
}

/* Brackets every recursive step, so that nothing can overflow the stack. */
static inline void jinja_enter(jinja *j)
{
    jinja_spend(j, 1);
    if (++j->depth > JINJA_MAX_DEPTH) jinja_fail(j, "is nested too deeply");
}

static inline void jinja_leave(jinja *j)
{
    j->depth--;
}

#endif
