/* From a conversation to a prompt's text and tokens. */
#include "conversation.h"
#include "jinja/runtime.h"

#include <stdlib.h>

enum {
    MAX_SOURCE_BYTES = 1 << 20,
    MAX_CONVERSATION_BYTES = 32 << 20,
    /* Budgets grow with the input, so a long conversation fits and a runaway template still stops soon. */
    BASE_MEMORY = JINJA_FUZZED ? 1 << 19 : 256 << 20,
    MEMORY_PER_BYTE = 32,
    BASE_STEPS = JINJA_FUZZED ? 50 * 1000 : 100 * 1000 * 1000,
    STEPS_PER_BYTE = 32,
    BASE_PROMPT_BYTES = 4 << 20,
    PROMPT_BYTES_PER_BYTE = 16,
};

struct sprig_template {
    const sprig_tokenizer *tokenizer;
    jinja memory;        /* Owns the tree. */
    sprig_string source; /* Only while parsing. */
    const node *body;
};

typedef struct rendering {
    const sprig_template *chat_template;
    sprig_string conversation;
    dict *variables;
    value text, next_text;
} rendering;

static jinja make_context(size_t input_bytes, sprig_status fault)
{
    return (jinja){.memory_left = BASE_MEMORY + input_bytes * MEMORY_PER_BYTE,
                   .steps_left = BASE_STEPS + (uint64_t)input_bytes * STEPS_PER_BYTE,
                   .subject = "chat template",
                   .fault = fault};
}

static sprig_status run(jinja *j, void (*work)(jinja *, void *), void *argument, sprig_error *err)
{
    sprig_status status = jinja_try(j, work, argument);
    if (status == SPRIG_OK) return status;
    /* A message that quotes a long text may have been cut inside a character. */
    j->error.message[utf8_valid_length(string_of(j->error.message))] = '\0';
    return sprig_fail(err, status, "%s", j->error.message);
}

static void parse(jinja *j, void *argument)
{
    sprig_template *t = argument;
    if (t->source.length > MAX_SOURCE_BYTES) jinja_fail(j, "is longer than %d MiB", MAX_SOURCE_BYTES >> 20);
    size_t valid = utf8_valid_length(t->source);
    if (valid != t->source.length) jinja_fail(j, "is not UTF-8 at byte %zu", valid);
    t->body = jinja_parse(j, t->source);
}

sprig_status sprig_template_open(const sprig_tokenizer *tokenizer, sprig_string source, sprig_template **out,
                                 sprig_error *err)
{
    *out = NULL;
    if (!source.data) {
        source = tokenizer->vocabulary->chat_template;
        if (source.length == 0) return sprig_fail(err, SPRIG_UNAVAILABLE, "the model has no chat template");
    }
    sprig_template *t = malloc(sizeof *t);
    if (!t) return text_no_memory(err);
    *t = (sprig_template){.tokenizer = tokenizer, .memory = make_context(0, SPRIG_BAD_FILE), .source = source};
    sprig_status status = run(&t->memory, parse, t, err);
    if (status == SPRIG_OK)
        *out = t;
    else
        sprig_template_close(t);
    return status;
}

void sprig_template_close(sprig_template *t)
{
    if (t) jinja_free(&t->memory);
    free(t);
}

/* The text, always with an origin for each byte. */
static value render_text(jinja *j, const rendering *r)
{
    value rendered = jinja_render(j, r->chat_template->body, r->variables);
    /* Tokenizing takes time and memory in proportion, outside the template's own budgets. */
    size_t most = BASE_PROMPT_BYTES + r->conversation.length * PROMPT_BYTES_PER_BYTE;
    if (rendered.length > most) jinja_fail(j, "makes a prompt of over %zu MiB from this conversation", most >> 20);
    if (rendered.text->origins) return rendered;
    rendered = make_string(j, bytes_of(rendered), rendered.origin);
    rendered.text->origins = memset(jinja_alloc(j, rendered.length), rendered.origin, rendered.length);
    return rendered;
}

static void render(jinja *j, void *argument)
{
    rendering *r = argument;
    j->subject = "conversation";
    r->variables = conversation_read(j, r->chat_template->tokenizer, r->conversation);
    j->subject = "chat template";
    r->text = render_text(j, r);
}

static void render_next(jinja *j, void *argument)
{
    rendering *r = argument;
    conversation_continue(j, r->variables);
    r->next_text = render_text(j, r);
}

static sprig_status tokenize(const sprig_tokenizer *t, value string, token_boundary *boundary, sprig_tokens *out,
                             sprig_error *err)
{
    return tokenize_with_origins(t, bytes_of(string), string.text->origins + string.start, SPRIG_READ_MARKERS, boundary,
                                 out, err);
}

static size_t shared_bytes(sprig_string a, sprig_string b)
{
    size_t count = 0;
    while (count < a.length && count < b.length && a.data[count] == b.data[count])
        count++;
    return count;
}

/* Templates rewrite earlier turns, so the way to learn what will last is to render the next turn and compare. */
static sprig_status find_tokens(jinja *j, rendering *r, sprig_prompt *prompt, sprig_error *err)
{
    const sprig_tokenizer *t = r->chat_template->tokenizer;
    bool continues = jinja_try(j, render_next, r) == SPRIG_OK;
    token_boundary shared = {.limit = continues ? shared_bytes(prompt->text, bytes_of(r->next_text)) : SIZE_MAX};
    sprig_status status = tokenize(t, r->text, &shared, &prompt->tokens, err);
    prompt->stable_count = shared.tokens;
    if (status != SPRIG_OK || !continues) return status;

    sprig_tokens rest;
    status = tokenize(t, substring(r->next_text, shared.bytes, r->next_text.length), NULL, &rest, err);
    for (uint32_t i = 0; i < rest.count && prompt->stable_count < prompt->tokens.count; i++) {
        if (rest.ids[i] != prompt->tokens.ids[prompt->stable_count]) break;
        prompt->stable_count++;
    }
    sprig_tokens_free(&rest);
    return status;
}

/* Whether the prompt ends with the opening tag, or with that and white space. */
static bool ends_in_reasoning(const sprig_tokenizer *t, sprig_tokens tokens)
{
    for (uint32_t i = tokens.count; i-- > 0;) {
        if (tokens.ids[i] == t->think_open) return t->think_close >= 0;
        sprig_string bytes = sprig_token_bytes(t, tokens.ids[i]);
        for (size_t k = 0; k < bytes.length; k++)
            if (bytes.data[k] != '\n' && bytes.data[k] != ' ') return false;
    }
    return false;
}

static sprig_status make_prompt(jinja *j, rendering *r, sprig_prompt **out, sprig_error *err)
{
    sprig_prompt *prompt = malloc(sizeof *prompt + r->text.length + 1);
    if (!prompt) return text_no_memory(err);
    char *copy = memcpy(prompt + 1, bytes_of(r->text).data, r->text.length);
    copy[r->text.length] = '\0';
    *prompt = (sprig_prompt){.size = sizeof *prompt, .text = {copy, r->text.length}};
    sprig_status status = find_tokens(j, r, prompt, err);
    if (status != SPRIG_OK) {
        sprig_prompt_free(prompt);
        return status;
    }
    prompt->thinking = ends_in_reasoning(r->chat_template->tokenizer, prompt->tokens);
    *out = prompt;
    return SPRIG_OK;
}

sprig_status sprig_template_render(const sprig_template *chat_template, sprig_string conversation, sprig_prompt **out,
                                   sprig_error *err)
{
    *out = NULL;
    if (conversation.length > MAX_CONVERSATION_BYTES)
        return sprig_fail(err, SPRIG_TOO_LONG, "conversation: is longer than %d MiB", MAX_CONVERSATION_BYTES >> 20);
    if (conversation.length == 0) return sprig_fail(err, SPRIG_INVALID, "conversation: is empty");
    jinja j = make_context(conversation.length, SPRIG_INVALID);
    rendering r = {.chat_template = chat_template, .conversation = conversation};
    sprig_status status = run(&j, render, &r, err);
    if (status == SPRIG_OK) status = make_prompt(&j, &r, out, err);
    jinja_free(&j);
    return status;
}

void sprig_prompt_free(sprig_prompt *prompt)
{
    if (prompt) sprig_tokens_free(&prompt->tokens);
    free(prompt);
}
