/* A schema, the start of a reply, and a byte of switches that makes the schema a tool's. The reply is followed as far
 * as it is allowed, and then goes on at random under the mask. */
#include "../../tools/common/buffer.h"
#include "fuzz.h"

#include <jansson.h>
#include <math.h>
#include <sprig/grammar.h>

enum { STEPS = 24, LETTERS = 256, STOP = LETTERS, TOKENS = LETTERS + 8 };

/* Every byte and a few longer tokens: a mask over the tiny model's vocabulary would take most of the time. */
static sprig_tokenizer *tokenizer;
static sprig_token_index *token_index;

static void open_vocabulary(void)
{
    static const char *const longer[] = {"<e>", "<tool_call>", "</think>", "\":", "\",\"", "a\xc3", "\xa9\"", "}]"};
    static char letters[LETTERS];
    static sprig_string tokens[TOKENS];
    static const uint8_t kinds[TOKENS] = {[STOP] = SPRIG_TOKEN_CONTROL, SPRIG_TOKEN_ADDED, SPRIG_TOKEN_ADDED};
    static const int32_t stop = STOP;
    static const sprig_vocabulary vocabulary = {sizeof vocabulary, TOKENS,      tokens,          kinds,
                                                .bos = -1,         .eos = STOP, .stop_count = 1, .stops = &stop};
    for (int i = 0; i < LETTERS; i++) {
        letters[i] = (char)i;
        tokens[i] = (sprig_string){&letters[i], 1};
    }
    for (int i = LETTERS; i < TOKENS; i++)
        tokens[i] = (sprig_string){longer[i - LETTERS], strlen(longer[i - LETTERS])};
    EXPECT(worked(sprig_tokenizer_open(&vocabulary, &tokenizer, &error)));
    EXPECT(worked(sprig_token_index_open(tokenizer, &token_index, &error)));
}

static int32_t choose(sprig_matcher *matcher, uint64_t *random)
{
    float logits[TOKENS] = {0};
    sprig_matcher_mask(matcher, logits, TOKENS);
    /* Closing what is open gets the walk somewhere. */
    int32_t start = (int32_t)(next_random(random) % TOKENS), closer = (uint8_t) "\"}],"[next_random(random) % 4];
    EXPECT(logits[start] == 0 || !sprig_matcher_accept(matcher, start));
    if (logits[closer] == 0 && next_random(random) % 2) return closer;
    for (int32_t i = 0; i < TOKENS; i++)
        if (logits[(start + i) % TOKENS] == 0) return (start + i) % TOKENS;
    EXPECT(!"some token to be left");
    return STOP;
}

static void walk(const sprig_grammar *grammar, sprig_string start, bool is_json, uint64_t random)
{
    sprig_matcher *matcher = NULL;
    EXPECT(worked(sprig_matcher_open(token_index, grammar, SPRIG_REPLY_ANSWER, &matcher, &error)));
    buffer text = {0};
    for (size_t i = 0; i < start.length && sprig_matcher_accept(matcher, (uint8_t)start.data[i]); i++)
        EXPECT(buffer_append(&text, &start.data[i], 1));
    int32_t token = 0;
    for (int step = 0; step < STEPS && (token = choose(matcher, &random)) != STOP; step++) {
        sprig_string bytes = sprig_token_bytes(tokenizer, token);
        EXPECT(sprig_matcher_accept(matcher, token) && buffer_append(&text, bytes.data, bytes.length));
    }
    if (is_json && sprig_matcher_accept(matcher, STOP)) {
        json_error_t problem;
        json_t *value = json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
        EXPECT(value || json_error_code(&problem) == json_error_numeric_overflow ||
               json_error_code(&problem) == json_error_null_byte_in_key);
        json_decref(value);
    }
    buffer_free(&text);
    sprig_matcher_close(matcher);
}

void fuzz_schema(sprig_string input)
{
    if (!token_index) open_vocabulary();
    uint64_t random = input.length;
    sprig_string schema = exact_copy(next_part(&input), false), start = next_part(&input);
    uint8_t switches = input.length ? (uint8_t)*input.data : 0;
    sprig_tool tools[] = {{sizeof *tools, switches & 1, {"f", 1}, schema}, {sizeof *tools, false, {"fg", 2}, {"", 0}}};
    sprig_tool_rules rules = {sizeof rules, 2, tools, switches & 2, switches & 4, {0}};
    if (switches & 8) rules.answer_schema = schema;
    sprig_grammar *grammar = NULL;
    bool compiled = worked(input.length ? sprig_grammar_from_tools(&rules, &grammar, &error)
                                        : sprig_grammar_from_schema(schema, &grammar, &error));
    free((char *)schema.data);
    if (compiled) walk(grammar, start, !input.length, random);
    accepted_inputs += compiled;
    sprig_grammar_close(grammar);
}
