/* Opens a plugin's library, and checks its table before anything calls it. */
#include "pipeline/registry.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* Names a call that lies past the table's end or is NULL. */
#define REQUIRE(table, call)                                                                                           \
    if ((table)->size < offsetof(__typeof__(*(table)), call) + sizeof(table)->call || !(table)->call) return #call

static const char *format_lacks(const sprig_format *format)
{
    REQUIRE(format, recognises);
    REQUIRE(format, open);
    REQUIRE(format, close);
    REQUIRE(format, info);
    return NULL;
}

static const char *backend_lacks(const sprig_backend *backend)
{
    REQUIRE(backend, open);
    REQUIRE(backend, close);
    REQUIRE(backend, describe);
    REQUIRE(backend, weight_create);
    REQUIRE(backend, weight_reload);
    REQUIRE(backend, weight_destroy);
    REQUIRE(backend, buffer_create);
    REQUIRE(backend, buffer_destroy);
    REQUIRE(backend, write);
    REQUIRE(backend, read);
    REQUIRE(backend, copy);
    REQUIRE(backend, cache_bytes);
    REQUIRE(backend, cache_create);
    REQUIRE(backend, cache_destroy);
    REQUIRE(backend, copy_page);
    REQUIRE(backend, copy_slot);
    REQUIRE(backend, compile);
    REQUIRE(backend, executable_destroy);
    REQUIRE(backend, run);
    REQUIRE(backend, wait);
    return NULL;
}

static const char *table_lacks(const sprig_plugin *plugin)
{
    if (plugin->kind == SPRIG_FORMAT) return format_lacks(plugin->table);
    return plugin->kind == SPRIG_BACKEND ? backend_lacks(plugin->table) : NULL;
}

static sprig_status check_plugin(const sprig_plugin *plugin, const sprig_plugin_report *report, sprig_error *err)
{
    const char *path = report->library;
    if (!plugin) return sprig_fail(err, SPRIG_BAD_FILE, "%s: sprig_plugin_entry returned NULL", path);
    if (plugin->abi != SPRIG_ABI)
        return sprig_fail(err, SPRIG_UNSUPPORTED, "%s: built for plugin ABI %u, but this Sprig has ABI %d; rebuild it",
                          path, plugin->abi, SPRIG_ABI);
    if (!SPRIG_HAS(plugin, table) || !plugin->name || !plugin->table)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: its sprig_plugin is too short, or has no name or table", path);
    if (plugin->kind != report->kind)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: is not a %s, as %s says", path, plugin_kind_names[report->kind - 1],
                          report->manifest);
    if (!word_equal(plugin->name, report->name))
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: is the plugin \"%.80s\", but %s says \"%s\"", path, plugin->name,
                          report->manifest, report->name);
    const char *call = table_lacks(plugin);
    return call ? sprig_fail(err, SPRIG_BAD_FILE, "%s: its table lacks the call \"%s\"", path, call) : SPRIG_OK;
}

static sprig_status open_library(const sprig_plugin_report *report, const sprig_plugin **out, sprig_error *err)
{
    const char *path = report->library;
    struct stat about;
    if (stat(path, &about))
        return sprig_fail(err, SPRIG_UNAVAILABLE, "%s: %s (named in %s)", path, strerror(errno), report->manifest);
    if (!S_ISREG(about.st_mode)) return sprig_fail(err, SPRIG_BAD_FILE, "%s: is not a library file", path);
    errno = 0;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    /* dlerror leaves this cause out. */
    if (!library && errno == ENOMEM) return sprig_fail(err, SPRIG_UNAVAILABLE, "%s: out of memory", path);
    if (!library) {
        const char *reason = dlerror();
        if (!strncmp(reason, path, strlen(path))) return sprig_fail(err, SPRIG_UNAVAILABLE, "%s", reason);
        return sprig_fail(err, SPRIG_UNAVAILABLE, "%s: %s", path, reason);
    }
    const sprig_plugin *(*entry_point)(void) = (const sprig_plugin *(*)(void))dlsym(library, "sprig_plugin_entry");
    if (!entry_point) return sprig_fail(err, SPRIG_BAD_FILE, "%s: not a plugin: it has no sprig_plugin_entry", path);
    const sprig_plugin *plugin = entry_point();
    sprig_status status = check_plugin(plugin, report, err);
    if (!status) *out = plugin;
    return status;
}

sprig_status plugin_load(installed_plugin *installed, sprig_error *err)
{
    if (!installed->plugin && !installed->status)
        installed->status = open_library(&installed->report, &installed->plugin, &installed->problem);
    if (installed->plugin) return SPRIG_OK;
    if (err) *err = installed->problem;
    return installed->status;
}
