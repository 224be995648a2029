/* Where the folders meet: the plugin registry is handed what it needs from those that are built on it. */
#include "check/first_use.h"
#include "model/architecture.h"

sprig_status sprig_runtime_open(const sprig_config *config, sprig_log_fn log, void *user, sprig_runtime **out,
                                sprig_error *err)
{
    runtime_checks checks = {.architecture = architecture_check, .first_use = check_on_first_use};
    return runtime_open(config, checks, log, user, out, err);
}
