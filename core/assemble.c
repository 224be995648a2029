/* Where the folders meet: formats ask the host which architectures exist, and only a later folder knows. */
#include "model/architecture.h"
#include "pipeline/runtime.h"

sprig_status sprig_runtime_open(const sprig_config *config, sprig_log_fn log, void *user, sprig_runtime **out,
                                sprig_error *err)
{
    return runtime_open(config, architecture_check, log, user, out, err);
}
