/* The markup of tool calls. Text is held back for as long as it could still turn out to be markup. */
#include "tool_calls_branches.h"
#include "utf8.h"
#include "wide_json.h"

#include <sprig/tool_calls.h>
#include <stdlib.h>

enum { LONGEST_NAME = 256, LONGEST_SPACE = 64 };

typedef enum place { IN_TEXT, IN_FUNCTION, AT_VALUE, IN_VALUE, AFTER_FUNCTION } place;
/* How far the answer looks like JSON, whose strings may quote markup. */
typedef enum quoting { BEFORE_ANSWER, UNQUOTED, QUOTED, ESCAPED, PROSE } quoting;
typedef enum verdict { NO, MAYBE, YES } verdict;

struct sprig_calls {
    json_t *schemas; /* By function name. */
    sprig_piece_fn on_piece;
    void *user;
    char *storage;
    size_t capacity;
    sprig_string held;
    place place;
    quoting quoting;
    bool reasoning, failed, ended, cut_short;
    bool in_json, after_call;
    branch branch;   /* Of the current call's schema. */
    json_t *untyped; /* The values so far, if the branch cannot be known before the call ends. Otherwise NULL. */
    size_t member_count;
    /* The current value. */
    json_t *key;
    bool is_string, on_own_lines;
    size_t start;   /* Where it starts in `held`: 1 while the line feed before it is still there. */
    size_t scanned; /* It does not end before this. */
};

static void emit(sprig_calls *c, sprig_piece_kind kind, sprig_string text)
{
    if (text.length || kind == SPRIG_PIECE_CALL_END) c->on_piece(c->user, kind, text);
}

static void emit_json(sprig_calls *c, const char *json)
{
    emit(c, SPRIG_PIECE_ARGUMENTS, string_of(json));
}

/* Releases `value`, and leaves `margin` bytes off each end of its JSON. */
static void emit_value(sprig_calls *c, json_t *value, size_t margin)
{
    char *json = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    if (json) emit(c, SPRIG_PIECE_ARGUMENTS, string_part(string_of(json), margin, strlen(json) - margin));
    c->failed |= !json;
    free(json);
    json_decref(value);
}

static void consume(sprig_calls *c, size_t count)
{
    c->held = string_part(c->held, count, c->held.length);
}

static void pass_text(sprig_calls *c, size_t count)
{
    emit(c, c->reasoning ? SPRIG_PIECE_REASONING : SPRIG_PIECE_ANSWER, string_part(c->held, 0, count));
    if (count) c->after_call = false;
    consume(c, count);
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

/* Moves *at over what fits. A space in the pattern stands for any white space, or none. */
static verdict match(const sprig_calls *c, size_t *at, const char *pattern)
{
    for (; *pattern; pattern++) {
        for (size_t n = 0; *pattern == ' ' && n < LONGEST_SPACE && *at < c->held.length; n++, ++*at)
            if (!is_space(c->held.data[*at])) break;
        if (*at == c->held.length) return MAYBE;
        if (*pattern != ' ' && c->held.data[(*at)++] != *pattern) return NO;
    }
    return YES;
}

/* `opening`, a name of up to `longest` bytes and '>'. */
static verdict match_tag(const sprig_calls *c, size_t *at, const char *opening, size_t longest, sprig_string *name)
{
    verdict v = match(c, at, opening);
    if (v != YES) return v;
    for (size_t start = *at; *at - start <= longest;) {
        if (*at == c->held.length) return MAYBE;
        char byte = c->held.data[(*at)++];
        if (byte == '\n') return NO;
        if (byte != '>') continue;
        *name = string_part(c->held, start, *at - 1);
        return name->length ? YES : NO;
    }
    return NO;
}

static bool may_call(const sprig_calls *c, sprig_string name)
{
    if (!name.length) return false;
    /* An undeclared name with `<` has more likely run into the next tag. */
    return json_object_getn(c->schemas, name.data, name.length) ||
           (!c->reasoning && !memchr(name.data, '<', name.length));
}

static void begin_function(sprig_calls *c, sprig_string name, size_t end)
{
    if (!find_only_branch(json_object_getn(c->schemas, name.data, name.length), &c->branch)) {
        c->untyped = json_object();
        c->failed |= !c->untyped;
    }
    c->member_count = 0;
    c->place = IN_FUNCTION;
    emit(c, SPRIG_PIECE_CALL, name);
    emit_json(c, "{");
    consume(c, end);
}

static void end_call(sprig_calls *c)
{
    emit(c, SPRIG_PIECE_CALL_END, string_of(""));
    c->after_call = true;
}

/* How much of the held text from `body` on may be parsed yet: up to the last closing tag. Anywhere else, a number or
 * a word could be cut short, and look like a mistake. */
static size_t settled_json(const sprig_calls *c, size_t body)
{
    static const char closer[] = "</tool_call>";
    const char *start = c->held.data + body, *end = c->held.data + c->held.length, *settled = start;
    if (c->ended) return (size_t)(end - start);
    for (const char *found; (found = memmem(settled, (size_t)(end - settled), closer, strlen(closer)));)
        settled = found + strlen(closer);
    return (size_t)(settled - start);
}

/* A call in JSON is passed on whole. Its markup starts at `start`, and its object at `body`. */
static verdict read_json_call(sprig_calls *c, size_t start, size_t body)
{
    size_t length = settled_json(c, body);
    if (!length) return MAYBE;
    json_error_t error;
    json_t *call = json_loadb(c->held.data + body, length, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &error);
    if (!call) return json_error_code(&error) == json_error_premature_end_of_input ? MAYBE : NO;

    size_t end = body + (size_t)error.position;
    json_t *given = json_object_get(call, "arguments");
    if (!given) given = json_object_get(call, "parameters");
    /* Any other key may hold the arguments, and the call must not go out without them. */
    bool understood = given ? json_is_object(given) : json_object_size(call) == 1;
    sprig_string name = text_of(json_object_get(call, "name"));
    verdict v = may_call(c, name) && understood ? match(c, &end, " </tool_call>") : NO;
    if (v == MAYBE && c->ended) v = YES;
    if (v == YES) {
        pass_text(c, start);
        emit(c, SPRIG_PIECE_CALL, name);
        emit_value(c, given ? json_incref(given) : json_object(), 0);
        end_call(c);
        consume(c, end - start);
    }
    json_decref(call);
    return v;
}

static verdict read_call_start(sprig_calls *c, size_t start)
{
    size_t at = start;
    /* No JSON string holds a line feed, and every call that a grammar allows has one here. */
    verdict v = c->quoting == QUOTED ? match(c, &(size_t){start}, " <tool_call>\n") : YES;
    if (v == YES) v = match(c, &at, " <tool_call> ");
    if (v != YES) return v;
    if (c->held.data[at] == '{') {
        v = read_json_call(c, start, at);
        c->in_json = v == MAYBE;
        return v;
    }
    sprig_string name = {0};
    v = match_tag(c, &at, "<function=", LONGEST_NAME, &name);
    if (v != YES) return v;
    if (!may_call(c, name)) return NO;
    pass_text(c, start);
    begin_function(c, name, at - start);
    return YES;
}

static quoting quoting_after(quoting state, char byte)
{
    switch (state) {
    case BEFORE_ANSWER:
        return is_space(byte) ? state : byte == '"' ? QUOTED : byte == '{' || byte == '[' ? UNQUOTED : PROSE;
    case UNQUOTED: return byte == '"' ? QUOTED : state;
    case QUOTED: return byte == '"' ? UNQUOTED : byte == '\\' ? ESCAPED : byte == '\n' ? PROSE : state;
    case ESCAPED: return QUOTED;
    default: return PROSE;
    }
}

/* Each reader returns whether there may be more to do without more text. */
static bool read_text(sprig_calls *c)
{
    size_t at = 0;
    if (c->ended && c->after_call && match(c, &at, " ") == MAYBE) consume(c, at);
    for (at = 0; at < c->held.length; at++) {
        verdict v = read_call_start(c, at);
        if (v == YES) {
            if (!c->reasoning) c->quoting = PROSE;
            return true;
        }
        if (v == MAYBE && !c->ended) break;
        if (!c->reasoning) c->quoting = quoting_after(c->quoting, c->held.data[at]);
    }
    pass_text(c, at);
    return false;
}

static void emit_key(sprig_calls *c, sprig_string key)
{
    if (c->member_count++) emit_json(c, ",");
    emit_value(c, json_stringn(key.data, key.length), 0);
    emit_json(c, ":");
}

static void emit_member(sprig_calls *c, sprig_string key, sprig_string text)
{
    emit_key(c, key);
    sprig_string typed = spell_typed_value(&c->branch, key, text, NULL);
    if (typed.data)
        emit(c, SPRIG_PIECE_ARGUMENTS, typed);
    else
        emit_value(c, json_stringn(text.data, text.length), 0);
}

static void emit_untyped_members(sprig_calls *c)
{
    c->failed |= !choose_branch(&c->branch, c->untyped);
    for (void *at = json_object_iter(c->untyped); at; at = json_object_iter_next(c->untyped, at)) {
        emit_member(c, (sprig_string){json_object_iter_key(at), json_object_iter_key_len(at)},
                    text_of(json_object_iter_value(at)));
    }
    json_decref(c->untyped);
    c->untyped = NULL;
}

static bool read_function(sprig_calls *c)
{
    size_t at = 0, end = 0;
    sprig_string key = {0};
    verdict parameter = match_tag(c, &at, " <parameter=", SIZE_MAX, &key), closer = match(c, &end, " </function>");
    if (parameter == YES) {
        json_decref(c->key);
        c->key = json_stringn(key.data, key.length);
        c->failed |= !c->key;
        c->is_string = !c->untyped && parameter_is_string(&c->branch, key);
        c->place = AT_VALUE;
        consume(c, at);
        return !c->failed;
    }
    bool unfinished = parameter == MAYBE || closer == MAYBE;
    if (unfinished && (!c->ended || c->cut_short)) return false;
    consume(c, unfinished ? c->held.length : closer == YES ? end : 0);
    if (c->untyped) emit_untyped_members(c);
    emit_json(c, "}");
    end_call(c);
    c->place = AFTER_FUNCTION;
    return true;
}

static bool read_after_function(sprig_calls *c)
{
    size_t at = 0, end = 0;
    sprig_string name = {0};
    verdict another = match_tag(c, &at, " <function=", LONGEST_NAME, &name), closer = match(c, &end, " </tool_call>");
    if (another == YES && may_call(c, name)) {
        begin_function(c, name, at);
        return true;
    }
    if (another == MAYBE || closer == MAYBE) return false;
    if (closer == YES) consume(c, end);
    c->place = IN_TEXT;
    return true;
}

static bool begin_value(sprig_calls *c)
{
    if (!c->held.length && !c->ended) return false;
    c->start = c->on_own_lines = c->held.length && c->held.data[0] == '\n';
    c->scanned = 0;
    c->place = IN_VALUE;
    if (!c->is_string) return true;
    emit_key(c, text_of(c->key));
    emit_json(c, "\"");
    return true;
}

static verdict match_any(const sprig_calls *c, size_t at, const char *const *patterns)
{
    verdict best = NO;
    for (; *patterns; patterns++) {
        verdict v = match(c, &(size_t){at}, *patterns);
        if (v > best) best = v;
    }
    return best;
}

/* Whether the text from `at` on is whole closing tags and nothing else, which only the end of the reply can show. */
static verdict match_last_tags(const sprig_calls *c, size_t at)
{
    static const char *const endings[] = {"</function> </tool_call>", "</function>", "</tool_call>"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        size_t end = at;
        verdict v = match(c, &end, endings[i]);
        if (v == YES && match(c, &end, " ") == MAYBE) return c->ended ? YES : MAYBE;
        if (v == MAYBE && !c->ended) return MAYBE;
    }
    return NO;
}

/* What must follow a closing tag that is in the middle of a line, where the value began on a line of its own. Such a
 * tag is more likely quoted, so only the call's end will do, or a declared parameter on the next line. */
static verdict match_after_stray_tag(const sprig_calls *c, size_t at)
{
    /* A string in a JSON value may hold any tag, but no line feed. */
    bool may_be_quoted = !c->is_string && (c->held.data[c->start] == '[' || c->held.data[c->start] == '{');
    bool ends_line = match(c, &(size_t){at}, "\n") == YES;
    verdict v = match(c, &(size_t){at},
                      may_be_quoted && !ends_line ? " </function> </tool_call>\n" : " </function> </tool_call>");
    if (v != NO) return v;
    sprig_string key = {0};
    v = match_tag(c, &at, "\n<parameter=", LONGEST_NAME, &key);
    return v == YES && !parameter_is_named(&c->branch, key) ? NO : v;
}

/* Nothing is escaped in a value, so a closing tag counts only where more markup follows. *end is just past the tag. */
static verdict match_value_end(const sprig_calls *c, size_t at, size_t *end)
{
    static const char *const markup[] = {" <parameter=", " </function>", " </tool_call>", " <tool_call>", NULL};
    bool starts_line = c->held.data[at] == '\n';
    size_t tag = *end = at + starts_line;
    verdict v = match(c, end, "</parameter>");
    if (v == NO) {
        *end = tag;
        return c->cut_short ? NO : match_last_tags(c, tag);
    }
    if (v == MAYBE) return c->ended && !c->cut_short ? NO : MAYBE;
    v = starts_line || !c->on_own_lines ? match_any(c, *end, markup) : match_after_stray_tag(c, *end);
    if (v == NO) v = match_last_tags(c, *end);
    return v == MAYBE && c->ended ? YES : v;
}

static bool read_value(sprig_calls *c)
{
    size_t end = 0;
    verdict v = NO;
    while (c->scanned < c->held.length && (v = match_value_end(c, c->scanned, &end)) == NO)
        c->scanned++;
    bool whole = v == YES || (c->ended && !c->cut_short);
    sprig_string key = text_of(c->key);
    sprig_string text = string_part(c->held, c->start, c->scanned > c->start ? c->scanned : c->start);

    /* A string flows out as it comes; any other value has to be seen whole first. */
    if (c->is_string) {
        emit_value(c, json_stringn(text.data, text.length), 1);
        if (whole) emit_json(c, "\"");
    } else if (whole && c->untyped) {
        c->failed |= json_object_setn_new(c->untyped, key.data, key.length, json_stringn(text.data, text.length)) != 0;
    } else if (whole) {
        emit_member(c, key, text);
    }
    if (whole) {
        consume(c, v == YES ? end : c->held.length);
        c->place = IN_FUNCTION;
    } else if (c->is_string && c->scanned) {
        consume(c, c->scanned);
        c->scanned = c->start = 0;
    }
    return whole;
}

static void read_held(sprig_calls *c)
{
    static bool (*const readers[])(sprig_calls *) = {[IN_TEXT] = read_text,
                                                     [IN_FUNCTION] = read_function,
                                                     [AT_VALUE] = begin_value,
                                                     [IN_VALUE] = read_value,
                                                     [AFTER_FUNCTION] = read_after_function};
    while (readers[c->place](c))
        continue;
}

sprig_status sprig_calls_open(sprig_string tools, sprig_piece_fn on_piece, void *user, sprig_calls **out,
                              sprig_error *err)
{
    *out = NULL;
    json_t *list = wide_json_load(tools, JSON_ALLOW_NUL, NULL), *schemas = json_object();
    sprig_status status = json_is_array(list) ? SPRIG_OK : sprig_fail(err, SPRIG_INVALID, "tools: not a JSON array");
    for (size_t i = 0; status == SPRIG_OK && i < json_array_size(list); i++) {
        const json_t *function = json_object_get(json_array_get(list, i), "function");
        const char *name = json_string_value(json_object_get(function, "name"));
        json_t *parameters = json_object_get(function, "parameters");
        if (!name)
            status = sprig_fail(err, SPRIG_INVALID, "tools: tool %zu has no function name", i + 1);
        else if (json_object_set(schemas, name, parameters ? parameters : json_null()) != 0)
            status = sprig_fail(err, SPRIG_NO_MEMORY, "tools: out of memory");
    }
    json_decref(list);
    if (status == SPRIG_OK && !(*out = malloc(sizeof **out)))
        status = sprig_fail(err, SPRIG_NO_MEMORY, "tools: out of memory");
    if (status == SPRIG_OK)
        **out = (sprig_calls){.schemas = schemas, .on_piece = on_piece, .user = user, .held = string_of("")};
    else
        json_decref(schemas);
    return status;
}

static bool hold(sprig_calls *c, sprig_string text)
{
    size_t length = c->held.length + text.length;
    if (c->held.length) memmove(c->storage, c->held.data, c->held.length);
    if (length >= c->capacity) {
        char *grown = realloc(c->storage, 2 * length + 64);
        if (!grown) return false;
        c->storage = grown;
        c->capacity = 2 * length + 64;
    }
    if (text.length) memcpy(c->storage + c->held.length, text.data, text.length);
    c->held = (sprig_string){c->storage, length};
    return true;
}

bool sprig_calls_push(sprig_calls *c, bool is_reasoning, sprig_string text)
{
    if (is_reasoning != c->reasoning && c->place == IN_TEXT) {
        c->ended = true;
        read_held(c);
        c->ended = c->in_json = false;
    }
    c->reasoning = is_reasoning;
    c->failed = c->failed || !hold(c, text);
    if (!c->failed) read_held(c);
    return !c->failed;
}

bool sprig_calls_inside(const sprig_calls *c)
{
    return c->place != IN_TEXT || c->in_json;
}

bool sprig_calls_finish(sprig_calls *c, bool cut_short)
{
    c->ended = true;
    c->cut_short = cut_short;
    if (!c->failed) read_held(c);
    if (!c->failed && c->untyped) emit_untyped_members(c);
    return !c->failed;
}

void sprig_calls_close(sprig_calls *c)
{
    if (!c) return;
    json_decref(c->schemas);
    json_decref(c->key);
    json_decref(c->untyped);
    free(c->storage);
    free(c);
}
