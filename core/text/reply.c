/* A reply's tokens back into text, with the reasoning kept apart from the answer. */
#include "tokenizer.h"

#include <stdlib.h>

enum { BATCH_BYTES = 256 };

struct sprig_reply {
    const sprig_tokenizer *tokenizer;
    sprig_text_fn on_text;
    void *user;
    bool raw, started, reasoning, dropping_line_feeds;
    char partial[4]; /* The start of a character whose end has not come. */
    size_t partial_length;
    char batch[BATCH_BYTES]; /* Whole characters of the current token. */
    size_t batch_length;
};

static void hand_over(sprig_reply *r)
{
    if (r->batch_length > 0) r->on_text(r->user, r->reasoning, (sprig_string){r->batch, r->batch_length});
    r->batch_length = 0;
}

static void put_character(sprig_reply *r, const char *bytes, size_t length)
{
    r->partial_length = 0;
    if (r->dropping_line_feeds && bytes[0] == '\n') return;
    r->dropping_line_feeds = false;
    if (r->batch_length + length > BATCH_BYTES) hand_over(r);
    memcpy(r->batch + r->batch_length, bytes, length);
    r->batch_length += length;
}

static void put_replacement(sprig_reply *r)
{
    put_character(r, "\xef\xbf\xbd", 3);
}

/* 0 for a byte that starts no character. */
static size_t character_width(uint8_t lead)
{
    if (lead < 0x80) return 1;
    if (lead < 0xc2 || lead > 0xf4) return 0;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

/* The second byte is where overlong forms, surrogates and values past U+10FFFF show. */
static bool continues(const sprig_reply *r, uint8_t byte)
{
    uint8_t lead = r->partial_length == 1 ? (uint8_t)r->partial[0] : 0;
    int least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    return byte >= least && byte <= most;
}

static void put_byte(sprig_reply *r, char byte)
{
    if (r->partial_length > 0 && !continues(r, (uint8_t)byte)) put_replacement(r);
    r->partial[r->partial_length++] = byte;
    size_t width = character_width((uint8_t)r->partial[0]);
    if (width == 0)
        put_replacement(r);
    else if (r->partial_length == width)
        put_character(r, r->partial, width);
}

sprig_status sprig_reply_open(const sprig_tokenizer *tokenizer, sprig_reply_mode mode, sprig_text_fn on_text,
                              void *user, sprig_reply **out, sprig_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out) return text_no_memory(err);
    /* With no closing tag the reasoning could never end, so such a vocabulary has none. */
    bool raw = mode == SPRIG_REPLY_RAW || tokenizer->think_close < 0;
    **out = (sprig_reply){.tokenizer = tokenizer,
                          .on_text = on_text,
                          .user = user,
                          .raw = raw,
                          .reasoning = !raw && mode == SPRIG_REPLY_THINKING};
    return SPRIG_OK;
}

void sprig_reply_push(sprig_reply *r, int32_t token)
{
    const sprig_tokenizer *t = r->tokenizer;
    bool first = !r->started;
    r->started = true;
    sprig_string bytes = sprig_token_bytes(t, token);
    if (bytes.length == 0) return;
    if (!r->raw && first && token == t->think_open) {
        r->reasoning = true;
    } else if (r->reasoning && token == t->think_close) {
        sprig_reply_finish(r);
        r->reasoning = false;
        r->dropping_line_feeds = true;
    } else if (t->vocabulary->kinds[token] != SPRIG_TOKEN_CONTROL || token == t->think_open ||
               token == t->think_close) {
        for (size_t i = 0; i < bytes.length; i++)
            put_byte(r, bytes.data[i]);
        hand_over(r);
    }
}

void sprig_reply_finish(sprig_reply *r)
{
    if (r->partial_length > 0) put_replacement(r);
    hand_over(r);
}

void sprig_reply_close(sprig_reply *r)
{
    free(r);
}
