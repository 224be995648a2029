#include "request.h"

#include <math.h>

const char *const effort_names[EFFORT_LEVELS] = {"minimal", "low", "medium", "high", "xhigh", "max"};

void request_init(failure *f, request *r)
{
    *r = (request){.messages = json_array(),
                   .tools = json_array(),
                   .variables = json_object(),
                   .thinking = UNSET,
                   .effort = UNSET,
                   .thinking_budget = UNSET,
                   .max_tokens = UNSET,
                   .alternatives = UNSET};
    if (!r->messages || !r->tools || !r->variables) fail_for_memory(f);
}

void request_free(request *r)
{
    json_decref(r->messages);
    json_decref(r->tools);
    json_decref(r->variables);
}

static void read_sampling(failure *f, request *r, const json_t *body)
{
    sampling_choice *s = &r->sampling;
    s->temperature = field_number(f, body, "temperature", 0, 100, NAN);
    s->top_p = field_number(f, body, "top_p", 0, 1, NAN);
    s->min_p = field_number(f, body, "min_p", 0, 1, NAN);
    s->presence_penalty = field_number(f, body, "presence_penalty", -2, 2, NAN);
    s->frequency_penalty = field_number(f, body, "frequency_penalty", -2, 2, NAN);
    s->repetition_penalty = field_number(f, body, "repeat_penalty", 0.01, 100, NAN);
    s->repetition_penalty = field_number(f, body, "repetition_penalty", 0.01, 100, s->repetition_penalty);
    /* Some clients write -1 for no limit. */
    int64_t top_k = json_number_value(field(body, "top_k")) == -1 ? 0 : field_count(f, body, "top_k", INFINITY, UNSET);
    s->top_k = top_k == UNSET ? NAN : (double)top_k;

    r->seed = field(body, "seed");
    if (r->seed && !json_is_integer(r->seed)) refuse(f, "seed", "'seed' must be a signed 64-bit integer");
    r->logit_bias = field_of(f, body, "logit_bias", JSON_OBJECT);
    r->ignore_stops = field_flag(f, body, "ignore_eos", false);
}

static void read_thinking_switches(failure *f, request *r, const json_t *object)
{
    if (field(object, "enable_thinking")) r->thinking = field_flag(f, object, "enable_thinking", false);
    if (field(object, "preserve_thinking"))
        put(f, r->variables, "preserve_thinking", json_boolean(field_flag(f, object, "preserve_thinking", false)));
    r->thinking_budget = field_count(f, object, "thinking_budget", INFINITY, r->thinking_budget);
}

void request_read_common(failure *f, request *r, const json_t *body)
{
    (void)field_text(f, body, "model");
    r->streamed = field_flag(f, body, "stream", false);
    r->ignore_cache = !field_flag(f, body, "cache_prompt", true);
    read_sampling(f, r, body);

    json_t *variables = field_of(f, body, "chat_template_kwargs", JSON_OBJECT);
    if (variables && json_object_update(r->variables, variables) != 0) fail_for_memory(f);
    json_object_del(r->variables, "reasoning_effort");
    read_thinking_switches(f, r, variables);
    read_thinking_switches(f, r, body);
    request_read_effort(f, r, variables, "reasoning_effort", false);
}

void request_read_stops(failure *f, request *r, const json_t *body, const char *key)
{
    const json_t *given = field(body, key);
    size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    if (count > MOST_STOPS) refuse(f, key, "'%s' has more than %d strings", key, MOST_STOPS);
    for (size_t i = 0; i < count && !f->status; i++) {
        const json_t *stop = json_is_array(given) ? json_array_get(given, i) : given;
        if (!json_is_string(stop) || json_string_length(stop) > LONGEST_STOP)
            refuse(f, key, "'%s' must be a string of up to %d bytes, or an array of them", key, LONGEST_STOP);
        else if (json_string_length(stop))
            r->stops[r->stop_count++] = text_of(stop);
    }
}

void request_read_effort(failure *f, request *r, const json_t *object, const char *key, bool decides)
{
    const json_t *given = field(object, key);
    if (is_word(given, "none")) r->thinking = false;
    if (!given || is_word(given, "none")) return;
    for (int level = 0; level < EFFORT_LEVELS; level++) {
        if (!is_word(given, effort_names[level])) continue;
        r->effort = level;
        if (decides && r->thinking == UNSET) r->thinking = true;
        return;
    }
    refuse(f, key, "'%s' must be none, minimal, low, medium, high, xhigh or max", key);
}

void request_read_thinking(failure *f, request *r, const json_t *body)
{
    const json_t *thinking = field_of(f, body, "thinking", JSON_OBJECT);
    if (!thinking) return;
    r->thinking = has_word(thinking, "type", "enabled") || has_word(thinking, "type", "adaptive");
    if (!r->thinking && !has_word(thinking, "type", "disabled"))
        refuse(f, "thinking", "'thinking.type' must be enabled, disabled or adaptive");
    r->thinking_budget = field_count(f, thinking, "budget_tokens", INFINITY, r->thinking_budget);
}

void request_read_tool_choice(failure *f, request *r, const json_t *body)
{
    r->one_call = !field_flag(f, body, "parallel_tool_calls", true);
    const json_t *choice = field(body, "tool_choice");
    if (!choice || is_word(choice, "auto")) return;
    r->tool_choice = is_word(choice, "none") ? CHOOSE_NONE : CHOOSE_REQUIRED;
    if (is_word(choice, "none") || is_word(choice, "required")) return;
    if (has_word(choice, "type", "function") || has_word(choice, "type", "custom"))
        r->chosen_tool = field_text(f, field(choice, "function") ? field(choice, "function") : choice, "name");
    if (!r->chosen_tool) refuse(f, "tool_choice", "'tool_choice' must be none, auto, required or a named function");
}

void request_read_format(failure *f, request *r, const json_t *object, const char *key)
{
    const json_t *format = field_of(f, object, key, JSON_OBJECT);
    if (!format || has_word(format, "type", "text")) return;
    const json_t *wrapper = field_of(f, format, "json_schema", JSON_OBJECT);
    r->wants_json = true;
    r->schema = field(wrapper ? wrapper : format, "schema");
    if (has_word(format, "type", "json_object")) return;
    if (!has_word(format, "type", "json_schema"))
        refuse(f, key, "the type of '%s' must be text, json_object or json_schema", key);
    if (!r->schema) refuse(f, key, "'%s' has no schema", key);
}

json_t *request_add_message(failure *f, request *r, const char *role, json_t *content)
{
    json_t *message = json_pack("{ss sO?}", "role", role, "content", content);
    if (json_array_append_new(r->messages, message) == 0) return message;
    fail_for_memory(f);
    return NULL;
}

void message_add_call(failure *f, json_t *message, json_t *id, json_t *name, json_t *arguments)
{
    if (!field(message, "tool_calls")) put(f, message, "tool_calls", json_array());
    push(f, field(message, "tool_calls"),
         json_pack("{sO* ss s{so? so?}}", "id", id, "type", "function", "function", "name", name, "arguments",
                   arguments));
}

json_t *request_add_tool(failure *f, request *r, json_t *name, const json_t *tool, const char *schema_key)
{
    json_t *function =
        json_pack("{so? sO* sO* sO*}", "name", name, "description", field(tool, "description"), "parameters",
                  field(tool, schema_key), "strict", field_flag(f, tool, "strict", false) ? json_true() : NULL);
    push(f, r->tools, json_pack("{ss so}", "type", "function", "function", function));
    return f->status ? NULL : function;
}

void request_check_tools(failure *f, const request *r)
{
    bool found = false;
    for (size_t i = 0; i < json_array_size(r->tools) && !f->status; i++) {
        const json_t *tool = json_array_get(r->tools, i), *function = field(tool, "function");
        sprig_string name = text_of(field(function, "name"));
        if (field(tool, "type") && !has_word(tool, "type", "function"))
            refuse(f, "tools", "tool %zu has the type '%s'; only 'function' is supported", i + 1,
                   text_of(field(tool, "type")).data);
        if (!name.length || name.length > 256 || strcspn(name.data, "<>\n") != name.length)
            refuse(f, "tools", "tool %zu needs a function name of up to 256 bytes, without < or >", i + 1);
        (void)field_of(f, function, "parameters", JSON_OBJECT);
        (void)field_flag(f, function, "strict", false);
        found |= !r->chosen_tool || strcmp(name.data, r->chosen_tool) == 0;
    }
    if (r->tool_choice == CHOOSE_REQUIRED && !found)
        refuse(f, "tool_choice", "'tool_choice' asks for %s, which is not among the tools",
               r->chosen_tool ? r->chosen_tool : "a call");
}
