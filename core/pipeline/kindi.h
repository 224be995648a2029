#ifndef SPRIG_CORE_KINDI_H
#define SPRIG_CORE_KINDI_H

#include <sprig/base.h>

/* What an environment variable does to a key. With no `text`, nothing. */
typedef struct variable_setting {
    const char *variable, *key, *text;
} variable_setting;

enum { KINDI_SETTINGS = 4 };

/* `settings` starts zeroed. */
sprig_status kindi_settings(variable_setting settings[KINDI_SETTINGS], sprig_error *err);

#endif
