/* A file that appears under its name only once all of it is written. */
#ifndef SPRIG_CLI_ATOMIC_FILE_H
#define SPRIG_CLI_ATOMIC_FILE_H

#include <limits.h>
#include <sprig/base.h>

/* Starts zeroed; writing to or committing one that was never opened does nothing. */
typedef struct atomic_file {
    FILE *stream;
    const char *name;
    char target[PATH_MAX], temporary[PATH_MAX + 32];
} atomic_file;

/* Borrows `path`. A device, a pipe or a redirected descriptor is written directly. A replaced file keeps its mode. */
sprig_status atomic_file_open(atomic_file *file, const char *path, sprig_error *err);
sprig_status atomic_file_write(atomic_file *file, const void *data, size_t length, sprig_error *err);
sprig_status atomic_file_commit(atomic_file *file, sprig_error *err);
/* Removes what has not been committed. */
void atomic_file_close(atomic_file *file);

#endif
