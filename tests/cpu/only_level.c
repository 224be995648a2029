/* Stands in for levels.c, which would ask the CPU. */
#include "device.h"

extern const cpu_kernels ONLY_KERNELS;

sprig_status choose_kernels(const char *wanted, const cpu_kernels **out, sprig_error *err)
{
    *out = &ONLY_KERNELS;
    return strcmp(wanted, ONLY_KERNELS.level) ? sprig_fail(err, SPRIG_INVALID, "not built: %s", wanted) : SPRIG_OK;
}

bool should_fetch_near(void)
{
    return FETCHES_NEAR;
}
