/* One pipeline for each kernel that is asked for. All take push constants and nothing else. */
#include "device.h"

static bool open_store(sprig_device *device)
{
    pipeline_store *store = &device->pipelines;
    if (store->layout) return true;
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges =
                                             &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSH_BYTES}};
    pipeline_cache_open(device);
    return device_check(device, device->vk.CreatePipelineLayout(device->handle, &layout, NULL, &store->layout),
                        "compiling shaders");
}

static VkResult create_pipeline(sprig_device *device, const kernel *of, VkPipeline *out)
{
    VkSpecializationMapEntry entries[KERNEL_CONSTANTS];
    for (uint32_t i = 0; i < KERNEL_CONSTANTS; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * sizeof(uint32_t), sizeof(uint32_t)};
    VkSpecializationInfo constants = {KERNEL_CONSTANTS, entries, sizeof of->constants, of->constants};
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO};
    uint32_t *words = shader_with_exact_fma(of->code, &code.codeSize);
    if (!words) return VK_ERROR_OUT_OF_HOST_MEMORY;
    code.pCode = words;
    VkComputePipelineCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                  .pName = "main",
                                                  .pSpecializationInfo = &constants},
                                        .layout = device->pipelines.layout};
    VkResult result = device->vk.CreateShaderModule(device->handle, &code, NULL, &info.stage.module);
    free(words);
    if (result != VK_SUCCESS) return result;
    result = device->vk.CreateComputePipelines(device->handle, device->pipelines.cache, 1, &info, NULL, out);
    device->vk.DestroyShaderModule(device->handle, info.stage.module, NULL);
    return result;
}

VkPipeline pipeline_for(sprig_device *device, const kernel *wanted)
{
    pipeline_store *store = &device->pipelines;
    for (const pipeline *p = store->list; p; p = p->next)
        if (p->of.code == wanted->code && memcmp(p->of.constants, wanted->constants, sizeof wanted->constants) == 0)
            return p->handle;
    if (device->failure || !open_store(device)) return VK_NULL_HANDLE;

    pipeline *made = calloc(1, sizeof *made);
    VkResult result = made ? create_pipeline(device, wanted, &made->handle) : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result != VK_SUCCESS) {
        char doing[64];
        (void)snprintf(doing, sizeof doing, "compiling the shader %s", wanted->code->name);
        device_check(device, result, doing);
        free(made);
        return VK_NULL_HANDLE;
    }
    made->of = *wanted;
    made->next = store->list;
    store->list = made;
    return made->handle;
}

void pipelines_close(sprig_device *device)
{
    pipeline_store *store = &device->pipelines;
    for (pipeline *p = store->list, *next; p; p = next) {
        next = p->next;
        device->vk.DestroyPipeline(device->handle, p->handle, NULL);
        free(p);
    }
    device->vk.DestroyPipelineCache(device->handle, store->cache, NULL);
    device->vk.DestroyPipelineLayout(device->handle, store->layout, NULL);
}
