/* The lists of plugins: who is in them, and which settings go to whom. */
#include "pipeline/options.h"
#include "pipeline/settings.h"
#include "pipeline/words.h"

#include <sprig/drafter.h>
#include <string.h>

#define MAX_NAME 64

typedef struct editor {
    arena *memory;
    choice_list *list;
    sprig_plugin_kind kind;
    bool shared; /* The settings are for the whole list. */
    sprig_error *err;
} editor;

const drafter_choice *choice_find(const choice_list *list, const char *name)
{
    for (uint32_t i = 0; i < list->known; i++)
        if (word_equal(list->items[i].plugin.name, name)) return &list->items[i];
    return NULL;
}

const sprig_options *choice_options(const choice_list *list, const char *name)
{
    const drafter_choice *known = choice_find(list, name);
    return (known ? known : &list->blank)->plugin.options;
}

sprig_status plugin_name(arena *memory, const entry *value, char **name, sprig_error *err)
{
    sprig_status status = entry_need_text(value, err);
    if (status) return status;
    char *copy = arena_format(memory, "%s", value->text);
    if (!copy) return fail_no_memory(err, value->where);
    word_lower(copy);
    size_t length = strspn(copy, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    if (copy[length] || length > MAX_NAME)
        return sprig_fail(err, SPRIG_INVALID, "%s: \"%.80s\" is not a plugin's name%s", value->where, value->text,
                          strpbrk(copy, ", ") ? "; a list is written [first, second]" : "");
    *name = copy;
    return SPRIG_OK;
}

static sprig_status add_option(const editor *e, plugin_choice *plugin, const entry *value)
{
    bool unset = value->kind == ENTRY_EMPTY;
    sprig_status status = unset ? SPRIG_OK : entry_need_text(value, e->err);
    if (status) return status;
    sprig_options *option = arena_allocate(e->memory, sizeof *option);
    if (!option) return fail_no_memory(e->err, value->where);
    *option = (sprig_options){value->key, unset ? NULL : value->text, value->where, e->shared, plugin->options};
    plugin->options = option;
    return SPRIG_OK;
}

static sprig_status apply_setting(const editor *e, drafter_choice *choice, const entry *value)
{
    if (word_equal(value->key, "options")) {
        sprig_status status = entry_need_map(value, e->err);
        for (const entry *option = value->first; option && !status; option = option->next)
            status = add_option(e, &choice->plugin, option);
        return status;
    }
    if (e->kind != SPRIG_DRAFTER) return add_option(e, &choice->plugin, value);
    if (word_equal(value->key, "draft_tokens"))
        return entry_count(value, 0, SPRIG_MAX_DRAFTS, "auto", &choice->draft_tokens, e->err);
    if (word_equal(value->key, "cutoff")) return entry_count(value, 0, INT32_MAX, "none", &choice->cutoff, e->err);
    if (!word_equal(value->key, "head")) return add_option(e, &choice->plugin, value);
    choice->head = NULL;
    if (value->kind == ENTRY_TEXT && word_equal(value->text, "auto")) return SPRIG_OK;
    return entry_model(e->memory, value, &choice->head, e->err);
}

static sprig_status apply_settings(const editor *e, drafter_choice *choice, const entry *map)
{
    sprig_status status = SPRIG_OK;
    for (const entry *value = map->first; value && !status; value = value->next)
        if (e->kind == SPRIG_FORMAT || !word_equal(value->key, "plugin")) status = apply_setting(e, choice, value);
    return status;
}

/* Starts `choice` from what that plugin was last given. */
static sprig_status recall(const editor *e, const entry *named, drafter_choice *choice)
{
    char *name = NULL;
    sprig_status status = plugin_name(e->memory, named, &name, e->err);
    if (status) return status;
    const drafter_choice *known = choice_find(e->list, name);
    *choice = known ? *known : e->list->blank;
    choice->plugin.name = name;
    choice->plugin.where = named->where;
    return SPRIG_OK;
}

/* A name, or a mapping with `plugin`. */
static sprig_status read_choice(const editor *e, const entry *value, drafter_choice *choice)
{
    const entry *named = value->kind == ENTRY_MAP ? entry_find(value, "plugin") : value;
    if (!named)
        return sprig_fail(e->err, SPRIG_INVALID, "%s: each %s in a list needs the key \"plugin\"", value->where,
                          value->key);
    sprig_status status = recall(e, named, choice);
    return status ? status : apply_settings(e, choice, value);
}

/* Makes the first `count` of `next` the list in use, and keeps the others' settings behind them. */
static void replace_list(choice_list *list, choice_list *next)
{
    next->known = next->count;
    next->blank = list->blank;
    for (uint32_t i = 0; i < list->known && next->known < 2 * CONFIG_MAX_LIST; i++)
        if (!choice_find(next, list->items[i].plugin.name)) next->items[next->known++] = list->items[i];
    *list = *next;
}

static sprig_status too_many(const editor *e, const entry *value)
{
    return sprig_fail(e->err, SPRIG_INVALID, "%s: more than %d plugins in one list", value->where, CONFIG_MAX_LIST);
}

static sprig_status apply_list(const editor *e, const entry *value)
{
    choice_list next = {0};
    bool is_list = value->kind == ENTRY_LIST;
    if (is_list && !value->first)
        return sprig_fail(e->err, SPRIG_INVALID, "%s: the %s list is empty", value->where, value->key);
    bool automatic = e->kind == SPRIG_BACKEND && value->kind == ENTRY_TEXT && word_equal(value->text, "auto");
    const entry *item = is_list ? value->first : value;
    for (; item && !automatic; item = is_list ? item->next : NULL) {
        if (next.count == CONFIG_MAX_LIST) return too_many(e, item);
        sprig_status status = read_choice(e, item, &next.items[next.count++]);
        if (status) return status;
    }
    replace_list(e->list, &next);
    return SPRIG_OK;
}

/* As in `drafter.0.head`. */
static sprig_status apply_indexed(const editor *e, const entry *value)
{
    int64_t index = 0;
    if (read_integer(value->key, value->where, "", 0, (int64_t)e->list->count - 1, &index, NULL))
        return sprig_fail(e->err, SPRIG_INVALID, "%s: there is no item %.80s in a list that names %u; the first is 0",
                          value->where, value->key, e->list->count);
    if (value->kind == ENTRY_MAP && !entry_find(value, "plugin"))
        return apply_settings(e, &e->list->items[index], value);
    choice_list next = *e->list;
    sprig_status status = read_choice(e, value, &next.items[index]);
    if (!status) replace_list(e->list, &next);
    return status;
}

/* Reaches plugins that are named later too, so that the order of flags does not matter. */
static sprig_status apply_shared(editor e, const entry *value)
{
    e.shared = true;
    sprig_status status = apply_setting(&e, &e.list->blank, value);
    for (uint32_t i = 0; i < e.list->known && !status; i++)
        status = apply_setting(&e, &e.list->items[i], value);
    return status;
}

static sprig_status apply_format(const editor *e, const entry *value)
{
    entry named = {.kind = ENTRY_TEXT, .key = value->key, .text = (char *)value->key, .where = value->where};
    choice_list next = {.count = 1};
    sprig_status status = entry_need_map(value, e->err);
    if (!status) status = recall(e, &named, &next.items[0]);
    if (!status) status = apply_settings(e, &next.items[0], value);
    if (status) return status;
    replace_list(e->list, &next);
    e->list->count = e->list->known;
    return e->list->count > CONFIG_MAX_LIST ? too_many(e, value) : SPRIG_OK;
}

sprig_status choices_apply(arena *memory, choice_list *list, sprig_plugin_kind kind, const entry *value,
                           sprig_error *err)
{
    editor e = {memory, list, kind, false, err};
    if (kind != SPRIG_FORMAT && (value->kind != ENTRY_MAP || entry_find(value, "plugin"))) return apply_list(&e, value);
    sprig_status status = entry_need_map(value, err);
    for (const entry *item = value->first; item && !status; item = item->next) {
        if (kind == SPRIG_FORMAT)
            status = apply_format(&e, item);
        else if (*item->key >= '0' && *item->key <= '9')
            status = apply_indexed(&e, item);
        else
            status = apply_shared(e, item);
    }
    return status;
}
