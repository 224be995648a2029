#include "paths.h"

#include "../../common/environment.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_format(char *path, const char *format, ...)
{
    va_list pieces;
    va_start(pieces, format);
    int length = vsnprintf(path, PATH_MAX, format, pieces); // NOLINT(clang-analyzer-valist.Uninitialized)
    va_end(pieces);
    return length >= 0 && length < PATH_MAX;
}

sprig_status path_make_parents(const char *path, sprig_error *err)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        char folder[PATH_MAX];
        path_format(folder, "%.*s", (int)(slash - path), path);
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            return sprig_fail(err, SPRIG_IO, "cannot make the folder %s: %s", folder, strerror(errno));
    }
    return SPRIG_OK;
}

int64_t path_file_bytes(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) ? file.st_size : -1;
}

static bool under_home(char *path, const char *rest, const char *name)
{
    const char *home = environment("HOME");
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    if (user) home = user->pw_dir;
    return home && path_format(path, "%s%s%s", home, rest, name);
}

static bool under_variable(char *path, const char *variable, const char *name)
{
    const char *value = environment(variable);
    if (value && strncmp(value, "~/", 2) == 0) return under_home(path, value + 1, name);
    return value && path_format(path, "%s%s", value, name);
}

static bool under_user_cache(char *path, const char *name)
{
    return under_variable(path, "XDG_CACHE_HOME", name) || under_home(path, "/.cache", name);
}

bool hugging_face_token_path(char *path)
{
    return under_variable(path, "HF_TOKEN_PATH", "") || under_variable(path, "HF_HOME", "/token") ||
           under_user_cache(path, "/huggingface/token");
}

bool hugging_face_folder(char *path, const char *repository)
{
    char root[PATH_MAX];
    if (!under_variable(root, "HF_HUB_CACHE", "") && !under_variable(root, "HF_HOME", "/hub") &&
        !under_user_cache(root, "/huggingface/hub"))
        return false;
    size_t owner = strcspn(repository, "/");
    return path_format(path, "%s/models--%.*s--%s", root, (int)owner, repository, repository + owner + 1);
}

bool hugging_face_snapshot(char *path, const char *repository)
{
    char folder[PATH_MAX], revision[65] = "";
    if (!hugging_face_folder(folder, repository) || !path_format(path, "%s/refs/main", folder)) return false;
    FILE *file = fopen(path, "re");
    if (!file) return false;
    bool found = fscanf(file, "%64[0-9a-f]", revision) == 1;
    (void)fclose(file);
    return found && path_format(path, "%s/snapshots/%s", folder, revision);
}
