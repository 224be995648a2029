/* The one stream, and the memory that it works on. */
#include "device.h"

void device_enter(sprig_device *d)
{
    (void)device_note(d, d->cu.context_use(d->context), "context_use");
}

bool device_note(sprig_device *d, CUresult result, const char *call)
{
    if (result && d->failure == SPRIG_OK)
        d->failure = sprig_fail(&d->why, result == DRIVER_OUT_OF_MEMORY ? SPRIG_NO_MEMORY : SPRIG_DEVICE,
                                "%s failed in %s: %s", d->info.name, call, driver_explain(&d->cu, result));
    return !result;
}

sprig_status device_status(const sprig_device *d, sprig_error *err)
{
    return d->failure == SPRIG_OK ? SPRIG_OK : sprig_fail(err, d->failure, "%s", d->why.message);
}

/* Running out of memory leaves the device usable. */
sprig_status device_allocate(sprig_device *d, uint64_t bytes, const char *what, CUdeviceptr *out, sprig_error *err)
{
    *out = NULL;
    if (d->failure != SPRIG_OK) return device_status(d, err);
    device_enter(d);
    CUresult result = d->cu.allocate(out, larger(bytes, 4));
    if (!result) return SPRIG_OK;
    *out = NULL;
    if (result == DRIVER_OUT_OF_MEMORY)
        return sprig_fail(err, SPRIG_NO_MEMORY, "%s has too little free memory for %s, of %.1f MB", d->info.name, what,
                          (double)bytes / 1e6);
    (void)device_note(d, result, "allocate");
    return device_status(d, err);
}

void device_release(sprig_device *d, CUdeviceptr address)
{
    if (!address) return;
    /* A creation that failed half way may have left copies to it in the queue. */
    (void)queue_wait(d, NULL);
    CALL(d, release, address);
}

/* Pinned room for up to *bytes. It waits only when all the room is taken, as it is while a model loads. */
static uint8_t *stage(sprig_device *d, size_t *bytes)
{
    if (d->staged == STAGING_BYTES || d->read_count == MOST_READS) (void)queue_wait(d, NULL);
    uint8_t *room = d->staging + d->staged;
    *bytes = smaller(*bytes, STAGING_BYTES - d->staged);
    d->staged += round_up(*bytes, 64);
    return room;
}

void queue_upload(sprig_device *d, CUdeviceptr to, const void *from, size_t bytes)
{
    for (size_t done = 0, part; done < bytes && d->failure == SPRIG_OK; done += part) {
        part = bytes - done;
        uint8_t *room = stage(d, &part);
        memcpy(room, (const uint8_t *)from + done, part);
        CALL(d, upload, to + done, room, part, d->stream);
    }
}

void queue_download(sprig_device *d, void *to, CUdeviceptr from, size_t bytes)
{
    for (size_t done = 0, part; done < bytes && d->failure == SPRIG_OK; done += part) {
        part = bytes - done;
        uint8_t *room = stage(d, &part);
        d->reads[d->read_count++] = (pending_read){(uint8_t *)to + done, room, part};
        CALL(d, download, room, from + done, part, d->stream);
    }
}

void queue_copy(sprig_device *d, CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    if (bytes) CALL(d, copy, to, from, bytes, d->stream);
}

void queue_launch(sprig_device *d, kernel_id kernel, const uint32_t grid[3], uint32_t threads, void *args)
{
    CUlaunchAttribute overlap = {.id = DRIVER_MAY_OVERLAP, .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {.gridDimX = grid[0],
                                   .gridDimY = grid[1],
                                   .gridDimZ = grid[2],
                                   .blockDimX = threads,
                                   .blockDimY = 1,
                                   .blockDimZ = 1,
                                   .hStream = d->stream,
                                   .attrs = &overlap,
                                   .numAttrs = d->is_overlapping};
    CALL(d, launch, &config, d->kernels[kernel], &args, NULL);
}

sprig_status queue_wait(sprig_device *d, sprig_error *err)
{
    CALL(d, stream_wait, d->stream);
    for (uint32_t i = 0; i < d->read_count && d->failure == SPRIG_OK; i++)
        memcpy(d->reads[i].to, d->reads[i].staged, d->reads[i].bytes);
    if (d->timed && d->failure == SPRIG_OK) executable_add_times(d, d->timed);
    d->timed = NULL;
    d->read_count = 0;
    d->staged = 0;
    return device_status(d, err);
}
