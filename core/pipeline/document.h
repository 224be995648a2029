/* A small YAML document as a tree, for pipeline files, manifests and single settings. */
#ifndef SPRIG_CORE_DOCUMENT_H
#define SPRIG_CORE_DOCUMENT_H

#include "pipeline/arena.h"

#define DOCUMENT_MAX_BYTES (1 << 20)
#define DOCUMENT_MAX_DEPTH 16
#define DOCUMENT_MAX_NODES 4096

typedef enum entry_kind { ENTRY_EMPTY, ENTRY_TEXT, ENTRY_LIST, ENTRY_MAP } entry_kind;

/* A value, with its key if it is in a map. An item of a list has the list's key. */
typedef struct entry {
    entry_kind kind;
    const char *key;
    char *text;
    const char *where;  /* "file:line", or what stands for it. */
    const char *folder; /* What a path in it is relative to, or NULL for the working directory. */
    struct entry *first, *next;
} entry;

/* The tree is allocated in `memory`. An empty document is one ENTRY_EMPTY. */
sprig_status document_read(arena *memory, const char *path, entry **root, sprig_error *err);
sprig_status document_parse(arena *memory, const char *text, const char *where, entry **root, sprig_error *err);

const entry *entry_find(const entry *map, const char *key);
/* Fails unless it is one value, with a message that names its key. */
sprig_status entry_need_text(const entry *value, sprig_error *err);
/* Fails unless it is a map or empty. */
sprig_status entry_need_map(const entry *value, sprig_error *err);
/* Which of `keys` or `words`, which end with NULL, its key or text is. */
sprig_status entry_key(const entry *value, const char *const *keys, int *index, sprig_error *err);
sprig_status entry_word(const entry *value, const char *const *words, int *index, sprig_error *err);
/* `word`, which may be NULL, stands for UINT32_MAX. */
sprig_status entry_count(const entry *value, uint32_t least, uint32_t most, const char *word, uint32_t *count,
                         sprig_error *err);
/* Expands `~`, and joins a relative path to the document's folder. */
sprig_status entry_path(arena *memory, const entry *value, char **path, sprig_error *err);
/* As entry_path, but leaves alone what names a model on a hub. */
sprig_status entry_model(arena *memory, const entry *value, char **path, sprig_error *err);

#endif
