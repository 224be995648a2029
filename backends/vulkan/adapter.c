#include "adapter.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_ADAPTERS = 32, MOST_FAMILIES = 16, NEEDED_THREADS = 256, NEEDED_SHARED_BYTES = 32 << 10 };

static void find_extensions(const vulkan_api *vk, adapter *a)
{
    uint32_t count = 0;
    if (vk->EnumerateDeviceExtensionProperties(a->handle, NULL, &count, NULL) != VK_SUCCESS) return;
    VkExtensionProperties *list = calloc(count + 1, sizeof *list);
    if (!list || vk->EnumerateDeviceExtensionProperties(a->handle, NULL, &count, list) < 0) count = 0;
    for (uint32_t i = 0; i < count; i++) {
        a->has_integer_dot |= strcmp(list[i].extensionName, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME) == 0;
        a->has_budget |= strcmp(list[i].extensionName, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME) == 0;
    }
    free(list);
}

static bool find_family(const vulkan_api *vk, adapter *a)
{
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES;
    vk->GetPhysicalDeviceQueueFamilyProperties(a->handle, &count, families);
    for (a->family = 0; a->family < count; a->family++) {
        a->timestamp_bits = families[a->family].timestampValidBits;
        if (families[a->family].queueFlags & VK_QUEUE_COMPUTE_BIT) return true;
    }
    return false;
}

static void find_heap(const vulkan_api *vk, adapter *a)
{
    VkPhysicalDeviceMemoryProperties2 memory = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    vk->GetPhysicalDeviceMemoryProperties2(a->handle, &memory);
    a->memory = memory.memoryProperties;
    for (uint32_t i = a->memory.memoryTypeCount; i-- > 0;)
        if (a->memory.memoryTypes[i].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)
            a->heap = a->memory.memoryTypes[i].heapIndex;
}

/* Returns what the device lacks. */
static const char *examine(const vulkan_api *vk, adapter *a)
{
    vk->GetPhysicalDeviceProperties(a->handle, &a->properties);
    if (a->properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
    find_extensions(vk, a);
    find_heap(vk, a);

    VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR dot = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR};
    a->properties_12.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES;
    a->properties_12.pNext = a->has_integer_dot ? &dot : NULL;
    a->properties_11.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES;
    a->properties_11.pNext = &a->properties_12;
    vk->GetPhysicalDeviceProperties2(
        a->handle, &(VkPhysicalDeviceProperties2){.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                                  .pNext = &a->properties_11});
    a->properties_11.pNext = a->properties_12.pNext = NULL;

    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot_feature = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR};
    VkPhysicalDeviceVulkan12Features features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                                 .pNext = a->has_integer_dot ? &dot_feature : NULL};
    vk->GetPhysicalDeviceFeatures2(
        a->handle,
        &(VkPhysicalDeviceFeatures2){.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &features});
    a->has_integer_dot = dot_feature.shaderIntegerDotProduct;
    a->integer_dot_is_fast = a->has_integer_dot && dot.integerDotProduct4x8BitPackedSignedAccelerated;

    const VkPhysicalDeviceLimits *limits = &a->properties.limits;
    if (!features.bufferDeviceAddress) return "buffer device addresses";
    if (!features.timelineSemaphore) return "timeline semaphores";
    if (limits->maxComputeWorkGroupInvocations < NEEDED_THREADS || limits->maxComputeWorkGroupSize[0] < NEEDED_THREADS)
        return "workgroups of 256 threads";
    if (limits->maxComputeSharedMemorySize < NEEDED_SHARED_BYTES) return "32 KiB of shared memory";
    return find_family(vk, a) ? NULL : "a compute queue";
}

/* Usable before unusable, then by kind, then by memory. */
static uint64_t merit(const adapter *a)
{
    VkPhysicalDeviceType type = a->properties.deviceType;
    uint64_t kind = type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU     ? 4
                    : type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ? 3
                    : type == VK_PHYSICAL_DEVICE_TYPE_CPU            ? 1
                                                                     : 2;
    return a->lacks ? 0 : kind << 56 | a->memory.memoryHeaps[a->heap].size;
}

static bool is_wanted(const adapter *a, uint32_t index, const char *wanted)
{
    if (!wanted || strcasecmp(wanted, "auto") == 0) return true;
    /* Longer numbers are parts of names, as in "6600". */
    size_t digits = strspn(wanted, "0123456789");
    if (digits && digits <= 2 && !wanted[digits]) return strtoul(wanted, NULL, 10) == index;
    return strcasestr(a->properties.deviceName, wanted) != NULL;
}

sprig_status adapter_choose(const vulkan_api *vk, VkInstance instance, const char *wanted, adapter *out,
                            sprig_error *err)
{
    VkPhysicalDevice handles[MOST_ADAPTERS];
    uint32_t count = MOST_ADAPTERS;
    if (vk->EnumeratePhysicalDevices(instance, &count, handles) < 0 || !count)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "there is no Vulkan device");

    sprig_error names = {""};
    *out = (adapter){0};
    for (uint32_t i = 0; i < count; i++) {
        adapter next = {.handle = handles[i]};
        next.lacks = examine(vk, &next);
        sprig_error_set(&names, "%s%s%u: %s", names.message, i ? "; " : "", i, next.properties.deviceName);
        if (is_wanted(&next, i, wanted) && (!out->handle || merit(&next) > merit(out))) *out = next;
    }
    if (!out->handle)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "no Vulkan device matches \"%s\"; there are %s", wanted,
                          names.message);
    if (out->lacks) return sprig_fail(err, SPRIG_UNAVAILABLE, "%s lacks %s", out->properties.deviceName, out->lacks);
    return SPRIG_OK;
}
