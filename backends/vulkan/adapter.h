/* Choosing a physical device, and what the backend needs to know about it. */
#ifndef SPRIG_VULKAN_ADAPTER_H
#define SPRIG_VULKAN_ADAPTER_H

#include "api.h"

typedef struct adapter {
    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceVulkan11Properties properties_11;
    VkPhysicalDeviceVulkan12Properties properties_12;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t heap; /* The device-local one. */
    uint32_t family, timestamp_bits;
    bool has_integer_dot, integer_dot_is_fast, has_budget;
    const char *lacks; /* Why it cannot be used, or NULL. */
} adapter;

/* `wanted` is an index, part of a name, or NULL or "auto" for the best. */
sprig_status adapter_choose(const vulkan_api *vk, VkInstance instance, const char *wanted, adapter *out,
                            sprig_error *err);

#endif
