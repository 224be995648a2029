#include "conversation.h"

static value *member(jinja *j, value object, const char *name)
{
    return object.kind == V_DICT ? dict_find_word(j, object.dict, name) : NULL;
}

static void set_default(jinja *j, dict *d, const char *name, value v)
{
    if (!dict_find_word(j, d, name)) dict_set(j, d, make_word(j, name), v);
}

/* Clients send a call's arguments as a string of JSON, and templates want the mapping. */
static void parse_arguments(jinja *j, value tool_call)
{
    const value *function = member(j, tool_call, "function");
    value *given = member(j, function ? *function : tool_call, "arguments");
    if (!given || given->kind != V_STRING) return;
    const char *subject = j->subject;
    j->subject = "conversation: a tool call's arguments";
    *given = strip(j, *given, NONE, STRIP_BOTH).length == 0 ? make_dict(j, V_DICT) : read_json(j, bytes_of(*given));
    j->subject = subject;
}

static void credit_to_model(jinja *j, value *content)
{
    if (!content) return;
    if (content->kind == V_STRING) content->origin = ORIGIN_MODEL;
    for (size_t i = 0; content->kind == V_LIST && i < content->length; i++)
        credit_to_model(j, member(j, item_at(*content, i), "text"));
}

static void prepare_message(jinja *j, value message)
{
    /* Some templates build a marker from the role, as in '<|' + role + '|>'. These words can spell nothing else. */
    static const char *const roles[] = {"system", "developer", "user", "assistant", "tool"};
    value *role = member(j, message, "role");
    for (size_t i = 0; role && i < sizeof roles / sizeof *roles; i++)
        if (is_word(*role, roles[i])) role->origin = ORIGIN_TEMPLATE;
    if (role && is_word(*role, "assistant")) {
        credit_to_model(j, member(j, message, "content"));
        credit_to_model(j, member(j, message, "reasoning_content"));
    }
    const value *calls = member(j, message, "tool_calls");
    for (size_t i = 0; calls && calls->kind == V_LIST && i < calls->length; i++)
        parse_arguments(j, item_at(*calls, i));
}

static void set_token(jinja *j, dict *variables, const char *name, sprig_string bytes)
{
    if (bytes.length > 0 && utf8_valid_length(bytes) == bytes.length)
        set_default(j, variables, name, make_string(j, bytes, ORIGIN_TEMPLATE));
}

dict *conversation_read(jinja *j, const sprig_tokenizer *tokenizer, sprig_string json)
{
    value root = read_json(j, json);
    dict *variables = root.kind == V_DICT ? root.dict : make_dict(j, V_DICT).dict;
    if (root.kind == V_LIST) set_default(j, variables, "messages", root);
    const value *messages = dict_find_word(j, variables, "messages");
    if (!messages || messages->kind != V_LIST)
        jinja_fail(j, "expected an array of messages, or an object with such an array as \"messages\"");
    for (size_t i = 0; i < messages->length; i++) {
        if (item_at(*messages, i).kind != V_DICT) jinja_fail(j, "message %zu is not an object", i + 1);
        prepare_message(j, item_at(*messages, i));
    }
    set_default(j, variables, "add_generation_prompt", make_bool(true));
    set_default(j, variables, "tools", NONE);
    set_default(j, variables, "documents", NONE);
    set_token(j, variables, "bos_token", sprig_token_bytes(tokenizer, tokenizer->vocabulary->bos));
    set_token(j, variables, "eos_token", sprig_token_bytes(tokenizer, tokenizer->vocabulary->eos));
    return variables;
}

static void add_message(jinja *j, value *messages, const char *role)
{
    value message = make_dict(j, V_DICT);
    set_default(j, message.dict, "role", make_word(j, role));
    set_default(j, message.dict, "content", make_word(j, "Yes."));
    list_add(j, messages, message);
}

void conversation_continue(jinja *j, dict *variables)
{
    value *messages = dict_find_word(j, variables, "messages");
    const value *role = messages->length > 0 ? member(j, item_at(*messages, messages->length - 1), "role") : NULL;
    if (!role || !is_word(*role, "assistant")) add_message(j, messages, "assistant");
    add_message(j, messages, role && is_word(*role, "tool") ? "tool" : "user");
}
