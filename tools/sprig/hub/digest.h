#ifndef SPRIG_CLI_DIGEST_H
#define SPRIG_CLI_DIGEST_H

#include <sprig/base.h>

/* Whether the file can be read and has this size and hash: a SHA-256, or git's SHA-1 of it as a blob. */
bool file_matches(const char *path, uint64_t bytes, const char *hash);

#endif
