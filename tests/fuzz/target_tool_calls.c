/* The tools, a reply's reasoning, and its answer. However the text is cut up, the pieces must add up to the same. */
#include "../../tools/common/buffer.h"
#include "fuzz.h"

#include <jansson.h>
#include <sprig/tool_calls.h>

typedef struct transcript {
    buffer all, arguments;
    sprig_piece_kind last;
    bool in_call;
} transcript;

static void record(void *user, sprig_piece_kind kind, sprig_string text)
{
    transcript *t = user;
    EXPECT(is_utf8(text) && t->in_call == (kind == SPRIG_PIECE_ARGUMENTS || kind == SPRIG_PIECE_CALL_END));
    const char mark[] = {'\xff', (char)kind};
    EXPECT(kind == t->last || buffer_append(&t->all, mark, sizeof mark));
    EXPECT(buffer_append(&t->all, text.data, text.length));
    t->last = kind;
    t->in_call = kind == SPRIG_PIECE_CALL || kind == SPRIG_PIECE_ARGUMENTS;
    if (kind == SPRIG_PIECE_ARGUMENTS) EXPECT(buffer_append(&t->arguments, text.data, text.length));
    if (kind != SPRIG_PIECE_CALL_END) return;
    json_error_t problem;
    json_t *object =
        json_loadb(t->arguments.data, t->arguments.length, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    /* A NUL in a key is JSON, though Jansson cannot hold it. */
    EXPECT(json_is_object(object) || json_error_code(&problem) == json_error_null_byte_in_key);
    json_decref(object);
    buffer_free(&t->arguments);
}

static void push_in_steps(sprig_calls *calls, bool is_reasoning, sprig_string text, size_t step)
{
    for (size_t at = 0, end = 0; at < text.length; at = end) {
        for (end = text.length - at < step ? text.length : at + step; end < text.length; end++)
            if ((text.data[end] & 0xc0) != 0x80) break;
        EXPECT(sprig_calls_push(calls, is_reasoning, (sprig_string){text.data + at, end - at}));
    }
}

void fuzz_tool_calls(sprig_string input)
{
    sprig_string tools = next_part(&input), reasoning = next_part(&input), answer = next_part(&input);
    if (!is_utf8(reasoning) || !is_utf8(answer)) return;
    transcript runs[2] = {0};
    const size_t steps[] = {SIZE_MAX, 1 + answer.length % 4};
    for (size_t i = 0; i < 2; i++) {
        sprig_calls *calls = NULL;
        if (!worked(sprig_calls_open(tools, record, &runs[i], &calls, &error))) return;
        push_in_steps(calls, true, reasoning, steps[i]);
        push_in_steps(calls, false, answer, steps[i]);
        bool cut_short = input.length > 0;
        EXPECT(sprig_calls_finish(calls, cut_short) && (cut_short || !runs[i].in_call));
        sprig_calls_close(calls);
    }
    sprig_string whole = buffer_view(&runs[0].all), cut = buffer_view(&runs[1].all);
    EXPECT(whole.length == cut.length && memcmp(whole.data, cut.data, cut.length) == 0);
    accepted_inputs++;
    for (size_t i = 0; i < 2; i++) {
        buffer_free(&runs[i].all);
        buffer_free(&runs[i].arguments);
    }
}
