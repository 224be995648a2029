/* The tokenizer's tables, and the stages that text goes through. */
#ifndef SPRIG_TEXT_TOKENIZER_H
#define SPRIG_TEXT_TOKENIZER_H

#include "origin.h"
#include "utf8.h"

#include <sprig/text.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MAX_PATTERNS = 16, MAX_TEXT_BYTES = 256 << 20 };

typedef struct merge_rule {
    int32_t left, right, joined;
} merge_rule;

/* An added token, control or not. */
typedef struct marker {
    sprig_string text;
    int32_t id;
} marker;

/* Open addressing. A slot holds an index plus one, or 0. */
typedef struct slot_table {
    uint32_t *slots;
    size_t mask;
} slot_table;

struct sprig_tokenizer {
    const sprig_vocabulary *vocabulary;
    char *bytes;       /* Every token's bytes, end to end. */
    uint32_t *offsets; /* count + 1 positions in `bytes`. */
    uint64_t seed;     /* Random, so that a file cannot make its tokens collide. */
    slot_table by_bytes, by_pair;
    merge_rule *merges; /* By rank. */
    int32_t byte_tokens[256];
    marker *markers; /* Sorted by text. */
    uint32_t marker_count;
    bool starts_marker[256];
    int32_t think_open, think_close; /* -1 if absent. */
    pcre2_code *patterns[MAX_PATTERNS];
};

/* The normal token with these bytes, or -1. */
int32_t tokenizer_find(const sprig_tokenizer *tokenizer, sprig_string bytes);
/* The rank of the merge that joins two tokens, or -1. */
int32_t tokenizer_rank(const sprig_tokenizer *tokenizer, int32_t left, int32_t right);

/* The state of one call, since a tokenizer is shared between threads. */
typedef struct encoder {
    const sprig_tokenizer *tokenizer;
    sprig_error *err;
    sprig_tokens tokens;
    size_t token_capacity;
    struct symbol *symbols;
    size_t symbol_capacity;
    uint64_t *queue;
    size_t queue_count;
    pcre2_match_data *match;
    pcre2_match_context *match_context;
    pcre2_jit_stack *match_stack;
    uint64_t match_budget;             /* Steps left for the whole text. */
    size_t match_position, item_steps; /* Where the pattern's last item started, and its cost for each byte. */
} encoder;

static inline sprig_status text_no_memory(sprig_error *err)
{
    return sprig_fail(err, SPRIG_NO_MEMORY, "tokenizer: out of memory");
}

sprig_status encoder_emit(encoder *e, int32_t token);

/* *out is NULL if the text is plainly in NFC already; otherwise the caller frees it. */
bool nfc_normalise(sprig_string text, char **out, size_t *length);

sprig_status split_compile(const char *pattern, pcre2_code **out, sprig_error *err);
sprig_status split_begin(encoder *e, size_t text_length);
/* Cuts the text with each pattern from `first` on, and encodes the pieces. */
sprig_status split_encode(encoder *e, sprig_string text, uint32_t first);
void split_end(encoder *e);

sprig_status bpe_encode(encoder *e, sprig_string piece);

/* The end of the last marker that lies within the first `limit` bytes. No token before it depends on text after it. */
typedef struct token_boundary {
    size_t limit;
    size_t bytes;
    uint32_t tokens;
} token_boundary;

/* As sprig_tokenize. `origins`, one for each byte, narrows which markers are read. It and `boundary` may be NULL. */
sprig_status tokenize_with_origins(const sprig_tokenizer *tokenizer, sprig_string text, const uint8_t *origins,
                                   uint32_t flags, token_boundary *boundary, sprig_tokens *out, sprig_error *err);

#endif
