/* The conformance suite and the CPU backend as one program that needs no library, and so can be built for any CPU. */
#include "check/trial.h"
#include "level_host.h"

extern const sprig_backend reference_backend;

static void print_case(void *user, const char *name, const char *failure)
{
    (void)user;
    printf("%s %s %s\n", failure ? "FAILED" : "ok", name, failure ? failure : "");
}

int main(int argc, char **argv)
{
    if (argc != 2) return 2;
    backend_device on = {"cpu", sprig_plugin_entry()->table, NULL};
    sprig_error error;
    if (open_level(on.backend, argv[1], 1, &on.device, &error) != SPRIG_OK) {
        puts(error.message);
        return 1;
    }
    uint32_t failed =
        check_device(&on, &(backend_device){"reference", &reference_backend, NULL}, false, print_case, NULL);
    on.backend->close(on.device);
    return failed != 0;
}
