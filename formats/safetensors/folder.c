/* The small text files of a folder. */
#include "folder.h"

#include <limits.h>
#include <sys/stat.h>

bool folder_has(const char *path, const char *name)
{
    char joined[PATH_MAX];
    struct stat status;
    /* A link to nothing counts, so that a broken download is reported and not passed over. */
    return snprintf(joined, sizeof joined, "%s/%s", path, name) < PATH_MAX && lstat(joined, &status) == 0;
}

document folder_read(const folder *f, const char *name, bool required)
{
    if (!required && !folder_has(f->path, name)) return (document){0};
    const input *in = input_open(f->file, file_print(f->file, "%s/%s", f->path, name));
    return in ? document_load(f->file, in, 0, in->size) : (document){0};
}
