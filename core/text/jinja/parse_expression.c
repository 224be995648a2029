/* Expressions, by recursive descent with Jinja's precedence. */
#include "runtime.h"

node *make_node(parser *p, node_kind kind, node *a, node *b)
{
    node *n = jinja_alloc(p->j, sizeof *n);
    p->j->line = p->at->line;
    *n = (node){.kind = kind, .line = p->at->line, .a = a, .b = b};
    return n;
}

bool parser_sees(const parser *p, const char *word)
{
    return (p->at->kind == T_NAME || p->at->kind == T_SYMBOL) && is_word(p->at->value, word);
}

bool parser_take(parser *p, const char *word)
{
    bool seen = parser_sees(p, word);
    p->at += seen;
    return seen;
}

void parser_reject(parser *p, const char *expected)
{
    p->j->line = p->at->line;
    sprig_string found = bytes_of(to_string(p->j, p->at->value));
    jinja_fail(p->j, "expected %s, found %.*s", expected, QUOTED(found));
}

void parser_expect(parser *p, const char *word)
{
    if (!parser_take(p, word)) parser_reject(p, word);
}

value parse_name(parser *p)
{
    if (p->at->kind != T_NAME) parser_reject(p, "a name");
    return p->at++->value;
}

/* Before each item of a list that ends with `closer`, where a last comma is allowed. */
static bool more_items(parser *p, const char *closer, bool first)
{
    if (!first && !parser_sees(p, closer) && !parser_take(p, ",")) parser_reject(p, closer);
    return !parser_take(p, closer);
}

static node *parse_collection(parser *p, node_kind kind)
{
    node *n = make_node(p, kind, NULL, NULL);
    node **tail = &n->a;
    for (bool first = true; more_items(p, kind == N_DICT ? "}" : "]", first); first = false, tail = &(*tail)->next) {
        *tail = parse_expression(p);
        if (kind != N_DICT) continue;
        parser_expect(p, ":");
        tail = &(*tail)->next;
        *tail = parse_expression(p);
    }
    return n;
}

static node *parse_primary(parser *p)
{
    if (parser_take(p, "[")) return parse_collection(p, N_LIST);
    if (parser_take(p, "{")) return parse_collection(p, N_DICT);
    if (parser_take(p, "(")) {
        node *inner = parser_sees(p, ")") ? make_node(p, N_TUPLE, NULL, NULL) : parse_tuple(p, true);
        parser_expect(p, ")");
        return inner;
    }
    if (p->at->kind != T_NAME && p->at->kind != T_LITERAL) parser_reject(p, "an expression");
    node *n = make_node(p, N_LITERAL, NULL, NULL);
    if (parser_take(p, "true") || parser_take(p, "True")) {
        n->value = make_bool(true);
    } else if (parser_take(p, "false") || parser_take(p, "False")) {
        n->value = make_bool(false);
    } else if (parser_take(p, "none") || parser_take(p, "None")) {
        n->value = NONE;
    } else if (p->at->kind == T_NAME) {
        n->kind = N_NAME;
        n->value = parse_name(p);
    } else if ((n->value = p->at++->value).kind == V_STRING) {
        while (p->at->kind == T_LITERAL && p->at->value.kind == V_STRING)
            append_string(p->j, &n->value, p->at++->value);
        /* A text that cannot grow, since threads share the tree. */
        n->value = make_string(p->j, bytes_of(n->value), ORIGIN_TEMPLATE);
    }
    return n;
}

/* After the opening parenthesis. */
static node *parse_arguments(parser *p)
{
    node *first = NULL, **tail = &first;
    bool named = false;
    for (int count = 0; more_items(p, ")", count == 0); count++, tail = &(*tail)->next) {
        *tail = make_node(p, N_ARGUMENT, NULL, NULL);
        if (count == JINJA_MAX_ARGUMENTS) jinja_refuse(p->j, "more than %d arguments", JINJA_MAX_ARGUMENTS);
        if (parser_sees(p, "*") || parser_sees(p, "**")) jinja_refuse(p->j, "* and ** arguments are not supported");
        if (p->at->kind == T_NAME && p->at[1].kind == T_SYMBOL && is_word(p->at[1].value, "=")) {
            (*tail)->value = parse_name(p);
            p->at++;
            named = true;
        } else if (named) {
            parser_reject(p, "a named argument");
        }
        (*tail)->a = parse_expression(p);
    }
    return first;
}

static node *parse_bound(parser *p)
{
    return parser_sees(p, ":") || parser_sees(p, "]") ? NULL : parse_expression(p);
}

static node *parse_subscript(parser *p, node *object)
{
    node *n = make_node(p, N_INDEX, object, NULL);
    if (!parser_sees(p, ":")) n->b = parse_expression(p);
    if (parser_take(p, ":")) {
        n->kind = N_SLICE;
        n->c = parse_bound(p);
        if (parser_take(p, ":")) n->d = parse_bound(p);
    }
    parser_expect(p, "]");
    return n;
}

static node *parse_postfix(parser *p, node *n)
{
    for (;;) {
        if (parser_take(p, "[")) {
            n = parse_subscript(p, n);
        } else if (parser_take(p, "(")) {
            n = make_node(p, N_CALL, n, NULL);
            n->b = parse_arguments(p);
        } else if (!parser_take(p, ".")) {
            return n;
        } else if (p->at->kind == T_LITERAL && p->at->value.kind == V_INT) {
            n = make_node(p, N_INDEX, n, parse_primary(p));
        } else {
            n = make_node(p, N_ATTRIBUTE, n, NULL);
            n->value = parse_name(p);
        }
    }
}

static node *parse_builtin(parser *p, node_kind kind, node *input)
{
    node *n = make_node(p, kind, input, NULL);
    n->value = parse_name(p);
    n->function = find_filter_or_test(p->j, kind == N_TEST, n->value, p->conditions == 0);
    return n;
}

node *parse_filter(parser *p, node *input)
{
    node *n = parse_builtin(p, N_FILTER, input);
    if (parser_take(p, "(")) n->b = parse_arguments(p);
    return n;
}

static node *parse_test(parser *p, node *input)
{
    bool negated = parser_take(p, "not");
    node *n = parse_builtin(p, N_TEST, input);
    bool word = p->at->kind == T_NAME && !parser_sees(p, "else") && !parser_sees(p, "or") && !parser_sees(p, "and");
    if (parser_take(p, "("))
        n->b = parse_arguments(p);
    else if (word || p->at->kind == T_LITERAL || parser_sees(p, "[") || parser_sees(p, "{"))
        n->b = make_node(p, N_ARGUMENT, parse_postfix(p, parse_primary(p)), NULL);
    return negated ? make_node(p, N_NOT, n, NULL) : n;
}

static node *parse_signed(parser *p)
{
    jinja_enter(p->j);
    bool minus = parser_take(p, "-");
    node *n;
    if (minus || parser_take(p, "+")) {
        n = make_node(p, N_SIGN, parse_signed(p), NULL);
        n->op = minus ? OP_SUBTRACT : OP_ADD;
    } else {
        n = parse_postfix(p, parse_primary(p));
    }
    jinja_leave(p->j);
    return n;
}

static node *parse_filtered(parser *p)
{
    for (node *n = parse_signed(p);;) {
        if (parser_take(p, "|"))
            n = parse_filter(p, n);
        else if (parser_take(p, "is"))
            n = parse_test(p, n);
        else
            return n;
    }
}

enum { LEVEL_COMPARE, LEVEL_SUM, LEVEL_CONCAT, LEVEL_PRODUCT, LEVEL_POWER, LEVEL_OPERAND };

static bool take_operator(parser *p, int level, operator_kind *op)
{
    static const uint8_t levels[OP_NOT_IN + 1] = {
        [OP_ADD] = LEVEL_SUM,          [OP_SUBTRACT] = LEVEL_SUM,   [OP_CONCAT] = LEVEL_CONCAT,
        [OP_MULTIPLY] = LEVEL_PRODUCT, [OP_DIVIDE] = LEVEL_PRODUCT, [OP_FLOOR_DIVIDE] = LEVEL_PRODUCT,
        [OP_MODULO] = LEVEL_PRODUCT,   [OP_POWER] = LEVEL_POWER};
    for (*op = OP_ADD; *op < OP_NOT_IN; ++*op)
        if (levels[*op] == level && parser_take(p, operator_name(*op))) return true;
    if (level != LEVEL_COMPARE || !parser_take(p, "not")) return false;
    parser_expect(p, "in");
    return true;
}

static node *parse_binary(parser *p, int level)
{
    if (level == LEVEL_OPERAND) return parse_filtered(p);
    node *left = parse_binary(p, level + 1);
    for (operator_kind op; take_operator(p, level, &op);) {
        left = make_node(p, N_BINARY, left, NULL);
        left->op = op;
        left->b = parse_binary(p, level + 1);
    }
    return left;
}

static node *parse_comparison(parser *p)
{
    node *first = parse_binary(p, LEVEL_SUM), *links = NULL, **tail = &links;
    for (operator_kind op; take_operator(p, LEVEL_COMPARE, &op); tail = &(*tail)->next) {
        *tail = make_node(p, N_BINARY, parse_binary(p, LEVEL_SUM), NULL);
        (*tail)->op = op;
    }
    return links ? make_node(p, N_COMPARE, first, links) : first;
}

static node *parse_not(parser *p)
{
    jinja_enter(p->j);
    node *n = parser_take(p, "not") ? make_node(p, N_NOT, parse_not(p), NULL) : parse_comparison(p);
    jinja_leave(p->j);
    return n;
}

static node *parse_and(parser *p)
{
    node *left = parse_not(p);
    while (parser_take(p, "and"))
        left = make_node(p, N_AND, left, parse_not(p));
    return left;
}

static node *parse_or(parser *p)
{
    node *left = parse_and(p);
    while (parser_take(p, "or"))
        left = make_node(p, N_OR, left, parse_and(p));
    return left;
}

node *parse_expression(parser *p)
{
    jinja_enter(p->j);
    node *n = parse_or(p);
    while (parser_take(p, "if")) {
        n = make_node(p, N_CHOICE, n, parse_or(p));
        if (parser_take(p, "else")) n->c = parse_expression(p);
    }
    jinja_leave(p->j);
    return n;
}

node *parse_tuple(parser *p, bool choices)
{
    node *(*parse_item)(parser *) = choices ? parse_expression : parse_or;
    node *first = parse_item(p);
    if (!parser_sees(p, ",")) return first;
    for (node *last = first; parser_take(p, ",") && p->at->kind != T_CLOSE && !parser_sees(p, ")"); last = last->next)
        last->next = parse_item(p);
    return make_node(p, N_TUPLE, first, NULL);
}
