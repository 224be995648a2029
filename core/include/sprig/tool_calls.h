/* Tool calls, read out of a reply's text as it arrives. Both of Qwen's spellings are understood:
 *
 *   <tool_call><function=NAME><parameter=KEY>VALUE</parameter></function></tool_call>, with line feeds between
 *   <tool_call>{"name": NAME, "arguments": {...}}</tool_call>, or with "parameters" for "arguments"
 *
 * If the arguments as a whole have an anyOf or a oneOf, they come when the call ends, typed by the branch they satisfy.
 * How the text is cut up on its way in never changes what the pieces add up to. */
#ifndef SPRIG_TOOL_CALLS_H
#define SPRIG_TOOL_CALLS_H

#include <sprig/base.h>

/* For one thread at a time. */
typedef struct sprig_calls sprig_calls;

typedef enum sprig_piece_kind {
    SPRIG_PIECE_REASONING,
    SPRIG_PIECE_ANSWER,
    SPRIG_PIECE_CALL,      /* A call starts, and the text is the function's name. */
    SPRIG_PIECE_ARGUMENTS, /* The next part of the call's JSON object, typed by the tool's schema. */
    SPRIG_PIECE_CALL_END,  /* That object is whole. There is no text. */
} sprig_piece_kind;

typedef void (*sprig_piece_fn)(void *user, sprig_piece_kind kind, sprig_string text);

/* `tools` is a JSON array of {"function": {"name": ..., "parameters": SCHEMA}}. On failure *out is NULL. */
SPRIG_API sprig_status sprig_calls_open(sprig_string tools, sprig_piece_fn on_piece, void *user, sprig_calls **out,
                                        sprig_error *err);
/* Takes whole UTF-8 characters, as sprig_reply gives them. Markup that starts no call stays text, and white space next
 * to a call is dropped. In the reasoning, only a declared function starts a call. In a string of an answer that
 * starts as JSON, only <tool_call> and a line feed does. False when out of memory. */
SPRIG_API bool sprig_calls_push(sprig_calls *calls, bool is_reasoning, sprig_string text);
/* Whether a call has started and its markup has not ended. */
SPRIG_API bool sprig_calls_inside(const sprig_calls *calls);
/* Hands over whatever was held back. A call that lacks its closing tags is closed, unless the reply was `cut_short`:
 * then its arguments stay unfinished, so that nobody acts on half of them. False when out of memory. */
SPRIG_API bool sprig_calls_finish(sprig_calls *calls, bool cut_short);
SPRIG_API void sprig_calls_close(sprig_calls *calls);

#endif
