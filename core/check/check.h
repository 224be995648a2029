/* A backend is checked against the reference before it is trusted with a model. */
#ifndef SPRIG_CORE_CHECK_H
#define SPRIG_CORE_CHECK_H

#include "pipeline/runtime.h"

/* Runs the quick cases, unless this build, device, driver and these options have passed them before. */
sprig_status check_on_first_use(sprig_runtime *runtime, const sprig_plugin *plugin, const sprig_options *options,
                                const backend_device *on, sprig_error *err);

#endif
