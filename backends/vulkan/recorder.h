/* Recording dispatches into command buffers that can be replayed, each short enough for a watchdog. */
#ifndef SPRIG_VULKAN_RECORDER_H
#define SPRIG_VULKAN_RECORDER_H

#include "device.h"

typedef struct recording {
    VkCommandBuffer *parts; /* One for each submission. */
    uint32_t part_count;
    uint64_t last_submission;
} recording;

typedef struct recorder {
    sprig_device *device;
    recording *into; /* If NULL, launches only make their pipelines. */
    VkCommandBuffer open;
    VkPipeline bound;
    uint64_t work; /* In the open buffer. */
    bool barrier_due;
} recorder;

/* A grid of workgroups, each of which takes about as long as `work` multiply-adds. */
typedef struct launch {
    kernel kernel;
    uint64_t x, y, work;
} launch;

void record_launch(recorder *r, const launch *grid, const void *arguments, uint32_t bytes);
#define RECORD(r, grid, arguments)                                                                                     \
    do {                                                                                                               \
        _Static_assert(sizeof(arguments) <= PUSH_BYTES - 2 * sizeof(uint32_t), "too many push constants");             \
        record_launch(r, &(grid), &(arguments), sizeof(arguments));                                                    \
    } while (0)

/* Later launches see what earlier ones wrote. */
static inline void record_barrier(recorder *r)
{
    r->barrier_due = true;
}

/* The open command buffer; null after a failure. */
VkCommandBuffer record_commands(recorder *r);
void record_end(recorder *r);

void recording_submit(sprig_device *device, recording *done);
/* Waits for it, if it is still running. */
void recording_clear(sprig_device *device, recording *done);

#endif
