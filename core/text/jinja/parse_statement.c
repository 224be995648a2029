/* Statements and the bodies between them. */
#include "syntax.h"

static node *parse_body(parser *p);

static void close_tag(parser *p)
{
    if (p->at->kind != T_CLOSE) parser_reject(p, "the end of the tag");
    p->at++;
}

/* Closes the current tag, and reads up to the word of the tag that ends or divides the block. */
static node *parse_block(parser *p)
{
    parser_take(p, ":");
    close_tag(p);
    return parse_body(p);
}

/* A body that `break` and `continue` cannot leave. */
static node *parse_closed_block(parser *p, const char *end)
{
    int loops = p->loops;
    p->loops = 0;
    node *body = parse_block(p);
    p->loops = loops;
    parser_expect(p, end);
    return body;
}

static node *parse_if(parser *p)
{
    node *first = NULL, **tail = &first;
    p->conditions++;
    do {
        *tail = make_node(p, N_IF, parse_tuple(p, false), NULL);
        (*tail)->b = parse_block(p);
        tail = &(*tail)->c;
    } while (parser_take(p, "elif"));
    if (parser_take(p, "else")) *tail = parse_block(p);
    p->conditions--;
    parser_expect(p, "endif");
    return first;
}

static node *parse_targets(parser *p);

static node *parse_target(parser *p)
{
    node *n = make_node(p, N_NAME, NULL, NULL);
    if (parser_take(p, "(")) {
        jinja_enter(p->j);
        n = parse_targets(p);
        jinja_leave(p->j);
        parser_expect(p, ")");
        return n;
    }
    n->value = parse_name(p);
    if (!parser_take(p, ".")) return n;
    n = make_node(p, N_ATTRIBUTE, n, NULL);
    n->value = parse_name(p);
    return n;
}

static node *parse_targets(parser *p)
{
    node *first = parse_target(p);
    for (node *last = first; parser_take(p, ","); last = last->next)
        last->next = parse_target(p);
    return first->next ? make_node(p, N_TUPLE, first, NULL) : first;
}

static node *parse_for(parser *p)
{
    node *n = make_node(p, N_FOR, parse_targets(p), NULL);
    parser_expect(p, "in");
    n->b = parse_tuple(p, false);
    if (parser_take(p, "if")) n->c = parse_expression(p);
    if (parser_sees(p, "recursive")) jinja_refuse(p->j, "'recursive' loops are not supported");
    p->loops++;
    n->d = parse_block(p);
    p->loops--;
    if (parser_take(p, "else")) n->e = parse_block(p);
    parser_expect(p, "endfor");
    return n;
}

static node *parse_captured(parser *p, node *filters, const char *end)
{
    while (parser_take(p, "|"))
        filters = parse_filter(p, filters);
    node *n = make_node(p, N_BLOCK, filters, NULL);
    n->b = parse_closed_block(p, end);
    return n;
}

static node *parse_set(parser *p)
{
    node *n = make_node(p, N_SET, parse_targets(p), NULL);
    n->b = parser_take(p, "=") ? parse_tuple(p, true) : parse_captured(p, NULL, "endset");
    return n;
}

static node *parse_with(parser *p)
{
    node *n = make_node(p, N_WITH, NULL, NULL);
    for (node **tail = &n->a; p->at->kind != T_CLOSE; tail = &(*tail)->next) {
        if (n->a) parser_expect(p, ",");
        *tail = make_node(p, N_SET, parse_target(p), NULL);
        parser_expect(p, "=");
        (*tail)->b = parse_expression(p);
    }
    n->b = parse_block(p);
    parser_expect(p, "endwith");
    return n;
}

/* A macro takes extra arguments only if its body, just parsed from `body` on, reads the name that collects them. */
static node *find_collector(parser *p, const node *definition, const token *body, const char *name)
{
    for (const node *parameter = definition->a; parameter; parameter = parameter->next)
        if (is_word(parameter->value, name)) return NULL;
    jinja_scan(p->j, (size_t)(p->at - body));
    for (const token *t = body + 1; t < p->at; t++) {
        if (t->kind != T_NAME || !is_word(t->value, name) || is_word(t[-1].value, ".") || is_word(t[1].value, "="))
            continue;
        node *collector = make_node(p, N_NAME, NULL, NULL);
        collector->value = t->value;
        return collector;
    }
    return NULL;
}

static node *parse_macro(parser *p)
{
    node *n = make_node(p, N_MACRO, NULL, NULL);
    n->value = parse_name(p);
    parser_expect(p, "(");
    for (node **tail = &n->a; !parser_take(p, ")"); tail = &(*tail)->next) {
        if (n->a) parser_expect(p, ",");
        *tail = make_node(p, N_ARGUMENT, NULL, NULL);
        (*tail)->value = parse_name(p);
        if (parser_take(p, "=")) (*tail)->a = parse_expression(p);
    }
    const token *body = p->at;
    n->b = parse_closed_block(p, "endmacro");
    n->c = find_collector(p, n, body, "varargs");
    n->d = find_collector(p, n, body, "kwargs");
    return n;
}

static node *parse_statement(parser *p)
{
    p->j->line = p->at->line;
    value word = parse_name(p);
    if (is_word(word, "if")) return parse_if(p);
    if (is_word(word, "for")) return parse_for(p);
    if (is_word(word, "set")) return parse_set(p);
    if (is_word(word, "with")) return parse_with(p);
    if (is_word(word, "macro")) return parse_macro(p);
    if (is_word(word, "filter"))
        return make_node(p, N_PRINT, parse_captured(p, parse_filter(p, NULL), "endfilter"), NULL);
    if (is_word(word, "generation")) return make_node(p, N_PRINT, parse_captured(p, NULL, "endgeneration"), NULL);
    if (!is_word(word, "break") && !is_word(word, "continue"))
        jinja_refuse(p->j, "the tag '%.*s' is not supported", QUOTED(bytes_of(word)));
    if (p->loops == 0) jinja_fail(p->j, "'%.*s' is outside a loop", QUOTED(bytes_of(word)));
    return make_node(p, is_word(word, "break") ? N_BREAK : N_CONTINUE, NULL, NULL);
}

static bool ends_body(const parser *p)
{
    if (p->at->kind != T_NAME) return false;
    sprig_string word = bytes_of(p->at->value);
    return parser_sees(p, "else") || parser_sees(p, "elif") || (word.length > 3 && memcmp(word.data, "end", 3) == 0);
}

static node *parse_body(parser *p)
{
    jinja_enter(p->j);
    node *first = NULL;
    for (node **tail = &first; p->at->kind != T_END; tail = &(*tail)->next) {
        const token *opener = p->at++;
        if (opener->kind == T_TEXT) {
            *tail = make_node(p, N_PRINT, make_node(p, N_LITERAL, NULL, NULL), NULL);
            (*tail)->a->value = opener->value;
            continue;
        }
        if (opener->kind == T_STATEMENT && ends_body(p)) break;
        *tail = opener->kind == T_PRINT ? make_node(p, N_PRINT, parse_tuple(p, true), NULL) : parse_statement(p);
        close_tag(p);
    }
    jinja_leave(p->j);
    return first;
}

const node *jinja_parse(jinja *j, sprig_string source)
{
    parser p = {.j = j, .at = jinja_lex(j, source)};
    const node *body = parse_body(&p);
    if (p.at->kind != T_END) parser_reject(&p, "the end of the template");
    return body;
}
