/* The small text files of a folder. */
#include "folder.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

bool folder_has(const char *path, const char *name)
{
    char joined[PATH_MAX];
    struct stat status;
    /* A link to nothing counts, so that a broken download is reported and not passed over. */
    return snprintf(joined, sizeof joined, "%s/%s", path, name) < PATH_MAX && lstat(joined, &status) == 0;
}

document document_load(sprig_file *file, const input *in, uint64_t offset, uint64_t length)
{
    if (length > MAX_DOCUMENT_BYTES)
        file_fail(file, SPRIG_UNSUPPORTED, "holds over %d MiB of text", MAX_DOCUMENT_BYTES >> 20);
    char *text = file_ok(file) ? malloc(length + 1) : NULL;
    if (text && input_load(file, in, offset, text, length)) return (document){in->path, {text, length}};
    file_fail(file, SPRIG_NO_MEMORY, "out of memory");
    free(text);
    return (document){0};
}

document folder_read(const folder *f, const char *name, bool required)
{
    if (!required && !folder_has(f->path, name)) return (document){0};
    const input *in = input_open(f->file, file_print(f->file, "%s/%s", f->path, name));
    return in ? document_load(f->file, in, 0, in->size) : (document){0};
}

void document_release(document text)
{
    free((void *)text.text.data);
}
