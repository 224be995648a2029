/* One library that plays many plugins: the name that it has been copied to decides which, and what is wrong with it. */
#include <dlfcn.h>
#include <sprig/backend.h>
#include <sprig/format.h>
#include <stdlib.h>
#include <string.h>

static char name[64];

static bool is(const char *role)
{
    return !strcmp(name, role);
}

static sprig_status open_device(const sprig_host *host, const sprig_options *options, sprig_device **out,
                                sprig_error *err)
{
    int64_t threads = 0;
    *out = NULL;
    sprig_status status = host->option_integer(options, is("absent") ? "device" : "threads", 1, 64, &threads, err);
    if (status) return status;
    if (is("absent")) return sprig_fail(err, SPRIG_UNAVAILABLE, "no card was found");
    host->log(host, SPRIG_LOG_DEBUG, "%s\nhas %d threads", name, (int)threads);
    *out = malloc(1); /* So that the leak checker sees a device that was never closed. */
    return SPRIG_OK;
}

static void close_device(sprig_device *device)
{
    free(device);
}

static void describe(sprig_device *device, sprig_device_info *info)
{
    (void)device;
    (void)snprintf(info->name, sizeof info->name, "Fake");
    info->is_software = is("software");
}

static bool recognises(const char *path, const uint8_t *start, size_t length)
{
    return start ? length >= 4 && !memcmp(start, "FAKE", 4) : strstr(path, "fake-folder") != NULL;
}

static sprig_status open_file(const sprig_host *host, const char *path, const sprig_options *options, sprig_file **out,
                              sprig_error *err)
{
    bool refuse = false;
    *out = NULL;
    sprig_status status = host->option_flag(options, "refuse", &refuse, err);
    if (status) return status;
    if (refuse) return sprig_fail(err, SPRIG_BAD_FILE, "%s: refused as asked", path);
    *out = (sprig_file *)name;
    return SPRIG_OK;
}

/* Fills the calls from `first` up to `end` with one that no test makes. */
static void fill_calls(void *table, size_t first, size_t end)
{
    void (*unused)(void) = abort;
    for (size_t at = first; at < end; at += sizeof unused)
        memcpy((char *)table + at, &unused, sizeof unused);
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const char *const threads[] = {"threads", NULL}, *const device[] = {"device", NULL},
                             *const refuse[] = {"refuse", NULL};
    static sprig_backend backend = {sizeof backend, .open = open_device, .close = close_device, .describe = describe};
    static sprig_format format = {sizeof format, .recognises = recognises, .open = open_file};
    static sprig_plugin plugin = {sizeof plugin, SPRIG_ABI, SPRIG_BACKEND, name, "A fake", threads, &backend};
    Dl_info own;
    if (!dladdr(name, &own)) return NULL;
    const char *file = strrchr(own.dli_fname, '/') + 1;
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(file, "."), file);
    fill_calls(&backend, offsetof(sprig_backend, weight_create), offsetof(sprig_backend, profile));
    fill_calls(&format, offsetof(sprig_format, close), sizeof format);

    if (is("reader")) plugin.kind = SPRIG_FORMAT, plugin.options = refuse, plugin.table = &format;
    if (is("absent")) plugin.options = device;
    if (is("future")) plugin.abi = SPRIG_ABI + 1;
    if (is("older")) backend.size = offsetof(sprig_backend, profile);
    if (is("short")) backend.size = offsetof(sprig_backend, wait);
    if (is("holed")) backend.compile = NULL;
    if (is("renamed")) plugin.name = "other";
    if (is("tableless")) plugin.table = NULL;
    return is("nothing") ? NULL : &plugin;
}
