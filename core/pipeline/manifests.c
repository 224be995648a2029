/* Finds and reads the plugins' manifests. */
#include "pipeline/registry.h"
#include "pipeline/settings.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define MANIFESTS "sprig/plugins.d"

const char *const plugin_kind_names[] = {"format", "backend", "drafter", NULL};

enum { NAME, KIND, LIBRARY, PRIORITY, EXPLICIT };
static const char *const manifest_keys[] = {"name", "kind", "library", "priority", "explicit", NULL};

static sprig_status read_key(arena *memory, installed_plugin *installed, const entry *value, sprig_error *err)
{
    sprig_plugin_report *report = &installed->report;
    int key = 0, kind = -1;
    int64_t priority = 0;
    char *text = NULL, resolved[PATH_MAX];
    sprig_status status = entry_key(value, manifest_keys, &key, err);
    if (!status) status = entry_need_text(value, err);
    if (status) return status;
    switch (key) {
    case NAME:
        status = plugin_name(memory, value, &text, err);
        if (!status) report->name = text;
        return status;
    case KIND:
        status = entry_word(value, plugin_kind_names, &kind, err);
        report->kind = (uint32_t)(kind + 1);
        return status;
    case LIBRARY:
        status = entry_path(memory, value, &text, err);
        if (status) return status;
        if (realpath(text, resolved)) text = arena_format(memory, "%s", resolved);
        if (!text) return fail_no_memory(err, value->where);
        report->library = text;
        return SPRIG_OK;
    case PRIORITY:
        status = read_integer(value->text, value->where, value->key, INT32_MIN, INT32_MAX, &priority, err);
        report->priority = (int32_t)priority;
        return status;
    default: return read_flag(value->text, value->where, value->key, &installed->is_explicit, err);
    }
}

static sprig_status read_manifest(arena *memory, installed_plugin *installed, sprig_error *err)
{
    const char *path = installed->report.manifest;
    entry *root = NULL;
    sprig_status status = document_read(memory, path, &root, err);
    if (!status) status = entry_need_map(root, err);
    if (status) return status;
    for (const entry *value = root->first; value && !status; value = value->next)
        status = read_key(memory, installed, value, err);
    for (int key = NAME; key <= LIBRARY && !status; key++)
        if (!entry_find(root, manifest_keys[key]))
            status = sprig_fail(err, SPRIG_BAD_FILE, "%s: the manifest has no \"%s\"", path, manifest_keys[key]);
    return status;
}

static bool is_listed(const sprig_runtime *runtime, const installed_plugin *added)
{
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (!strcmp(runtime->plugins[i]->report.manifest, added->report.manifest)) return true;
    return !added->is_broken && registry_find(runtime, added->report.kind, added->report.name);
}

static bool comes_before(const sprig_plugin_report *a, const sprig_plugin_report *b)
{
    return a->kind != b->kind ? a->kind < b->kind : a->priority > b->priority;
}

static sprig_status add_manifest(sprig_runtime *runtime, const char *folder, const char *file, sprig_error *err)
{
    arena *memory = &runtime->memory, mark = *memory;
    installed_plugin *added = arena_allocate(memory, sizeof *added);
    const char *path = arena_format(memory, "%s/%s", folder, file);
    const char *stem = arena_format(memory, "%.*s", (int)strcspn(file, "."), file);
    if (!added || !path || !stem) return fail_no_memory(err, folder);
    /* A manifest may be linked into a folder, and its library is still beside the original. */
    char resolved[PATH_MAX];
    if (realpath(path, resolved)) path = arena_format(memory, "%s", resolved);
    if (!path) return fail_no_memory(err, folder);

    added->report = (sprig_plugin_report){.size = sizeof added->report, .name = stem, .manifest = path, .library = ""};
    added->is_broken = read_manifest(memory, added, &added->problem) != SPRIG_OK;
    if (added->is_broken) added->status = SPRIG_BAD_FILE;
    if (is_listed(runtime, added)) {
        arena_rewind(memory, mark);
        return SPRIG_OK;
    }
    if (runtime->plugin_count == REGISTRY_MAX_PLUGINS)
        return sprig_fail(err, SPRIG_INVALID, "%s: more than %d plugins are installed", path, REGISTRY_MAX_PLUGINS);
    uint32_t at = runtime->plugin_count++;
    for (; at && comes_before(&added->report, &runtime->plugins[at - 1]->report); at--)
        runtime->plugins[at] = runtime->plugins[at - 1];
    runtime->plugins[at] = added;
    return SPRIG_OK;
}

static int is_manifest(const struct dirent *file)
{
    const char *dot = strrchr(file->d_name, '.');
    return *file->d_name != '.' && dot && (word_equal(dot, ".yaml") || word_equal(dot, ".yml"));
}

/* alphasort would depend on the locale. */
static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* A missing folder is worth a warning only if the user `named` it. */
static sprig_status add_folder(sprig_runtime *runtime, const char *folder, bool named, sprig_error *err)
{
    if (!folder) return fail_no_memory(err, MANIFESTS);
    struct dirent **files = NULL;
    int count = scandir(folder, &files, is_manifest, by_name);
    if (count < 0 && (named || (errno != ENOENT && errno != ENOTDIR)))
        runtime_warn(runtime, "%s: cannot read this folder of plugins: %s", folder, strerror(errno));
    sprig_status status = SPRIG_OK;
    for (int i = 0; i < count; i++) {
        if (!status) status = add_manifest(runtime, folder, files[i]->d_name, err);
        free(files[i]);
    }
    free(files);
    return status;
}

/* Unlike in PATH, an empty entry is not the working directory. */
static sprig_status add_environment_folders(sprig_runtime *runtime, sprig_error *err)
{
    sprig_status status = SPRIG_OK;
    for (const char *rest = secure_getenv("SPRIG_PLUGIN_PATH"); rest && *rest && !status; rest += *rest == ':') {
        int length = (int)strcspn(rest, ":");
        if (length) status = add_folder(runtime, arena_format(&runtime->memory, "%.*s", length, rest), true, err);
        rest += length;
    }
    return status;
}

static sprig_status add_user_folder(sprig_runtime *runtime, sprig_error *err)
{
    const char *base = secure_getenv("XDG_CONFIG_HOME"), *inner = "";
    if (!base || *base != '/') base = secure_getenv("HOME"), inner = "/.config";
    if (!base || *base != '/') return SPRIG_OK;
    return add_folder(runtime, arena_format(&runtime->memory, "%s%s/" MANIFESTS, base, inner), false, err);
}

/* The library or program that holds this code. */
static bool find_own_file(char path[PATH_MAX])
{
    Dl_info own, program;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives this address as a number. */
    const void *in_program = (const void *)getauxval(AT_PHDR);
    bool is_library = dladdr(manifest_keys, &own) && dladdr(in_program, &program) && own.dli_fbase != program.dli_fbase;
    /* For a program, dladdr gives only argv[0]. */
    return realpath(is_library ? own.dli_fname : "/proc/self/exe", path) != NULL;
}

static sprig_status add_own_folders(sprig_runtime *runtime, sprig_error *err)
{
    char path[PATH_MAX];
    runtime->own_folder = "lib/" MANIFESTS;
    if (!find_own_file(path)) return SPRIG_OK;
    char *folder = dirname(path);
    const char *beside = arena_format(&runtime->memory, "%s/" MANIFESTS, folder);
    const char *in_lib = arena_format(&runtime->memory, "%s/lib/" MANIFESTS, dirname(folder));
    sprig_status status = add_folder(runtime, beside, false, err);
    if (!status) status = add_folder(runtime, in_lib, false, err);
    runtime->own_folder = in_lib;
    return status;
}

sprig_status registry_discover(sprig_runtime *runtime, sprig_error *err)
{
    sprig_status status = SPRIG_OK;
    for (uint32_t i = 0; i < runtime->config->plugin_path_count && !status; i++)
        status = add_folder(runtime, runtime->config->plugin_path[i], true, err);
    if (!status) status = add_environment_folders(runtime, err);
    if (!status) status = add_user_folder(runtime, err);
    if (!status) status = add_folder(runtime, "/etc/" MANIFESTS, false, err);
    return status ? status : add_own_folders(runtime, err);
}
