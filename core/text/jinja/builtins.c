/* Finding and calling built-in functions, and the global ones. */
#include "runtime.h"

#include <time.h>

enum { MAX_RANGE = 100000 }; /* As in Jinja's sandbox. */

const builtin *find_builtin(jinja *j, const builtin *table, value name)
{
    jinja_spend(j, 2);
    sprig_string word = bytes_of(name);
    for (; word.length > 0 && table->name; table++)
        if (table->name[0] == word.data[0] && is_word(name, table->name)) return table;
    return NULL;
}

const builtin *find_filter_or_test(jinja *j, bool test, value name, bool required)
{
    const builtin *found = find_builtin(j, test ? jinja_tests : text_filters, name);
    if (!found && !test) found = find_builtin(j, sequence_filters, name);
    if (!found && required)
        jinja_refuse(j, "the %s '%.*s' is not supported", test ? "test" : "filter", QUOTED(bytes_of(name)));
    return found;
}

value make_bound(jinja *j, const builtin *function, value self)
{
    bound *b = jinja_alloc(j, sizeof *b);
    *b = (bound){function, self};
    return (value){.kind = V_BUILTIN, .bound = b};
}

const value *named_argument(arguments given, sprig_string name)
{
    for (uint32_t i = given.positional; i < given.count; i++)
        if (strings_equal(bytes_of(given.at[i].key), name)) return &given.at[i].item;
    return NULL;
}

value call_builtin(jinja *j, const builtin *function, value self, arguments given)
{
    call c = {.j = j, .callee = function, .variant = function->variant, .self = self, .arguments = given};
    uint32_t used = 0;
    const char *names = function->parameters;
    for (uint32_t i = 0; names && *names && used < given.count; i++) {
        sprig_string name = {names, strcspn(names, " ")};
        names += name.length + 1;
        const value *named = i < given.positional ? NULL : named_argument(given, name);
        if (i >= given.positional && !named) continue;
        c.at[i] = named ? *named : given.at[i].item;
        used++;
    }
    if (names && used < given.count) jinja_refuse(j, "'%s' got an argument that is not supported", function->name);
    jinja_enter(j);
    value result = function->run(&c);
    jinja_leave(j);
    return result;
}

static value raise_exception(const call *c)
{
    sprig_string message = bytes_of(to_string(c->j, c->at[0]));
    c->j->line = 0; /* The message is about the conversation, and is meant for whoever wrote that. */
    jinja_fail(c->j, "%.*s", QUOTED(message));
}

static value make_mapping(const call *c)
{
    value out = make_dict(c->j, (value_kind)c->variant);
    for (uint32_t i = 0; i < c->arguments.count; i++) {
        entry given = c->arguments.at[i];
        if (i >= c->arguments.positional) {
            dict_set(c->j, out.dict, given.key, given.item);
            continue;
        }
        value pairs =
            given.item.kind == V_DICT ? dict_view(c->j, given.item.dict, DICT_ITEMS) : items_of(c->j, given.item);
        for (size_t k = 0; k < pairs.length; k++) {
            value pair = items_of(c->j, item_at(pairs, k));
            if (pair.length != 2) jinja_fail(c->j, "%s needs pairs", c->callee->name);
            dict_set(c->j, out.dict, item_at(pair, 0), item_at(pair, 1));
        }
    }
    return out;
}

static value make_range(const call *c)
{
    bool from_zero = c->arguments.count < 2;
    int64_t at = from_zero ? 0 : need_integer(c->j, c->at[0], "range");
    int64_t stop = need_integer(c->j, c->at[!from_zero], "range");
    int64_t step = c->arguments.count < 3 ? 1 : need_integer(c->j, c->at[2], "range");
    if (step == 0) jinja_fail(c->j, "a range's step is zero");
    value out = make_list(c->j, V_VIEW);
    while (step > 0 ? at < stop : at > stop) {
        if (out.length == MAX_RANGE) jinja_fail(c->j, "a range has more than %d items", MAX_RANGE);
        list_add(c->j, &out, make_int(at));
        if (__builtin_add_overflow(at, step, &at)) break;
    }
    return out;
}

static value strftime_now(const call *c)
{
    enum { ROOM = 1024 };
    value pattern = need_string(c->j, c->at[0], "strftime_now");
    uint8_t origin = ORIGIN_TEMPLATE;
    jinja_spend(c->j, ROOM + pattern.length);
    for (size_t i = 0; i < pattern.length; i++)
        if (origin_at(pattern, i) > origin) origin = origin_at(pattern, i);
    char *format = jinja_grow(c->j, bytes_of(pattern).data, pattern.length, pattern.length + 1);
    format[pattern.length] = '\0';

    time_t now = time(NULL);
    struct tm local;
    char *spelt = jinja_alloc(c->j, ROOM);
    sprig_string result = {spelt, localtime_r(&now, &local) ? strftime(spelt, ROOM, format, &local) : 0};
    if ((result.length == 0 && pattern.length > 0) || utf8_valid_length(result) != result.length)
        jinja_fail(c->j, "strftime_now cannot use this format");
    return make_string(c->j, result, origin);
}

const builtin global_functions[] = {
    {"raise_exception", raise_exception, "message ", 0},
    {"namespace", make_mapping, NULL, V_NAMESPACE},
    {"dict", make_mapping, NULL, V_DICT},
    {"range", make_range, "start stop step ", 0},
    {"strftime_now", strftime_now, "format ", 0},
    {0},
};
