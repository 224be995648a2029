/* Reads a document's values as the types that settings have. */
#include "pipeline/document.h"
#include "pipeline/words.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const entry *entry_find(const entry *map, const char *key)
{
    for (const entry *value = map->first; value; value = value->next)
        if (word_equal(value->key, key)) return value;
    return NULL;
}

sprig_status entry_need_text(const entry *value, sprig_error *err)
{
    if (value->kind == ENTRY_TEXT) return SPRIG_OK;
    if (value->kind == ENTRY_EMPTY)
        return sprig_fail(err, SPRIG_INVALID, "%s: %s needs a value", value->where, value->key);
    return sprig_fail(err, SPRIG_INVALID, "%s: %s takes one value, not a %s", value->where, value->key,
                      value->kind == ENTRY_LIST ? "list" : "mapping");
}

sprig_status entry_need_map(const entry *value, sprig_error *err)
{
    if (value->kind == ENTRY_MAP || value->kind == ENTRY_EMPTY) return SPRIG_OK;
    if (value->kind == ENTRY_LIST)
        return sprig_fail(err, SPRIG_INVALID, "%s: %s takes \"key: value\" pairs, not a list", value->where,
                          value->key);
    return sprig_fail(err, SPRIG_INVALID, "%s: %s takes \"key: value\" pairs, not \"%.80s\"", value->where, value->key,
                      value->text);
}

static sprig_status choose(const char *word, const char *const *words, const char *where, const char *what, int *index,
                           sprig_error *err)
{
    int found = word_index(word, words);
    if (found >= 0) {
        *index = found;
        return SPRIG_OK;
    }
    word_guess guess = {.word = word};
    guess_offer_all(&guess, words);
    guess_explain(&guess, where, what, err);
    return SPRIG_INVALID;
}

sprig_status entry_key(const entry *value, const char *const *keys, int *index, sprig_error *err)
{
    return choose(value->key, keys, value->where, "key", index, err);
}

sprig_status entry_word(const entry *value, const char *const *words, int *index, sprig_error *err)
{
    sprig_status status = entry_need_text(value, err);
    return status ? status : choose(value->text, words, value->where, value->key, index, err);
}

sprig_status entry_count(const entry *value, uint32_t least, uint32_t most, const char *word, uint32_t *count,
                         sprig_error *err)
{
    sprig_status status = entry_need_text(value, err);
    if (status) return status;
    int64_t number = UINT32_MAX;
    if (!word || !word_equal(value->text, word))
        status = read_integer(value->text, value->where, value->key, least, most, &number, err);
    if (!status) *count = (uint32_t)number;
    if (status && word && err) sprig_error_set(err, "%s; it may also be \"%s\"", err->message, word);
    return status;
}

static sprig_status expand_home(arena *memory, const entry *value, char **path, sprig_error *err)
{
    size_t length = strcspn(value->text + 1, "/");
    const char *home = length ? NULL : getenv("HOME");
    char user[256], scratch[4096];
    struct passwd record, *found = NULL;
    (void)snprintf(user, sizeof user, "%.*s", (int)length, value->text + 1);
    if (length)
        (void)getpwnam_r(user, &record, scratch, sizeof scratch, &found);
    else if (!home || !*home)
        (void)getpwuid_r(getuid(), &record, scratch, sizeof scratch, &found);
    if (found) home = found->pw_dir;
    if (!home || !*home)
        return sprig_fail(err, SPRIG_INVALID, "%s: ~%s has no home folder; write ./~%s for a file of that name",
                          value->where, user, user);
    *path = arena_format(memory, "%s%s", home, value->text + 1 + length);
    return *path ? SPRIG_OK : fail_no_memory(err, value->where);
}

sprig_status entry_path(arena *memory, const entry *value, char **path, sprig_error *err)
{
    sprig_status status = entry_need_text(value, err);
    if (status) return status;
    const char *text = value->text;
    if (isalpha((unsigned char)text[0]) && text[1] == ':' && (text[2] == '\\' || text[2] == '/'))
        return sprig_fail(err, SPRIG_INVALID,
                          "%s: %.200s is a Windows path; under WSL2, write /mnt/%c/... with slashes", value->where,
                          text, tolower((unsigned char)text[0]));
    /* On a command line, the shell has had its turn at ~user. */
    if (*value->text == '~' && (value->folder || value->text[1] == '/')) return expand_home(memory, value, path, err);
    bool relative = value->folder && *value->text != '/';
    *path = relative ? arena_format(memory, "%s/%s", value->folder, value->text) : value->text;
    return *path ? SPRIG_OK : fail_no_memory(err, value->where);
}

/* "qwen3.5-2b" has none, and "model.gguf" has one. */
static bool has_extension(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && !strpbrk(dot, "0123456789");
}

sprig_status entry_model(arena *memory, const entry *value, char **path, sprig_error *err)
{
    sprig_status status = entry_path(memory, value, path, err);
    if (status) return status;
    const char *text = value->text;
    bool is_name = !strpbrk(text, "/~") && !has_extension(text) && access(*path, F_OK) != 0;
    if (is_name || !strncmp(text, "hf:", 3) || strstr(text, "://")) *path = value->text;
    return SPRIG_OK;
}
