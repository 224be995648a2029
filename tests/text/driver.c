/* The text library for pytest: a JSON request on each line of input, a JSON answer on each line of output.
 * The first line is the vocabulary. */
#include <jansson.h>
#include <sprig/text.h>
#include <stdlib.h>

static sprig_error error;

static sprig_string string_of(const json_t *text)
{
    return (sprig_string){json_string_value(text), json_string_length(text)};
}

static int32_t integer(const json_t *object, const char *name)
{
    return (int32_t)json_integer_value(json_object_get(object, name));
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory) abort();
    return memory;
}

static sprig_string *strings_of(const json_t *array)
{
    sprig_string *strings = allocate(json_array_size(array), sizeof *strings);
    for (size_t i = 0; i < json_array_size(array); i++)
        strings[i] = string_of(json_array_get(array, i));
    return strings;
}

static sprig_vocabulary read_vocabulary(const json_t *given)
{
    const json_t *tokens = json_object_get(given, "tokens"), *merges = json_object_get(given, "merges");
    const json_t *sources = json_object_get(given, "patterns");
    const char **patterns = allocate(json_array_size(sources), sizeof *patterns);
    for (size_t i = 0; i < json_array_size(sources); i++)
        patterns[i] = json_string_value(json_array_get(sources, i));
    return (sprig_vocabulary){.size = sizeof(sprig_vocabulary),
                              .count = (uint32_t)json_array_size(tokens),
                              .tokens = strings_of(tokens),
                              .kinds = (const uint8_t *)json_string_value(json_object_get(given, "kinds")),
                              .merge_count = (uint32_t)json_array_size(merges) / 2,
                              .merges = strings_of(merges),
                              .nfc = integer(given, "nfc"),
                              .whole_pieces = integer(given, "whole_pieces"),
                              .add_bos = integer(given, "add_bos"),
                              .pattern_count = (uint32_t)json_array_size(sources),
                              .patterns = patterns,
                              .bos = integer(given, "bos"),
                              .eos = integer(given, "eos"),
                              .chat_template = string_of(json_object_get(given, "template"))};
}

/* Each character of the string is one byte, so that a test can send text that is not UTF-8. */
static sprig_string bytes_of(const json_t *text)
{
    sprig_string spelt = string_of(text);
    char *bytes = allocate(spelt.length, 1);
    size_t length = 0;
    for (size_t i = 0; i < spelt.length; i++) {
        unsigned byte = (uint8_t)spelt.data[i];
        bytes[length++] = (char)(byte < 0x80 ? byte : byte << 6 | (spelt.data[++i] & 0x3f));
    }
    return (sprig_string){bytes, length};
}

static json_t *ids_of(sprig_tokens tokens)
{
    json_t *ids = json_array();
    for (uint32_t i = 0; i < tokens.count; i++)
        json_array_append_new(ids, json_integer(tokens.ids[i]));
    return ids;
}

static json_t *tokenize(const sprig_tokenizer *tokenizer, const json_t *request, sprig_string input)
{
    sprig_tokens tokens;
    if (sprig_tokenize(tokenizer, input, (uint32_t)integer(request, "flags"), &tokens, &error) != SPRIG_OK) return NULL;
    json_t *answer = json_pack("{so}", "tokens", ids_of(tokens));
    sprig_tokens_free(&tokens);
    return answer;
}

static json_t *render(const sprig_tokenizer *tokenizer, const json_t *request, sprig_string input)
{
    sprig_template *chat_template = NULL;
    sprig_prompt *prompt = NULL;
    json_t *answer = NULL;
    if (sprig_template_open(tokenizer, string_of(json_object_get(request, "template")), &chat_template, &error) ==
            SPRIG_OK &&
        sprig_template_render(chat_template, input, &prompt, &error) == SPRIG_OK)
        answer =
            json_pack("{ss%sosbsi}", "text", prompt->text.data, prompt->text.length, "tokens", ids_of(prompt->tokens),
                      "thinking", prompt->thinking, "stable_count", (int)prompt->stable_count);
    sprig_prompt_free(prompt);
    sprig_template_close(chat_template);
    return answer;
}

/* Jansson refuses text that is not UTF-8, which then shows as a null. */
static void collect(void *parts, bool is_reasoning, sprig_string text)
{
    json_array_append_new(parts, json_pack("[bo?]", is_reasoning, json_stringn(text.data, text.length)));
}

static json_t *reply(const sprig_tokenizer *tokenizer, const json_t *request)
{
    json_t *parts = json_array(), *answer = json_pack("{so}", "parts", parts);
    const json_t *tokens = json_object_get(request, "tokens");
    sprig_reply *stream = NULL;
    if (sprig_reply_open(tokenizer, (sprig_reply_mode)integer(request, "mode"), collect, parts, &stream, &error) !=
        SPRIG_OK)
        abort();
    for (size_t i = 0; i < json_array_size(tokens); i++)
        sprig_reply_push(stream, (int32_t)json_integer_value(json_array_get(tokens, i)));
    sprig_reply_finish(stream);
    sprig_reply_close(stream);
    return answer;
}

static json_t *serve(const sprig_tokenizer *tokenizer, const json_t *request)
{
    if (json_object_get(request, "tokens")) return reply(tokenizer, request);
    sprig_string input = bytes_of(json_object_get(request, "input"));
    json_t *answer = (json_object_get(request, "flags") ? tokenize : render)(tokenizer, request, input);
    free((void *)input.data);
    return answer;
}

static json_t *receive(void)
{
    return json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);
}

/* NULL stands for the last error. */
static void send(json_t *answer)
{
    if (!answer) answer = json_pack("{ss}", "error", error.message);
    json_dumpf(answer, stdout, JSON_COMPACT);
    json_decref(answer);
    if (puts("") < 0 || fflush(stdout) != 0) abort();
}

int main(void)
{
    json_t *given = receive();
    sprig_vocabulary vocabulary = read_vocabulary(given);
    sprig_tokenizer *tokenizer = NULL;
    send(sprig_tokenizer_open(&vocabulary, &tokenizer, &error) == SPRIG_OK ? json_object() : NULL);
    for (json_t *request; tokenizer && (request = receive()); json_decref(request))
        send(serve(tokenizer, request));
    sprig_tokenizer_close(tokenizer);
    free((void *)vocabulary.tokens);
    free((void *)vocabulary.merges);
    free((void *)vocabulary.patterns);
    json_decref(given);
    return 0;
}
