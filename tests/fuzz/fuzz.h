/* One target for each parser. libFuzzer drives them through libfuzzer.c, and the tests through replay.c. */
#ifndef SPRIG_FUZZ_H
#define SPRIG_FUZZ_H

#include <sprig/sprig.h>
#include <sprig/text.h>
#include <stdlib.h>

typedef void target(sprig_string input);
target fuzz_model, fuzz_pipeline, fuzz_jinja, fuzz_tokenizer, fuzz_tool_calls, fuzz_schema, fuzz_request;

/* Sets up what the targets share. Exits if there is no such target. */
target *target_open(const char *name);

/* The tiny model, on the CPU. */
extern struct fixture {
    sprig_config *config;
    sprig_runtime *runtime;
    sprig_model *model;
    const sprig_vocabulary *vocabulary;
    sprig_tokenizer *tokenizer;
    char folder[256]; /* For scratch files. */
} tiny;

#define EXPECT(condition)                                                                                              \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition), abort()))

/* Every call reports here. */
extern sprig_error error;
/* Whether the call worked. A failure must have said why, in one line. */
bool worked(sprig_status status);
/* How many inputs got through their parser, which shows that the seeds are sound. */
extern uint64_t accepted_inputs;

/* An input is parts with "\n@@" between them. Takes the first off `rest`; empty when none is left. */
sprig_string next_part(sprig_string *rest);
/* The same for a line. */
sprig_string next_line(sprig_string *rest);
/* A copy for the caller to free, with no spare byte unless `terminated`, so that reading past its end is caught. */
sprig_string exact_copy(sprig_string text, bool terminated);
bool is_utf8(sprig_string text);

static inline uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(*state >> 33);
}

/* One change that knows words and numbers from other bytes. Returns the new length. */
size_t mutate(uint8_t *data, size_t length, size_t capacity, uint64_t *random);

#endif
