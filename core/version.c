#include <sprig/sprig.h>

const char *sprig_version(void)
{
    return SPRIG_VERSION;
}
