/* Makes the three kinds of grammar. */
#include "schema.h"

#include "../utf8.h"

enum { MAX_TOOLS = 1024, MAX_TOOL_NAME_BYTES = 256 };

static sprig_status grammar_new(sprig_grammar **out, sprig_error *err)
{
    static const char *const fixed[FIXED_WORDS] = {
        [WORD_LINE] = "\n",
        [WORD_TWO_LINES] = "\n\n",
        [WORD_COLON] = ":",
        [WORD_CALL] = CALL_OPENING,
        [WORD_FUNCTION] = "\n<function=",
        [WORD_PARAMETER] = "<parameter=",
        [WORD_PARAMETER_END] = (ARGUMENT_CLOSING "\n"),
        [WORD_CALL_END] = "</function>\n</tool_call>",
    };
    sprig_grammar *g = *out = calloc(1, sizeof *g);
    if (!g) return grammar_no_memory(err);
    g->answer = NO_RULE;
    for (int i = 0; i < FIXED_WORDS; i++)
        if (!grammar_add_word(g, string_of(fixed[i]), "", 0)) return grammar_no_memory(err);
    return SPRIG_OK;
}

static sprig_status hand_over(sprig_grammar *g, sprig_status status, sprig_grammar **out)
{
    *out = status == SPRIG_OK ? g : NULL;
    if (status != SPRIG_OK) sprig_grammar_close(g);
    return status;
}

sprig_status sprig_grammar_from_schema(sprig_string schema, sprig_grammar **out, sprig_error *err)
{
    compiler c = {.err = err};
    sprig_status status = grammar_new(&c.grammar, err);
    if (status == SPRIG_OK) status = schema_compile(&c, schema, ROLE_JSON, &c.grammar->answer);
    return hand_over(c.grammar, status, out);
}

static sprig_status check_name(const sprig_tool *tools, uint32_t index, sprig_error *err)
{
    sprig_string name = SPRIG_AT(tools, index)->name;
    bool valid = name.length > 0 && name.length <= MAX_TOOL_NAME_BYTES && utf8_valid_length(name) == name.length;
    for (size_t i = 0; valid && i < name.length; i++)
        valid = (uint8_t)name.data[i] >= ' ' && name.data[i] != '>';
    if (!valid)
        return sprig_fail(err, SPRIG_INVALID, "tool %u: a name is 1 to %d bytes of text on one line, without `>`",
                          index + 1, MAX_TOOL_NAME_BYTES);
    for (uint32_t i = 0; i < index; i++)
        if (strings_equal(SPRIG_AT(tools, i)->name, name))
            return sprig_fail(err, SPRIG_INVALID, "two tools are named %.*s", (int)name.length, name.data);
    return SPRIG_OK;
}

static sprig_status compile_arguments(compiler *c, const sprig_tool *tool, uint32_t *out)
{
    c->lenient = tool->lenient;
    sprig_string schema = tool->parameters.length ? tool->parameters : string_of("{\"properties\": {}}");
    sprig_status status = schema_compile(c, schema, ROLE_ARGUMENTS, out);
    if (status != SPRIG_OK && c->err)
        sprig_error_set(c->err, "tool %.*s: %s", (int)tool->name.length, tool->name.data, c->err->message);
    return status;
}

static sprig_status add_tools(compiler *c, const sprig_tool *tools, uint32_t count)
{
    if (count == 0 || count > MAX_TOOLS)
        return sprig_fail(c->err, SPRIG_INVALID, "%u tools were given; it takes 1 to %d", count, MAX_TOOLS);
    uint32_t rules[MAX_TOOLS] = {0};
    for (uint32_t i = 0; i < count; i++) {
        sprig_status status = check_name(tools, i, c->err);
        if (status == SPRIG_OK) status = compile_arguments(c, SPRIG_AT(tools, i), &rules[i]);
        if (status != SPRIG_OK) return status;
    }
    uint32_t first = c->grammar->words.count;
    for (uint32_t i = 0; i < count; i++)
        if (!grammar_add_word(c->grammar, SPRIG_AT(tools, i)->name, ">\n", rules[i])) return grammar_no_memory(c->err);
    c->grammar->tools = grammar_sort_words(c->grammar, first);
    return SPRIG_OK;
}

sprig_status sprig_grammar_from_tools(const sprig_tool_rules *rules, sprig_grammar **out, sprig_error *err)
{
    compiler c = {.err = err};
    bool has_answer = !rules->required && rules->answer_schema.length > 0;
    sprig_status status = grammar_new(&c.grammar, err);
    if (status == SPRIG_OK && has_answer)
        status = schema_compile(&c, rules->answer_schema, ROLE_JSON, &c.grammar->answer);
    if (status == SPRIG_OK) {
        c.grammar->prose = !rules->required && !has_answer;
        c.grammar->parallel = rules->parallel;
        status = add_tools(&c, rules->tools, rules->tool_count);
    }
    return hand_over(c.grammar, status, out);
}

void sprig_grammar_close(sprig_grammar *g)
{
    if (!g) return;
    free(g->rules.items);
    free(g->shapes.items);
    free(g->members.items);
    free(g->words.items);
    free(g->text.items);
    free(g);
}
