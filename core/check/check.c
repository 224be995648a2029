/* Running the suite: all of it when asked, and its quick cases before a backend's first use.
 *
 * A pass of those is remembered as an empty file, named by a hash of everything that could change the verdict. Losing
 * the file, or having nowhere to put it, only means checking again. */
#include "check/check.h"

#include "check/trial.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static sprig_status run_cases(sprig_runtime *runtime, const backend_device *on, bool quick, sprig_check_fn on_case,
                              void *user, sprig_error *err)
{
    const sprig_plugin *plugin = NULL;
    sprig_error why;
    sprig_status status = runtime_load(runtime, SPRIG_BACKEND, "reference", NULL, &plugin, &why);
    backend_device oracle = {"reference", plugin ? plugin->table : NULL, NULL};
    if (oracle.backend) status = oracle.backend->open(runtime_host(runtime), NULL, &oracle.device, &why);
    if (!oracle.backend || status != SPRIG_OK)
        return sprig_fail(err, status, "there is no reference to check %s against: %s", on->name, why.message);
    check_device(on, &oracle, quick, on_case, user);
    oracle.backend->close(oracle.device);
    return SPRIG_OK;
}

sprig_status sprig_check_backend(sprig_runtime *runtime, const char *name, sprig_check_fn on_case, void *user,
                                 sprig_error *err)
{
    backend_device on;
    sprig_status status = runtime_open_device(runtime, name, NULL, &on, err);
    if (status != SPRIG_OK) return status;
    status = run_cases(runtime, &on, false, on_case, user, err);
    on.backend->close(on.device);
    return status;
}

static uint64_t add_bytes(uint64_t hash, const void *data, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = mix64(hash + ((const uint8_t *)data)[i]);
    return mix64(hash + length);
}

static uint64_t add_text(uint64_t hash, const char *text)
{
    return add_bytes(hash, text, text ? strlen(text) : 0);
}

/* The library that holds `address`, by its size and the time that it last changed. */
static uint64_t add_library(uint64_t hash, const void *address)
{
    Dl_info library;
    struct stat file;
    if (!dladdr(address, &library) || stat(library.dli_fname, &file) != 0) return hash;
    hash = mix64(mix64(hash + (uint64_t)file.st_size) + file.st_ino);
    return mix64(mix64(hash + (uint64_t)file.st_ctim.tv_sec) + (uint64_t)file.st_ctim.tv_nsec);
}

static uint64_t fingerprint(const sprig_host *host, const sprig_plugin *plugin, const sprig_options *options,
                            const backend_device *on)
{
    sprig_device_info device = {.size = sizeof device};
    on->backend->describe(on->device, &device);
    uint64_t hash = add_library(add_library(0, check_cases), plugin);
    hash = add_bytes(add_text(add_text(hash, device.name), device.driver), device.uuid, sizeof device.uuid);
    for (const char *const *key = plugin->options; key && *key; key++)
        hash = add_text(hash, host->option(options, *key));
    return hash;
}

static bool stamp_path(char *path, const char *name, uint64_t hash)
{
    char cache[PATH_MAX];
    return sprig_cache_folder(cache, sizeof cache) &&
           snprintf(path, PATH_MAX, "%s/checked/%s-%016llx", cache, name, (unsigned long long)hash) < PATH_MAX;
}

static void write_stamp(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        (void)mkdir(path, 0777);
        *slash = '/';
    }
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file >= 0) close(file);
}

static void keep_first_failure(void *user, const char *name, const char *failure)
{
    sprig_error *first = user;
    if (failure && !first->message[0]) sprig_error_set(first, "\"%s\": %s", name, failure);
}

sprig_status check_on_first_use(sprig_runtime *runtime, const sprig_plugin *plugin, const sprig_options *options,
                                const backend_device *on, sprig_error *err)
{
    const sprig_host *host = runtime_host(runtime);
    char path[PATH_MAX];
    bool has_place = stamp_path(path, plugin->name, fingerprint(host, plugin, options, on));
    if (has_place && access(path, F_OK) == 0) return SPRIG_OK;
    host->log(host, SPRIG_LOG_DEBUG, "checking the %s backend against the reference", plugin->name);
    sprig_error first = {{0}};
    sprig_status status = run_cases(runtime, on, true, keep_first_failure, &first, err);
    if (status != SPRIG_OK) return status;
    if (first.message[0]) return sprig_fail(err, SPRIG_DEVICE, "it failed its self-check at %s", first.message);
    if (has_place) write_stamp(path);
    return SPRIG_OK;
}
