/* From a model's name to its path on this machine. Downloads show their progress on standard error.
 *
 * A failure's message holds "refused" if the hub answered 401, 403 or 404, and "cannot reach" if there is no hub to
 * ask. Scripts rely on both. Each `path` has room for PATH_MAX bytes. */
#ifndef SPRIG_CLI_HUB_H
#define SPRIG_CLI_HUB_H

#include <sprig/base.h>

#define HUB_DEFAULT_MODEL "bonsai2-2b"

/* `name` is hf:OWNER/REPO[/FILE] or in the catalog. Uses the network only for what is not cached. A model's
 * draft head comes with it, and a warning says if it did not. */
sprig_status hub_pull(const char *name, char *path, sprig_error *err);
/* The same, but once the model is cached, a missing head is not asked for again. */
sprig_status hub_fetch(const char *name, char *path, sprig_error *err);
/* The same, but a path that exists is taken as it is. */
sprig_status hub_locate(const char *name, char *path, sprig_error *err);

/* Whether the files last pulled for `name` have been seen to read as language. */
bool hub_was_checked(const char *name);
void hub_mark_checked(const char *name);

#endif
