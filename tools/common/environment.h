/* Environment variables. */
#ifndef SPRIG_CLI_ENVIRONMENT_H
#define SPRIG_CLI_ENVIRONMENT_H

#include <stdlib.h>

/* NULL if the variable is unset or empty. */
static inline const char *environment(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

#endif
