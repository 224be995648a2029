#include "constraint.h"

static const json_t *function_at(const request *r, size_t index)
{
    return field(json_array_get(r->tools, index), "function");
}

/* Where a schema is given, the text is the caller's to free. */
static sprig_string spell(failure *f, const json_t *schema)
{
    buffer text = {0};
    if (schema) append_json(f, &text, schema);
    return (sprig_string){text.data, text.length};
}

static sprig_grammar *compile_tools(failure *f, const request *r, sprig_string answer_schema)
{
    sprig_tool *tools = calloc(json_array_size(r->tools) + 1, sizeof *tools);
    if (!tools) {
        fail_for_memory(f);
        return NULL;
    }
    sprig_tool_rules rules = {.size = sizeof rules,
                              .tools = tools,
                              .required = r->tool_choice == CHOOSE_REQUIRED,
                              .parallel = !r->one_call && !r->chosen_tool};
    if (!rules.required) rules.answer_schema = answer_schema;
    for (size_t i = 0; i < json_array_size(r->tools); i++) {
        const json_t *function = function_at(r, i);
        if (r->chosen_tool && !has_word(function, "name", r->chosen_tool)) continue;
        tools[rules.tool_count++] = (sprig_tool){.size = sizeof *tools,
                                                 .lenient = !json_is_true(field(function, "strict")),
                                                 .name = text_of(field(function, "name")),
                                                 .parameters = spell(f, field(function, "parameters"))};
    }
    sprig_grammar *grammar = NULL;
    sprig_error err;
    if (!f->status) check_status(f, "tools", sprig_grammar_from_tools(&rules, &grammar, &err), &err);
    for (size_t i = 0; i < rules.tool_count; i++)
        free((char *)tools[i].parameters.data);
    free(tools);
    return grammar;
}

sprig_grammar *constraint_compile(failure *f, const request *r)
{
    bool binds_calls = r->wants_json || r->tool_choice == CHOOSE_REQUIRED;
    for (size_t i = 0; i < json_array_size(r->tools); i++)
        binds_calls |= json_is_true(field(function_at(r, i), "strict"));
    binds_calls &= json_array_size(r->tools) && r->tool_choice != CHOOSE_NONE;

    sprig_string given = spell(f, r->schema);
    sprig_string schema = r->wants_json && !r->schema ? literal("{\"type\":\"object\"}") : given;
    sprig_grammar *grammar = NULL;
    sprig_error err;
    if (binds_calls)
        grammar = compile_tools(f, r, schema);
    else if (r->wants_json && !f->status)
        check_status(f, "response_format", sprig_grammar_from_schema(schema, &grammar, &err), &err);
    free((char *)given.data);
    return grammar;
}
