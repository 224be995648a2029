/* Choosing a card and starting it. */
#include "device.h"

#include <stdlib.h>

enum { LEAST_MAJOR = 8, PREFILL_ROWS = 512, OVERLAP_ARCHITECTURE = 90, OVERLAP_DRIVER = 12030 };

/* Each launch in a graph takes some of the card's memory. */
enum { LEAN_GRAPH_DRIVER = 12040, LEAN_LAUNCH_BYTES = 10 << 10, OLD_LAUNCH_BYTES = 64 << 10 };

static uint32_t attribute(sprig_device *d, CUdevice_attribute which)
{
    int value = 0;
    return d->cu.device_attribute(&value, which, d->card) == 0 ? (uint32_t)value : 0;
}

/* With nothing asked for, the first card that is new enough; the driver lists the fastest first. */
static bool is_wanted(sprig_device *d, int index, const char *wanted)
{
    if (!wanted) return attribute(d, DRIVER_MAJOR) >= LEAST_MAJOR;
    if (wanted[strspn(wanted, "0123456789")] == '\0' && strlen(wanted) < 3) return strtol(wanted, NULL, 10) == index;
    return strcasestr(d->info.name, wanted) != NULL;
}

static sprig_status choose_card(sprig_device *d, const char *wanted, sprig_error *err)
{
    int count = 0;
    if (d->cu.device_count(&count) || !count)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "the NVIDIA driver finds no card");
    if (wanted && strcasecmp(wanted, "auto") == 0) wanted = NULL;
    sprig_error cards = {""};
    for (int i = 0; i < count; i++) {
        if (d->cu.device(&d->card, i) || d->cu.device_name(d->info.name, sizeof d->info.name - 1, d->card)) continue;
        uint32_t major = attribute(d, DRIVER_MAJOR), minor = attribute(d, DRIVER_MINOR);
        sprig_error_set(&cards, "%s%s%d is %s (%u.%u)", cards.message, *cards.message ? ", " : "", i, d->info.name,
                        major, minor);
        if (!is_wanted(d, i, wanted)) continue;
        if (major >= LEAST_MAJOR) return SPRIG_OK;
        wanted = NULL;
        break;
    }
    if (wanted)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "no card matches device \"%.64s\": %s", wanted, cards.message);
    return sprig_fail(err, SPRIG_UNAVAILABLE, "it needs compute capability %d.0 (RTX 30 or newer), but card %s",
                      LEAST_MAJOR, cards.message);
}

static sprig_status load_kernels(sprig_device *d, sprig_error *err)
{
#define KERNEL_NAME(name) #name,
    static const char *const names[] = {KERNELS(KERNEL_NAME)};
    int version = 0;
    CALL(d, version, &version);
    (void)snprintf(d->info.driver, sizeof d->info.driver, "CUDA %d.%d", version / 1000, version % 1000 / 10);
    uint64_t launch_bytes = version < LEAN_GRAPH_DRIVER ? OLD_LAUNCH_BYTES : LEAN_LAUNCH_BYTES;
    d->info.op_bytes = executable_graph_count(PREFILL_ROWS) * launch_bytes;
    CUresult result = d->cu.module_load(&d->module, flavour.kernels);
    if (result) {
        d->module = NULL;
        return sprig_fail(err, SPRIG_UNAVAILABLE, "the driver, for %s, cannot load kernels built with CUDA %d.%d: %s%s",
                          d->info.driver, flavour.toolkit / 1000, flavour.toolkit % 1000 / 10,
                          driver_explain(&d->cu, result), version < flavour.toolkit ? "; update the driver" : "");
    }
    for (int i = 0; i < KERNEL_COUNT; i++)
        CALL(d, module_function, &d->kernels[i], d->module, names[i]);
    /* Kernels built for an older card run on a newer one, but do not wait for their inputs. */
    int built_for = 0;
    CALL(d, function_attribute, &built_for, DRIVER_PTX_VERSION, d->kernels[0]);
    d->overlaps &= built_for >= OVERLAP_ARCHITECTURE && version >= OVERLAP_DRIVER;
    return device_status(d, err);
}

static sprig_status start(sprig_device *d, sprig_error *err)
{
    CUresult result = d->cu.context_retain(&d->context, d->card);
    if (result) {
        d->context = NULL;
        return sprig_fail(err, SPRIG_UNAVAILABLE, "%s cannot be opened: %s", d->info.name,
                          driver_explain(&d->cu, result));
    }
    sprig_status status = load_kernels(d, err);
    if (status != SPRIG_OK) return status;
    CUuuid uuid = {{0}};
    void *staging = NULL;
    CALL(d, device_uuid, &uuid, d->card);
    CALL(d, stream_create, &d->stream, DRIVER_NON_BLOCKING);
    if (CALL(d, allocate_pinned, &staging, STAGING_BYTES, 0)) d->staging = staging;
    memcpy(d->info.uuid, uuid.bytes, sizeof d->info.uuid);
    d->info.best_rows = PREFILL_ROWS;
    d->sm_count = (uint32_t)larger(attribute(d, DRIVER_SM_COUNT), 1);
    d->l2_bytes = attribute(d, DRIVER_L2_BYTES);
    return device_status(d, err);
}

sprig_status device_open(const sprig_host *host, const sprig_options *options, sprig_device **out, sprig_error *err)
{
    *out = NULL;
    sprig_device *d = calloc(1, sizeof *d);
    if (!d) return out_of_memory(err);
    d->prefetches = d->overlaps = true;
    sprig_status status = host->option_flag(options, "prefetch", &d->prefetches, err);
    if (status == SPRIG_OK) status = host->option_flag(options, "overlap", &d->overlaps, err);
    if (status == SPRIG_OK) status = driver_load(&d->cu, err);
    if (status == SPRIG_OK) status = choose_card(d, host->option(options, "device"), err);
    if (status == SPRIG_OK) status = start(d, err);
    if (status == SPRIG_OK)
        *out = d;
    else
        device_close(d);
    return status;
}

void device_close(sprig_device *d)
{
    if (!d) return;
    if (d->stream) CALL(d, stream_destroy, d->stream);
    if (d->staging) CALL(d, release_pinned, d->staging);
    if (d->module) CALL(d, module_unload, d->module);
    if (d->context) {
        (void)d->cu.context_use(NULL);
        (void)d->cu.context_release(d->card);
    }
    free(d->packing_room);
    free(d);
}

void device_describe(sprig_device *d, sprig_device_info *info)
{
    size_t left = 0, total = 0;
    CALL(d, memory_left, &left, &total);
    d->info.size = info->size;
    d->info.free_bytes = left;
    d->info.total_bytes = total;
    memcpy(info, &d->info, smaller(info->size, sizeof d->info));
}

/* The fastest of a few reads of the whole of `memory`, or 0. */
static double best_read_rate(sprig_device *d, CUdeviceptr memory, uint32_t blocks, uint32_t block_bytes)
{
    enum { TRIES = 5 };
    CUevent start = NULL, end = NULL;
    read_args args = {(const uint8_t *)memory, (uint32_t *)memory, block_bytes};
    double best = 0;
    CALL(d, event_create, &start, 0);
    CALL(d, event_create, &end, 0);
    CALL(d, fill, memory, 0, (size_t)blocks * block_bytes, d->stream);
    for (int i = 0; i < TRIES && d->failure == SPRIG_OK; i++) {
        float milliseconds = 0;
        CALL(d, event_record, start, d->stream);
        queue_launch(d, KERNEL_read_through, (uint32_t[]){blocks, 1, 1}, COPY_THREADS, &args);
        CALL(d, event_record, end, d->stream);
        if (queue_wait(d, NULL) == SPRIG_OK) CALL(d, event_milliseconds, &milliseconds, start, end);
        double rate = milliseconds > 0 ? 1e3 * blocks * block_bytes / milliseconds : 0;
        if (rate > best) best = rate;
    }
    if (start) CALL(d, event_destroy, start);
    if (end) CALL(d, event_destroy, end);
    return best;
}

sprig_status device_measure_read_rate(sprig_device *d, double *rate, sprig_error *err)
{
    enum { BLOCK_BYTES = 128 << 10, L2_MULTIPLE = 128 };
    size_t left = 0, total = 0;
    CALL(d, memory_left, &left, &total);
    uint32_t blocks = (uint32_t)(smaller((size_t)d->l2_bytes * L2_MULTIPLE, left / 4) / BLOCK_BYTES + 1);
    CUdeviceptr memory = NULL;
    sprig_status status = device_allocate(d, (uint64_t)blocks * BLOCK_BYTES, "measuring the read rate", &memory, err);
    if (status != SPRIG_OK) return status;
    *rate = best_read_rate(d, memory, blocks, BLOCK_BYTES);
    device_release(d, memory);
    return device_status(d, err);
}
