/* Source into tokens, with Jinja's white-space rules under trim_blocks and lstrip_blocks. */
#include "syntax.h"

enum { MAX_NAME_BYTES = 256 };

typedef struct lexer {
    jinja *j;
    value whole;
    const char *source; /* Ends in NUL. */
    size_t at, counted; /* j->line is the line of position `counted`. */
    token *tokens;
    size_t count, capacity;
} lexer;

static void count_lines(lexer *l)
{
    for (; l->counted < l->at; l->counted++)
        l->j->line += l->source[l->counted] == '\n';
}

static void emit(lexer *l, token_kind kind, value v)
{
    if (l->count == l->capacity) {
        l->capacity = 2 * l->capacity + 256;
        l->tokens = jinja_grow(l->j, l->tokens, l->count * sizeof(token), l->capacity * sizeof(token));
    }
    l->tokens[l->count++] = (token){kind, l->j->line, v};
}

static bool take(lexer *l, const char *word)
{
    size_t length = strlen(word);
    if (strncmp(l->source + l->at, word, length) != 0) return false;
    l->at += length;
    return true;
}

static void skip_spaces(lexer *l)
{
    l->at = l->whole.length - strip(l->j, substring(l->whole, l->at, l->whole.length), NONE, STRIP_LEFT).length;
}

/* Takes the end of a tag, and the white space that it removes. */
static bool take_closer(lexer *l, const char *closer, bool trims)
{
    size_t start = l->at;
    bool strips = take(l, "-"), keeps = !strips && trims && take(l, "+");
    if (!take(l, closer)) {
        l->at = start;
        return false;
    }
    if (strips) skip_spaces(l);
    if (!strips && !keeps && trims) take(l, "\n");
    return true;
}

/* Emits the text from `start` to the tag at `tag`, less the white space that the tag removes. */
static void emit_text(lexer *l, size_t start, size_t tag)
{
    value run = substring(l->whole, start, tag);
    if (tag < l->whole.length && l->source[tag + 2] == '-') {
        run = strip(l->j, run, NONE, STRIP_RIGHT);
    } else if (tag < l->whole.length && l->source[tag + 1] != '{' && l->source[tag + 2] != '+') {
        size_t line = tag;
        while (line > start && l->source[line - 1] != '\n')
            line--;
        bool starts_line = line == 0 || l->source[line - 1] == '\n';
        if (starts_line && strip(l->j, substring(l->whole, line, tag), NONE, STRIP_LEFT).length == 0)
            run = substring(l->whole, start, line);
    }
    if (run.length > 0) emit(l, T_TEXT, run);
}

static int digit_value(char c)
{
    if (c >= '0' && c <= '9') return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : 99;
}

static int32_t read_code(lexer *l, int base, int least, int most)
{
    int64_t code = 0;
    int count = 0;
    for (; count < most && digit_value(l->source[l->at]) < base; count++)
        code = code * base + digit_value(l->source[l->at++]);
    if (count < least || code > 0x10ffff || !utf8proc_codepoint_valid((int32_t)code))
        jinja_fail(l->j, "a string has a bad escape");
    return (int32_t)code;
}

static int32_t read_escape(lexer *l)
{
    static const char names[] = "ntrabfv\\'\"";
    const char *named = memchr(names, l->source[l->at], sizeof names - 1);
    if (named) {
        l->at++;
        return "\n\t\r\a\b\f\v\\'\""[named - names];
    }
    if (take(l, "x")) return read_code(l, 16, 2, 2);
    if (take(l, "u")) return read_code(l, 16, 4, 4);
    if (take(l, "U")) return read_code(l, 16, 8, 8);
    if (take(l, "N")) jinja_refuse(l->j, "the escape \\N is not supported");
    return digit_value(l->source[l->at]) < 8 ? read_code(l, 8, 1, 3) : '\\';
}

static void lex_string(lexer *l)
{
    char quote = l->source[l->at++];
    value out = make_builder(l->j);
    while (l->source[l->at] != quote) {
        if (l->at == l->whole.length) jinja_fail(l->j, "a string is never closed");
        if (take(l, "\\\n")) continue;
        append_code(l->j, &out, take(l, "\\") ? read_escape(l) : utf8_next(bytes_of(l->whole), &l->at),
                    ORIGIN_TEMPLATE);
    }
    l->at++;
    emit(l, T_LITERAL, make_string(l->j, bytes_of(out), ORIGIN_TEMPLATE));
}

/* Takes `lead` and digits, or nothing if no digit follows it. */
static bool take_digits(lexer *l, const char *lead, value *out)
{
    size_t start = l->at;
    if (!take(l, lead) || digit_value(l->source[l->at]) >= 10) {
        l->at = start;
        return false;
    }
    append_word(l->j, out, lead, ORIGIN_TEMPLATE);
    while (digit_value(l->source[l->at]) < 10)
        append_code(l->j, out, l->source[l->at++], ORIGIN_TEMPLATE);
    return true;
}

static void lex_number(lexer *l)
{
    static const char *const exponents[] = {"e", "e-", "e+", "E", "E-", "E+"};
    bool is_index = l->source[l->at - 1] == '.'; /* As in pairs.0.1 */
    value digits = make_builder(l->j);
    for (take_digits(l, "", &digits); l->source[l->at] == '_' && digit_value(l->source[l->at + 1]) < 10;) {
        l->at++;
        take_digits(l, "", &digits);
    }
    if (!is_index) take_digits(l, ".", &digits);
    for (size_t i = 0; !is_index && i < sizeof exponents / sizeof *exponents; i++)
        if (take_digits(l, exponents[i], &digits)) break;
    value number = read_number(l->j, bytes_of(digits));
    if (number.kind == V_UNDEFINED) jinja_fail(l->j, "bad number %.*s", QUOTED(bytes_of(digits)));
    emit(l, T_LITERAL, number);
}

static bool is_name_byte(char c)
{
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || digit_value(c) < 10;
}

static void lex_word(lexer *l, int *brackets)
{
    size_t start = l->at;
    char first = l->source[start];
    if (is_name_byte(first)) {
        while (is_name_byte(l->source[l->at]))
            l->at++;
        if (l->at - start > MAX_NAME_BYTES) jinja_fail(l->j, "a name is longer than %d bytes", MAX_NAME_BYTES);
    } else if (!(take(l, "//") || take(l, "**") || take(l, "==") || take(l, "!=") || take(l, "<=") || take(l, ">="))) {
        int32_t code = utf8_next(bytes_of(l->whole), &l->at);
        if (!first || !strchr("+-*/%~<>=.,:|()[]{}", first)) jinja_fail(l->j, "unexpected character U+%04X", code);
        *brackets += (strchr("([{", first) != NULL) - (strchr(")]}", first) != NULL);
    }
    emit(l, is_name_byte(first) ? T_NAME : T_SYMBOL, substring(l->whole, start, l->at));
}

static void lex_tag(lexer *l, bool statement)
{
    emit(l, statement ? T_STATEMENT : T_PRINT, make_word(l->j, statement ? "{%" : "{{"));
    const char *closer = statement ? "%}" : "}}";
    for (int brackets = 0;;) {
        skip_spaces(l);
        if (l->at == l->whole.length) jinja_fail(l->j, "a tag is never closed with %s", closer);
        count_lines(l);
        if (brackets <= 0 && take_closer(l, closer, statement)) break;
        char first = l->source[l->at];
        if (first == '"' || first == '\'')
            lex_string(l);
        else if (digit_value(first) < 10)
            lex_number(l);
        else
            lex_word(l, &brackets);
    }
    emit(l, T_CLOSE, make_word(l->j, closer));
}

static void take_opener(lexer *l, size_t tag)
{
    l->at = tag + 2;
    if (!take(l, "-")) take(l, "+");
}

/* Takes the rest of a statement that is just `word`. */
static bool take_bare_tag(lexer *l, const char *word, bool trims)
{
    size_t start = l->at;
    skip_spaces(l);
    if (take(l, word)) {
        skip_spaces(l);
        if (take_closer(l, "%}", trims)) return true;
    }
    l->at = start;
    return false;
}

static size_t find_tag(const lexer *l, const char *kinds)
{
    size_t at = l->at;
    while (at < l->whole.length && !(l->source[at] == '{' && l->source[at + 1] && strchr(kinds, l->source[at + 1])))
        at++;
    return at;
}

static void lex_raw(lexer *l)
{
    size_t start = l->at, tag;
    do {
        tag = find_tag(l, "%");
        if (tag == l->whole.length) jinja_fail(l->j, "'raw' is never closed");
        take_opener(l, tag);
    } while (!take_bare_tag(l, "endraw", true));
    emit_text(l, start, tag);
}

static void skip_comment(lexer *l)
{
    for (; !take_closer(l, "#}", true); l->at++)
        if (l->at == l->whole.length) jinja_fail(l->j, "a comment is never closed");
}

/* Jinja reads every kind of line ending as a line feed, and drops one at the very end. */
static sprig_string normalise_lines(jinja *j, sprig_string source)
{
    char *out = jinja_alloc(j, source.length + 1);
    size_t length = 0;
    for (size_t i = 0; i < source.length; i++) {
        if (source.data[i] == '\n' && i > 0 && source.data[i - 1] == '\r') continue;
        out[length++] = (char)(source.data[i] == '\r' ? '\n' : source.data[i]);
    }
    if (length > 0 && out[length - 1] == '\n') length--;
    out[length] = '\0';
    return (sprig_string){out, length};
}

const token *jinja_lex(jinja *j, sprig_string source)
{
    source = normalise_lines(j, source);
    lexer l = {.j = j, .whole = make_string(j, source, ORIGIN_TEMPLATE), .source = source.data};
    j->line = 1;
    for (;;) {
        size_t tag = find_tag(&l, "{%#");
        emit_text(&l, l.at, tag);
        if (tag == source.length) break;
        take_opener(&l, tag);
        count_lines(&l);
        char kind = source.data[tag + 1];
        if (kind == '#')
            skip_comment(&l);
        else if (kind == '%' && take_bare_tag(&l, "raw", false))
            lex_raw(&l);
        else
            lex_tag(&l, kind == '%');
    }
    emit(&l, T_END, make_word(j, "the end of the template"));
    return l.tokens;
}
