/* Paths of downloads, and Hugging Face's cache. Each `path` has room for PATH_MAX bytes, and a
 * function that returns false has found no path or one that does not fit. */
#ifndef SPRIG_CLI_PATHS_H
#define SPRIG_CLI_PATHS_H

#include <limits.h>
#include <sprig/base.h>

__attribute__((format(printf, 2, 3))) bool path_format(char *path, const char *format, ...);
/* Makes every folder above `path`. */
sprig_status path_make_parents(const char *path, sprig_error *err);
/* The size of a regular file, through links, or -1. */
int64_t path_file_bytes(const char *path);

bool hugging_face_token_path(char *path);
/* The repository's folder in Hugging Face's cache, which need not exist. */
bool hugging_face_folder(char *path, const char *repository);
/* Its copy of the main branch. */
bool hugging_face_snapshot(char *path, const char *repository);

#endif
