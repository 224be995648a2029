/* OpenAI's /v1/chat/completions, and /v1/completions, which differs only in its prompt and its choices. */
#include "../common/shown.h"
#include "exchange.h"
#include "odds.h"

#include <math.h>

json_t *openai_error(const failure *f)
{
    const char *type = f->status >= HTTP_FAILED ? "server_error"
                       : f->status == HTTP_BUSY ? "rate_limit_error"
                                                : "invalid_request_error";
    return json_pack("{s{so ss ss? ss?}}", "error", "message", json_label(f->why.message), "type", type, "param",
                     f->param, "code", f->code);
}

static bool is_chat(const exchange *x)
{
    return x->protocol == &chat_protocol;
}

static void read_shared(exchange *x)
{
    failure *f = &x->failure;
    request *r = &x->request;
    r->max_tokens = field_count(f, x->body, "max_tokens", INFINITY, UNSET);
    r->max_tokens = field_count(f, x->body, "max_completion_tokens", INFINITY, r->max_tokens);
    request_read_stops(f, r, x->body, "stop");
    request_read_format(f, r, x->body, "response_format");
    (void)field_flag(f, field_of(f, x->body, "stream_options", JSON_OBJECT), "include_usage", false);
    if (field_count(f, x->body, "n", INFINITY, 1) != 1)
        refuse(f, "n", "'n' must be 1; send one request for each choice");
    if (field_count(f, x->body, "best_of", INFINITY, 1) != 1) refuse(f, "best_of", "'best_of' must be 1");
    refuse_fields(f, x->body,
                  (const char *[]){"echo", "suffix", "audio", "functions", "function_call", "web_search_options",
                                   "grammar", "json_schema", "guided_json", "guided_regex", "guided_choice", NULL});
}

static void read_chat(exchange *x)
{
    failure *f = &x->failure;
    request *r = &x->request;
    json_array_extend(r->messages, field_required(f, x->body, "messages", JSON_ARRAY));
    json_array_extend(r->tools, field_of(f, x->body, "tools", JSON_ARRAY));
    read_shared(x);
    request_read_tool_choice(f, r, x->body);
    request_read_thinking(f, r, x->body);
    request_read_effort(f, r, x->body, "reasoning_effort", true);
    r->continues = field_flag(f, x->body, "continue_final_message", false);

    int64_t alternatives = field_count(f, x->body, "top_logprobs", MOST_ALTERNATIVES, 0);
    if (field_flag(f, x->body, "logprobs", false))
        r->alternatives = (int)alternatives;
    else if (alternatives)
        refuse(f, "top_logprobs", "'top_logprobs' needs 'logprobs' to be true");
    const json_t *modalities = field_of(f, x->body, "modalities", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(modalities); i++)
        if (!is_word(json_array_get(modalities, i), "text")) refuse(f, "modalities", "'modalities' can only be text");
}

static void read_completion(exchange *x)
{
    failure *f = &x->failure;
    const json_t *given = field(x->body, "prompt"), *first = json_array_get(given, 0);
    if (json_array_size(given) == 1 && !json_is_integer(first)) given = first;
    if (!json_is_string(given) && !json_is_array(given)) refuse(f, "prompt", "'prompt' must be text or token ids");
    x->request.raw_prompt = given;
    read_shared(x);
    if (!json_is_false(field(x->body, "logprobs")))
        x->request.alternatives = (int)field_count(f, x->body, "logprobs", MOST_ALTERNATIVES, UNSET);
}

static json_t *envelope(const exchange *x, json_t *choice)
{
    const char *kind = !is_chat(x)           ? "text_completion"
                       : x->request.streamed ? "chat.completion.chunk"
                                             : "chat.completion";
    return json_pack("{ss ss sI so s[o*]}", "id", x->id.text, "object", kind, "created", (json_int_t)x->created,
                     "model", json_label(x->service->model.options->model_id), "choices", choice);
}

static json_t *take_odds(exchange *x)
{
    const model *m = &x->service->model;
    int alternatives = x->request.alternatives;
    if (alternatives == UNSET || (x->request.streamed && !x->odds.length)) return json_null();
    sprig_string records = buffer_view(&x->odds);
    x->odds.length = 0;
    return is_chat(x) ? odds_for_chat(&x->failure, m, records, alternatives)
                      : odds_for_completion(&x->failure, m, records, alternatives);
}

static json_t *with_choice(exchange *x, json_t *content, const char *finish_reason)
{
    const char *key = !is_chat(x) ? "text" : x->request.streamed ? "delta" : "message";
    return envelope(x, json_pack("{si so so ss?}", "index", 0, key, content, "logprobs", take_odds(x), "finish_reason",
                                 finish_reason));
}

static const char *finish_reason(const exchange *x)
{
    ending how = x->generation.ending;
    return how == ENDED_LENGTH ? "length" : how == ENDED_CALLS ? "tool_calls" : "stop";
}

static json_t *with_figures(exchange *x, json_t *reply)
{
    const figures *n = &x->progress.figures;
    put(&x->failure, reply, "usage",
        json_pack("{si si si s{si} s{si}}", "prompt_tokens", n->prompt, "completion_tokens", n->generated,
                  "total_tokens", n->prompt + n->generated, "prompt_tokens_details", "cached_tokens", n->cached,
                  "completion_tokens_details", "reasoning_tokens", n->reasoning));
    put(&x->failure, reply, "timings", exchange_timings(x));
    return reply;
}

static json_t *describe_call(const block *b)
{
    return json_pack("{ss ss s{so so}}", "id", b->id.text, "type", "function", "function", "name",
                     json_text(buffer_view(&b->name)), "arguments", json_text(buffer_view(&b->text)));
}

static json_t *whole(exchange *x)
{
    json_t *content = exchange_text(x, SPRIG_PIECE_ANSWER);
    if (!is_chat(x)) return with_figures(x, with_choice(x, content, finish_reason(x)));

    json_t *reasoning = exchange_text(x, SPRIG_PIECE_REASONING), *calls = json_array();
    for (size_t i = 0; i < x->block_count; i++)
        if (x->blocks[i].kind == SPRIG_PIECE_CALL) push(&x->failure, calls, describe_call(&x->blocks[i]));
    json_t *message =
        json_pack("{ss sO? sO* sO*}", "role", "assistant", "content",
                  x->call_count && !json_string_length(content) ? NULL : content, "reasoning_content",
                  json_string_length(reasoning) ? reasoning : NULL, "tool_calls", x->call_count ? calls : NULL);
    json_decref(content);
    json_decref(reasoning);
    json_decref(calls);
    return with_figures(x, with_choice(x, message, finish_reason(x)));
}

static bool wants_usage(const exchange *x)
{
    return json_is_true(field(field(x->body, "stream_options"), "include_usage"));
}

static void send_chunk(exchange *x, json_t *chunk)
{
    if (wants_usage(x)) put(&x->failure, chunk, "usage", json_null());
    if (json_is_true(field(x->body, "timings_per_token"))) put(&x->failure, chunk, "timings", exchange_timings(x));
    exchange_send(x, NULL, chunk);
}

static void begin(exchange *x)
{
    send_chunk(x, with_choice(x, json_pack("{ss ss}", "role", "assistant", "content", ""), NULL));
}

static void send_call_delta(exchange *x, const block *b, json_t *call)
{
    put(&x->failure, call, "index", json_integer((json_int_t)b->call_index));
    send_chunk(x, with_choice(x, json_pack("{s[o]}", "tool_calls", call), NULL));
}

static void open_call(exchange *x, const block *b)
{
    if (b->kind == SPRIG_PIECE_CALL) send_call_delta(x, b, describe_call(b));
}

static void grow(exchange *x, const block *b, sprig_string text, bool drafted)
{
    json_t *more = json_text(text);
    if (b->kind == SPRIG_PIECE_CALL) {
        send_call_delta(x, b, json_pack("{s{so}}", "function", "arguments", more));
        return;
    }
    if (is_chat(x)) more = json_pack("{so}", b->kind == SPRIG_PIECE_ANSWER ? "content" : "reasoning_content", more);
    json_t *chunk = with_choice(x, more, NULL);
    if (json_is_true(field(x->body, "mark_drafts"))) put(&x->failure, chunk, "drafted", json_boolean(drafted));
    send_chunk(x, chunk);
}

static void end(exchange *x)
{
    json_t *last = with_choice(x, is_chat(x) ? json_object() : json_string(""), finish_reason(x));
    if (!wants_usage(x)) put(&x->failure, last, "timings", exchange_timings(x));
    send_chunk(x, last);
    if (wants_usage(x)) exchange_send(x, NULL, with_figures(x, envelope(x, NULL)));
    append(&x->failure, &x->out, literal("data: [DONE]\n\n"));
}

static void fail(exchange *x, const failure *why)
{
    exchange_send(x, NULL, openai_error(why));
}

const protocol chat_protocol = {.id_prefix = "chatcmpl-",
                                .id_header = "x-request-id",
                                .block_prefixes[SPRIG_PIECE_CALL] = "call_",
                                .error = openai_error,
                                .read = read_chat,
                                .whole = whole,
                                .begin = begin,
                                .open = open_call,
                                .grow = grow,
                                .end = end,
                                .fail = fail};

const protocol completions_protocol = {.id_prefix = "cmpl-",
                                       .id_header = "x-request-id",
                                       .error = openai_error,
                                       .read = read_completion,
                                       .whole = whole,
                                       .grow = grow,
                                       .end = end,
                                       .fail = fail};
