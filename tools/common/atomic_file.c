#include "atomic_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static sprig_status cannot_write(const atomic_file *file, sprig_error *err)
{
    return sprig_fail(err, SPRIG_IO, "%s: cannot write: %s", file->name, strerror(errno));
}

sprig_status atomic_file_open(atomic_file *file, const char *path, sprig_error *err)
{
    *file = (atomic_file){.name = path};
    struct stat existing;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        file->stream = fopen(path, "wbe");
    } else {
        /* A link keeps pointing at its file. */
        if (!realpath(path, file->target)) (void)snprintf(file->target, sizeof file->target, "%s", path);
        (void)snprintf(file->temporary, sizeof file->temporary, "%s.%d.part", file->target, (int)getpid());
        unlink(file->temporary);
        file->stream = fopen(file->temporary, "wbxe");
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
