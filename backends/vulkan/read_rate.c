/* How fast the device streams its own memory. */
#include "recorder.h"

#include <time.h>

/* Several times the largest cache on a card, and enough sweeps to hide the cost of a submission. */
enum { MOST_BYTES = 512 << 20, SWEEPS = 4, TRIALS = 5 };
#define ENOUGH_SECONDS 1.0

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

sprig_status measure_read_rate(sprig_device *device, double *rate, sprig_error *err)
{
    uint64_t room = least(least(MOST_BYTES, memory_free_bytes(device) / 2), memory_largest_region(device));
    uint64_t groups = most(room / STREAM_BYTES, 1), bytes = groups * STREAM_BYTES;
    region source;
    sprig_status status = memory_take(device, bytes, "measuring its read rate", &source, err);
    if (status) return status;
    queue_fill(device, source, bytes, 0x9e3779b9);
    queue_drain(device);

    recording sweeps = {0};
    recorder r = {.device = device, .into = &sweeps};
    launch grid = {{.code = &shader_stream}, groups, 1, STREAM_BYTES};
    struct stream_arguments arguments = {address_of(source)};
    for (int i = 0; i < SWEEPS; i++) {
        record_barrier(&r);
        RECORD(&r, grid, arguments);
    }
    record_end(&r);

    *rate = 0;
    double spent = 0;
    for (int i = 0; i < TRIALS && spent < ENOUGH_SECONDS; i++) {
        double start = seconds_now();
        recording_submit(device, &sweeps);
        queue_drain(device);
        double seconds = seconds_now() - start, reached = (double)(SWEEPS * bytes) / seconds;
        if (reached > *rate) *rate = reached;
        spent += seconds;
    }
    recording_clear(device, &sweeps);
    memory_release(device, source);
    return device_status(device, err);
}
