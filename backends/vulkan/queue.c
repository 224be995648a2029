/* The one queue. Transfers gather in an open command buffer, which goes to the device with the next pass or drain.
 * Nothing waits before a drain unless a pass is long, or the staging memory or the transfer buffers run out. */
#include "device.h"

enum { STAGING_ALIGNMENT = 64 };

bool queue_allocate(sprig_device *device, VkCommandBuffer *out, uint32_t count)
{
    VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = device->queue.pool,
                                        .commandBufferCount = count};
    return !device->failure &&
           device_check(device, device->vk.AllocateCommandBuffers(device->handle, &info, out), "recording commands");
}

sprig_status queue_open(sprig_device *device, sprig_error *err)
{
    work_queue *q = &device->queue;
    device->vk.GetDeviceQueue(device->handle, device->adapter.family, 0, &q->handle);
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = device->adapter.family};
    VkSemaphoreTypeCreateInfo timeline = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &timeline};
    device_check(device, device->vk.CreateCommandPool(device->handle, &pool, NULL, &q->pool), "starting");
    device_check(device, device->vk.CreateSemaphore(device->handle, &semaphore, NULL, &q->progress), "starting");
    if (!queue_allocate(device, q->transfers, TRANSFER_BUFFERS)) return device_status(device, err);
    sprig_status status = memory_open_staging(device, &q->upload, false, err);
    return status ? status : memory_open_staging(device, &q->download, true, err);
}

void queue_close(sprig_device *device)
{
    work_queue *q = &device->queue;
    device->vk.DestroyCommandPool(device->handle, q->pool, NULL);
    device->vk.DestroySemaphore(device->handle, q->progress, NULL);
    memory_close_block(device, &q->upload);
    memory_close_block(device, &q->download);
}

static void order_before(sprig_device *device, VkCommandBuffer commands, VkPipelineStageFlags stages,
                         VkAccessFlags accesses)
{
    VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
                               .dstAccessMask = accesses};
    device->vk.CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
                                  stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static bool begin(sprig_device *device, VkCommandBuffer commands, VkCommandBufferUsageFlags usage)
{
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, .flags = usage};
    return !device->failure &&
           device_check(device, device->vk.BeginCommandBuffer(commands, &info), "recording commands");
}

bool queue_begin(sprig_device *device, VkCommandBuffer commands, VkCommandBufferUsageFlags usage)
{
    if (!begin(device, commands, usage)) return false;
    order_before(device, commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                 VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
    return true;
}

static bool open_transfers(sprig_device *device)
{
    work_queue *q = &device->queue;
    if (!q->open && begin(device, q->transfers[q->transfers_used], VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)) {
        q->open = q->transfers[q->transfers_used++];
        q->after_read = false;
    }
    return !device->failure;
}

/* Makes the open buffer ready for one more transfer, which needs `bytes` of a staging block unless that is NULL. */
static bool next_transfer(sprig_device *device, const memory_block *staging, uint64_t bytes)
{
    work_queue *q = &device->queue;
    bool is_read = staging == &q->download;
    /* The last buffer is left for the drain. */
    if ((!q->open && q->transfers_used + 1 >= TRANSFER_BUFFERS) || q->read_count == MOST_READS ||
        (staging && staging->used + bytes > staging->bytes))
        queue_drain(device);
    if (!open_transfers(device)) return false;
    if (!is_read || !q->after_read)
        order_before(device, q->open, VK_PIPELINE_STAGE_TRANSFER_BIT,
                     VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    q->after_read = is_read;
    return true;
}

static region claim(memory_block *staging, uint64_t bytes)
{
    region room = {staging, staging->used};
    staging->used += rounded(bytes, STAGING_ALIGNMENT);
    return room;
}

static void record_copy(sprig_device *device, region to, region from, uint64_t bytes)
{
    device->vk.CmdCopyBuffer(device->queue.open, from.block->buffer, to.block->buffer, 1,
                             &(VkBufferCopy){from.offset, to.offset, bytes});
}

void queue_write(sprig_device *device, region to, const void *from, uint64_t bytes)
{
    memory_block *upload = &device->queue.upload;
    for (uint64_t done = 0, part; done < bytes; done += part) {
        part = least(bytes - done, upload->bytes);
        if (!next_transfer(device, upload, part)) return;
        region room = claim(upload, part);
        memcpy(upload->mapped + room.offset, (const char *)from + done, part);
        record_copy(device, region_at(to, done), room, part);
    }
}

void queue_read(sprig_device *device, void *to, region from, uint64_t bytes)
{
    work_queue *q = &device->queue;
    for (uint64_t done = 0, part; done < bytes; done += part) {
        part = least(bytes - done, q->download.bytes);
        if (!next_transfer(device, &q->download, part)) return;
        region room = claim(&q->download, part);
        record_copy(device, room, region_at(from, done), part);
        q->reads[q->read_count++] = (pending_read){(char *)to + done, room.offset, part};
    }
}

void queue_copy(sprig_device *device, region to, region from, uint64_t bytes)
{
    if (bytes && next_transfer(device, NULL, 0)) record_copy(device, to, from, bytes);
}

void queue_fill(sprig_device *device, region to, uint64_t bytes, uint32_t word)
{
    if (next_transfer(device, NULL, 0))
        device->vk.CmdFillBuffer(device->queue.open, to.block->buffer, to.offset, bytes, word);
}

void queue_submit(sprig_device *device, VkCommandBuffer commands)
{
    work_queue *q = &device->queue;
    VkCommandBuffer list[2];
    uint32_t count = 0;
    if (q->open && device_check(device, device->vk.EndCommandBuffer(q->open), "recording commands"))
        list[count++] = q->open;
    q->open = VK_NULL_HANDLE;
    if (commands) list[count++] = commands;
    if (!count || device->failure) return;

    uint64_t number = q->submitted + 1;
    VkTimelineSemaphoreSubmitInfo signal = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                            .signalSemaphoreValueCount = 1,
                                            .pSignalSemaphoreValues = &number};
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .pNext = &signal,
                         .commandBufferCount = count,
                         .pCommandBuffers = list,
                         .signalSemaphoreCount = 1,
                         .pSignalSemaphores = &q->progress};
    if (device_check(device, device->vk.QueueSubmit(q->handle, 1, &info, VK_NULL_HANDLE), "submitting work"))
        q->submitted = number;
}

void queue_await(sprig_device *device, uint64_t submission)
{
    work_queue *q = &device->queue;
    VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores = &q->progress,
                                .pValues = &submission};
    while (q->finished < submission && !device->may_be_running) {
        uint64_t reached = submission;
        VkResult result = device->vk.WaitSemaphores(device->handle, &info, device->timeout * UINT64_C(1000000000));
        if (result == VK_TIMEOUT) result = device->vk.GetSemaphoreCounterValue(device->handle, q->progress, &reached);
        device_check(device, result, "running");
        device->may_be_running = result == VK_SUCCESS ? reached == q->finished : result != VK_ERROR_DEVICE_LOST;
        q->finished = result == VK_SUCCESS ? reached : q->submitted;
    }
    if (device->may_be_running && !device->failure)
        device->failure = sprig_fail(&device->failure_reason, SPRIG_DEVICE, "%s finished no work in %u s",
                                     device->adapter.properties.deviceName, device->timeout);
}

void queue_drain(sprig_device *device)
{
    work_queue *q = &device->queue;
    if (q->read_count && open_transfers(device))
        order_before(device, q->open, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    queue_submit(device, VK_NULL_HANDLE);
    queue_await(device, q->submitted);
    for (const pending_read *read = q->reads; read < q->reads + q->read_count && !device->failure; read++)
        memcpy(read->to, q->download.mapped + read->offset, read->bytes);
    q->read_count = q->transfers_used = 0;
    q->upload.used = q->download.used = 0;
}
