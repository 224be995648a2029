#include "idle.h"

#include <string.h>

enum { MAPPED_BYTES = 16 << 20 };

static VkResult succeed(void)
{
    return VK_SUCCESS;
}

static void describe_memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2 *out)
{
    (void)device;
    VkMemoryPropertyFlags every_kind = ~0U;
    out->memoryProperties = (VkPhysicalDeviceMemoryProperties){1, {{every_kind, 0}}, 1, {{UINT64_C(8) << 30, 0}}};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = out->pNext;
    if (budget) budget->heapBudget[0] = out->memoryProperties.memoryHeaps[0].size;
}

static void describe_buffer(VkDevice device, VkBuffer buffer, VkMemoryRequirements *out)
{
    (void)device, (void)buffer;
    *out = (VkMemoryRequirements){.memoryTypeBits = 1};
}

static VkResult map(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                    VkMemoryMapFlags flags, void **out)
{
    (void)device, (void)memory, (void)offset, (void)size, (void)flags;
    static char staging[MAPPED_BYTES];
    *out = staging;
    return VK_SUCCESS;
}

PFN_vkVoidFunction find_idle(const char *name)
{
    if (strcmp(name, "vkGetPhysicalDeviceMemoryProperties2") == 0) return (PFN_vkVoidFunction)describe_memory;
    if (strcmp(name, "vkGetBufferMemoryRequirements") == 0) return (PFN_vkVoidFunction)describe_buffer;
    if (strcmp(name, "vkMapMemory") == 0) return (PFN_vkVoidFunction)map;
    static const char *const words[] = {"Buffer", "Cmd", "Command", "Memory", "Semaphore", "Submit"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strstr(name, words[i])) return (PFN_vkVoidFunction)succeed;
    return NULL;
}
