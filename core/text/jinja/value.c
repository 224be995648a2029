/* Truth, comparison, lists and mappings. */
#include "value.h"

enum { LARGEST_UNINDEXED = 16 };

const char *kind_name(value v)
{
    static const char *const names[] = {
        "an undefined value", "none",   "a boolean", "an integer", "a float",     "an integer past 64 bits",
        "a string",           "a list", "a tuple",   "a view",     "a generator", "a mapping",
        "a namespace",        "a loop", "a macro",   "a function"};
    return names[v.kind];
}

void wrong_kind(jinja *j, value v, const char *purpose)
{
    if (v.kind == V_UNDEFINED && v.missing) jinja_fail(j, "'%.*s' is undefined", QUOTED(bytes_of(*v.missing)));
    jinja_fail(j, "%s cannot take %s", purpose, kind_name(v));
}

int64_t need_integer(jinja *j, value v, const char *purpose)
{
    if (!is_integer(v)) wrong_kind(j, v, purpose);
    return v.integer;
}

value need_string(jinja *j, value v, const char *purpose)
{
    if (v.kind != V_STRING) wrong_kind(j, v, purpose);
    return v;
}

bool is_true(value v)
{
    if (is_absent(v)) return false;
    if (is_number(v)) return real_of(v) != 0;
    if (v.kind >= V_STRING && v.kind <= V_VIEW) return v.length > 0;
    return v.kind != V_DICT || v.dict->count > 0;
}

/* Keys and items compare as sets do, and values only by identity. */
static bool views_equal(jinja *j, value a, value b)
{
    if (a.viewed == DICT_VALUES || b.viewed == DICT_VALUES || !a.viewed || !b.viewed) return a.list == b.list;
    for (size_t i = 0; i < a.length; i++) {
        size_t tried = 0; /* From the same place on, as the order is most often the same. */
        while (tried < b.length && !values_equal(j, item_at(a, i), item_at(b, (i + tried) % b.length)))
            tried++;
        if (tried == b.length) return false;
    }
    return true;
}

static bool contents_equal(jinja *j, value a, value b)
{
    if (a.kind == V_GENERATOR) return a.list == b.list;
    if (a.kind == V_VIEW && (a.viewed || b.viewed)) return views_equal(j, a, b);
    if (a.kind != V_DICT) {
        for (size_t i = 0; i < a.length; i++)
            if (!values_equal(j, item_at(a, i), item_at(b, i))) return false;
        return true;
    }
    for (uint32_t i = 0; i < a.dict->count; i++) {
        const value *other = dict_find(j, b.dict, a.dict->entries[i].key);
        if (!other || !values_equal(j, a.dict->entries[i].item, *other)) return false;
    }
    return a.dict->count == b.dict->count;
}

bool values_equal(jinja *j, value a, value b)
{
    jinja_spend(j, 1);
    if (is_integer(a) && is_integer(b)) return a.integer == b.integer;
    if (is_number(a) && is_number(b)) return real_of(a) == real_of(b);
    if (a.kind != b.kind || a.length != b.length) return false;
    if (is_absent(a)) return true;
    if (a.kind == V_STRING || a.kind == V_BIG_INT) {
        jinja_scan(j, a.length);
        return strings_equal(bytes_of(a), bytes_of(b));
    }
    if (!has_items(a) && a.kind != V_DICT) return a.dict == b.dict;
    jinja_enter(j);
    bool equal = contents_equal(j, a, b);
    jinja_leave(j);
    return equal;
}

int values_compare(jinja *j, value a, value b)
{
    if (is_integer(a) && is_integer(b)) return (a.integer > b.integer) - (a.integer < b.integer);
    if (is_number(a) && is_number(b)) return (real_of(a) > real_of(b)) - (real_of(a) < real_of(b));
    if (a.kind == V_STRING && b.kind == V_STRING) {
        jinja_scan(j, a.length < b.length ? a.length : b.length);
        return strings_compare(bytes_of(a), bytes_of(b));
    }
    if (a.kind != b.kind || (a.kind != V_LIST && a.kind != V_TUPLE))
        jinja_fail(j, "cannot order %s and %s", kind_name(a), kind_name(b));
    for (size_t i = 0; i < a.length && i < b.length; i++) {
        if (values_equal(j, item_at(a, i), item_at(b, i))) continue;
        jinja_enter(j);
        int order = values_compare(j, item_at(a, i), item_at(b, i));
        jinja_leave(j);
        return order;
    }
    return (a.length > b.length) - (a.length < b.length);
}

int64_t length_of(jinja *j, value v)
{
    if (v.kind == V_UNDEFINED) return 0;
    if (v.kind == V_DICT) return v.dict->count;
    if (has_items(v) && v.kind != V_GENERATOR) return v.length;
    sprig_string bytes = bytes_of(need_string(j, v, "length"));
    jinja_scan(j, bytes.length);
    int64_t count = 0;
    for (size_t i = 0; i < bytes.length; i++)
        count += !utf8_is_continuation(bytes.data[i]);
    return count;
}

value items_of(jinja *j, value v)
{
    if (v.kind == V_DICT) v = dict_view(j, v.dict, DICT_KEYS);
    if (has_items(v)) {
        v.kind = V_LIST;
        return v;
    }
    value items = make_list(j, V_LIST);
    if (v.kind == V_UNDEFINED) return items;
    sprig_string bytes = bytes_of(need_string(j, v, "iteration"));
    for (size_t at = 0, start = 0; at < bytes.length; start = at) {
        utf8_next(bytes, &at);
        list_add(j, &items, substring(v, start, at));
    }
    return items;
}

value make_list(jinja *j, value_kind kind)
{
    list *store = jinja_alloc(j, sizeof *store);
    *store = (list){0};
    return (value){.kind = kind, .list = store};
}

void list_add(jinja *j, value *sequence, value item)
{
    jinja_spend(j, 1);
    list *store = sequence->list;
    if (sequence->start + sequence->length != store->count || store->count == store->capacity) {
        size_t count = sequence->length, capacity = 2 * count + 2;
        const value *old = count ? store->items + sequence->start : NULL;
        if (store->count > 0) store = jinja_alloc(j, sizeof *store);
        *store = (list){jinja_grow(j, old, count * sizeof item, capacity * sizeof item), count, capacity};
        sequence->list = store;
        sequence->start = 0;
    }
    store->items[store->count++] = item;
    sequence->length++;
}

value make_pair(jinja *j, value first, value second)
{
    value pair = make_list(j, V_TUPLE);
    list_add(j, &pair, first);
    list_add(j, &pair, second);
    return pair;
}

value make_dict(jinja *j, value_kind kind)
{
    dict *d = jinja_alloc(j, sizeof *d);
    *d = (dict){0};
    return (value){.kind = kind, .dict = d};
}

/* Each probe costs a step, so keys chosen to collide only use up the budget. */
static uint32_t *find_slot(jinja *j, const dict *d, value key)
{
    size_t i = is_integer(key) ? (size_t)key.integer : 0;
    if (key.kind == V_STRING) {
        jinja_scan(j, key.length);
        i = string_hash(bytes_of(key), (uintptr_t)d);
    }
    for (;; i++) {
        uint32_t *slot = &d->slots[i & (2 * d->capacity - 1)];
        if (!*slot || values_equal(j, d->entries[*slot - 1].key, key)) return slot;
    }
}

/* The key's index plus one, or 0. */
static uint32_t find_entry(jinja *j, const dict *d, value key)
{
    if (d->slots) return *find_slot(j, d, key);
    for (uint32_t i = 0; i < d->count; i++)
        if (d->entries[i].key.length == key.length && values_equal(j, d->entries[i].key, key)) return i + 1;
    return 0;
}

value *dict_find(jinja *j, const dict *d, value key)
{
    uint32_t found = find_entry(j, d, key);
    return found ? &d->entries[found - 1].item : NULL;
}

value *dict_find_word(jinja *j, const dict *d, const char *word)
{
    text name = {.bytes = (char *)word};
    return dict_find(j, d, (value){.kind = V_STRING, .length = (uint32_t)strlen(word), .text = &name});
}

static void grow_dict(jinja *j, dict *d)
{
    d->capacity = d->capacity ? 2 * d->capacity : 4;
    d->entries = jinja_grow(j, d->entries, d->count * sizeof(entry), d->capacity * sizeof(entry));
    if (d->capacity <= LARGEST_UNINDEXED) return;
    size_t size = sizeof *d->slots * 2 * d->capacity;
    d->slots = memset(jinja_alloc(j, size), 0, size);
    for (uint32_t i = 0; i < d->count; i++)
        *find_slot(j, d, d->entries[i].key) = i + 1;
}

void dict_set(jinja *j, dict *d, value key, value item)
{
    if (key.kind == V_LIST || key.kind == V_DICT) wrong_kind(j, key, "a mapping's key");
    uint32_t found = find_entry(j, d, key);
    if (found) {
        d->entries[found - 1].item = item;
        return;
    }
    if (d->count == d->capacity) grow_dict(j, d);
    if (d->slots) *find_slot(j, d, key) = d->count + 1;
    d->entries[d->count++] = (entry){key, item};
}

value dict_view(jinja *j, const dict *d, dict_part part)
{
    value view = make_list(j, V_VIEW);
    view.viewed = (uint8_t)part;
    for (uint32_t i = 0; i < d->count; i++) {
        entry e = d->entries[i];
        list_add(j, &view, part == DICT_KEYS ? e.key : part == DICT_VALUES ? e.item : make_pair(j, e.key, e.item));
    }
    return view;
}

/* A merge sort of our own, because a comparison may fail and jump out, which qsort does not allow. */
static void merge_sort(jinja *j, value *pairs, value *spare, size_t count, int direction)
{
    if (count < 2) return;
    size_t half = count / 2;
    merge_sort(j, pairs, spare, half, direction);
    merge_sort(j, pairs + half, spare, count - half, direction);
    jinja_spend(j, count);
    memcpy(spare, pairs, half * sizeof *pairs);
    for (size_t left = 0, right = half, out = 0; left < half;) {
        int order = right < count ? values_compare(j, item_at(pairs[right], 0), item_at(spare[left], 0)) : 0;
        pairs[out++] = (direction > 0 ? order < 0 : order > 0) ? pairs[right++] : spare[left++];
    }
}

value sort_by_key(jinja *j, value pairs, bool reverse)
{
    value sorted = make_list(j, V_LIST);
    if (pairs.length == 0) return sorted;
    value *items = pairs.list->items + pairs.start;
    merge_sort(j, items, jinja_alloc(j, pairs.length * sizeof *items), pairs.length, reverse ? -1 : 1);
    for (size_t i = 0; i < pairs.length; i++)
        list_add(j, &sorted, item_at(items[i], 1));
    return sorted;
}
