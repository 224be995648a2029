#include "index.h"

#include "rules.h"

bool index_is_stop(const sprig_token_index *index, int32_t token)
{
    const sprig_vocabulary *v = index->tokenizer->vocabulary;
    for (uint32_t i = 0; i < v->stop_count; i++)
        if (v->stops[i] == token) return true;
    return false;
}

bool index_is_text(const sprig_token_index *index, int32_t token)
{
    const sprig_tokenizer *t = index->tokenizer;
    return sprig_token_bytes(t, token).length > 0 && t->vocabulary->kinds[token] != SPRIG_TOKEN_CONTROL &&
           token != t->think_open && token != t->think_close && !index_is_stop(index, token);
}

/* Tokens must come in the order of their bytes. */
static bool trie_add(trie *t, const sprig_tokenizer *tokenizer, int32_t token)
{
    sprig_string bytes = sprig_token_bytes(tokenizer, token);
    sprig_string last = sprig_token_bytes(tokenizer, t->tokens.count ? t->tokens.items[t->tokens.count - 1] : -1);
    size_t depth = 0;
    while (depth < last.length && depth < bytes.length && last.data[depth] == bytes.data[depth])
        depth++;
    for (; depth < bytes.length; depth++)
        if (!LIST_ADD(t->nodes, (trie_node){0, t->tokens.count, (uint16_t)depth, (uint8_t)bytes.data[depth]}))
            return false;
    return LIST_ADD(t->tokens, token);
}

static bool trie_finish(trie *t)
{
    if (!LIST_ADD(t->nodes, (trie_node){.first_token = t->tokens.count})) return false;
    trie_node *nodes = t->nodes.items;
    for (uint32_t i = t->nodes.count - 1; i-- > 0;) {
        uint32_t after = i + 1;
        while (nodes[after].depth > nodes[i].depth)
            after = nodes[after].after;
        nodes[i].after = after;
    }
    return true;
}

static void trie_free(trie *t)
{
    free(t->nodes.items);
    free(t->tokens.items);
}

static bool table_add(text_table *table, text_kind kind, const sprig_tokenizer *tokenizer, int32_t token)
{
    sprig_string bytes = sprig_token_bytes(tokenizer, token);
    uint32_t code = 0, length = 0;
    uint8_t left = 0;
    for (size_t i = 0; i < bytes.length; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        length += left == 0;
        if (!character_feed(&code, &left, byte)) return true;
        if (is_special(kind, byte) || length == NOT_PLAIN) return trie_add(&table->special, tokenizer, token);
        if (is_forbidden(kind, byte)) return true;
        if (kind == TEXT_GUARDED) kind = TEXT_RAW;
    }
    table->lengths[token] = (uint8_t)length;
    return true;
}

typedef struct entry {
    uint64_t head; /* The first bytes, which settle most comparisons. */
    sprig_string bytes;
    int32_t token;
} entry;

static int compare_entries(const void *a, const void *b)
{
    const entry *first = a, *second = b;
    if (first->head != second->head) return first->head < second->head ? -1 : 1;
    return strings_compare(first->bytes, second->bytes);
}

static uint32_t sort_tokens(sprig_token_index *index, entry *entries)
{
    uint32_t count = 0;
    for (int32_t token = 0; token < (int32_t)index->tokenizer->vocabulary->count; token++) {
        entry e = {0, sprig_token_bytes(index->tokenizer, token), token};
        if (strings_equal(e.bytes, string_of(CALL_OPENING))) index->call_token = token;
        if (!index_is_text(index, token)) continue;
        for (size_t i = 0; i < sizeof e.head; i++)
            e.head = e.head << 8 | (i < e.bytes.length ? (uint8_t)e.bytes.data[i] : 0);
        if (e.bytes.length > index->longest) index->longest = e.bytes.length;
        entries[count++] = e;
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    return count;
}

static bool fill(sprig_token_index *index, entry *entries)
{
    const sprig_tokenizer *tokenizer = index->tokenizer;
    uint32_t count = sort_tokens(index, entries);
    for (uint32_t i = 0; i < count; i++)
        if (!trie_add(&index->all, tokenizer, entries[i].token)) return false;
    for (text_kind kind = 0; kind < TEXT_KINDS; kind++) {
        text_table *table = &index->text[kind];
        table->lengths = malloc(tokenizer->vocabulary->count);
        if (!table->lengths) return false;
        memset(table->lengths, NOT_PLAIN, tokenizer->vocabulary->count);
        for (uint32_t i = 0; i < count; i++)
            if (!table_add(table, kind, tokenizer, entries[i].token)) return false;
        if (!trie_finish(&table->special)) return false;
    }
    return trie_finish(&index->all);
}

sprig_status sprig_token_index_open(const sprig_tokenizer *tokenizer, sprig_token_index **out, sprig_error *err)
{
    *out = NULL;
    sprig_token_index *index = calloc(1, sizeof *index);
    entry *entries = calloc(tokenizer->vocabulary->count, sizeof *entries);
    if (index) *index = (sprig_token_index){.tokenizer = tokenizer, .call_token = -1};
    bool filled = index && entries && fill(index, entries);
    free(entries);
    if (!filled) {
        sprig_token_index_close(index);
        return grammar_no_memory(err);
    }
    *out = index;
    return SPRIG_OK;
}

void sprig_token_index_close(sprig_token_index *index)
{
    if (!index) return;
    trie_free(&index->all);
    for (text_kind kind = 0; kind < TEXT_KINDS; kind++) {
        free(index->text[kind].lengths);
        trie_free(&index->text[kind].special);
    }
    free(index);
}
