/* A vocabulary arranged for masking.
 *
 * Outside free text few tokens fit, so a walk over the trie of all of them is soon cut short. Inside it nearly all fit,
 * and whether one does depends only on its length, which is in a table. Only those with a special byte are walked. */
#ifndef SPRIG_GRAMMAR_INDEX_H
#define SPRIG_GRAMMAR_INDEX_H

#include "../tokenizer.h"
#include "characters.h"
#include "list.h"

#include <sprig/grammar.h>

enum { NOT_PLAIN = UINT8_MAX };

/* The tokens that end at a node run from its first_token to the next node's. */
typedef struct trie_node {
    uint32_t after; /* The first node that is not below this one. */
    uint32_t first_token;
    uint16_t depth; /* How many bytes come before this one. */
    uint8_t byte;
} trie_node;

typedef struct trie {
    LIST(trie_node) nodes; /* In preorder, with one more to end the last one's tokens. */
    LIST(int32_t) tokens;
} trie;

typedef struct text_table {
    uint8_t *lengths; /* For each token, how many characters it begins, or NOT_PLAIN. */
    trie special;     /* Those that are not plain but might fit. */
} text_table;

struct sprig_token_index {
    const sprig_tokenizer *tokenizer;
    trie all;
    text_table text[TEXT_KINDS];
    size_t longest;     /* In bytes. */
    int32_t call_token; /* <tool_call>, or -1. */
};

bool index_is_stop(const sprig_token_index *index, int32_t token);
/* Whether the token may be part of an answer, where it stands for its bytes. */
bool index_is_text(const sprig_token_index *index, int32_t token);

#endif
