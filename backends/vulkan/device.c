/* Opening, describing and closing the device. */
#include "device.h"

#include <strings.h>

/* Some tens of milliseconds on an old card without the integer dot product, and a quarter of it for the rest. */
#define DISCRETE_SUBMIT_WORK ((int64_t)40 << 30)
enum { CARD_TIMEOUT = 60, SOFTWARE_TIMEOUT = 900, PREFILL_ROWS = 512 };

bool device_check(sprig_device *device, VkResult result, const char *doing)
{
    if (result != VK_SUCCESS && !device->failure)
        device->failure = sprig_fail(&device->failure_reason, SPRIG_DEVICE, "%s: %s while %s (VkResult %d)",
                                     device->adapter.properties.deviceName, api_result_text(result), doing, result);
    return !device->failure;
}

sprig_status device_status(const sprig_device *device, sprig_error *err)
{
    return device->failure ? sprig_fail(err, device->failure, "%s", device->failure_reason.message) : SPRIG_OK;
}

static bool is_software(const sprig_device *device)
{
    return device->adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
}

static sprig_status read_options(sprig_device *device, const sprig_options *options, sprig_error *err)
{
    const sprig_host *host = device->host;
    const adapter *a = &device->adapter;
    bool discrete = a->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    int64_t work = DISCRETE_SUBMIT_WORK / (discrete ? 1 : 4);
    int64_t timeout = is_software(device) ? SOFTWARE_TIMEOUT : CARD_TIMEOUT;
    sprig_status status = host->option_integer(options, "submit_work", 1 << 20, (int64_t)1 << 50, &work, err);
    if (!status) status = host->option_integer(options, "timeout", 1, 86400, &timeout, err);
    device->submit_work = (uint64_t)work;
    device->timeout = (uint32_t)timeout;

    const char *dot = host->option(options, "integer_dot");
    device->integer_dot = a->integer_dot_is_fast;
    if (!status && dot && strcasecmp(dot, "auto") != 0)
        status = host->option_flag(options, "integer_dot", &device->integer_dot, err);
    if (!status && device->integer_dot && !a->has_integer_dot)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "%s lacks the integer dot product", a->properties.deviceName);
    pipeline_cache_locate(device, host, host->option(options, "pipeline_cache"));
    return status;
}

static sprig_status create_device(sprig_device *device, sprig_error *err)
{
    const adapter *a = &device->adapter;
    const char *extensions[2];
    uint32_t count = 0;
    if (device->integer_dot) extensions[count++] = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
    if (a->has_budget) extensions[count++] = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR,
        .shaderIntegerDotProduct = VK_TRUE};
    VkPhysicalDeviceVulkan12Features features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                                 .pNext = device->integer_dot ? &dot : NULL,
                                                 .bufferDeviceAddress = VK_TRUE,
                                                 .timelineSemaphore = VK_TRUE};
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = a->family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &features,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = count,
                               .ppEnabledExtensionNames = extensions};
    VkDevice handle = VK_NULL_HANDLE;
    if (!device_check(device, device->vk.CreateDevice(a->handle, &info, NULL, &handle), "starting"))
        return device_status(device, err);
    sprig_status status = api_load_device(&device->vk, handle, err);
    if (!status)
        device->handle = handle;
    else if (device->vk.DestroyDevice)
        device->vk.DestroyDevice(handle, NULL);
    return status;
}

sprig_status device_open(const sprig_host *host, const sprig_options *options, sprig_device **out, sprig_error *err)
{
    *out = NULL;
    sprig_device *device = calloc(1, sizeof *device);
    if (!device) return no_memory(err);
    device->host = host;
    const char *wanted = host->option(options, "device");
    sprig_status status = api_open_instance(&device->vk, &device->instance, err);
    if (!status) status = adapter_choose(&device->vk, device->instance, wanted, &device->adapter, err);
    if (!status) status = read_options(device, options, err);
    if (!status) status = create_device(device, err);
    if (!status) status = queue_open(device, err);
    if (!status) {
        *out = device;
        return SPRIG_OK;
    }
    device_close(device);
    return status == SPRIG_INVALID ? status : SPRIG_UNAVAILABLE;
}

void device_close(sprig_device *device)
{
    if (!device) return;
    if (device->handle) queue_drain(device);
    if (device->may_be_running) return; /* Destroying a device waits for it, which might never end. */
    if (device->handle) {
        pipelines_close(device);
        queue_close(device);
        device->vk.DestroyDevice(device->handle, NULL);
    }
    if (device->instance && device->vk.DestroyInstance) device->vk.DestroyInstance(device->instance, NULL);
    free(device);
}

void device_describe(sprig_device *device, sprig_device_info *info)
{
    const adapter *a = &device->adapter;
    sprig_device_info all = {.size = info->size,
                             .is_software = is_software(device),
                             .free_bytes = memory_free_bytes(device),
                             .total_bytes = a->memory.memoryHeaps[a->heap].size,
                             .best_rows = PREFILL_ROWS};
    if (a->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) all.auto_cache_bytes = all.total_bytes / 4;
    (void)snprintf(all.name, sizeof all.name, "%.127s", a->properties.deviceName);
    (void)snprintf(all.driver, sizeof all.driver, "%.32s %.64s (%x), %s", a->properties_12.driverName,
                   a->properties_12.driverInfo, a->properties.driverVersion,
                   device->integer_dot ? "integer dot" : "plain dot");
    memcpy(all.uuid, a->properties_11.deviceUUID, sizeof all.uuid);
    memcpy(info, &all, least(info->size, sizeof all));
}
