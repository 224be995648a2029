/* The models that have short names. */
#ifndef SPRIG_CLI_CATALOG_H
#define SPRIG_CLI_CATALOG_H

#include <stdbool.h>
#include <stdint.h>

typedef struct catalog_entry {
    const char *name;
    const char *alias; /* The model's plain name, on its preferred file; or NULL. */
    const char *repository;
    const char *file; /* NULL for the repository's folder. */
    uint64_t bytes;
    const char *sha256; /* With NULL, the hub's listing gives sizes and hashes. */
} catalog_entry;

/* Ends with a NULL name. */
extern const catalog_entry catalog[];

/* By name or alias, in any case. NULL if there is none. */
const catalog_entry *catalog_find(const char *name);
/* The name of the draft head that goes with a model, which may be NULL; or NULL. */
const char *catalog_head_for(const catalog_entry *model);
bool catalog_is_head(const catalog_entry *entry);

#endif
