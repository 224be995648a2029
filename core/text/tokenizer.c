/* Builds the tokenizer's tables from a vocabulary. */
#include "tokenizer.h"

#include <stdlib.h>
#include <sys/random.h>

enum { MAX_ENTRIES = 1 << 24, MAX_TOKEN_BYTES = 4096, MAX_MARKER_BYTES = 256, ALPHABET_END = 256 + 68 };

/* GPT-2 spells printable bytes as themselves, and the other 68 as U+0100 onward. */
static int alphabet_byte(int32_t code)
{
    if (code < 0 || code >= ALPHABET_END) return -1;
    if (code < 256) return (code > ' ' && code < 127) || (code > 160 && code != 173) ? code : -1;
    int index = code - 256;
    if (index <= ' ') return index;
    return code == ALPHABET_END - 1 ? 173 : index - 33 + 127;
}

/* Appends the bytes that `spelling` stands for. A spelling outside the alphabet stands for itself, and gives false. */
static bool decode_spelling(sprig_string spelling, char *out, size_t *length)
{
    size_t count = *length;
    for (size_t at = 0; at < spelling.length;) {
        int byte = alphabet_byte(utf8_next(spelling, &at));
        if (byte < 0) {
            memcpy(out + *length, spelling.data, spelling.length);
            *length += spelling.length;
            return false;
        }
        out[count++] = (char)byte;
    }
    *length = count;
    return true;
}

static bool table_make(slot_table *table, uint32_t entries)
{
    size_t size = 16;
    while (size < (size_t)entries * 2)
        size *= 2;
    table->mask = size - 1;
    table->slots = calloc(size, sizeof *table->slots);
    return table->slots != NULL;
}

static uint32_t *bytes_slot(const sprig_tokenizer *t, sprig_string bytes)
{
    for (size_t i = string_hash(bytes, t->seed);; i++) {
        uint32_t *slot = &t->by_bytes.slots[i & t->by_bytes.mask];
        if (!*slot || strings_equal(sprig_token_bytes(t, (int32_t)*slot - 1), bytes)) return slot;
    }
}

static uint32_t *pair_slot(const sprig_tokenizer *t, int32_t left, int32_t right)
{
    for (size_t i = hash_mix(hash_mix((uint64_t)left ^ t->seed) + (uint64_t)right);; i++) {
        uint32_t *slot = &t->by_pair.slots[i & t->by_pair.mask];
        if (!*slot || (t->merges[*slot - 1].left == left && t->merges[*slot - 1].right == right)) return slot;
    }
}

int32_t tokenizer_find(const sprig_tokenizer *t, sprig_string bytes)
{
    int32_t id = (int32_t)*bytes_slot(t, bytes) - 1;
    return id >= 0 && t->vocabulary->kinds[id] == SPRIG_TOKEN_NORMAL ? id : -1;
}

int32_t tokenizer_rank(const sprig_tokenizer *t, int32_t left, int32_t right)
{
    return (int32_t)*pair_slot(t, left, right) - 1;
}

static bool is_marker(uint8_t kind)
{
    return kind == SPRIG_TOKEN_CONTROL || kind == SPRIG_TOKEN_ADDED;
}

static sprig_status measure_tokens(const sprig_vocabulary *v, size_t *bytes, size_t *markers, sprig_error *err)
{
    for (uint32_t id = 0; id < v->count; id++) {
        if (v->kinds[id] == SPRIG_TOKEN_PADDING) continue;
        sprig_string text = v->tokens[id];
        bool added = is_marker(v->kinds[id]);
        size_t limit = added ? MAX_MARKER_BYTES : MAX_TOKEN_BYTES;
        if (text.length > limit)
            return sprig_fail(err, SPRIG_BAD_FILE, "tokenizer: token %u is longer than %zu bytes", id, limit);
        if (added && utf8_valid_length(text) != text.length)
            return sprig_fail(err, SPRIG_BAD_FILE, "tokenizer: added token %u is not UTF-8", id);
        *bytes += text.length;
        *markers += added;
    }
    if (*bytes > MAX_TEXT_BYTES)
        return sprig_fail(err, SPRIG_BAD_FILE, "tokenizer: the tokens hold more than %d bytes", MAX_TEXT_BYTES);
    return SPRIG_OK;
}

static int compare_markers(const void *a, const void *b)
{
    const marker *first = a, *second = b;
    int order = strings_compare(first->text, second->text);
    return order ? order : first->id - second->id;
}

static void add_marker(sprig_tokenizer *t, sprig_string text, int32_t id)
{
    t->markers[t->marker_count++] = (marker){text, id};
    t->starts_marker[(uint8_t)text.data[0]] = true;
    if (strings_equal(text, string_of("<think>"))) t->think_open = id;
    if (strings_equal(text, string_of("</think>"))) t->think_close = id;
}

static sprig_status index_tokens(sprig_tokenizer *t, sprig_error *err)
{
    const sprig_vocabulary *v = t->vocabulary;
    size_t total = 0, markers = 0;
    sprig_status status = measure_tokens(v, &total, &markers, err);
    if (status != SPRIG_OK) return status;
    t->bytes = malloc(total + 1);
    t->offsets = calloc((size_t)v->count + 1, sizeof *t->offsets);
    t->markers = calloc(markers + 1, sizeof *t->markers);
    if (!t->bytes || !t->offsets || !t->markers || !table_make(&t->by_bytes, v->count)) return text_no_memory(err);

    size_t used = 0;
    for (int32_t id = 0; id < (int32_t)v->count; id++) {
        sprig_string text = v->tokens[id];
        bool normal = v->kinds[id] == SPRIG_TOKEN_NORMAL, spelt = true;
        bool present = text.length > 0 && (normal || is_marker(v->kinds[id]));
        if (present && normal) {
            spelt = decode_spelling(text, t->bytes, &used);
        } else if (present) {
            memcpy(t->bytes + used, text.data, text.length);
            used += text.length;
            add_marker(t, text, id);
        }
        t->offsets[id + 1] = (uint32_t)used;
        if (!present) continue;
        uint32_t *slot = bytes_slot(t, sprig_token_bytes(t, id));
        if (!*slot || (normal && spelt)) *slot = (uint32_t)id + 1;
    }
    qsort(t->markers, t->marker_count, sizeof *t->markers, compare_markers);
    for (int byte = 0; byte < 256; byte++)
        t->byte_tokens[byte] = tokenizer_find(t, (sprig_string){&(char){(char)byte}, 1});
    return SPRIG_OK;
}

static bool resolve_merge(const sprig_tokenizer *t, const sprig_string parts[2], merge_rule *rule)
{
    if (parts[0].length + parts[1].length > MAX_TOKEN_BYTES) return false;
    char bytes[MAX_TOKEN_BYTES];
    size_t length = 0;
    decode_spelling(parts[0], bytes, &length);
    size_t middle = length;
    decode_spelling(parts[1], bytes, &length);
    sprig_string joined = {bytes, length};
    rule->left = (int32_t)*bytes_slot(t, string_part(joined, 0, middle)) - 1;
    rule->right = (int32_t)*bytes_slot(t, string_part(joined, middle, length)) - 1;
    rule->joined = (int32_t)*bytes_slot(t, joined) - 1;
    return rule->left >= 0 && rule->right >= 0 && rule->joined >= 0;
}

static sprig_status index_merges(sprig_tokenizer *t, sprig_error *err)
{
    const sprig_vocabulary *v = t->vocabulary;
    t->merges = calloc((size_t)v->merge_count + 1, sizeof *t->merges);
    if (!t->merges || !table_make(&t->by_pair, v->merge_count)) return text_no_memory(err);
    for (uint32_t rank = 0; rank < v->merge_count; rank++) {
        merge_rule *rule = &t->merges[rank];
        if (!resolve_merge(t, &v->merges[2 * (size_t)rank], rule))
            return sprig_fail(err, SPRIG_BAD_FILE, "tokenizer: merge %u needs a token that is not in the vocabulary",
                              rank);
        /* Plain text must not be able to merge its way to an added token. */
        if (v->kinds[rule->joined] == SPRIG_TOKEN_NORMAL) *pair_slot(t, rule->left, rule->right) = rank + 1;
    }
    return SPRIG_OK;
}

static sprig_status check_counts(const sprig_vocabulary *v, sprig_error *err)
{
    if (v->count == 0 || v->count > MAX_ENTRIES || v->merge_count > MAX_ENTRIES)
        return sprig_fail(err, SPRIG_BAD_FILE, "tokenizer: %u tokens and %u merges; it takes 1 to %d of each", v->count,
                          v->merge_count, MAX_ENTRIES);
    if (v->pattern_count > MAX_PATTERNS)
        return sprig_fail(err, SPRIG_UNSUPPORTED, "tokenizer: more than %d split patterns", MAX_PATTERNS);
    if (v->add_bos && v->bos >= (int32_t)v->count)
        return sprig_fail(err, SPRIG_BAD_FILE, "tokenizer: the BOS id, %d, is not in the vocabulary", v->bos);
    return SPRIG_OK;
}

sprig_status sprig_tokenizer_open(const sprig_vocabulary *vocabulary, sprig_tokenizer **out, sprig_error *err)
{
    *out = NULL;
    sprig_status status = check_counts(vocabulary, err);
    if (status != SPRIG_OK) return status;
    sprig_tokenizer *t = calloc(1, sizeof *t);
    if (!t) return text_no_memory(err);
    t->vocabulary = vocabulary;
    t->think_open = t->think_close = -1;
    if (getrandom(&t->seed, sizeof t->seed, GRND_NONBLOCK) < 0) t->seed = (uintptr_t)t;

    status = index_tokens(t, err);
    if (status == SPRIG_OK) status = index_merges(t, err);
    for (uint32_t i = 0; status == SPRIG_OK && i < vocabulary->pattern_count; i++)
        status = split_compile(vocabulary->patterns[i], &t->patterns[i], err);
    if (status == SPRIG_OK)
        *out = t;
    else
        sprig_tokenizer_close(t);
    return status;
}

void sprig_tokenizer_close(sprig_tokenizer *t)
{
    if (!t) return;
    for (int i = 0; i < MAX_PATTERNS; i++)
        pcre2_code_free(t->patterns[i]);
    free(t->bytes);
    free(t->offsets);
    free(t->by_bytes.slots);
    free(t->by_pair.slots);
    free(t->merges);
    free(t->markers);
    free(t);
}

sprig_string sprig_token_bytes(const sprig_tokenizer *t, int32_t token)
{
    if (token < 0 || (uint32_t)token >= t->vocabulary->count) return (sprig_string){"", 0};
    return (sprig_string){t->bytes + t->offsets[token], t->offsets[token + 1] - t->offsets[token]};
}
