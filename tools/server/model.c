#include "model.h"

#define PROBE "probe_7f3a"

sprig_prompt *model_render(failure *f, const model *m, json_t *variables)
{
    buffer json = {0};
    append_json(f, &json, variables);
    json_decref(variables);
    if (!m->options->chat_template) refuse(f, NULL, "the model has no chat template; use /v1/completions");
    sprig_prompt *rendered = NULL;
    sprig_error err;
    if (!f->status)
        check_status(f, "messages",
                     sprig_template_render(m->options->chat_template, buffer_view(&json), &rendered, &err), &err);
    buffer_free(&json);
    return rendered;
}

static int32_t single_token(const model *m, const char *text)
{
    sprig_tokens tokens = {0};
    (void)sprig_tokenize(m->options->tokenizer, literal(text), SPRIG_READ_MARKERS, &tokens, NULL);
    int32_t id = tokens.count == 1 ? tokens.ids[0] : UNSET;
    sprig_tokens_free(&tokens);
    return id;
}

static json_t *said(const char *role, const char *content)
{
    return json_pack("{ss ss}", "role", role, "content", content);
}

/* One question, with one variable set. NULL if the template refuses. */
static sprig_prompt *try_variable(const model *m, const char *name, json_t *value)
{
    failure f = {0};
    json_t *variables = json_pack("{s[o] sb}", "messages", said("user", "Hello"), "enable_thinking", true);
    put(&f, variables, name, value);
    return model_render(&f, m, variables);
}

static bool shows(sprig_prompt *rendered, const char *text)
{
    bool found = rendered && strstr(rendered->text.data, text);
    sprig_prompt_free(rendered);
    return found;
}

/* The token that opens the reply's turn opens every other turn too. */
static int32_t find_turn_open(const model *m)
{
    sprig_prompt *with = try_variable(m, "add_generation_prompt", json_true());
    sprig_prompt *without = try_variable(m, "add_generation_prompt", json_false());
    int32_t id =
        with && without && with->tokens.count > without->tokens.count ? with->tokens.ids[without->tokens.count] : UNSET;
    sprig_prompt_free(with);
    sprig_prompt_free(without);
    return id != UNSET && m->options->vocabulary->kinds[id] != SPRIG_TOKEN_NORMAL ? id : UNSET;
}

void model_study(model *m, const server_options *options)
{
    *m = (model){.options = options, .engine = *sprig_engine_describe(options->engine)};
    m->think_open = single_token(m, "<think>");
    m->think_close = single_token(m, "</think>");
    m->call_open = single_token(m, "<tool_call>");
    m->line_feed = single_token(m, "\n");
    m->blank_line = single_token(m, "\n\n");
    m->turn_open = find_turn_open(m);

    /* Some templates raise an error at a late system message, and others drop it without a word. */
    json_t *late = json_pack("[oooo]", said("user", "Hello"), said("assistant", "Hello"), said("system", PROBE),
                             said("user", "Hello"));
    m->keeps_late_system = shows(try_variable(m, "messages", late), PROBE);
    json_t *tools = json_pack("[{ss s{ss ss s{ss s{}}}}]", "type", "function", "function", "name", PROBE, "description",
                              "", "parameters", "type", "object", "properties");
    m->has_tools = shows(try_variable(m, "tools", tools), PROBE);
    m->has_thinking = m->think_open != UNSET && m->think_close != UNSET &&
                      shows(try_variable(m, "enable_thinking", json_false()), "<think>");
    for (int level = 0; level < EFFORT_LEVELS; level++)
        m->efforts |= (unsigned)shows(try_variable(m, "reasoning_effort", json_string(effort_names[level])), "")
                      << level;
}
