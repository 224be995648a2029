/* From blocks to the Responses API's items and events. */
#include "../common/shown.h"
#include "call_arguments.h"
#include "responses.h"
#include "store.h"

/* How the client declared the tool that a block calls, or NULL. */
static const json_t *declaration(const exchange *x, const block *b)
{
    return b->kind == SPRIG_PIECE_CALL ? field(field(x->notes, "tools"), buffer_view(&b->name).data) : NULL;
}

static bool is_custom(const exchange *x, const block *b)
{
    return json_is_true(field(declaration(x, b), "custom"));
}

/* Its one argument, whatever the model called it. */
static json_t *custom_input(failure *f, const block *b)
{
    json_t *given = call_arguments_parse(f, buffer_view(&b->text)), *input = field(given, "input");
    input = json_text(text_of(input ? input : json_object_iter_value(json_object_iter(given))));
    json_decref(given);
    return input;
}

static json_t *describe_part(const block *b)
{
    json_t *text = json_text(buffer_view(&b->text));
    if (b->kind == SPRIG_PIECE_REASONING) return json_pack("{ss so}", "type", "reasoning_text", "text", text);
    return json_pack("{ss so s[] s[]}", "type", "output_text", "text", text, "annotations", "logprobs");
}

static json_t *describe_item(exchange *x, const block *b, bool closed)
{
    const char *status = !closed ? "in_progress" : b->finished ? "completed" : "incomplete";
    if (b->kind == SPRIG_PIECE_REASONING)
        return json_pack("{ss ss ss s[] s[o*]}", "id", b->id.text, "type", "reasoning", "status", status, "summary",
                         "content", closed ? describe_part(b) : NULL);
    if (b->kind == SPRIG_PIECE_ANSWER)
        return json_pack("{ss ss ss ss s[o*]}", "id", b->id.text, "type", "message", "status", status, "role",
                         "assistant", "content", closed ? describe_part(b) : NULL);
    const json_t *tool = declaration(x, b);
    bool custom = is_custom(x, b);
    return json_pack("{ss ss ss ss+ so sO* so}", "id", b->id.text, "type",
                     custom ? "custom_tool_call" : "function_call", "status", status, "call_id", "call",
                     strchr(b->id.text, '_'), "name",
                     tool ? json_incref(field(tool, "name")) : json_text(buffer_view(&b->name)), "namespace",
                     field(tool, "namespace"), custom ? "input" : "arguments",
                     custom ? custom_input(&x->failure, b) : json_text(buffer_view(&b->text)));
}

static json_t *describe_response(exchange *x, const char *status)
{
    json_t *response =
        json_pack("{ss ss sI ss so s[] sn sn sn s[] ss sb s{} sb}", "id", x->id.text, "object", "response",
                  "created_at", (json_int_t)x->created, "status", status, "model",
                  json_label(x->service->model.options->model_id), "output", "usage", "error", "incomplete_details",
                  "tools", "tool_choice", "auto", "parallel_tool_calls", true, "metadata", "store", true);
    static const char *const echoed[] = {
        "instructions", "max_output_tokens",    "metadata", "parallel_tool_calls", "reasoning", "store",
        "temperature",  "previous_response_id", "text",     "tool_choice",         "tools",     "top_p"};
    for (size_t i = 0; i < COUNT(echoed); i++) {
        json_t *given = field(x->body, echoed[i]);
        if (given || !field(response, echoed[i]))
            put(&x->failure, response, echoed[i], given ? json_incref(given) : json_null());
    }
    return response;
}

static json_t *whole(exchange *x)
{
    failure *f = &x->failure;
    bool cut_short = x->generation.ending == ENDED_LENGTH;
    json_t *response = describe_response(x, cut_short ? "incomplete" : "completed");
    if (cut_short) put(f, response, "incomplete_details", json_pack("{ss}", "reason", "max_output_tokens"));
    for (size_t i = 0; i < x->block_count; i++)
        push(f, field(response, "output"), describe_item(x, &x->blocks[i], true));
    const figures *n = &x->progress.figures;
    put(f, response, "usage",
        json_pack("{si s{si si} si s{si} si}", "input_tokens", n->prompt, "input_tokens_details", "cached_tokens",
                  n->cached, "cache_write_tokens", 0, "output_tokens", n->generated, "output_tokens_details",
                  "reasoning_tokens", n->reasoning, "total_tokens", n->prompt + n->generated));
    if (json_is_false(field(x->body, "store"))) return response;

    json_t *record = json_pack("{sO sO}", "items", field(x->notes, "items"), "response", response);
    if (!store_put(x->service->store, x->id.text, record)) put(f, response, "store", json_false());
    json_decref(record);
    return response;
}

static void send_event(exchange *x, const char *subject, const char *change, json_t *fields)
{
    char type[64];
    (void)snprintf(type, sizeof type, "response.%s%s", subject, change);
    json_t *data = json_pack("{ss sI}", "type", type, "sequence_number", (json_int_t)x->events_sent);
    if (json_object_update_new(data, fields) != 0) fail_for_memory(&x->failure);
    exchange_send(x, type, data);
}

static void send_response(exchange *x, const char *change, json_t *response)
{
    send_event(x, change, "", json_pack("{so}", "response", response));
}

static void send_item(exchange *x, const block *b, bool closed)
{
    send_event(x, "output_item", closed ? ".done" : ".added",
               json_pack("{si so}", "output_index", (int)b->index, "item", describe_item(x, b, closed)));
}

/* About what is inside an item. */
static void send_inner(exchange *x, const block *b, const char *subject, const char *change, const char *key,
                       json_t *value)
{
    json_t *fields = json_pack("{ss si so}", "item_id", b->id.text, "output_index", (int)b->index, key, value);
    if (b->kind != SPRIG_PIECE_CALL) put(&x->failure, fields, "content_index", json_integer(0));
    if (strcmp(subject, "output_text") == 0) put(&x->failure, fields, "logprobs", json_array());
    if (strcmp(key, "arguments") == 0) {
        json_t *name = field(declaration(x, b), "name");
        put(&x->failure, fields, "name", name ? json_incref(name) : json_text(buffer_view(&b->name)));
    }
    send_event(x, subject, change, fields);
}

static const char *const subjects[] = {[SPRIG_PIECE_REASONING] = "reasoning_text",
                                       [SPRIG_PIECE_ANSWER] = "output_text",
                                       [SPRIG_PIECE_CALL] = "function_call_arguments"};

static void begin(exchange *x)
{
    send_response(x, "created", describe_response(x, "in_progress"));
    send_response(x, "in_progress", describe_response(x, "in_progress"));
}

static void open_item(exchange *x, const block *b)
{
    send_item(x, b, false);
    if (b->kind != SPRIG_PIECE_CALL) send_inner(x, b, "content_part", ".added", "part", describe_part(b));
}

static void grow(exchange *x, const block *b, sprig_string text, bool drafted)
{
    (void)drafted;
    if (!is_custom(x, b)) send_inner(x, b, subjects[b->kind], ".delta", "delta", json_text(text));
}

static void close_item(exchange *x, const block *b)
{
    bool is_call = b->kind == SPRIG_PIECE_CALL;
    if (is_custom(x, b)) {
        send_inner(x, b, "custom_tool_call_input", ".delta", "delta", custom_input(&x->failure, b));
        send_inner(x, b, "custom_tool_call_input", ".done", "input", custom_input(&x->failure, b));
    } else {
        send_inner(x, b, subjects[b->kind], ".done", is_call ? "arguments" : "text", json_text(buffer_view(&b->text)));
    }
    if (!is_call) send_inner(x, b, "content_part", ".done", "part", describe_part(b));
    send_item(x, b, true);
}

static void end(exchange *x)
{
    send_response(x, x->generation.ending == ENDED_LENGTH ? "incomplete" : "completed", whole(x));
}

static void fail(exchange *x, const failure *why)
{
    json_t *response = describe_response(x, "failed");
    put(&x->failure, response, "error",
        json_pack("{ss so}", "code", "server_error", "message", json_label(why->why.message)));
    send_response(x, "failed", response);
}

const protocol responses_protocol = {
    .id_prefix = "resp_",
    .id_header = "x-request-id",
    .block_prefixes = {[SPRIG_PIECE_REASONING] = "rs_", [SPRIG_PIECE_ANSWER] = "msg_", [SPRIG_PIECE_CALL] = "fc_"},
    .error = openai_error,
    .read = responses_read,
    .whole = whole,
    .begin = begin,
    .open = open_item,
    .grow = grow,
    .close = close_item,
    .end = end,
    .fail = fail};
