/* Chat templates and the tokenizer. */
#include "fuzz.h"

enum { MOST_ENTRIES = 64 };

static void check_ids(sprig_tokens tokens, const sprig_vocabulary *vocabulary)
{
    for (uint32_t i = 0; i < tokens.count; i++)
        EXPECT((uint32_t)tokens.ids[i] < vocabulary->count && vocabulary->kinds[tokens.ids[i]] != SPRIG_TOKEN_PADDING);
}

/* A template, and a conversation. */
void fuzz_jinja(sprig_string input)
{
    sprig_string source = exact_copy(next_part(&input), false);
    sprig_template *chat_template = NULL;
    bool parsed = worked(sprig_template_open(tiny.tokenizer, source, &chat_template, &error));
    free((char *)source.data);
    sprig_prompt *prompt = NULL;
    if (parsed && worked(sprig_template_render(chat_template, input, &prompt, &error))) {
        EXPECT(is_utf8(prompt->text) && prompt->stable_count <= prompt->tokens.count);
        check_ids(prompt->tokens, tiny.vocabulary);
        accepted_inputs++;
    }
    sprig_prompt_free(prompt);
    sprig_template_close(chat_template);
}

static void check_piece(void *user, bool is_reasoning, sprig_string text)
{
    (void)user, (void)is_reasoning;
    EXPECT(is_utf8(text));
}

/* Any bytes are also taken as token ids, which must still make whole characters. */
static void decode_any(const sprig_tokenizer *tokenizer, sprig_string bytes)
{
    sprig_reply *reply = NULL;
    EXPECT(worked(sprig_reply_open(tokenizer, bytes.length % 3, check_piece, NULL, &reply, &error)));
    for (size_t i = 0; i < bytes.length; i++)
        sprig_reply_push(reply, bytes.data[i] * (int32_t)(1 + i % 7));
    sprig_reply_finish(reply);
    sprig_reply_close(reply);
}

/* The tokens spell the text in its normal form, which must give the same tokens again. */
static void check_round_trip(sprig_string text)
{
    sprig_tokens tokens = {0}, again = {0};
    bool encoded = worked(sprig_tokenize(tiny.tokenizer, text, 0, &tokens, &error));
    EXPECT(encoded == is_utf8(text));
    char *normal = malloc(3 * text.length + 1); /* The most that NFC can add. */
    size_t length = 0;
    for (uint32_t i = 0; i < tokens.count; i++) {
        sprig_string bytes = sprig_token_bytes(tiny.tokenizer, tokens.ids[i]);
        EXPECT(tiny.vocabulary->kinds[tokens.ids[i]] == SPRIG_TOKEN_NORMAL);
        memcpy(normal + length, bytes.data, bytes.length);
        length += bytes.length;
    }
    EXPECT(worked(sprig_tokenize(tiny.tokenizer, (sprig_string){normal, length}, 0, &again, &error)));
    EXPECT(again.count == tokens.count &&
           (!again.count || !memcmp(again.ids, tokens.ids, again.count * sizeof(int32_t))));
    accepted_inputs += encoded;
    free(normal);
    sprig_tokens_free(&tokens);
    sprig_tokens_free(&again);
}

static uint32_t read_lines(sprig_string part, sprig_string *lines)
{
    uint32_t count = 0;
    while (part.length && count < MOST_ENTRIES)
        lines[count++] = next_line(&part);
    return count;
}

/* Text for the tiny tokenizer; or text and then a vocabulary, a line for each item: the patterns, the tokens with a
 * digit for the kind before each, the merges' halves, and a byte of switches. */
void fuzz_tokenizer(sprig_string input)
{
    sprig_string text = next_part(&input), tokens[MOST_ENTRIES], merges[MOST_ENTRIES], lines[MOST_ENTRIES];
    if (!input.length) {
        check_round_trip(text);
        decode_any(tiny.tokenizer, text);
        return;
    }
    uint8_t kinds[MOST_ENTRIES];
    const char *patterns[MOST_ENTRIES];
    sprig_vocabulary v = {.size = sizeof v, .tokens = tokens, .kinds = kinds, .merges = merges, .patterns = patterns};
    v.pattern_count = read_lines(next_part(&input), lines);
    v.count = read_lines(next_part(&input), tokens);
    v.merge_count = read_lines(next_part(&input), merges) / 2;
    for (uint32_t i = 0; i < v.pattern_count; i++)
        patterns[i] = exact_copy(lines[i], true).data;
    for (uint32_t i = 0; i < v.count; i++) {
        kinds[i] = tokens[i].length ? (uint8_t)*tokens[i].data % 4 : SPRIG_TOKEN_PADDING;
        if (tokens[i].length) tokens[i] = (sprig_string){tokens[i].data + 1, tokens[i].length - 1};
    }
    uint8_t switches = input.length ? (uint8_t)*input.data : 0;
    v.nfc = switches & 1;
    v.whole_pieces = switches & 2;

    sprig_tokenizer *tokenizer = NULL;
    sprig_tokens ids = {0};
    if (worked(sprig_tokenizer_open(&v, &tokenizer, &error))) {
        accepted_inputs += worked(sprig_tokenize(tokenizer, text, switches & 4 ? SPRIG_READ_MARKERS : 0, &ids, &error));
        check_ids(ids, &v);
        decode_any(tokenizer, text);
    }
    sprig_tokens_free(&ids);
    sprig_tokenizer_close(tokenizer);
    for (uint32_t i = 0; i < v.pattern_count; i++)
        free((char *)patterns[i]);
}
