/* A repository's files, and which of them make up a model. */
#ifndef SPRIG_CLI_LISTING_H
#define SPRIG_CLI_LISTING_H

#include "catalog.h"

#include <jansson.h>
#include <sprig/base.h>

enum { HUB_NAME_MAX = 512 };

/* What the user asked for. */
typedef struct hub_request {
    char repository[HUB_NAME_MAX]; /* OWNER/REPO */
    char file[HUB_NAME_MAX];       /* A file or a folder in it; empty for the repository's one model. */
    const catalog_entry *known;    /* Or NULL. */
} hub_request;

/* Whether a name from the hub or the user stays inside the folder that it is joined to. */
bool name_is_safe(const char *name);

/* How many parts a split GGUF's name says that it has; 0 for any other name. Such a name can be made another part's. */
unsigned part_count(const char *name);
void rename_part(char *name, unsigned part);

/* A listing is a JSON object that maps each path to {"bytes": size, "hash": hex}, so that it can be saved as it is.
 * The hash is the file's SHA-256, or else git's SHA-1 of it as a blob. */
bool listing_add(json_t *listing, const char *name, uint64_t bytes, const char *hash);
uint64_t listed_bytes(const json_t *entry);
const char *listed_hash(const json_t *entry);

/* Adds every file on the hub's main branch. */
sprig_status listing_fetch(json_t *listing, const char *repository, sprig_error *err);
/* Copies the entries that the request needs to `chosen`, in the order to fetch them. `entry`, of HUB_NAME_MAX bytes,
 * gets the file or folder to open: empty for the repository's top. */
sprig_status listing_choose(json_t *listing, const hub_request *request, json_t *chosen, char *entry, sprig_error *err);

#endif
