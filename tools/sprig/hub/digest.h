/* Checking a file against the hash that the hub gives for it. */
#ifndef SPRIG_CLI_DIGEST_H
#define SPRIG_CLI_DIGEST_H

#include <sprig/base.h>

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

/* Whether the file can be read and has this size and hash: a SHA-256, or git's SHA-1 of it as a blob. */
bool file_matches(const char *path, uint64_t bytes, const char *hash);

#endif
