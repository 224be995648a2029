/* Methods of strings, mappings and loops. Transformers' sandbox forbids those that change an object. */
#include "runtime.h"

static value strip_method(const call *c)
{
    return strip(c->j, c->self, c->at[0], c->variant);
}

static value case_method(const call *c)
{
    return change_case(c->j, c->self, (letter_case)c->variant);
}

static bool has_affix(const call *c, value affix)
{
    size_t length = need_string(c->j, affix, c->callee->name).length;
    jinja_scan(c->j, length);
    if (length > c->self.length) return false;
    size_t start = c->variant == STRIP_LEFT ? 0 : c->self.length - length;
    return strings_equal(bytes_of(substring(c->self, start, start + length)), bytes_of(affix));
}

static value test_affix(const call *c)
{
    if (c->at[0].kind != V_TUPLE) return make_bool(has_affix(c, c->at[0]));
    for (size_t i = 0; i < c->at[0].length; i++)
        if (has_affix(c, item_at(c->at[0], i))) return make_bool(true);
    return make_bool(false);
}

static value remove_affix(const call *c)
{
    size_t cut = has_affix(c, c->at[0]) ? c->at[0].length : 0;
    return c->variant == STRIP_LEFT ? substring(c->self, cut, c->self.length)
                                    : substring(c->self, 0, c->self.length - cut);
}

/* How many times to act: all, when absent or negative. */
static int64_t count_limit(const call *c, value given)
{
    int64_t limit = is_absent(given) ? -1 : need_integer(c->j, given, c->callee->name);
    return limit < 0 ? INT64_MAX : limit;
}

/* The bytes of the first or last separator, which is one space character if `separator` is absent. */
static bool find_separator(jinja *j, value string, value separator, int side, size_t *start, size_t *end)
{
    sprig_string bytes = bytes_of(string);
    if (is_absent(separator)) {
        for (size_t at = side == STRIP_LEFT ? 0 : bytes.length; side == STRIP_LEFT ? at < bytes.length : at > 0;) {
            jinja_spend(j, 1);
            *start = *end = at;
            bool space = is_space(side == STRIP_LEFT ? utf8_next(bytes, end) : utf8_previous(bytes, start));
            if (space) return true;
            at = side == STRIP_LEFT ? *end : *start;
        }
        return false;
    }
    ptrdiff_t at = side == STRIP_LEFT ? find_part(j, string, separator, 0) : (ptrdiff_t)bytes.length - separator.length;
    while (side == STRIP_RIGHT && at >= 0 && !values_equal(j, substring(string, at, at + separator.length), separator))
        at--;
    *start = (size_t)at;
    *end = (size_t)at + separator.length;
    return at >= 0;
}

static value split(jinja *j, value rest, value separator, int64_t limit, int side)
{
    bool spaces = is_absent(separator);
    if (!spaces && need_string(j, separator, "split").length == 0) jinja_fail(j, "the separator is empty");
    value parts = make_list(j, V_LIST);
    for (size_t start = 0, end = 0;; limit--) {
        if (spaces) rest = strip(j, rest, NONE, side);
        if (limit == 0 || !find_separator(j, rest, separator, side, &start, &end)) break;
        value before = substring(rest, 0, start), after = substring(rest, end, rest.length);
        list_add(j, &parts, side == STRIP_LEFT ? before : after);
        rest = side == STRIP_LEFT ? after : before;
    }
    if (!spaces || rest.length > 0) list_add(j, &parts, rest);
    return side == STRIP_LEFT ? parts : get_slice(j, parts, NONE, NONE, make_int(-1));
}

static value split_method(const call *c)
{
    return split(c->j, c->self, c->at[0], count_limit(c, c->at[1]), c->variant);
}

static value lines_method(const call *c)
{
    return split_lines(c->j, c->self, is_true(c->at[0]));
}

value replace_text(const call *c)
{
    jinja *j = c->j;
    value string = to_string(j, c->self), old = to_string(j, c->at[0]), replacement = to_string(j, c->at[1]);
    int64_t limit = count_limit(c, c->at[2]);
    if (old.length > 0) return join(j, split(j, string, old, limit, STRIP_LEFT), replacement);
    value out = make_builder(j), characters = items_of(j, string);
    for (int64_t i = 0; i <= characters.length; i++) {
        if (i < limit) append_string(j, &out, replacement);
        if (i < characters.length) append_string(j, &out, item_at(characters, (size_t)i));
    }
    return out;
}

static value find_method(const call *c)
{
    size_t start = 0, end = 0;
    if (!find_separator(c->j, c->self, need_string(c->j, c->at[0], "find"), c->variant, &start, &end))
        return make_int(-1);
    return make_int(length_of(c->j, substring(c->self, 0, start)));
}

static value count_method(const call *c)
{
    if (need_string(c->j, c->at[0], "count").length == 0) return make_int(length_of(c->j, c->self) + 1);
    return make_int(split(c->j, c->self, c->at[0], INT64_MAX, STRIP_LEFT).length - 1);
}

static value join_method(const call *c)
{
    value items = items_of(c->j, c->at[0]);
    for (size_t i = 0; i < items.length; i++)
        need_string(c->j, item_at(items, i), "join");
    return join(c->j, items, c->self);
}

static value isspace_method(const call *c)
{
    return make_bool(c->self.length > 0 && strip(c->j, c->self, NONE, STRIP_LEFT).length == 0);
}

const builtin string_methods[] = {
    {"startswith", test_affix, "prefix ", STRIP_LEFT},
    {"endswith", test_affix, "suffix ", STRIP_RIGHT},
    {"removeprefix", remove_affix, "prefix ", STRIP_LEFT},
    {"removesuffix", remove_affix, "suffix ", STRIP_RIGHT},
    {"strip", strip_method, "chars ", STRIP_BOTH},
    {"lstrip", strip_method, "chars ", STRIP_LEFT},
    {"rstrip", strip_method, "chars ", STRIP_RIGHT},
    {"split", split_method, "sep maxsplit ", STRIP_LEFT},
    {"rsplit", split_method, "sep maxsplit ", STRIP_RIGHT},
    {"splitlines", lines_method, "keepends ", 0},
    {"find", find_method, "sub ", STRIP_LEFT},
    {"rfind", find_method, "sub ", STRIP_RIGHT},
    {"count", count_method, "sub ", 0},
    {"replace", replace_text, "old new count ", 0},
    {"join", join_method, "iterable ", 0},
    {"format", format_braces, NULL, 0},
    {"isspace", isspace_method, "", 0},
    {"lower", case_method, "", CASE_LOWER},
    {"upper", case_method, "", CASE_UPPER},
    {"capitalize", case_method, "", CASE_CAPITAL},
    {"title", case_method, "", CASE_TITLE},
    {0},
};

static value view_method(const call *c)
{
    return dict_view(c->j, c->self.dict, (dict_part)c->variant);
}

static value get_method(const call *c)
{
    const value *found = dict_find(c->j, c->self.dict, c->at[0]);
    return found ? *found : c->arguments.count > 1 ? c->at[1] : NONE;
}

static value copy_method(const call *c)
{
    return c->self;
}

const builtin dict_methods[] = {
    {"keys", view_method, "", DICT_KEYS},   {"values", view_method, "", DICT_VALUES},
    {"items", view_method, "", DICT_ITEMS}, {"get", get_method, "key default ", 0},
    {"copy", copy_method, "", 0},           {0},
};

static value cycle_method(const call *c)
{
    if (c->arguments.positional == 0) jinja_fail(c->j, "loop.cycle needs an argument");
    return c->arguments.at[c->self.loop->index % c->arguments.positional].item;
}

const builtin loop_methods[] = {{"cycle", cycle_method, NULL, 0}, {0}};
