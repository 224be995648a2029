/* From the Responses API's items and tools to messages and functions. */
#include "responses.h"
#include "store.h"

#include <math.h>

/* Templates know only flat function names. */
static json_t *flat_name(const json_t *space, const json_t *name)
{
    sprig_string prefix = text_of(space);
    if (!json_is_string(name)) return NULL;
    bool joined = !prefix.length || (prefix.length > 1 && strcmp(prefix.data + prefix.length - 2, "__") == 0);
    return json_sprintf("%s%s%s", prefix.data, joined ? "" : "__", json_string_value(name));
}

/* A free-form tool is a function of one string. Its grammar is shown to the model, and not enforced. */
static void describe_custom(failure *f, json_t *function, const json_t *tool)
{
    const json_t *format = field(tool, "format");
    if (has_word(format, "type", "grammar"))
        put(f, function, "description",
            json_sprintf("%s\n\nThe input must follow this %s grammar:\n%s", text_of(field(tool, "description")).data,
                         text_of(field(format, "syntax")).data, text_of(field(format, "definition")).data));
    put(f, function, "parameters",
        json_pack("{ss s{s{ss ss}} s[s]}", "type", "object", "properties", "input", "type", "string", "description",
                  "The tool's whole input, as plain text.", "required", "input"));
}

static void read_tools(exchange *x, const json_t *tools, json_t *space)
{
    failure *f = &x->failure;
    for (size_t i = 0; i < json_array_size(tools) && !f->status; i++) {
        const json_t *tool = json_array_get(tools, i), *type = field_required(f, tool, "type", JSON_STRING);
        bool custom = is_word(type, "custom");
        if (is_word(type, "namespace") && !space) {
            read_tools(x, field_required(f, tool, "tools", JSON_ARRAY), field_required(f, tool, "name", JSON_STRING));
        } else if (custom || is_word(type, "function")) {
            json_t *name = field_required(f, tool, "name", JSON_STRING);
            json_t *function = request_add_tool(f, &x->request, flat_name(space, name), tool, "parameters");
            if (custom) describe_custom(f, function, tool);
            const char *flat = text_of(field(function, "name")).data;
            json_t *declared = field(x->notes, "tools");
            if (field(declared, flat)) refuse(f, "tools", "two tools have the name '%s'", flat);
            put(f, declared, flat, json_pack("{sO sO* sb}", "name", name, "namespace", space, "custom", custom));
        } else if (type) {
            exchange_log(x, "the hosted tool '%.64s' is left out", json_string_value(type));
        }
    }
}

/* A choice names a tool as it was declared, with or without its namespace. */
static void resolve_choice(exchange *x)
{
    json_t *declared = field(x->notes, "tools");
    const json_t *space = field(field(x->body, "tool_choice"), "namespace");
    const char *name = x->request.chosen_tool;
    if (!name || (!space && field(declared, name))) return;
    for (void *at = json_object_iter(declared); at; at = json_object_iter_next(declared, at)) {
        const json_t *tool = json_object_iter_value(at);
        if (has_word(tool, "name", name) && (!space || json_equal(space, field(tool, "namespace"))))
            x->request.chosen_tool = json_object_iter_key(at);
    }
}

/* Reasoning, text and calls are separate items but one turn, in that order. `key` is the part that comes next. */
static json_t *assistant_turn(failure *f, request *r, const char *key)
{
    json_t *last = json_array_get(r->messages, json_array_size(r->messages) - 1);
    bool is_call = strcmp(key, "tool_calls") == 0;
    if (has_word(last, "role", "assistant") && (is_call || (!field(last, key) && !field(last, "content")))) return last;
    return request_add_message(f, r, "assistant", NULL);
}

static void read_reasoning(failure *f, request *r, const json_t *item)
{
    const json_t *parts = json_array_size(field(item, "content")) ? field(item, "content") : field(item, "summary");
    buffer text = {0};
    for (size_t i = 0; i < json_array_size(parts); i++)
        append(f, &text, text_of(field(json_array_get(parts, i), "text")));
    if (text.length)
        put(f, assistant_turn(f, r, "reasoning_content"), "reasoning_content", json_text(buffer_view(&text)));
    buffer_free(&text);
}

static void read_item(exchange *x, const json_t *item)
{
    failure *f = &x->failure;
    request *r = &x->request;
    const json_t *type = field_of(f, item, "type", JSON_STRING);
    if (!type || is_word(type, "message")) {
        json_t *content = json_object_get(item, "content");
        if (content && has_word(item, "role", "assistant"))
            put(f, assistant_turn(f, r, "content"), "content", json_incref(content));
        else
            request_add_message(f, r, text_of(field_required(f, item, "role", JSON_STRING)).data, content);
    } else if (is_word(type, "reasoning")) {
        read_reasoning(f, r, item);
    } else if (is_word(type, "function_call") || is_word(type, "custom_tool_call")) {
        json_t *arguments = is_word(type, "function_call")
                                ? json_incref(field(item, "arguments"))
                                : json_pack("{so}", "input", json_text(text_of(field(item, "input"))));
        message_add_call(f, assistant_turn(f, r, "tool_calls"), field(item, "call_id"),
                         flat_name(field(item, "namespace"), field(item, "name")), arguments);
    } else if (is_word(type, "function_call_output") || is_word(type, "custom_tool_call_output")) {
        put(f, request_add_message(f, r, "tool", field(item, "output")), "tool_call_id",
            json_incref(field_required(f, item, "call_id", JSON_STRING)));
    } else if (is_word(type, "web_search_call") || is_word(type, "file_search_call")) {
        exchange_log(x, "the hosted tool's item '%s' is left out", json_string_value(type));
    } else {
        refuse(f, "input", "an input item of type '%s' is not supported", json_string_value(type));
    }
}

static void gather_items(exchange *x, json_t *items)
{
    failure *f = &x->failure;
    const char *previous = field_text(f, x->body, "previous_response_id");
    json_t *record = previous ? store_get(x->service->store, previous) : NULL;
    if (previous && !record)
        fail_with(f, HTTP_NOT_FOUND, "previous_response_not_found", "no response with the id '%.64s' is stored",
                  previous);
    json_array_extend(items, field(record, "items"));
    json_array_extend(items, field(field(record, "response"), "output"));
    json_decref(record);

    json_t *input = field(x->body, "input");
    if (json_is_string(input))
        push(f, items, json_pack("{ss ss sO}", "type", "message", "role", "user", "content", input));
    else if (json_array_extend(items, input) != 0 && (input || !previous))
        refuse(f, "input", "'input' must be a string or an array of items");
}

void responses_read(exchange *x)
{
    failure *f = &x->failure;
    request *r = &x->request;
    put(f, x->notes, "tools", json_object());
    put(f, x->notes, "items", json_array());
    json_t *items = field(x->notes, "items"), *instructions = field_of(f, x->body, "instructions", JSON_STRING);
    gather_items(x, items);
    if (json_string_length(instructions)) request_add_message(f, r, "system", instructions);
    for (size_t i = 0; i < json_array_size(items) && !f->status; i++)
        read_item(x, json_array_get(items, i));

    read_tools(x, field_of(f, x->body, "tools", JSON_ARRAY), NULL);
    request_read_tool_choice(f, r, x->body);
    resolve_choice(x);
    request_read_format(f, r, field_of(f, x->body, "text", JSON_OBJECT), "format");
    request_read_effort(f, r, field_of(f, x->body, "reasoning", JSON_OBJECT), "effort", true);
    r->max_tokens = field_count(f, x->body, "max_output_tokens", INFINITY, UNSET);
    (void)field_flag(f, x->body, "store", true);
    refuse_fields(f, x->body, (const char *[]){"background", "conversation", "prompt", NULL});
    if (field_count(f, x->body, "top_logprobs", MOST_ALTERNATIVES, 0))
        refuse(f, "top_logprobs", "'top_logprobs' is not supported here; use /v1/chat/completions");
    const json_t *included = field_of(f, x->body, "include", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(included); i++)
        if (is_word(json_array_get(included, i), "message.output_text.logprobs"))
            refuse(f, "include", "'include' cannot ask for logprobs here; use /v1/chat/completions");
    if (has_word(x->body, "truncation", "auto")) refuse(f, "truncation", "'truncation' can only be disabled");
}
