/* Stands in for levels.c, which would ask the CPU, and with the linker's --wrap for a model that outgrows the cache. */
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

/* NOLINTNEXTLINE(*-reserved-identifier, cert-dcl*): the linker chooses the name. */
bool __wrap_should_bypass_cache(const sprig_executable *pass)
{
    (void)pass;
    return true;
}
