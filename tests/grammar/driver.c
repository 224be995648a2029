/* Grammars and the reader of calls for pytest: a JSON request on each line of input, a JSON answer on each line of
 * output. The first line is the vocabulary. */
#include <jansson.h>
#include <math.h>
#include <sprig/grammar.h>
#include <sprig/tool_calls.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 4096, PADDING = 3, MAX_TOOLS = 2048, MAX_REPLY_TOKENS = 400 };

static sprig_error error;
static sprig_vocabulary vocabulary;
static sprig_token_index *token_index;
static double weights[MAX_TOKENS + PADDING];
static float logits[MAX_TOKENS + PADDING];

static sprig_string text_at(const json_t *object, const char *name)
{
    const json_t *text = json_object_get(object, name);
    return (sprig_string){json_string_value(text), json_string_length(text)};
}

static bool flag_at(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

static void require(bool holds, const char *problem, int32_t token)
{
    if (holds) return;
    (void)fprintf(stderr, "%s (token %d) %s\n", problem, token, error.message);
    abort();
}

static void read_vocabulary(const json_t *entries)
{
    static sprig_string tokens[MAX_TOKENS];
    static uint8_t kinds[MAX_TOKENS];
    static int32_t stops[MAX_TOKENS];
    vocabulary = (sprig_vocabulary){.size = sizeof vocabulary, .tokens = tokens, .kinds = kinds, .stops = stops};
    vocabulary.count = (uint32_t)json_array_size(entries);
    require(vocabulary.count <= MAX_TOKENS, "too many tokens", 0);
    for (uint32_t i = 0; i < vocabulary.count; i++) {
        const json_t *entry = json_array_get(entries, i);
        tokens[i] = text_at(entry, "spelling");
        kinds[i] = (uint8_t)json_integer_value(json_object_get(entry, "kind"));
        weights[i] = json_number_value(json_object_get(entry, "weight"));
        if (flag_at(entry, "stop")) stops[vocabulary.stop_count++] = (int32_t)i;
    }
}

static sprig_status compile(const json_t *request, sprig_grammar **out)
{
    static sprig_tool tools[MAX_TOOLS];
    const json_t *given = json_object_get(request, "tools");
    sprig_string schema = text_at(request, "schema");
    static const char any[] = "{\"type\": \"object\"}";
    if (!given) return sprig_grammar_from_schema(schema.data ? schema : (sprig_string){any, strlen(any)}, out, &error);
    sprig_tool_rules rules = {sizeof rules, 0, tools, flag_at(request, "required"), flag_at(request, "parallel"),
                              schema};
    for (; rules.tool_count < json_array_size(given) && rules.tool_count < MAX_TOOLS; rules.tool_count++) {
        const json_t *tool = json_array_get(given, rules.tool_count);
        tools[rules.tool_count] = (sprig_tool){sizeof(sprig_tool), flag_at(request, "lenient"), text_at(tool, "name"),
                                               text_at(tool, "parameters")};
    }
    return sprig_grammar_from_tools(&rules, out, &error);
}

static sprig_status open_matcher(const json_t *request, const sprig_grammar *grammar, sprig_matcher **out)
{
    sprig_reply_mode mode = flag_at(request, "thinking") ? SPRIG_REPLY_THINKING : SPRIG_REPLY_ANSWER;
    return sprig_matcher_open(token_index, grammar, mode, out, &error);
}

/* Masks, and checks that some token is left and that `accept` refuses all the others. Gives the weight left. */
static double mask(sprig_matcher *matcher)
{
    memset(logits, 0, sizeof logits);
    sprig_matcher_mask(matcher, logits, vocabulary.count + PADDING);
    double total = 0;
    for (int32_t token = 0; token < (int32_t)vocabulary.count + PADDING; token++) {
        if (logits[token] == 0)
            total += weights[token];
        else
            require(isinf(logits[token]) && !sprig_matcher_accept(matcher, token), "masked but accepted", token);
    }
    require(total > 0, "a dead end", -1);
    return total;
}

static json_t *random_reply(sprig_matcher *matcher, unsigned short state[3])
{
    json_t *reply = json_array();
    for (int32_t token = -1; token != vocabulary.stops[0] && json_array_size(reply) < MAX_REPLY_TOKENS;) {
        double left = mask(matcher) * erand48(state);
        for (int32_t i = 0; i < (int32_t)vocabulary.count && left >= 0; i++)
            if (logits[i] == 0) left -= weights[token = i];
        require(sprig_matcher_accept(matcher, token), "allowed but refused", token);
        json_array_append_new(reply, json_integer(token));
    }
    return reply;
}

/* How many of the tokens the masks let through. */
static json_t *follow(sprig_matcher *matcher, const json_t *tokens)
{
    size_t count = 0;
    for (; count < json_array_size(tokens); count++) {
        int32_t token = (int32_t)json_integer_value(json_array_get(tokens, count));
        mask(matcher);
        if (logits[token] != 0) break;
        require(sprig_matcher_accept(matcher, token), "allowed but refused", token);
    }
    return json_integer((json_int_t)count);
}

/* Each of `runs` is a seed for a random reply, or tokens to follow. */
static json_t *serve(const json_t *request)
{
    const json_t *runs = json_object_get(request, "runs");
    json_t *results = json_array();
    sprig_grammar *grammar = NULL;
    sprig_status status = compile(request, &grammar);
    for (size_t i = 0; status == SPRIG_OK && i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        unsigned short state[3] = {1, (unsigned short)json_integer_value(run), (unsigned short)(i * 40503)};
        sprig_matcher *matcher = NULL;
        status = open_matcher(request, grammar, &matcher);
        if (status == SPRIG_OK)
            json_array_append_new(results, json_is_array(run) ? follow(matcher, run) : random_reply(matcher, state));
        sprig_matcher_close(matcher);
    }
    sprig_grammar_close(grammar);
    return json_pack("{so ss?}", "results", results, "error", status == SPRIG_OK ? NULL : error.message);
}

static void note_piece(void *pieces, sprig_piece_kind kind, sprig_string text)
{
    json_array_append_new(pieces, json_pack("[is%]", kind, text.data, text.length));
}

/* The pieces of a reply that arrives as `parts`. */
static json_t *read_calls(const json_t *request)
{
    const json_t *parts = json_object_get(request, "parts");
    json_t *pieces = json_array();
    sprig_calls *calls = NULL;
    require(sprig_calls_open(text_at(request, "tools"), note_piece, pieces, &calls, &error) == SPRIG_OK, "bad tools",
            -1);
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        sprig_string text = {json_string_value(part), json_string_length(part)};
        require(sprig_calls_push(calls, false, text), "cannot push", -1);
    }
    require(sprig_calls_finish(calls, false), "cannot finish", -1);
    sprig_calls_close(calls);
    return pieces;
}

int main(void)
{
    json_t *entries = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
    read_vocabulary(entries);
    sprig_tokenizer *tokenizer = NULL;
    require(sprig_tokenizer_open(&vocabulary, &tokenizer, &error) == SPRIG_OK &&
                sprig_token_index_open(tokenizer, &token_index, &error) == SPRIG_OK,
            "a bad vocabulary", -1);
    for (json_t *request; (request = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL));) {
        json_t *answer = json_object_get(request, "parts") ? read_calls(request) : serve(request);
        require(json_dumpf(answer, stdout, 0) == 0 && puts("") >= 0 && fflush(stdout) == 0, "cannot answer", -1);
        json_decref(answer);
        json_decref(request);
    }
    sprig_token_index_close(token_index);
    sprig_tokenizer_close(tokenizer);
    json_decref(entries);
    return 0;
}
