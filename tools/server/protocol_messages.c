/* Anthropic's /v1/messages. */
#include "../common/shown.h"
#include "call_arguments.h"
#include "documents.h"
#include "exchange.h"

#include <math.h>

static json_t *error(const failure *f)
{
    const char *type = f->status >= HTTP_FAILED ? "api_error" : "invalid_request_error";
    if (f->status == HTTP_UNAUTHORISED) type = "authentication_error";
    if (f->status == HTTP_NOT_FOUND) type = "not_found_error";
    if (f->status == HTTP_TOO_LARGE) type = "request_too_large";
    if (f->status == HTTP_BUSY) type = "rate_limit_error";
    return json_pack("{ss s{ss so}}", "type", "error", "error", "type", type, "message", json_label(f->why.message));
}

/* Claude Code opens the system message with a line that differs in every request, and means nothing to a model. */
static json_t *without_billing_line(json_t *part)
{
    static const char prefix[] = "x-anthropic-billing-header:";
    sprig_string text = text_of(json_is_string(part) ? part : field(part, "text"));
    if (strncmp(text.data, prefix, strlen(prefix)) != 0) return json_incref(part);
    size_t line = strcspn(text.data, "\n");
    line += strspn(text.data + line, "\n");
    return json_stringn(text.data + line, text.length - line);
}

static void read_system(failure *f, request *r, json_t *system)
{
    if (system && !json_is_string(system) && !json_is_array(system))
        refuse(f, "system", "'system' must be a string or an array of text blocks");
    json_t *parts = json_array();
    size_t count = json_is_string(system) ? 1 : json_array_size(system);
    for (size_t i = 0; i < count; i++) {
        json_t *part = without_billing_line(json_is_string(system) ? system : json_array_get(system, i));
        if (!is_word(part, "")) push(f, parts, json_incref(part));
        json_decref(part);
    }
    if (json_array_size(parts)) request_add_message(f, r, "system", parts);
    json_decref(parts);
}

static void read_assistant(failure *f, request *r, const json_t *blocks)
{
    json_t *parts = json_array(), *message = request_add_message(f, r, "assistant", parts);
    buffer reasoning = {0};
    for (size_t i = 0; i < json_array_size(blocks) && !f->status; i++) {
        json_t *b = json_array_get(blocks, i);
        if (has_word(b, "type", "thinking"))
            append(f, &reasoning, text_of(field(b, "thinking")));
        else if (has_word(b, "type", "tool_use"))
            message_add_call(f, message, field(b, "id"), json_incref(field(b, "name")), json_incref(field(b, "input")));
        else if (!has_word(b, "type", "redacted_thinking"))
            push(f, parts, json_incref(b));
    }
    if (reasoning.data) put(f, message, "reasoning_content", json_text(buffer_view(&reasoning)));
    buffer_free(&reasoning);
    json_decref(parts);
}

/* Templates have no place for `is_error`, so the text says it. */
static void read_result(failure *f, request *r, const json_t *result)
{
    json_t *parts = json_array();
    if (field_flag(f, result, "is_error", false)) push(f, parts, json_string("[tool error]"));
    documents_unfold(f, parts, field(result, "content"));
    put(f, request_add_message(f, r, "tool", parts), "tool_call_id",
        json_incref(field_required(f, result, "tool_use_id", JSON_STRING)));
    json_decref(parts);
}

/* The results come first, next to their calls, and the rest is what the user says. */
static void read_user(failure *f, request *r, const json_t *blocks)
{
    json_t *said = json_array(), *parts = json_array();
    for (size_t i = 0; i < json_array_size(blocks) && !f->status; i++) {
        json_t *b = json_array_get(blocks, i);
        if (has_word(b, "type", "tool_result"))
            read_result(f, r, b);
        else
            push(f, said, json_incref(b));
    }
    documents_unfold(f, parts, said);
    if (json_array_size(said) || !json_array_size(blocks)) request_add_message(f, r, "user", parts);
    json_decref(said);
    json_decref(parts);
}

static void read_tools(exchange *x)
{
    failure *f = &x->failure;
    request *r = &x->request;
    const json_t *tools = field_of(f, x->body, "tools", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(tools) && !f->status; i++) {
        const json_t *tool = json_array_get(tools, i);
        const char *type = field_text(f, tool, "type");
        if (type && strcmp(type, "custom") != 0)
            exchange_log(x, "the hosted tool '%.64s' is left out", type);
        else
            request_add_tool(f, r, json_incref(field(tool, "name")), tool, "input_schema");
    }
    const json_t *choice = field_of(f, x->body, "tool_choice", JSON_OBJECT);
    r->one_call = field_flag(f, choice, "disable_parallel_tool_use", false);
    if (!choice || has_word(choice, "type", "auto")) return;
    r->tool_choice = has_word(choice, "type", "none") ? CHOOSE_NONE : CHOOSE_REQUIRED;
    if (has_word(choice, "type", "tool"))
        r->chosen_tool = json_string_value(field_required(f, choice, "name", JSON_STRING));
    else if (!has_word(choice, "type", "none") && !has_word(choice, "type", "any"))
        refuse(f, "tool_choice", "'tool_choice.type' must be auto, any, tool or none");
}

static void read_request(exchange *x)
{
    failure *f = &x->failure;
    request *r = &x->request;
    const json_t *messages = field_required(f, x->body, "messages", JSON_ARRAY);
    if (!json_array_size(messages)) refuse(f, "messages", "there must be at least one message");
    read_system(f, r, field(x->body, "system"));
    for (size_t i = 0; i < json_array_size(messages) && !f->status; i++) {
        json_t *message = json_array_get(messages, i), *content = field(message, "content");
        if (json_is_array(content) && has_word(message, "role", "assistant"))
            read_assistant(f, r, content);
        else if (json_is_array(content) && has_word(message, "role", "user"))
            read_user(f, r, content);
        else
            push(f, r->messages, json_incref(message));
    }
    r->continues = true;
    r->max_tokens = field_count(f, x->body, "max_tokens", INFINITY, UNSET);
    request_read_stops(f, r, x->body, "stop_sequences");
    read_tools(x);

    const json_t *output = field_of(f, x->body, "output_config", JSON_OBJECT);
    request_read_format(f, r, x->body, "output_format");
    request_read_format(f, r, output, "format");
    request_read_thinking(f, r, x->body);
    request_read_effort(f, r, output, "effort", false);
    /* In this protocol, a client that does not mention thinking expects its first block to be text. */
    if (r->thinking == UNSET && r->effort == UNSET) r->thinking = false;
    refuse_fields(f, x->body, (const char *[]){"mcp_servers", "container", NULL});
}

/* Clients send the signature back with the block, and some drop a block that has none. Nothing checks it. */
static json_t *describe(failure *f, const block *b)
{
    json_t *text = json_text(buffer_view(&b->text));
    if (b->kind == SPRIG_PIECE_ANSWER) return json_pack("{ss so}", "type", "text", "text", text);
    if (b->kind == SPRIG_PIECE_REASONING)
        return json_pack("{ss so ss}", "type", "thinking", "thinking", text, "signature",
                         b->text.length ? b->id.text : "");
    json_decref(text);
    /* Anthropic's clients also leave half a string out of the input that they gather from a stream. */
    json_t *input = call_arguments_finished(f, buffer_view(&b->text));
    return json_pack("{ss ss so so}", "type", "tool_use", "id", b->id.text, "name", json_text(buffer_view(&b->name)),
                     "input", input);
}

static json_t *usage(const figures *n, uint32_t generated)
{
    return json_pack("{si si si si}", "input_tokens", n->prompt - n->cached, "cache_creation_input_tokens", 0,
                     "cache_read_input_tokens", n->cached, "output_tokens", generated);
}

static json_t *stop_fields(const exchange *x)
{
    static const char *const reasons[] = {[ENDED_TURN] = "end_turn",
                                          [ENDED_STOP_STRING] = "stop_sequence",
                                          [ENDED_CALLS] = "tool_use",
                                          [ENDED_LENGTH] = "max_tokens"};
    const generation *g = &x->generation;
    return json_pack("{ss so?}", "stop_reason", reasons[g->ending], "stop_sequence", json_text(g->stop));
}

static json_t *empty_message(const exchange *x, uint32_t generated)
{
    json_t *name = field(x->body, "model");
    return json_pack("{ss ss ss so s[] sn sn so}", "id", x->id.text, "type", "message", "role", "assistant", "model",
                     name ? json_incref(name) : json_label(x->service->model.options->model_id), "content",
                     "stop_reason", "stop_sequence", "usage", usage(&x->progress.figures, generated));
}

static json_t *whole(exchange *x)
{
    json_t *message = empty_message(x, x->progress.figures.generated);
    for (size_t i = 0; i < x->block_count; i++)
        push(&x->failure, field(message, "content"), describe(&x->failure, &x->blocks[i]));
    if (json_object_update_new(message, stop_fields(x)) != 0) fail_for_memory(&x->failure);
    return message;
}

static void send_event(exchange *x, const char *type, json_t *fields)
{
    json_t *data = json_pack("{ss}", "type", type);
    if (json_object_update_new(data, fields) != 0) fail_for_memory(&x->failure);
    exchange_send(x, type, data);
}

static void begin(exchange *x)
{
    send_event(x, "message_start", json_pack("{so}", "message", empty_message(x, 0)));
}

static void open_block(exchange *x, const block *b)
{
    send_event(x, "content_block_start",
               json_pack("{si so}", "index", (int)b->index, "content_block", describe(&x->failure, b)));
}

static void send_delta(exchange *x, const block *b, const char *type, const char *key, sprig_string text)
{
    send_event(x, "content_block_delta",
               json_pack("{si s{ss so}}", "index", (int)b->index, "delta", "type", type, key, json_text(text)));
}

static void grow(exchange *x, const block *b, sprig_string text, bool drafted)
{
    (void)drafted;
    static const char *const spellings[][2] = {[SPRIG_PIECE_REASONING] = {"thinking_delta", "thinking"},
                                               [SPRIG_PIECE_ANSWER] = {"text_delta", "text"},
                                               [SPRIG_PIECE_CALL] = {"input_json_delta", "partial_json"}};
    send_delta(x, b, spellings[b->kind][0], spellings[b->kind][1], text);
}

static void close_block(exchange *x, const block *b)
{
    if (b->kind == SPRIG_PIECE_REASONING) send_delta(x, b, "signature_delta", "signature", literal(b->id.text));
    send_event(x, "content_block_stop", json_pack("{si}", "index", (int)b->index));
}

static void end(exchange *x)
{
    const figures *n = &x->progress.figures;
    send_event(x, "message_delta", json_pack("{so so}", "delta", stop_fields(x), "usage", usage(n, n->generated)));
    send_event(x, "message_stop", json_object());
}

static void fail(exchange *x, const failure *why)
{
    exchange_send(x, "error", error(why));
}

const protocol messages_protocol = {.id_prefix = "msg_",
                                    .id_header = "request-id",
                                    .block_prefixes[SPRIG_PIECE_CALL] = "toolu_",
                                    .error = error,
                                    .read = read_request,
                                    .whole = whole,
                                    .begin = begin,
                                    .open = open_block,
                                    .grow = grow,
                                    .close = close_block,
                                    .end = end,
                                    .fail = fail};
