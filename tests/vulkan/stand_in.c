/* A libvulkan.so.1 that goes in front of the real one, to make a software device pose as a card with other limits
 * and faults. It holds the backend to those limits, and writes what the backend does to a trace.
 *
 * Settings are numbers in STAND_IN_* variables:
 *     CARD          the last device is a discrete card with a fast integer dot product
 *     INTEGRATED    that card is an integrated GPU instead
 *     NO_DOT        there is no integer dot product
 *     GROUPS        workgroups in each direction of a dispatch
 *     ALLOCATION    bytes in an allocation, and in a binding
 *     SUBGROUP      the subgroup size to report
 *     LOSE_AT       the device is lost at this submission
 *     HANG_AT       nothing finishes from this submission on
 *     NO_BARRIERS   barriers are dropped, which the validation layer should notice
 *     COMPILE_ONLY  pipelines are compiled and their statistics traced, but nothing runs
 * STAND_IN_TRACE names the trace's file. */
#include "idle.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BUFFERS = 1 << 16, MOST_STATISTICS = 64 };

typedef struct contents {
    VkCommandBuffer commands;
    unsigned dispatches, barriers;
} contents;

static PFN_vkGetInstanceProcAddr find_real;
static VkInstance the_instance;
static VkPhysicalDevice last_device;
static contents recorded[MOST_BUFFERS];
static unsigned long submissions;
static uint64_t last_signal;

#define REAL(name) ((PFN_vk##name)find_real(the_instance, "vk" #name))

static unsigned long setting(const char *name)
{
    char variable[64];
    (void)snprintf(variable, sizeof variable, "STAND_IN_%s", name);
    const char *value = getenv(variable);
    return value ? strtoul(value, NULL, 10) : 0;
}

static bool has_reached(const char *name)
{
    return setting(name) && submissions >= setting(name);
}

__attribute__((format(printf, 1, 2))) static void trace(const char *format, ...)
{
    const char *path = getenv("STAND_IN_TRACE");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file) return;
    va_list values;
    va_start(values, format);
    (void)vfprintf(file, format, values); // NOLINT(clang-analyzer-valist.Uninitialized)
    va_end(values);
    (void)fclose(file);
}

static void require(bool holds, const char *limit)
{
    if (holds) return;
    (void)fprintf(stderr, "the backend went past the limit on %s\n", limit);
    abort();
}

static contents *contents_of(VkCommandBuffer commands)
{
    size_t at = (uintptr_t)commands / 16 % MOST_BUFFERS;
    while (recorded[at].commands && recorded[at].commands != commands)
        at = (at + 1) % MOST_BUFFERS;
    recorded[at].commands = commands;
    return &recorded[at];
}

static VkResult our_EnumeratePhysicalDevices(VkInstance instance, uint32_t *count, VkPhysicalDevice *devices)
{
    VkResult result = REAL(EnumeratePhysicalDevices)(instance, count, devices);
    if (result == VK_SUCCESS && devices && *count) last_device = devices[*count - 1];
    return result;
}

static VkResult our_EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer, uint32_t *count,
                                                       VkExtensionProperties *list)
{
    VkResult result = REAL(EnumerateDeviceExtensionProperties)(device, layer, count, list);
    for (uint32_t i = 0; list && setting("NO_DOT") && i < *count; i++)
        if (strstr(list[i].extensionName, "integer_dot")) list[i].extensionName[0] = '\0';
    return result;
}

static bool is_card(VkPhysicalDevice device)
{
    return setting("CARD") && device == last_device;
}

static void our_GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties)
{
    REAL(GetPhysicalDeviceProperties)(device, properties);
    if (is_card(device)) {
        properties->deviceType =
            setting("INTEGRATED") ? VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU : VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
        (void)snprintf(properties->deviceName, sizeof properties->deviceName, "Pretend Card 6600");
    }
    for (int i = 0; i < 3 && setting("GROUPS"); i++)
        properties->limits.maxComputeWorkGroupCount[i] = setting("GROUPS");
    if (setting("ALLOCATION")) properties->limits.maxStorageBufferRange = setting("ALLOCATION");
}

static void our_GetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties)
{
    REAL(GetPhysicalDeviceProperties2)(device, properties);
    our_GetPhysicalDeviceProperties(device, &properties->properties);
    for (VkBaseOutStructure *next = properties->pNext; next; next = next->pNext) {
        if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES && is_card(device))
            ((VkPhysicalDeviceShaderIntegerDotProductProperties *)next)
                ->integerDotProduct4x8BitPackedSignedAccelerated = 1;
        if (next->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES) continue;
        VkPhysicalDeviceVulkan11Properties *more = (VkPhysicalDeviceVulkan11Properties *)next;
        if (setting("ALLOCATION")) more->maxMemoryAllocationSize = setting("ALLOCATION");
        if (setting("SUBGROUP")) more->subgroupSize = setting("SUBGROUP");
        trace("device subgroup=%u\n", more->subgroupSize);
    }
}

static VkResult our_CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                                 const VkAllocationCallbacks *allocator, VkDevice *out)
{
    VkDeviceCreateInfo changed = *info;
    const char *extensions[8] = {VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME};
    bool dot = false;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        extensions[i + 1] = info->ppEnabledExtensionNames[i];
        dot |= strstr(extensions[i + 1], "integer_dot") != NULL;
    }
    trace("open integer_dot=%d\n", dot);
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, (void *)info->pNext, VK_TRUE};
    changed.pNext = &statistics;
    changed.ppEnabledExtensionNames = extensions;
    changed.enabledExtensionCount++;
    return REAL(CreateDevice)(physical, setting("COMPILE_ONLY") ? &changed : info, allocator, out);
}

static VkResult our_AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                                   const VkAllocationCallbacks *allocator, VkDeviceMemory *out)
{
    require(!setting("ALLOCATION") || info->allocationSize <= setting("ALLOCATION"), "an allocation");
    trace("allocate bytes=%llu\n", (unsigned long long)info->allocationSize);
    return REAL(AllocateMemory)(device, info, allocator, out);
}

static VkResult our_CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                        const VkAllocationCallbacks *allocator, VkPipelineCache *out)
{
    trace("cache bytes=%zu\n", info->initialDataSize);
    return REAL(CreatePipelineCache)(device, info, allocator, out);
}

static void trace_statistics(VkDevice device, VkPipeline pipeline)
{
    VkPipelineExecutableInfoKHR info = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, NULL, pipeline, 0};
    VkPipelineExecutableStatisticKHR list[MOST_STATISTICS];
    uint32_t count = MOST_STATISTICS;
    for (uint32_t i = 0; i < count; i++)
        list[i] = (VkPipelineExecutableStatisticKHR){.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    REAL(GetPipelineExecutableStatisticsKHR)(device, &info, &count, list);
    for (uint32_t i = 0; i < count; i++) {
        for (char *space; (space = strchr(list[i].name, ' '));)
            *space = '_';
        trace(" %s=%llu", list[i].name, (unsigned long long)list[i].value.u64);
    }
}

static bool is_exact(const VkShaderModuleCreateInfo *info, uint32_t id)
{
    const uint32_t no_contraction[] = {3 << 16 | 71, id, 42};
    return memmem(info->pCode, info->codeSize, no_contraction, sizeof no_contraction) != NULL;
}

static VkResult our_CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                       const VkAllocationCallbacks *allocator, VkShaderModule *out)
{
    for (const uint32_t *at = info->pCode + 5; at < info->pCode + info->codeSize / 4; at += *at >> 16)
        require(*at != (8 << 16 | 12) || at[4] != 50 || is_exact(info, at[2]), "what a driver may do with fma()");
    trace("pipeline spirv=%zu", info->codeSize);
    return REAL(CreateShaderModule)(device, info, allocator, out);
}

static VkResult our_CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                           const VkComputePipelineCreateInfo *infos,
                                           const VkAllocationCallbacks *allocator, VkPipeline *out)
{
    require(count == 1, "pipelines that this stand-in can make at once");
    VkComputePipelineCreateInfo info = *infos;
    if (setting("COMPILE_ONLY")) info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
    VkResult result = REAL(CreateComputePipelines)(device, cache, 1, &info, allocator, out);
    const VkSpecializationInfo *constants = info.stage.pSpecializationInfo;
    for (uint32_t i = 0; i < constants->mapEntryCount; i++)
        trace(" c%u=%u", i, ((const uint32_t *)constants->pData)[i]);
    if (result == VK_SUCCESS && setting("COMPILE_ONLY")) trace_statistics(device, *out);
    trace("\n");
    return result;
}

static VkResult our_BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info)
{
    *contents_of(commands) = (contents){.commands = commands};
    if (!(info->flags & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)) trace("record\n");
    return REAL(BeginCommandBuffer)(commands, info);
}

static void our_CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
    unsigned long limit = setting("GROUPS") ? setting("GROUPS") : 65535;
    require(x <= limit && y <= limit && z <= limit, "workgroups");
    contents_of(commands)->dispatches++;
    REAL(CmdDispatch)(commands, x, y, z);
}

static void our_CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to,
                                   VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier *barriers,
                                   uint32_t buffer_count, const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                                   const VkImageMemoryBarrier *images)
{
    contents_of(commands)->barriers++;
    if (setting("NO_BARRIERS")) return;
    REAL(CmdPipelineBarrier)(commands, from, to, flags, count, barriers, buffer_count, buffers, image_count, images);
}

static VkResult our_QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
    contents all = {0};
    for (uint32_t i = 0; i < infos->commandBufferCount; i++) {
        all.dispatches += contents_of(infos->pCommandBuffers[i])->dispatches;
        all.barriers += contents_of(infos->pCommandBuffers[i])->barriers;
    }
    trace("submit dispatches=%u barriers=%u\n", all.dispatches, all.barriers);
    submissions++;
    last_signal = *((const VkTimelineSemaphoreSubmitInfo *)infos->pNext)->pSignalSemaphoreValues;
    return has_reached("LOSE_AT") || has_reached("HANG_AT") ? VK_SUCCESS
                                                            : REAL(QueueSubmit)(queue, count, infos, fence);
}

static VkResult our_WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout)
{
    if (*info->pValues < last_signal)
        trace("pace queued=%llu\n", (unsigned long long)(last_signal - *info->pValues));
    else
        trace("wait\n");
    if (!has_reached("LOSE_AT")) return REAL(WaitSemaphores)(device, info, timeout);
    REAL(DeviceWaitIdle)(device);
    return VK_ERROR_DEVICE_LOST;
}

static PFN_vkVoidFunction our_GetDeviceProcAddr(VkDevice device, const char *name);

static PFN_vkVoidFunction find_ours(const char *name)
{
    if (setting("COMPILE_ONLY") && find_idle(name)) return find_idle(name);
#define OURS(call)                                                                                                     \
    if (strcmp(name, "vk" #call) == 0) return (PFN_vkVoidFunction)our_##call
    OURS(AllocateMemory);
    OURS(BeginCommandBuffer);
    OURS(CmdDispatch);
    OURS(CmdPipelineBarrier);
    OURS(CreateComputePipelines);
    OURS(CreateDevice);
    OURS(CreatePipelineCache);
    OURS(CreateShaderModule);
    OURS(EnumerateDeviceExtensionProperties);
    OURS(EnumeratePhysicalDevices);
    OURS(GetDeviceProcAddr);
    OURS(GetPhysicalDeviceProperties);
    OURS(GetPhysicalDeviceProperties2);
    OURS(QueueSubmit);
    OURS(WaitSemaphores);
    return NULL;
}

static PFN_vkVoidFunction our_GetDeviceProcAddr(VkDevice device, const char *name)
{
    return find_ours(name) ? find_ours(name) : REAL(GetDeviceProcAddr)(device, name);
}

__attribute__((visibility("default"))) PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name)
{
    if (!find_real)
        find_real = (PFN_vkGetInstanceProcAddr)dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
    if (instance) the_instance = instance;
    return find_ours(name) ? find_ours(name) : find_real(instance, name);
}
