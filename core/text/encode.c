/* Text to tokens: cuts out the added tokens, and sends the stretches between them through NFC, splitting and BPE. */
#include "tokenizer.h"

#include <stdlib.h>

sprig_status encoder_emit(encoder *e, int32_t token)
{
    if (e->tokens.count == e->token_capacity) {
        size_t capacity = 2 * e->token_capacity + 64;
        int32_t *ids = realloc(e->tokens.ids, capacity * sizeof *ids);
        if (!ids) return text_no_memory(e->err);
        e->tokens.ids = ids;
        e->token_capacity = capacity;
    }
    e->tokens.ids[e->tokens.count++] = token;
    return SPRIG_OK;
}

static sprig_status encode_plain(encoder *e, sprig_string text)
{
    char *normal = NULL;
    if (e->tokenizer->vocabulary->nfc && !nfc_normalise(text, &normal, &text.length)) return text_no_memory(e->err);
    if (normal) text.data = normal;
    sprig_status status = split_encode(e, text, 0);
    free(normal);
    return status;
}

/* Among markers that share their first `depth` bytes, the first whose next byte is at least `byte`. */
static const marker *first_from(const marker *low, const marker *high, size_t depth, int byte)
{
    while (low < high) {
        const marker *middle = low + (high - low) / 2;
        if (middle->text.length <= depth || (uint8_t)middle->text.data[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The longest marker at `at` that the authors of its bytes may write, or NULL. */
static const marker *match_marker(const sprig_tokenizer *t, sprig_string text, const uint8_t *origins, size_t at)
{
    const marker *low = t->markers, *high = low + t->marker_count, *best = NULL;
    uint8_t origin = ORIGIN_TEMPLATE;
    for (size_t depth = 0; at + depth < text.length; depth++) {
        if (origins && origins[at + depth] > origin) origin = origins[at + depth];
        if (origin == ORIGIN_OUTSIDE) break;
        int byte = (uint8_t)text.data[at + depth];
        low = first_from(low, high, depth, byte);
        high = first_from(low, high, depth, byte + 1);
        if (low == high) break;
        bool allowed = origin == ORIGIN_TEMPLATE || t->vocabulary->kinds[low->id] == SPRIG_TOKEN_ADDED;
        if (low->text.length == depth + 1 && allowed) best = low;
    }
    return best;
}

static sprig_status encode_marked(encoder *e, sprig_string text, const uint8_t *origins, token_boundary *boundary)
{
    const sprig_tokenizer *t = e->tokenizer;
    size_t start = 0;
    for (size_t at = 0; at < text.length;) {
        const marker *found = t->starts_marker[(uint8_t)text.data[at]] ? match_marker(t, text, origins, at) : NULL;
        if (!found) {
            at++;
            continue;
        }
        sprig_status status = encode_plain(e, string_part(text, start, at));
        if (status == SPRIG_OK) status = encoder_emit(e, found->id);
        if (status != SPRIG_OK) return status;
        start = at += found->text.length;
        if (boundary && at <= boundary->limit) *boundary = (token_boundary){boundary->limit, at, e->tokens.count};
    }
    return encode_plain(e, string_part(text, start, text.length));
}

sprig_status tokenize_with_origins(const sprig_tokenizer *t, sprig_string text, const uint8_t *origins, uint32_t flags,
                                   token_boundary *boundary, sprig_tokens *out, sprig_error *err)
{
    *out = (sprig_tokens){0};
    if (text.length == 0) text.data = "";
    if (text.length > MAX_TEXT_BYTES)
        return sprig_fail(err, SPRIG_TOO_LONG, "the text is longer than %d MiB", MAX_TEXT_BYTES >> 20);
    size_t valid = utf8_valid_length(text);
    if (valid != text.length) return sprig_fail(err, SPRIG_INVALID, "the text is not UTF-8 at byte %zu", valid);

    const sprig_vocabulary *v = t->vocabulary;
    encoder e = {.tokenizer = t, .err = err};
    sprig_status status = split_begin(&e, text.length);
    if (status == SPRIG_OK && (flags & SPRIG_ADD_BOS) && v->add_bos && v->bos >= 0) status = encoder_emit(&e, v->bos);
    if (status == SPRIG_OK)
        status = flags & SPRIG_READ_MARKERS ? encode_marked(&e, text, origins, boundary) : encode_plain(&e, text);
    split_end(&e);
    free(e.symbols);
    free(e.queue);
    if (status != SPRIG_OK) sprig_tokens_free(&e.tokens);
    *out = e.tokens;
    return status;
}

sprig_status sprig_tokenize(const sprig_tokenizer *tokenizer, sprig_string text, uint32_t flags, sprig_tokens *out,
                            sprig_error *err)
{
    return tokenize_with_origins(tokenizer, text, NULL, flags, NULL, out, err);
}

void sprig_tokens_free(sprig_tokens *tokens)
{
    if (!tokens) return;
    free(tokens->ids);
    *tokens = (sprig_tokens){0};
}
