/* Byte-pair merging of one piece in O(n log n): a linked list of symbols, and a heap of the pairs that could join. */
#include "tokenizer.h"

#include <stdlib.h>

typedef struct symbol {
    int32_t token;          /* -1 once joined to the one before. */
    int32_t rank;           /* Of joining it to the next, or -1. A heap entry with another rank is stale. */
    int32_t previous, next; /* -1 at the ends. */
} symbol;

static bool reserve(encoder *e, size_t symbols)
{
    if (symbols <= e->symbol_capacity) return true;
    free(e->symbols);
    free(e->queue);
    e->symbol_capacity = symbols + 64;
    e->symbols = malloc(e->symbol_capacity * sizeof *e->symbols);
    /* Fewer than n pairs at the start, and each of fewer than n merges takes one and adds two. */
    e->queue = malloc(2 * e->symbol_capacity * sizeof *e->queue);
    return e->symbols && e->queue;
}

/* An entry is the rank above the position, so the least is the best merge, and the leftmost on a tie. */
static void offer_pair(encoder *e, int32_t at)
{
    symbol *left = &e->symbols[at];
    left->rank = left->next < 0 ? -1 : tokenizer_rank(e->tokenizer, left->token, e->symbols[left->next].token);
    if (left->rank < 0) return;
    uint64_t entry = (uint64_t)left->rank << 32 | (uint32_t)at;
    size_t hole = e->queue_count++;
    for (; hole > 0 && e->queue[(hole - 1) / 2] > entry; hole = (hole - 1) / 2)
        e->queue[hole] = e->queue[(hole - 1) / 2];
    e->queue[hole] = entry;
}

static uint64_t take_best(encoder *e)
{
    uint64_t *queue = e->queue, best = queue[0], last = queue[--e->queue_count];
    size_t hole = 0;
    for (size_t child = 1; child < e->queue_count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < e->queue_count && queue[child + 1] < queue[child];
        if (queue[child] >= last) break;
        queue[hole] = queue[child];
    }
    queue[hole] = last;
    return best;
}

static void merge_all(encoder *e)
{
    while (e->queue_count > 0) {
        uint64_t entry = take_best(e);
        int32_t at = (int32_t)(uint32_t)entry, rank = (int32_t)(entry >> 32);
        symbol *left = &e->symbols[at];
        if (left->rank != rank) continue;
        symbol *right = &e->symbols[left->next];
        left->token = e->tokenizer->merges[rank].joined;
        left->next = right->next;
        right->token = right->rank = -1;
        if (left->next >= 0) e->symbols[left->next].previous = at;
        if (left->previous >= 0) offer_pair(e, left->previous);
        offer_pair(e, at);
    }
}

sprig_status bpe_encode(encoder *e, sprig_string piece)
{
    const sprig_tokenizer *t = e->tokenizer;
    int32_t whole = t->vocabulary->whole_pieces ? tokenizer_find(t, piece) : -1;
    if (whole >= 0) return encoder_emit(e, whole);
    if (!reserve(e, piece.length)) return text_no_memory(e->err);

    int32_t count = 0;
    for (size_t i = 0; i < piece.length; i++) {
        int32_t token = t->byte_tokens[(uint8_t)piece.data[i]];
        if (token < 0) continue; /* Hugging Face drops a byte that has no token, and its neighbours may then join. */
        e->symbols[count] = (symbol){token, -1, count - 1, count + 1};
        count++;
    }
    if (count == 0) return SPRIG_OK;
    e->symbols[count - 1].next = -1;
    for (int32_t at = 0; at < count; at++)
        offer_pair(e, at);
    merge_all(e);

    sprig_status status = SPRIG_OK;
    for (int32_t at = 0; status == SPRIG_OK && at >= 0; at = e->symbols[at].next)
        status = encoder_emit(e, e->symbols[at].token);
    return status;
}
