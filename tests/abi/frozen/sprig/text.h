/* Text above the engine: the tokenizer, the chat template, and turning a reply's tokens back into text.
 *
 * Tokenizers and templates never change once open, so any number of threads may use one. */
#ifndef SPRIG_TEXT_H
#define SPRIG_TEXT_H

#include <sprig/format.h>

/* ---- Tokenizer */

typedef struct sprig_tokenizer sprig_tokenizer;

typedef struct sprig_tokens {
    int32_t *ids;
    uint32_t count;
} sprig_tokens;

/* Borrows the vocabulary. */
SPRIG_API sprig_status sprig_tokenizer_open(const sprig_vocabulary *vocabulary, sprig_tokenizer **out,
                                            sprig_error *err);
SPRIG_API void sprig_tokenizer_close(sprig_tokenizer *tokenizer);

typedef enum sprig_tokenize_flags {
    SPRIG_READ_MARKERS = 1, /* Added tokens, such as <|im_start|>, become their ids rather than text. */
    SPRIG_ADD_BOS = 2,      /* Start with the BOS token, if the vocabulary asks for one. */
} sprig_tokenize_flags;

/* Refuses text that is not UTF-8. Free the result with sprig_tokens_free. */
SPRIG_API sprig_status sprig_tokenize(const sprig_tokenizer *tokenizer, sprig_string text, uint32_t flags,
                                      sprig_tokens *out, sprig_error *err);
SPRIG_API void sprig_tokens_free(sprig_tokens *tokens);
/* A token's bytes, which may be part of a character. Empty for padding and for ids out of range. */
SPRIG_API sprig_string sprig_token_bytes(const sprig_tokenizer *tokenizer, int32_t token);

/* ---- Chat template */

typedef struct sprig_template sprig_template;

/* Parses `source`, or the vocabulary's own template if source.data is NULL. Borrows the tokenizer. */
SPRIG_API sprig_status sprig_template_open(const sprig_tokenizer *tokenizer, sprig_string source, sprig_template **out,
                                           sprig_error *err);
SPRIG_API void sprig_template_close(sprig_template *chat_template);

typedef struct sprig_prompt {
    uint32_t size;
    sprig_string text; /* As Jinja2 renders it; ends in NUL too. */
    sprig_tokens tokens;
    bool thinking; /* The reply starts inside the reasoning. */
    /* How many of the tokens the conversation's next prompt is likely to start with: a good place for a checkpoint. */
    uint32_t stable_count;
} sprig_prompt;

/* `conversation` is JSON: an array of messages, or an object whose members are the template's variables, such as
 * `messages`, `tools` and `enable_thinking`. `add_generation_prompt` is true unless given. Bytes that come from the
 * conversation never become control tokens. */
SPRIG_API sprig_status sprig_template_render(const sprig_template *chat_template, sprig_string conversation,
                                             sprig_prompt **out, sprig_error *err);
SPRIG_API void sprig_prompt_free(sprig_prompt *prompt);

/* ---- Replies */

/* Splits a stream of tokens into reasoning and answer. For one thread at a time. */
typedef struct sprig_reply sprig_reply;

typedef enum sprig_reply_mode {
    SPRIG_REPLY_ANSWER,   /* Starts in the answer, unless the very first token opens the reasoning. */
    SPRIG_REPLY_THINKING, /* Starts inside the reasoning. */
    SPRIG_REPLY_RAW,      /* All of it is answer, tags included. */
} sprig_reply_mode;

/* Gets text as soon as it is whole, and always valid UTF-8: a bad sequence becomes U+FFFD. Control tokens give no
 * text, and the line feeds after </think> are dropped. */
typedef void (*sprig_text_fn)(void *user, bool is_reasoning, sprig_string text);

SPRIG_API sprig_status sprig_reply_open(const sprig_tokenizer *tokenizer, sprig_reply_mode mode, sprig_text_fn on_text,
                                        void *user, sprig_reply **out, sprig_error *err);
SPRIG_API void sprig_reply_push(sprig_reply *reply, int32_t token);
/* Hands over whatever was held back. */
SPRIG_API void sprig_reply_finish(sprig_reply *reply);
SPRIG_API void sprig_reply_close(sprig_reply *reply);

#endif
