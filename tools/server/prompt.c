/* From a request to the tokens that the model reads. */
#include "model.h"

static void add_tokens(failure *f, prompt *p, sprig_tokens more)
{
    int32_t *ids = realloc(p->tokens.ids, ((size_t)p->tokens.count + more.count + 1) * sizeof *ids);
    if (!ids) {
        fail_for_memory(f);
        return;
    }
    if (more.count) memcpy(ids + p->tokens.count, more.ids, more.count * sizeof *ids);
    p->tokens = (sprig_tokens){ids, p->tokens.count + more.count};
}

static void add_text(failure *f, const model *m, prompt *p, sprig_string text, uint32_t flags)
{
    sprig_tokens tokens = {0};
    sprig_error err;
    if (check_status(f, "prompt", sprig_tokenize(m->options->tokenizer, text, flags, &tokens, &err), &err))
        add_tokens(f, p, tokens);
    sprig_tokens_free(&tokens);
}

static void add_ids(failure *f, const model *m, prompt *p, const json_t *ids)
{
    p->tokens.ids = calloc(json_array_size(ids) + 1, sizeof *p->tokens.ids);
    if (!p->tokens.ids) fail_for_memory(f);
    for (size_t i = 0; p->tokens.ids && i < json_array_size(ids) && !f->status; i++) {
        const json_t *id = json_array_get(ids, i);
        if (!json_is_integer(id) || (uint64_t)json_integer_value(id) >= m->options->vocabulary->count)
            refuse(f, "prompt", "'prompt' must be one text, or token ids below %u", m->options->vocabulary->count);
        p->tokens.ids[p->tokens.count++] = (int32_t)json_integer_value(id);
    }
}

/* The nearest level that the template accepts, and the higher of two. */
static const char *nearest_effort(const model *m, int wanted)
{
    for (int distance = 0; distance < EFFORT_LEVELS; distance++) {
        if (wanted + distance < EFFORT_LEVELS && m->efforts >> (wanted + distance) & 1)
            return effort_names[wanted + distance];
        if (wanted - distance >= 0 && m->efforts >> (wanted - distance) & 1) return effort_names[wanted - distance];
    }
    return NULL;
}

static json_t *template_variables(failure *f, const model *m, request *r)
{
    const server_options *o = m->options;
    if (r->thinking_budget == 0) r->thinking = false;
    if (r->thinking == UNSET && r->thinking_budget > 0) r->thinking = true;
    if (r->thinking_budget == UNSET) r->thinking_budget = o->thinking_budget;
    if (r->thinking == UNSET && o->no_thinking) r->thinking = false;

    json_t *variables = r->variables;
    json_object_del(variables, "enable_thinking");
    if (r->thinking != UNSET) put(f, variables, "enable_thinking", json_boolean(r->thinking));
    const char *effort = r->effort == UNSET ? NULL : nearest_effort(m, r->effort);
    if (effort) put(f, variables, "reasoning_effort", json_string(effort));
    if (o->preserve_thinking && !field(variables, "preserve_thinking"))
        put(f, variables, "preserve_thinking", json_true());

    bool has_tools = json_array_size(r->tools) > 0;
    if (has_tools && !m->has_tools && o->chat_template && r->tool_choice != CHOOSE_NONE)
        refuse(f, "tools", "'tools' is not supported by this model's chat template");
    put(f, variables, "tools", has_tools ? json_incref(r->tools) : json_null());
    put(f, variables, "messages", json_incref(r->messages));
    return json_incref(variables);
}

/* Templates close every message, so the one to continue is left out of the conversation and added as text. */
static json_t *take_unfinished_answer(request *r)
{
    size_t last = json_array_size(r->messages) - 1;
    const json_t *message = json_array_get(r->messages, last);
    if (!r->continues || !has_word(message, "role", "assistant") || field(message, "tool_calls")) return NULL;
    json_t *text = json_incref(field(message, "content"));
    json_array_remove(r->messages, last);
    if (json_string_length(text)) r->thinking = false;
    return text;
}

static bool ends_after_reasoning(sprig_string text)
{
    static const char closer[] = "</think>";
    while (text.length && strchr("\n ", text.data[text.length - 1]))
        text.length--;
    return text.length >= strlen(closer) && !memcmp(text.data + text.length - strlen(closer), closer, strlen(closer));
}

/* Returns how many tokens are stable. */
static uint32_t add_conversation(failure *f, const model *m, request *r, prompt *p)
{
    request_check_tools(f, r);
    messages_normalise(f, m, r);
    if (f->status) return 0;
    json_t *unfinished = take_unfinished_answer(r);
    sprig_prompt *rendered = model_render(f, m, template_variables(f, m, r));
    uint32_t stable = 0;
    if (rendered) {
        add_tokens(f, p, rendered->tokens);
        add_text(f, m, p, text_of(unfinished), 0);
        p->mode = rendered->thinking ? SPRIG_REPLY_THINKING : SPRIG_REPLY_ANSWER;
        p->thinking = rendered->thinking || (m->has_thinking && !ends_after_reasoning(rendered->text));
        p->is_continued = json_string_length(unfinished) > 0;
        stable = rendered->stable_count;
    }
    sprig_prompt_free(rendered);
    json_decref(unfinished);
    return stable;
}

void prompt_make(failure *f, const model *m, request *r, prompt *out)
{
    *out = (prompt){.mode = SPRIG_REPLY_RAW};
    uint32_t stable = UINT32_MAX;
    if (json_is_string(r->raw_prompt))
        add_text(f, m, out, text_of(r->raw_prompt), SPRIG_READ_MARKERS | SPRIG_ADD_BOS);
    else if (r->raw_prompt)
        add_ids(f, m, out, r->raw_prompt);
    else
        stable = add_conversation(f, m, r, out);
    if (!out->tokens.count) refuse(f, "prompt", "the prompt is empty");
    if (!f->status) prompt_place_checkpoints(out, m, stable);
}
