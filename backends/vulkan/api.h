/* The Vulkan calls that the backend makes, found at run time so that the plugin loads where there is no Vulkan. */
#ifndef SPRIG_VULKAN_API_H
#define SPRIG_VULKAN_API_H

#define VK_NO_PROTOTYPES
#include <sprig/base.h>
#include <vulkan/vulkan_core.h>

/* clang-format off */
#define INSTANCE_CALLS(X) \
    X(CreateDevice) X(DestroyInstance) X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices) \
    X(GetDeviceProcAddr) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceMemoryProperties2) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_CALLS(X) \
    X(DestroyDevice) X(AllocateCommandBuffers) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) \
    X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdFillBuffer) X(CmdPipelineBarrier) X(CmdPushConstants) \
    X(CmdResetQueryPool) X(CmdWriteTimestamp) X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines) \
    X(CreatePipelineCache) X(CreatePipelineLayout) X(CreateQueryPool) X(CreateSemaphore) X(CreateShaderModule) \
    X(DestroyBuffer) X(DestroyCommandPool) X(DestroyPipeline) X(DestroyPipelineCache) X(DestroyPipelineLayout) \
    X(DestroyQueryPool) X(DestroySemaphore) X(DestroyShaderModule) X(EndCommandBuffer) X(FreeCommandBuffers) \
    X(FreeMemory) X(GetBufferDeviceAddress) X(GetBufferMemoryRequirements) X(GetDeviceQueue) X(GetPipelineCacheData) \
    X(GetQueryPoolResults) X(GetSemaphoreCounterValue) X(MapMemory) X(QueueSubmit) X(WaitSemaphores)
/* clang-format on */

typedef struct vulkan_api {
#define DECLARE(name) PFN_vk##name name;
    INSTANCE_CALLS(DECLARE)
    DEVICE_CALLS(DECLARE)
#undef DECLARE
} vulkan_api;

/* Opens the loader, makes an instance, and fills in the instance's calls. */
sprig_status api_open_instance(vulkan_api *vk, VkInstance *out, sprig_error *err);
sprig_status api_load_device(vulkan_api *vk, VkDevice device, sprig_error *err);

const char *api_result_text(VkResult result);

#endif
