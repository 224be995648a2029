#include "recorder.h"

/* Starting a workgroup costs about this much, however little it does. */
enum { LEAST_WORK = 1 << 14 };

void record_end(recorder *r)
{
    if (r->open) device_check(r->device, r->device->vk.EndCommandBuffer(r->open), "recording commands");
    *r = (recorder){.device = r->device, .into = r->into};
}

VkCommandBuffer record_commands(recorder *r)
{
    recording *into = r->into;
    if (r->device->failure) return VK_NULL_HANDLE;
    if (r->open) return r->open;
    VkCommandBuffer *parts = reallocarray(into->parts, into->part_count + 1, sizeof(VkCommandBuffer));
    if (!parts) {
        device_check(r->device, VK_ERROR_OUT_OF_HOST_MEMORY, "recording commands");
        return VK_NULL_HANDLE;
    }
    into->parts = parts;
    if (!queue_allocate(r->device, &parts[into->part_count], 1)) return VK_NULL_HANDLE;
    VkCommandBuffer commands = parts[into->part_count++];
    /* A drafter runs the same pass several times before anything waits. */
    if (!queue_begin(r->device, commands, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)) return VK_NULL_HANDLE;
    r->barrier_due = false;
    return r->open = commands;
}

static bool make_ready(recorder *r, VkPipeline wanted, uint64_t work)
{
    const vulkan_api *vk = &r->device->vk;
    if (r->work && r->work + work > r->device->submit_work) record_end(r);
    VkCommandBuffer commands = record_commands(r);
    if (!commands) return false;
    if (r->barrier_due) {
        VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                   .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                   .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
        vk->CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0,
                               1, &barrier, 0, NULL, 0, NULL);
    }
    if (r->bound != wanted) vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, wanted);
    r->bound = wanted;
    r->barrier_due = false;
    r->work += work;
    return true;
}

void record_launch(recorder *r, const launch *grid, const void *arguments, uint32_t bytes)
{
    sprig_device *device = r->device;
    VkPipeline wanted = pipeline_for(device, &grid->kernel);
    if (!wanted || !r->into) return;

    const uint32_t *limits = device->adapter.properties.limits.maxComputeWorkGroupCount;
    uint64_t work = most(grid->work, LEAST_WORK), groups = most(device->submit_work / work, 1);
    uint64_t width = most(least(least(grid->x, limits[0]), groups), 1), height = least(limits[1], groups / width);
    uint32_t pushed[PUSH_BYTES / sizeof(uint32_t)] = {0};
    memcpy(pushed + 2, arguments, bytes);
    for (uint64_t y = 0; y < grid->y; y += height) {
        for (uint64_t x = 0; x < grid->x; x += width) {
            uint32_t across = least(width, grid->x - x), down = least(height, grid->y - y);
            if (!make_ready(r, wanted, work * across * down)) return;
            pushed[0] = x;
            pushed[1] = y;
            device->vk.CmdPushConstants(r->open, device->pipelines.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                        2 * sizeof *pushed + bytes, pushed);
            device->vk.CmdDispatch(r->open, across, down, 1);
        }
    }
}

void recording_submit(sprig_device *device, recording *done)
{
    /* The watchdog of Intel's i915 also counts the time in the queue, and cancels work without an error. */
    enum { MOST_QUEUED = 8 };
    for (uint32_t i = 0; i < done->part_count && !device->failure; i++) {
        if (i >= MOST_QUEUED) queue_await(device, device->queue.submitted + 1 - MOST_QUEUED);
        queue_submit(device, done->parts[i]);
    }
    done->last_submission = device->queue.submitted;
}

void recording_clear(sprig_device *device, recording *done)
{
    if (done->last_submission > device->queue.finished) queue_drain(device);
    if (done->part_count && !device->may_be_running)
        device->vk.FreeCommandBuffers(device->handle, device->queue.pool, done->part_count, done->parts);
    free(done->parts);
    *done = (recording){0};
}
