/* A backend is checked against the reference before it is trusted with a model. */
#ifndef SPRIG_CORE_FIRST_USE_H
#define SPRIG_CORE_FIRST_USE_H

#include "pipeline/runtime.h"

/* Runs the quick cases, unless this build, device, driver and these options have passed them before. */
sprig_status check_on_first_use(const sprig_host *host, const sprig_plugin *plugin, const sprig_options *options,
                                const backend_device *on, sprig_error *err);

#endif
