/* Device memory. Drivers allow few allocations, so small regions share blocks; a block goes when its last one does. */
#include "device.h"

enum { BLOCK_BYTES = 128 << 20, STAGING_BYTES = 16 << 20, REGION_ALIGNMENT = 256 };

uint64_t memory_largest_region(const sprig_device *device)
{
    /* Several drivers report 4 GiB or more, but cap a buffer at just under that. */
    uint64_t limit = least(device->adapter.properties_11.maxMemoryAllocationSize, UINT32_MAX - (1 << 20));
    return limit / REGION_ALIGNMENT * REGION_ALIGNMENT;
}

uint64_t memory_free_bytes(const sprig_device *device)
{
    const adapter *a = &device->adapter;
    uint64_t allocated = 0, limit = a->memory.memoryHeaps[a->heap].size;
    for (const memory_block *block = device->blocks; block; block = block->next)
        allocated += block->bytes;
    if (a->has_budget) {
        VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
        VkPhysicalDeviceMemoryProperties2 memory = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                                    .pNext = &budget};
        device->vk.GetPhysicalDeviceMemoryProperties2(a->handle, &memory);
        limit = least(limit, budget.heapBudget[a->heap]);
        allocated = most(allocated, budget.heapUsage[a->heap]);
    }
    return limit - least(limit, allocated);
}

/* Types are listed plainest first, so the first match does not use up a scarcer kind. */
static int find_type(const adapter *a, uint32_t allowed, VkMemoryPropertyFlags flags)
{
    for (uint32_t i = 0; i < a->memory.memoryTypeCount; i++)
        if (allowed >> i & 1 && (a->memory.memoryTypes[i].propertyFlags & flags) == flags) return (int)i;
    return -1;
}

void memory_close_block(sprig_device *device, memory_block *block)
{
    device->vk.DestroyBuffer(device->handle, block->buffer, NULL);
    device->vk.FreeMemory(device->handle, block->memory, NULL);
    *block = (memory_block){0};
}

static VkResult open_block(sprig_device *device, memory_block *block, uint64_t bytes, VkMemoryPropertyFlags needed,
                           VkMemoryPropertyFlags liked)
{
    const vulkan_api *vk = &device->vk;
    bool for_shaders = needed & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    VkBufferCreateInfo buffer = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                 .size = bytes,
                                 .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    if (for_shaders) buffer.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    *block = (memory_block){.bytes = bytes};
    VkResult result = vk->CreateBuffer(device->handle, &buffer, NULL, &block->buffer);
    if (result != VK_SUCCESS) return result;

    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(device->handle, block->buffer, &needs);
    int type = find_type(&device->adapter, needs.memoryTypeBits, needed | liked);
    if (type < 0) type = find_type(&device->adapter, needs.memoryTypeBits, needed);
    VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                       .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                   .pNext = for_shaders ? &flags : NULL,
                                   .allocationSize = needs.size,
                                   .memoryTypeIndex = (uint32_t)type};
    VkDeviceMemory handle = VK_NULL_HANDLE;
    result = type < 0 ? VK_ERROR_OUT_OF_DEVICE_MEMORY : vk->AllocateMemory(device->handle, &memory, NULL, &handle);
    if (result == VK_SUCCESS) {
        block->memory = handle;
        result = vk->BindBufferMemory(device->handle, block->buffer, handle, 0);
    }
    if (result == VK_SUCCESS && for_shaders)
        block->address = vk->GetBufferDeviceAddress(
            device->handle, &(VkBufferDeviceAddressInfo){.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                                         .buffer = block->buffer});
    else if (result == VK_SUCCESS)
        result = vk->MapMemory(device->handle, handle, 0, VK_WHOLE_SIZE, 0, (void **)&block->mapped);
    if (result != VK_SUCCESS) memory_close_block(device, block);
    return result;
}

static sprig_status refuse(const sprig_device *device, uint64_t bytes, const char *what, const char *why,
                           sprig_error *err)
{
    return sprig_fail(err, SPRIG_NO_MEMORY, "%s cannot give %llu MB for %s: %s", device->adapter.properties.deviceName,
                      (unsigned long long)steps_in(bytes, 1000000), what, why);
}

sprig_status memory_open_staging(sprig_device *device, memory_block *block, bool for_reading, sprig_error *err)
{
    uint64_t bytes = least(STAGING_BYTES, memory_largest_region(device));
    VkResult result =
        open_block(device, block, bytes, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
                   for_reading ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : 0);
    return result == VK_SUCCESS ? SPRIG_OK : refuse(device, bytes, "staging", api_result_text(result), err);
}

static sprig_status add_block(sprig_device *device, uint64_t bytes, const char *what, sprig_error *err)
{
    if (bytes > memory_largest_region(device))
        return refuse(device, bytes, what, "that is more than one allocation can hold", err);
    memory_block *block = malloc(sizeof *block);
    if (!block) return no_memory(err);
    uint64_t shared = least(least(BLOCK_BYTES, memory_largest_region(device)), memory_free_bytes(device) / 8);
    uint64_t size = bytes <= shared / 4 ? shared / REGION_ALIGNMENT * REGION_ALIGNMENT : bytes;
    VkResult result = open_block(device, block, size, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0);
    if (result != VK_SUCCESS) {
        free(block);
        return refuse(device, bytes, what, api_result_text(result), err);
    }
    block->next = device->blocks;
    device->blocks = block;
    return SPRIG_OK;
}

sprig_status memory_take(sprig_device *device, uint64_t bytes, const char *what, region *out, sprig_error *err)
{
    *out = (region){0};
    bytes = rounded(most(bytes, 1), REGION_ALIGNMENT);
    memory_block *block = device->blocks;
    while (block && block->bytes - block->used < bytes)
        block = block->next;
    if (!block) {
        sprig_status status = add_block(device, bytes, what, err);
        if (status) return status;
        block = device->blocks;
    }
    *out = (region){block, block->used};
    block->used += bytes;
    block->tenants++;
    return SPRIG_OK;
}

void memory_release(sprig_device *device, region r)
{
    if (!r.block || --r.block->tenants) return;
    queue_drain(device); /* An object that failed half-way may still have uploads queued. */
    if (device->may_be_running) return;
    memory_block **link = &device->blocks;
    while (*link != r.block)
        link = &(*link)->next;
    *link = r.block->next;
    memory_close_block(device, r.block);
    free(r.block);
}
