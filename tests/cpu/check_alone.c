/* The conformance suite and the CPU backend as one program that needs no library, and so can be built for any CPU. */
#include "check/trial.h"

extern const sprig_backend reference_backend;

static const char *level;

static const char *option(const sprig_options *options, const char *key)
{
    (void)options;
    return strcmp(key, "kernels") ? NULL : level;
}

static sprig_status threads(const sprig_options *options, const char *key, int64_t least, int64_t most, int64_t *value,
                            sprig_error *err)
{
    (void)options, (void)key, (void)least, (void)most, (void)err;
    *value = 1;
    return SPRIG_OK;
}

static void print_case(void *user, const char *name, const char *failure)
{
    (void)user;
    printf("%s %s %s\n", failure ? "FAILED" : "ok", name, failure ? failure : "");
}

int main(int argc, char **argv)
{
    if (argc != 2) return 2;
    level = argv[1];
    const sprig_host host = {.size = sizeof host, .option = option, .option_integer = threads};
    backend_device on = {"cpu", sprig_plugin_entry()->table, NULL};
    sprig_error error;
    if (on.backend->open(&host, NULL, &on.device, &error) != SPRIG_OK) {
        puts(error.message);
        return 1;
    }
    uint32_t failed =
        check_device(&on, &(backend_device){"reference", &reference_backend, NULL}, false, print_case, NULL);
    on.backend->close(on.device);
    return failed != 0;
}
