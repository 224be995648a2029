/* Filters on lists and mappings. */
#include "runtime.h"

enum { KEEP = 1, BY_ATTRIBUTE = 2 };

/* Follows a path such as "function.name" or "calls.0". */
static value follow(jinja *j, value item, value path)
{
    if (is_absent(path)) return item;
    if (path.kind != V_STRING) return get_item(j, item, path);
    sprig_string bytes = bytes_of(path);
    for (size_t start = 0, end = 0; start <= bytes.length; start = ++end) {
        while (end < bytes.length && bytes.data[end] != '.')
            end++;
        value index = read_number(j, string_part(bytes, start, end));
        item = get_item(j, item, index.kind == V_INT ? index : substring(path, start, end));
    }
    return item;
}

static value sort_key(jinja *j, value item, value path, value case_sensitive)
{
    value key = follow(j, item, path);
    return key.kind == V_STRING && !is_true(case_sensitive) ? change_case(j, key, CASE_LOWER) : key;
}

static arguments arguments_after(arguments given, uint32_t skipped)
{
    return (arguments){given.at + skipped, given.count - skipped, given.positional - skipped};
}

static const builtin *builtin_argument(const call *c, bool test, uint32_t index)
{
    return find_filter_or_test(c->j, test, need_string(c->j, c->arguments.at[index].item, c->callee->name), true);
}

static value length_filter(const call *c)
{
    return make_int(length_of(c->j, c->self));
}

static value list_filter(const call *c)
{
    return items_of(c->j, c->self);
}

static value end_filter(const call *c)
{
    return get_item(c->j, c->self.kind == V_STRING ? c->self : items_of(c->j, c->self), make_int(c->variant));
}

static value reverse_filter(const call *c)
{
    bool string = c->self.kind == V_STRING;
    value reversed = get_slice(c->j, string ? c->self : items_of(c->j, c->self), NONE, NONE, make_int(-1));
    if (!string && c->self.kind != V_GENERATOR) reversed.kind = V_GENERATOR;
    return reversed;
}

static value items_filter(const call *c)
{
    if (c->self.kind == V_UNDEFINED) return make_list(c->j, V_GENERATOR);
    if (c->self.kind != V_DICT) wrong_kind(c->j, c->self, "items");
    value pairs = dict_view(c->j, c->self.dict, DICT_ITEMS);
    pairs.kind = V_GENERATOR;
    return pairs;
}

static value pluck(jinja *j, value sequence, value path, value fallback)
{
    value items = items_of(j, sequence), out = make_list(j, V_GENERATOR);
    for (size_t i = 0; i < items.length; i++) {
        value found = follow(j, item_at(items, i), path);
        list_add(j, &out, found.kind == V_UNDEFINED && !is_absent(fallback) ? fallback : found);
    }
    return out;
}

static value join_filter(const call *c)
{
    return join(c->j, pluck(c->j, c->self, c->at[1], NONE), to_string(c->j, c->at[0]));
}

static value map_filter(const call *c)
{
    value out = make_list(c->j, V_GENERATOR);
    if (!is_true(c->self)) return out;
    if (c->arguments.positional == 0) {
        const value *path = named_argument(c->arguments, string_of("attribute"));
        const value *fallback = named_argument(c->arguments, string_of("default"));
        if (!path) jinja_fail(c->j, "map needs a filter or an attribute");
        return pluck(c->j, c->self, *path, fallback ? *fallback : NONE);
    }
    const builtin *filter = builtin_argument(c, false, 0);
    value items = items_of(c->j, c->self);
    for (size_t i = 0; i < items.length; i++)
        list_add(c->j, &out, call_builtin(c->j, filter, item_at(items, i), arguments_after(c->arguments, 1)));
    return out;
}

static value select_filter(const call *c)
{
    value out = make_list(c->j, V_GENERATOR);
    if (!is_true(c->self)) return out;
    uint32_t paths = c->variant & BY_ATTRIBUTE ? 1 : 0;
    if (c->arguments.positional < paths) jinja_fail(c->j, "%s needs an attribute", c->callee->name);
    const builtin *test = c->arguments.positional > paths ? builtin_argument(c, true, paths) : NULL;
    value items = items_of(c->j, c->self);
    jinja_spend(c->j, items.length);
    for (size_t i = 0; i < items.length; i++) {
        value verdict = follow(c->j, item_at(items, i), paths ? c->arguments.at[0].item : NONE);
        if (test) verdict = call_builtin(c->j, test, verdict, arguments_after(c->arguments, paths + 1));
        if (is_true(verdict) == (c->variant & KEEP)) list_add(c->j, &out, item_at(items, i));
    }
    return out;
}

static value sorted(jinja *j, value sequence, value path, value case_sensitive, bool reverse)
{
    value items = items_of(j, sequence), keyed = make_list(j, V_LIST);
    for (size_t i = 0; i < items.length; i++)
        list_add(j, &keyed, make_pair(j, sort_key(j, item_at(items, i), path, case_sensitive), item_at(items, i)));
    return sort_by_key(j, keyed, reverse);
}

static value sort_filter(const call *c)
{
    return sorted(c->j, c->self, c->at[2], c->at[1], is_true(c->at[0]));
}

static value dictsort_filter(const call *c)
{
    if (c->self.kind != V_DICT) wrong_kind(c->j, c->self, "dictsort");
    return sorted(c->j, dict_view(c->j, c->self.dict, DICT_ITEMS), make_int(is_word(c->at[1], "value")), c->at[0],
                  is_true(c->at[2]));
}

static value extreme_filter(const call *c)
{
    return get_item(c->j, sorted(c->j, c->self, c->at[1], c->at[0], c->variant), make_int(0));
}

static value unique_filter(const call *c)
{
    value items = items_of(c->j, c->self), out = make_list(c->j, V_GENERATOR), seen = make_dict(c->j, V_DICT);
    for (size_t i = 0; i < items.length; i++) {
        dict_set(c->j, seen.dict, sort_key(c->j, item_at(items, i), c->at[1], c->at[0]), NONE);
        if (seen.dict->count > out.length) list_add(c->j, &out, item_at(items, i));
    }
    return out;
}

static value sum_filter(const call *c)
{
    value items = pluck(c->j, c->self, c->at[0], NONE), total = is_absent(c->at[1]) ? make_int(0) : c->at[1];
    for (size_t i = 0; i < items.length; i++)
        total = apply_operator(c->j, OP_ADD, total, item_at(items, i));
    return total;
}

const builtin sequence_filters[] = {
    {"length", length_filter, "", 0},
    {"count", length_filter, "", 0},
    {"list", list_filter, "", 0},
    {"first", end_filter, "", 0},
    {"last", end_filter, "", -1},
    {"reverse", reverse_filter, "", 0},
    {"items", items_filter, "", 0},
    {"join", join_filter, "d attribute ", 0},
    {"map", map_filter, NULL, 0},
    {"select", select_filter, NULL, KEEP},
    {"reject", select_filter, NULL, 0},
    {"selectattr", select_filter, NULL, KEEP | BY_ATTRIBUTE},
    {"rejectattr", select_filter, NULL, BY_ATTRIBUTE},
    {"sort", sort_filter, "reverse case_sensitive attribute ", 0},
    {"dictsort", dictsort_filter, "case_sensitive by reverse ", 0},
    {"min", extreme_filter, "case_sensitive attribute ", false},
    {"max", extreme_filter, "case_sensitive attribute ", true},
    {"unique", unique_filter, "case_sensitive attribute ", 0},
    {"sum", sum_filter, "attribute start ", 0},
    {0},
};
