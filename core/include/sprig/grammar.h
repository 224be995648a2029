/* Constrained output: token masks that hold a reply to JSON, to a JSON schema or to tool calls.
 *
 * Indexes and grammars never change once made, so any number of threads may use one. Every close accepts NULL.
 * docs/constrained-output.md lists the keywords, and docs/limits.md the limits. */
#ifndef SPRIG_GRAMMAR_H
#define SPRIG_GRAMMAR_H

#include <sprig/text.h>

/* ---- The vocabulary, arranged for masking */

typedef struct sprig_token_index sprig_token_index;

/* Sorts the whole vocabulary, so make one for each tokenizer and keep it. Borrows the tokenizer. */
SPRIG_API sprig_status sprig_token_index_open(const sprig_tokenizer *tokenizer, sprig_token_index **out,
                                              sprig_error *err);
SPRIG_API void sprig_token_index_close(sprig_token_index *index);

/* ---- Grammars
 *
 * They need no tokenizer and borrow nothing. A schema is JSON text. One that is malformed, that nothing satisfies or
 * that is past a limit gives SPRIG_INVALID, and a keyword that is not implemented SPRIG_UNSUPPORTED. */

typedef struct sprig_grammar sprig_grammar;

/* {"type": "object"} allows any JSON object. */
SPRIG_API sprig_status sprig_grammar_from_schema(sprig_string schema, sprig_grammar **out, sprig_error *err);

typedef struct sprig_tool {
    uint32_t size;
    /* For a tool that is not strict: keywords that are not implemented are passed over rather than refused. */
    bool lenient;
    sprig_string name;
    sprig_string parameters; /* The schema of the arguments. Empty for a tool that takes none. */
} sprig_tool;

/* Calls in Qwen3.5's syntax: <tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>\n
 * </tool_call>, with a line feed between calls and nothing after the last. A parameter that can only be a string is
 * raw text. One that cannot be a string is JSON. One that can be either is JSON if it reads as JSON of another type
 * that its schema allows, and otherwise raw text. A whole value may also be True, False or None. */
typedef struct sprig_tool_rules {
    uint32_t size;
    uint32_t tool_count;
    const sprig_tool *tools; /* To force one named tool, give only that one. */
    bool required;           /* The answer is calls alone. Otherwise it is free text, which calls may follow. */
    bool parallel;           /* More than one call is allowed. */
    /* Optional, unless `required`: the answer is either calls alone or JSON that satisfies this schema. */
    sprig_string answer_schema;
} sprig_tool_rules;

SPRIG_API sprig_status sprig_grammar_from_tools(const sprig_tool_rules *rules, sprig_grammar **out, sprig_error *err);
SPRIG_API void sprig_grammar_close(sprig_grammar *grammar);

/* ---- Following one reply */

/* For one thread at a time. Call mask from sprig_request's `mask`, and accept from its `on_token`. */
typedef struct sprig_matcher sprig_matcher;

/* Borrows the index and the grammar. With SPRIG_REPLY_THINKING the grammar applies after </think>, and until then the
 * reply can neither stop nor, under a grammar of tools, use the <tool_call> token. Otherwise it applies at once. */
SPRIG_API sprig_status sprig_matcher_open(const sprig_token_index *index, const sprig_grammar *grammar,
                                          sprig_reply_mode mode, sprig_matcher **out, sprig_error *err);
/* Sets the logit of each token that cannot come next to -INFINITY. Stop tokens are left only when the answer is
 * complete, and some token is always left. */
SPRIG_API void sprig_matcher_mask(sprig_matcher *matcher, float *logits, uint32_t count);
/* Takes each token of the reply, stop tokens too. False, with nothing changed, if the mask forbids it. */
SPRIG_API bool sprig_matcher_accept(sprig_matcher *matcher, int32_t token);
SPRIG_API void sprig_matcher_close(sprig_matcher *matcher);

#endif
