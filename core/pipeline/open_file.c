/* Chooses the format that reads a file, or works out why none does. */
#include "pipeline/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define START_BYTES 4096

typedef struct file_start {
    bool is_folder;
    size_t length;
    char bytes[START_BYTES + 1]; /* With a NUL after them. */
} file_start;

static sprig_status read_start(const char *path, file_start *start, sprig_error *err)
{
    struct stat about;
    if (stat(path, &about)) {
        int problem = errno;
        if (problem != ENOENT) return sprig_fail(err, SPRIG_IO, "%s: %s", path, strerror(problem));
        return sprig_fail(err, SPRIG_IO, "%s: %s", path,
                          lstat(path, &about) ? "no such file or folder" : "is a link to a file that does not exist");
    }
    start->is_folder = S_ISDIR(about.st_mode);
    if (start->is_folder) return SPRIG_OK;
    if (!S_ISREG(about.st_mode))
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: is a %s, and a model must be a regular file or a folder", path,
                          S_ISFIFO(about.st_mode) ? "pipe" : "device or socket");
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = file < 0 ? -1 : read(file, start->bytes, START_BYTES);
    int problem = errno;
    if (file >= 0) close(file);
    if (got < 0) return sprig_fail(err, SPRIG_IO, "%s: %s", path, strerror(problem));
    if (got == 0) return sprig_fail(err, SPRIG_BAD_FILE, "%s: the file is empty; is the download complete?", path);
    start->length = (size_t)got;
    return SPRIG_OK;
}

/* What a failed download tends to leave under a model's name, or NULL. */
static const char *known_mistake(const file_start *start)
{
    static const char zeros[START_BYTES];
    if (start->is_folder) return NULL;
    const char *text = start->bytes + (strncmp(start->bytes, "\xEF\xBB\xBF", 3) ? 0 : 3);
    text += strspn(text, " \t\r\n");
    if (!strncmp(text, "version ", 8) && strstr(text, "oid sha256:"))
        return "is a Git LFS pointer, not the model itself; run `git lfs pull` or download the file";
    if (*text == '<' && (strcasestr(text, "<html") || strcasestr(text, "<!doctype html")))
        return "is an HTML page, not a model; download the file itself rather than the page about it";
    if (!memcmp(start->bytes, zeros, start->length)) return "starts with nothing but zeros; is the download complete?";
    return NULL;
}

static sprig_status check_configured(sprig_runtime *runtime, sprig_error *err)
{
    const choice_list *list = &runtime->config->format_list;
    sprig_status status = SPRIG_OK;
    for (uint32_t i = 0; i < list->count && !status; i++) {
        const plugin_choice *choice = &list->items[i].plugin;
        const sprig_plugin *plugin = NULL;
        status = runtime_load(runtime, SPRIG_FORMAT, choice->name, choice->options, &plugin, err);
    }
    return status;
}

static sprig_status open_with(sprig_runtime *runtime, const char *name, const char *path, format_file *out,
                              sprig_error *err)
{
    const sprig_options *options = choice_options(&runtime->config->format_list, name);
    const sprig_plugin *plugin = registry_find(runtime, SPRIG_FORMAT, name)->plugin;
    const sprig_format *format = plugin->table;
    sprig_file *file = NULL;
    sprig_status status = format->open(&runtime->host, path, options, &file, err);
    if (!status) *out = (format_file){plugin->name, format, file};
    return status;
}

sprig_status runtime_open_file(sprig_runtime *runtime, const char *path, format_file *out, sprig_error *err)
{
    *out = (format_file){0};
    file_start start = {0};
    sprig_status status = check_configured(runtime, err);
    if (!status) status = read_start(path, &start, err);
    if (status) return status;

    word_guess tried = {.word = ""};
    const installed_plugin *unloadable = NULL;
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        installed_plugin *installed = runtime->plugins[i];
        const char *name = installed->report.name;
        bool named =
            installed == registry_find(runtime, SPRIG_FORMAT, name) && choice_find(&runtime->config->format_list, name);
        if (!named && !registry_is_automatic(installed, SPRIG_FORMAT)) continue;
        if (plugin_load(installed, NULL)) {
            if (!unloadable) unloadable = installed;
            continue;
        }
        const sprig_format *format = installed->plugin->table;
        if (format->recognises(path, start.is_folder ? NULL : (const uint8_t *)start.bytes, start.length))
            return open_with(runtime, name, path, out, err);
        guess_offer(&tried, name);
    }

    const char *mistake = known_mistake(&start);
    if (mistake) return sprig_fail(err, SPRIG_BAD_FILE, "%s: %s", path, mistake);
    registry_warn_broken(runtime, SPRIG_FORMAT);
    if (!tried.nearest && !unloadable)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "%s: no format plugin is installed in %s", path, runtime->own_folder);
    return sprig_fail(err, SPRIG_UNSUPPORTED, "%s: %s in a known format (tried: %s)%s%s", path,
                      start.is_folder ? "this folder holds no model" : "not a model",
                      tried.nearest ? tried.known : "none", unloadable ? "; a format plugin did not load: " : "",
                      unloadable ? unloadable->problem.message : "");
}
