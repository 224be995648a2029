/* The cuda backend's objects, and the calls that its files share. */
#ifndef CUDA_DEVICE_H
#define CUDA_DEVICE_H

#include "driver.h"
#include "kernels/args.h"

#include <sprig/backend.h>

#define KERNEL_ID(name) KERNEL_##name,
typedef enum kernel_id { KERNELS(KERNEL_ID) KERNEL_COUNT } kernel_id;

enum { STAGING_BYTES = 32 << 20, MOST_READS = 512 };

typedef struct pending_read {
    void *to;
    const void *staged;
    size_t bytes;
} pending_read;

typedef struct weight_block weight_block;

struct sprig_device {
    driver cu;
    CUdevice card;
    CUcontext context;
    CUmodule module;
    CUstream stream;
    CUfunction kernels[KERNEL_COUNT];
    sprig_device_info info;
    uint32_t sm_count, l2_bytes;
    bool prefetches;
    bool overlaps;       /* In the graph of a narrow pass, each launch starts before the last has ended. */
    bool is_overlapping; /* Such a graph is being recorded. */

    /* Transfers pass through pinned memory, which is handed out in order and taken back by each wait. */
    uint8_t *staging;
    size_t staged;
    pending_read reads[MOST_READS];
    uint32_t read_count;
    sprig_executable *timed; /* Its events are queued and not yet read. */

    weight_block *blocks;
    uint8_t *packing_room; /* Enough for a slice of any weight, so that a reload allocates nothing. */
    size_t packing_bytes;

    sprig_status failure; /* The first one, which every later wait reports. */
    sprig_error why;
};

struct sprig_buffer {
    CUdeviceptr address;
};

struct sprig_weight {
    matrix is;
    weight_block *block;
};

struct sprig_cache {
    sprig_cache_shape shape;
    CUdeviceptr pages, slots;
    uint32_t groups, half_bytes;
    uint64_t layer_bytes, page_bytes;
    uint32_t taps, state_width; /* As padded. */
    uint64_t state_floats, log_floats, layer_floats, slot_floats;
};

static inline uint64_t round_up(uint64_t count, uint64_t unit)
{
    return (count + unit - 1) / unit * unit;
}

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t tile_row_bytes(const matrix *m)
{
    return (size_t)m->tiles_across * m->tile_bytes;
}

static inline size_t matrix_bytes(const matrix *m)
{
    return divide_up(m->rows, TILE_ROWS) * tile_row_bytes(m);
}

#define out_of_memory(err) sprig_fail(err, SPRIG_NO_MEMORY, "out of memory")

/* device.c */
sprig_status device_open(const sprig_host *host, const sprig_options *options, sprig_device **out, sprig_error *err);
void device_close(sprig_device *d);
void device_describe(sprig_device *d, sprig_device_info *info);
sprig_status device_measure_read_rate(sprig_device *d, double *rate, sprig_error *err);

/* queue.c */
/* A driver call, on whichever thread this is. True if it worked; otherwise the device has failed. */
#define CALL(d, name, ...) (device_enter(d), device_note((d), (d)->cu.name(__VA_ARGS__), #name))
void device_enter(sprig_device *d);
bool device_note(sprig_device *d, CUresult result, const char *call);
sprig_status device_status(const sprig_device *d, sprig_error *err);
sprig_status device_allocate(sprig_device *d, uint64_t bytes, const char *what, CUdeviceptr *out, sprig_error *err);
void device_release(sprig_device *d, CUdeviceptr address);
void queue_upload(sprig_device *d, CUdeviceptr to, const void *from, size_t bytes);
void queue_download(sprig_device *d, void *to, CUdeviceptr from, size_t bytes);
void queue_copy(sprig_device *d, CUdeviceptr to, CUdeviceptr from, size_t bytes);
void queue_launch(sprig_device *d, kernel_id kernel, const uint32_t grid[3], uint32_t threads, void *args);
sprig_status queue_wait(sprig_device *d, sprig_error *err);

/* weight.c */
sprig_status weight_create(sprig_device *d, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err);
sprig_status weight_reload(sprig_device *d, sprig_weight *weight, const sprig_tensor *tensor, uint32_t first,
                           uint32_t count, sprig_error *err);
void weight_destroy(sprig_device *d, sprig_weight *weight);

/* tiles.c */
matrix tiles_lay_out(const sprig_tensor *tensor);
/* Packs rows `first` to `first` + TILE_ROWS - 1 of a slice into a row of tiles. */
void tiles_pack(uint8_t *to, const sprig_tensor *tensor, const sprig_rows *slice, size_t first);

/* cache.c */
uint64_t cache_bytes(sprig_device *d, const sprig_cache_shape *shape);
sprig_status cache_create(sprig_device *d, const sprig_cache_shape *shape, sprig_cache **out, sprig_error *err);
void cache_destroy(sprig_device *d, sprig_cache *cache);
void cache_copy_page(sprig_device *d, sprig_cache *cache, uint32_t to, uint32_t from);
void cache_copy_slot(sprig_device *d, sprig_cache *cache, uint32_t to, uint32_t from);

/* executable.c */
uint32_t executable_graph_count(uint32_t max_rows);
sprig_status executable_compile(sprig_device *d, const sprig_program *program, sprig_executable **out,
                                sprig_error *err);
void executable_destroy(sprig_device *d, sprig_executable *e);
void executable_run(sprig_device *d, sprig_executable *e, const sprig_segment *segments, uint32_t count);
void executable_profile(sprig_device *d, sprig_executable *e, double *seconds);
/* After a wait, for d->timed. */
void executable_add_times(sprig_device *d, sprig_executable *e);

#endif
