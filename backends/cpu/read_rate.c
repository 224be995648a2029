/* The best rate at which the pool's threads can read memory, over several access patterns. */
#include "device.h"

#include <stdatomic.h>

#define TOTAL_BYTES ((size_t)512 << 20)
#define TASK_BYTES ((size_t)4 << 20)

typedef struct read_job {
    const cpu_kernels *kernels;
    uint8_t *data;
    uint32_t streams;
    size_t ahead;
    atomic_int sink;
} read_job;

static void fill(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    const read_job *job = argument;
    memset(job->data + task * TASK_BYTES, (int)task + 1, TASK_BYTES);
}

static void read_part(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    read_job *job = argument;
    atomic_fetch_xor(&job->sink,
                     job->kernels->stream(job->data + task * TASK_BYTES, TASK_BYTES, job->streams, job->ahead));
}

sprig_status measure_read_rate(sprig_device *device, double *rate, sprig_error *err)
{
    /* One pass takes about 10 ms, over which a shared machine's rate can be half again what it sustains. */
    enum { PASSES = 6, MOST_STREAMS = 8, AHEAD = 2048 };
    mapping memory;
    sprig_status status = map_memory(&memory, TOTAL_BYTES, true, "measuring the read rate", err);
    if (status != SPRIG_OK) return status;
    read_job job = {.kernels = device->kernels, .data = memory.data};
    pool_run(device->pool, fill, &job, TOTAL_BYTES / TASK_BYTES);
    *rate = 0;
    for (job.streams = 1; job.streams <= MOST_STREAMS; job.streams *= 2) {
        for (job.ahead = 0; job.ahead <= AHEAD; job.ahead += AHEAD) {
            double start = seconds_now();
            for (int pass = 0; pass < PASSES; pass++)
                pool_run(device->pool, read_part, &job, TOTAL_BYTES / TASK_BYTES);
            double measured = PASSES * (double)TOTAL_BYTES / (seconds_now() - start);
            if (measured > *rate) *rate = measured;
        }
    }
    unmap_memory(&memory);
    return SPRIG_OK;
}
