#include "reference.h"

const sprig_plugin *sprig_plugin_entry(void)
{
    static const sprig_plugin plugin = {.size = sizeof plugin,
                                        .abi = SPRIG_ABI,
                                        .kind = SPRIG_BACKEND,
                                        .name = "reference",
                                        .description = "Slow, plain C: the one that other backends are checked against",
                                        .table = &reference_backend};
    return &plugin;
}
