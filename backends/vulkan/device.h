/* The device, with its memory, its queue and its pipelines. */
#ifndef SPRIG_VULKAN_DEVICE_H
#define SPRIG_VULKAN_DEVICE_H

#include "adapter.h"
#include "shaders.h"

#include <limits.h>
#include <sprig/backend.h>
#include <stdlib.h>

enum { TRANSFER_BUFFERS = 128, MOST_READS = 512, PUSH_BYTES = 128 };

/* One allocation, covered by one VkBuffer. */
typedef struct memory_block {
    struct memory_block *next;
    VkDeviceMemory memory;
    VkBuffer buffer;
    uint64_t address, bytes, used;
    uint32_t tenants;
    uint8_t *mapped; /* For staging only. */
} memory_block;

/* Part of a block. */
typedef struct region {
    memory_block *block;
    uint64_t offset;
} region;

struct sprig_buffer {
    region memory;
};

typedef struct pending_read {
    void *to;
    uint64_t offset, bytes;
} pending_read;

/* Staging memory and transfer buffers are handed out in order, and all come back at the next drain. */
typedef struct work_queue {
    VkQueue handle;
    VkCommandPool pool;
    VkSemaphore progress; /* Counts finished submissions. */
    uint64_t submitted, finished;
    VkCommandBuffer transfers[TRANSFER_BUFFERS], open;
    uint32_t transfers_used;
    bool after_read; /* The open buffer's last command copied to the host. */
    memory_block upload, download;
    pending_read reads[MOST_READS];
    uint32_t read_count;
} work_queue;

typedef struct pipeline {
    struct pipeline *next;
    kernel of;
    VkPipeline handle;
} pipeline;

typedef struct pipeline_store {
    VkPipelineLayout layout;
    VkPipelineCache cache;
    pipeline *list;
    char path[PATH_MAX];     /* Of the cache's file; empty for none. */
    uint32_t saved_checksum; /* Of what the file holds. */
} pipeline_store;

struct sprig_device {
    const sprig_host *host;
    vulkan_api vk;
    VkInstance instance;
    adapter adapter;
    VkDevice handle;
    bool integer_dot;
    uint64_t submit_work; /* Multiply-adds in one submission. */
    uint32_t timeout;     /* Seconds for one submission. */
    memory_block *blocks;
    work_queue queue;
    pipeline_store pipelines;
    /* The first failure of a queued call. After it nothing more is queued. */
    sprig_status failure;
    sprig_error failure_reason;
    bool may_be_running; /* A wait was given up, so nothing can safely be destroyed. */
};

static inline uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t steps_in(uint64_t count, uint64_t step)
{
    return (count + step - 1) / step;
}

static inline uint64_t rounded(uint64_t count, uint64_t step)
{
    return steps_in(count, step) * step;
}

static inline uint32_t power_of_two_from(uint64_t count)
{
    uint32_t power = 1;
    while (power < count)
        power *= 2;
    return power;
}

static inline region region_at(region base, uint64_t offset)
{
    return (region){base.block, base.offset + offset};
}

/* 0 for a region that was never allocated. */
static inline uint64_t address_of(region r)
{
    return r.block ? r.block->address + r.offset : 0;
}

#define no_memory(err) sprig_fail(err, SPRIG_NO_MEMORY, "out of memory")

/* device.c */
sprig_status device_open(const sprig_host *host, const sprig_options *options, sprig_device **out, sprig_error *err);
void device_close(sprig_device *device);
void device_describe(sprig_device *device, sprig_device_info *info);
/* True if nothing has failed so far. `doing` completes "while ...". */
bool device_check(sprig_device *device, VkResult result, const char *doing);
sprig_status device_status(const sprig_device *device, sprig_error *err);

/* memory.c */
uint64_t memory_largest_region(const sprig_device *device);
uint64_t memory_free_bytes(const sprig_device *device);
sprig_status memory_take(sprig_device *device, uint64_t bytes, const char *what, region *out, sprig_error *err);
/* Accepts a region that was never allocated. */
void memory_release(sprig_device *device, region r);
sprig_status memory_open_staging(sprig_device *device, memory_block *block, bool for_reading, sprig_error *err);
void memory_close_block(sprig_device *device, memory_block *block);

/* queue.c. Everything is ordered after all that was queued before it. */
sprig_status queue_open(sprig_device *device, sprig_error *err);
void queue_close(sprig_device *device);
void queue_write(sprig_device *device, region to, const void *from, uint64_t bytes);
void queue_read(sprig_device *device, void *to, region from, uint64_t bytes);
void queue_copy(sprig_device *device, region to, region from, uint64_t bytes);
void queue_fill(sprig_device *device, region to, uint64_t bytes, uint32_t word);
/* Hands the device the transfers so far and then `commands`, which may be null. */
void queue_submit(sprig_device *device, VkCommandBuffer commands);
/* Waits for a submission, for as long as earlier ones keep finishing. */
void queue_await(sprig_device *device, uint64_t submission);
/* Waits for everything, and delivers the reads. */
void queue_drain(sprig_device *device);
/* Starts a command buffer with a barrier against all earlier work. */
bool queue_begin(sprig_device *device, VkCommandBuffer commands, VkCommandBufferUsageFlags usage);
bool queue_allocate(sprig_device *device, VkCommandBuffer *out, uint32_t count);

/* pipelines.c */
/* Made on first use; null after a failure. */
VkPipeline pipeline_for(sprig_device *device, const kernel *wanted);
void pipelines_close(sprig_device *device);

/* pipeline_cache.c. A file that cannot be read, trusted or written only costs time. */
void pipeline_cache_locate(sprig_device *device, const sprig_host *host, const char *folder);
void pipeline_cache_open(sprig_device *device);
void pipeline_cache_save(sprig_device *device);

/* read_rate.c */
sprig_status measure_read_rate(sprig_device *device, double *rate, sprig_error *err);

#endif
