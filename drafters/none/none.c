/* Plain decoding: a drafter with no `propose` never drafts. */
#include <sprig/drafter.h>

const sprig_plugin *sprig_plugin_entry(void)
{
    static const sprig_drafter drafter = {.size = sizeof drafter};
    static const sprig_plugin plugin = {.size = sizeof plugin,
                                        .abi = SPRIG_ABI,
                                        .kind = SPRIG_DRAFTER,
                                        .name = "none",
                                        .description = "Plain decoding, one token a pass",
                                        .table = &drafter};
    return &plugin;
}
