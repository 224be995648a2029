/* Kindi's drafting variables, so that its users' scripts keep their meaning. */
#ifndef SPRIG_CLI_KINDI_H
#define SPRIG_CLI_KINDI_H

#include <sprig/sprig.h>

sprig_status kindi_configure(sprig_config *config, sprig_error *err);

#endif
