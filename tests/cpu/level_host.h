/* A host that has the CPU backend open one level of kernels, with no core behind it. */
#ifndef SPRIG_TEST_LEVEL_HOST_H
#define SPRIG_TEST_LEVEL_HOST_H

#include <sprig/backend.h>
#include <sprig/plugin.h>
#include <string.h>

struct sprig_options {
    const char *level;
    int64_t threads;
};

static inline const char *level_option(const sprig_options *options, const char *key)
{
    return strcmp(key, "kernels") ? NULL : options->level;
}

static inline sprig_status threads_option(const sprig_options *options, const char *key, int64_t least, int64_t most,
                                          int64_t *value, sprig_error *err)
{
    (void)key, (void)least, (void)most, (void)err;
    *value = options->threads;
    return SPRIG_OK;
}

static inline sprig_status open_level(const sprig_backend *cpu, const char *level, int64_t threads, sprig_device **out,
                                      sprig_error *err)
{
    static const sprig_host host = {.size = sizeof host, .option = level_option, .option_integer = threads_option};
    return cpu->open(&host, &(sprig_options){level, threads}, out, err);
}

#endif
