#include "atomic_file.h"

#include "same_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static sprig_status cannot_write(const atomic_file *file, sprig_error *err)
{
    return sprig_fail(err, SPRIG_IO, "%s: cannot write: %s", file->name, strerror(errno));
}

/* Standard output, standard error or the N of /dev/fd/N, if that has the file open for writing, or else -1. */
static int descriptor_for(const char *path, const struct stat *existing)
{
    const char *numbered = strstr(path, "/fd/");
    int candidates[] = {STDOUT_FILENO, STDERR_FILENO, numbered ? (int)strtol(numbered + 4, NULL, 10) : -1};
    for (size_t i = 0; i < sizeof candidates / sizeof *candidates; i++) {
        struct stat opened;
        if (candidates[i] >= 0 && fstat(candidates[i], &opened) == 0 && same_file(&opened, existing) &&
            (fcntl(candidates[i], F_GETFL) & O_ACCMODE) != O_RDONLY)
            return candidates[i];
    }
    return -1;
}

static FILE *open_duplicate(int descriptor)
{
    int duplicate = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    FILE *stream = duplicate >= 0 ? fdopen(duplicate, "wb") : NULL;
    if (!stream && duplicate >= 0) close(duplicate);
    return stream;
}

sprig_status atomic_file_open(atomic_file *file, const char *path, sprig_error *err)
{
    *file = (atomic_file){.name = path};
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    int descriptor = exists ? descriptor_for(path, &existing) : -1;
    if (descriptor >= 0) {
        /* Opening or replacing it would lose what the shell is appending to. */
        file->stream = open_duplicate(descriptor);
    } else if (exists && !S_ISREG(existing.st_mode)) {
        file->stream = fopen(path, "wbe");
    } else {
        /* A link keeps pointing at its file. */
        if (!realpath(path, file->target)) (void)snprintf(file->target, sizeof file->target, "%s", path);
        (void)snprintf(file->temporary, sizeof file->temporary, "%s.%d.part", file->target, (int)getpid());
        unlink(file->temporary);
        file->stream = fopen(file->temporary, "wbxe");
        /* Some file systems have no modes. */
        if (file->stream && exists) (void)fchmod(fileno(file->stream), existing.st_mode & ACCESSPERMS);
    }
    return file->stream ? SPRIG_OK : cannot_write(file, err);
}

sprig_status atomic_file_write(atomic_file *file, const void *data, size_t length, sprig_error *err)
{
    return !file->stream || fwrite(data, 1, length, file->stream) == length ? SPRIG_OK : cannot_write(file, err);
}

sprig_status atomic_file_commit(atomic_file *file, sprig_error *err)
{
    if (!file->stream) return SPRIG_OK;
    /* Some file systems report a full disk only at fsync. */
    if (file->temporary[0] && (fflush(file->stream) != 0 || fsync(fileno(file->stream)) != 0))
        return cannot_write(file, err);
    int failed = fclose(file->stream);
    file->stream = NULL;
    if (failed || (file->temporary[0] && rename(file->temporary, file->target) != 0)) return cannot_write(file, err);
    file->temporary[0] = '\0';
    return SPRIG_OK;
}

void atomic_file_close(atomic_file *file)
{
    if (file->stream) (void)fclose(file->stream);
    if (file->temporary[0]) unlink(file->temporary);
    *file = (atomic_file){0};
}
