/* One file, brought into the cache. */
#ifndef SPRIG_CLI_DOWNLOAD_H
#define SPRIG_CLI_DOWNLOAD_H

#include <sprig/base.h>

typedef struct hub_file {
    const char *repository, *name, *hash;
    uint64_t bytes;
} hub_file;

/* Makes `path` hold the file: as it is if it matches, from Hugging Face's cache, or from the hub. Nothing appears
 * there until its hash is right. The caller holds the repository's lock. */
sprig_status download_file(const hub_file *file, const char *path, sprig_error *err);

#endif
