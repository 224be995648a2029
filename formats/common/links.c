#include "links.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool is_below(const char *path, const char *folder, size_t length)
{
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

/* Hugging Face's repositories share large files as blobs/XX/HASH. Only who knows a file's content can name one. */
static bool is_shared_blob(const char *target)
{
    const char *name = base_name(target);
    return strlen(name) == 64 && strspn(name, "0123456789abcdef") == 64 &&
           fnmatch("*/blobs/[0-9a-f][0-9a-f]/*", target, 0) == 0;
}

/* Hugging Face's cache keeps a repository in models--OWNER--NAME, and links its snapshots to blobs there. Sprig's cache
 * may link to the same files from OWNER/NAME. */
static bool is_cached_for(const char *target, const char *folder)
{
    static const char prefix[] = "/models--";
    const char *start = strstr(target, prefix), *end = start ? strchr(start + 1, '/') : NULL;
    const char *owner = start ? start + strlen(prefix) : NULL, *dashes = start ? strstr(owner, "--") : NULL;
    if (!end || !dashes || dashes > end) return false;
    char own[PATH_MAX], inside[PATH_MAX + 1];
    (void)snprintf(own, sizeof own, "/%.*s/%.*s/", (int)(dashes - owner), owner, (int)(end - dashes - 2), dashes + 2);
    (void)snprintf(inside, sizeof inside, "%s/", folder);
    return is_below(folder, target, (size_t)(end - target)) || strstr(inside, own);
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* The folder of `path`, or `path` if it is one, with no links in it and no slash at its end. */
static bool find_real_folder(const char *path, char real[PATH_MAX])
{
    char folder[PATH_MAX];
    int length = (int)(is_folder(path) ? strlen(path) : (size_t)(base_name(path) - path));
    (void)snprintf(folder, sizeof folder, "%.*s", length ? length : 1, length ? path : ".");
    if (!realpath(folder, real)) return false;
    if (!real[1]) real[0] = '\0';
    return true;
}

bool check_links(sprig_file *file, const char *path)
{
    char target[PATH_MAX], folder[PATH_MAX], named[PATH_MAX];
    if (!realpath(path, target) || !realpath(file->path, named) || !find_real_folder(file->path, folder)) {
        file_fail(file, SPRIG_IO, "cannot open: %s", strerror(errno));
        return false;
    }
    size_t stem = (size_t)(base_name(named) - named);
    bool is_namesake =
        !is_folder(named) && strncmp(target, named, stem) == 0 && strcmp(target + stem, base_name(path)) == 0;
    if (is_below(target, folder, strlen(folder)) || is_cached_for(target, folder) || is_shared_blob(target) ||
        strcmp(target, named) == 0 || is_namesake)
        return true;
    return damaged(file, "is a link to %s, outside the model's folder; put the file itself there", target);
}
