/* Memory and commands that do nothing, for a driver that has a compiler but no card. */
#ifndef SPRIG_TESTS_VULKAN_IDLE_H
#define SPRIG_TESTS_VULKAN_IDLE_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

/* NULL for a call that the driver should get. */
PFN_vkVoidFunction find_idle(const char *name);

#endif
