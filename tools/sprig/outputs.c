#include "outputs.h"

#include "../common/same_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char *const output_flags[] = {"--logits", "--hidden", "--markdown", "--svg", NULL};
static const char *const input_flags[] = {"--prompt-file", "--tokens-file", "--prompts", "--config", "--head", NULL};

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool stat_folder_of(const char *path, struct stat *out)
{
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)(base_name(path) - path), path);
    return stat(folder, out) == 0;
}

/* Whether or not the file is there yet. */
static bool same_place(const char *a, const char *b)
{
    struct stat first, second;
    if (stat(a, &first) == 0 && stat(b, &second) == 0) return same_file(&first, &second);
    return strcmp(base_name(a), base_name(b)) == 0 && stat_folder_of(a, &first) && stat_folder_of(b, &second) &&
           same_file(&first, &second);
}

static sprig_status spare(arguments *args, const char *input, sprig_error *err)
{
    /* A terminal may well be both read and written. */
    struct stat about;
    if (stat(input, &about) != 0 || !S_ISREG(about.st_mode)) return SPRIG_OK;
    for (const char *const *name = output_flags; *name; name++) {
        const char *path = arguments_text(args, *name);
        if (path && same_place(path, input))
            return usage_error(args, err, "%s %s would overwrite an input", *name, path);
    }
    return SPRIG_OK;
}

sprig_status outputs_check(arguments *args, sprig_error *err)
{
    for (const char *const *name = output_flags; *name; name++)
        for (const char *const *other = name + 1; *other; other++) {
            const char *a = arguments_text(args, *name), *b = arguments_text(args, *other);
            if (a && b && same_place(a, b)) return usage_error(args, err, "%s and %s both name %s", *name, *other, a);
        }
    sprig_status status = spare(args, "/dev/stdin", err);
    for (size_t i = 0; status == SPRIG_OK && i < MOST_LEADING && args->leading[i]; i++)
        status = spare(args, args->leading[i], err);
    for (size_t i = 0; i < args->count; i++)
        for (const char *const *name = input_flags; status == SPRIG_OK && *name; name++)
            if (strcmp(args->given[i].flag->name, *name) == 0) status = spare(args, args->given[i].text, err);
    return status;
}

/* Only a format knows the names of a model's other parts, but it keeps them open. */
static sprig_status spare_open_files(arguments *args, sprig_error *err)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors) return SPRIG_OK;
    sprig_status status = SPRIG_OK;
    for (const struct dirent *entry; status == SPRIG_OK && (entry = readdir(descriptors));) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "/proc/self/fd/%s", entry->d_name);
        int file = (int)strtol(entry->d_name, NULL, 10);
        bool inherited = !(fcntl(file, F_GETFD) & FD_CLOEXEC);
        if (!inherited && (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY) status = spare(args, path, err);
    }
    closedir(descriptors);
    return status;
}

sprig_status outputs_spare_model(arguments *args, const char *path, sprig_error *err)
{
    sprig_status status = spare_open_files(args, err);
    if (status != SPRIG_OK) return status;
    DIR *folder = opendir(path);
    if (!folder) return spare(args, path, err);
    for (const struct dirent *entry; status == SPRIG_OK && (entry = readdir(folder));) {
        /* Not every file, since earlier results may be kept there too. */
        const char *type = strrchr(entry->d_name, '.');
        if (!type || (strcmp(type, ".safetensors") != 0 && strcmp(type, ".json") != 0 && strcmp(type, ".jinja") != 0))
            continue;
        char part[PATH_MAX + NAME_MAX + 1];
        (void)snprintf(part, sizeof part, "%s/%s", path, entry->d_name);
        status = spare(args, part, err);
    }
    closedir(folder);
    return status;
}
