/* Attributes, items and slices. As in Jinja, `a.b` tries an attribute and then an item, and `a['b']` the reverse. */
#include "runtime.h"

static int64_t loop_length(jinja *j, loop *state)
{
    loop_reaches(j, state, UINT32_MAX);
    return state->items.length;
}

static value loop_attribute(jinja *j, loop *state, value name)
{
    int64_t index = state->index;
    if (is_word(name, "index0")) return make_int(index);
    if (is_word(name, "index")) return make_int(index + 1);
    if (is_word(name, "first")) return make_bool(index == 0);
    if (is_word(name, "last")) return make_bool(!loop_reaches(j, state, state->index + 1));
    if (is_word(name, "length")) return make_int(loop_length(j, state));
    if (is_word(name, "revindex")) return make_int(loop_length(j, state) - index);
    if (is_word(name, "revindex0")) return make_int(loop_length(j, state) - index - 1);
    if (is_word(name, "depth")) return make_int(1);
    if (is_word(name, "depth0")) return make_int(0);
    if (is_word(name, "previtem") && index > 0) return item_at(state->items, (size_t)index - 1);
    if (is_word(name, "nextitem") && loop_reaches(j, state, state->index + 1))
        return item_at(state->items, (size_t)index + 1);
    return UNDEFINED;
}

static value find_attribute(jinja *j, value object, value name)
{
    const builtin *table = object.kind == V_STRING ? string_methods
                           : object.kind == V_DICT ? dict_methods
                           : object.kind == V_LOOP ? loop_methods
                                                   : NULL;
    const builtin *method = table ? find_builtin(j, table, name) : NULL;
    if (method) return make_bound(j, method, object);
    if (object.kind == V_LOOP) return loop_attribute(j, object.loop, name);
    const value *found = object.kind == V_DICT || object.kind == V_NAMESPACE ? dict_find(j, object.dict, name) : NULL;
    return found ? *found : UNDEFINED;
}

value get_attribute(jinja *j, value object, const value *name)
{
    if (object.kind == V_UNDEFINED) wrong_kind(j, object, "attribute access");
    value found = find_attribute(j, object, *name);
    if (found.kind == V_UNDEFINED) found.missing = name;
    return found;
}

/* The characters or items from `first` up to `end`, sharing the object's store. */
static value part_of(value object, int64_t first, int64_t end)
{
    size_t from = (size_t)first, to = (size_t)end;
    if (object.kind == V_STRING) {
        from = to = 0;
        for (int64_t i = 0; i < end; i++) {
            utf8_next(bytes_of(object), &to);
            if (i < first) from = to;
        }
    }
    return substring(object, from, to);
}

static bool takes_positions(value v)
{
    return v.kind == V_VIEW ? !v.viewed : v.kind >= V_STRING && v.kind < V_VIEW;
}

value get_item(jinja *j, value object, value key)
{
    if (object.kind == V_UNDEFINED) wrong_kind(j, object, "indexing");
    const value *found = object.kind == V_DICT ? dict_find(j, object.dict, key) : NULL;
    if (found) return *found;
    if (key.kind == V_STRING) {
        value attribute = find_attribute(j, object, key);
        if (attribute.kind == V_UNDEFINED) attribute.missing = jinja_grow(j, &key, sizeof key, sizeof key);
        return attribute;
    }
    if (!is_integer(key) || !takes_positions(object)) return UNDEFINED;
    int64_t count = length_of(j, object), index = key.integer < 0 ? key.integer + count : key.integer;
    if (index < 0 || index >= count) return UNDEFINED;
    return object.kind == V_STRING ? part_of(object, index, index + 1) : item_at(object, (size_t)index);
}

static int64_t slice_bound(jinja *j, value given, int64_t absent, int64_t count, bool backward)
{
    if (given.kind == V_NONE) return absent;
    int64_t at = need_integer(j, given, "a slice");
    if (at < 0) at += count;
    return at < 0 ? -backward : at >= count ? count - backward : at;
}

value get_slice(jinja *j, value object, value start, value stop, value step)
{
    if (!takes_positions(object)) wrong_kind(j, object, "slicing");
    int64_t stride = step.kind == V_NONE ? 1 : need_integer(j, step, "a slice"), count = length_of(j, object);
    if (stride == 0) jinja_fail(j, "a slice's step is zero");
    if (stride > count) stride = count + 1;
    if (stride < -count) stride = -count - 1;
    bool backward = stride < 0;
    int64_t first = slice_bound(j, start, backward ? count - 1 : 0, count, backward);
    int64_t end = slice_bound(j, stop, backward ? -1 : count, count, backward);
    if (stride == 1) return part_of(object, first, end > first ? end : first);

    value items = items_of(j, object), out = make_list(j, object.kind == V_STRING ? V_LIST : object.kind);
    for (int64_t i = first; backward ? i > end : i < end; i += stride)
        list_add(j, &out, item_at(items, (size_t)i));
    return object.kind == V_STRING ? join(j, out, make_builder(j)) : out;
}
