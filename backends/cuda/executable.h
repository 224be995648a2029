/* A compiled program: its memory, and a CUDA graph for each bucket of row counts. */
#ifndef CUDA_EXECUTABLE_H
#define CUDA_EXECUTABLE_H

#include "device.h"

enum { EXACT_ROWS = 8, MOST_NARROW_ROWS = 32, MOST_BUCKETS = 32, MOST_ROWS = 65535, PREFETCH_BLOCK_BYTES = 32 << 10 };

/* What changes from pass to pass, sent in one copy. The page tables follow `max_segments` segments. */
typedef struct pass_header {
    uint32_t rows, outputs;
    pass_segment segments[];
} pass_header;

/* An op's constants on the device, in the order of its fields. */
typedef struct op_constants {
    const void *arrays[3];
} op_constants;

/* Memory that ops use one after another. */
typedef struct workspace {
    CUdeviceptr queries, partials, mixed, finalists, arrivals;
} workspace;

typedef struct workspace_sizes {
    size_t queries, partials, mixed, finalists, arrivals;
} workspace_sizes;

typedef struct bucket {
    uint32_t rows;
    CUgraphExec replay;
} bucket;

/* In a pass of a few rows, a ternary matmul's launch may do the prepare before it, and a thin matmul after it. */
typedef struct fusion {
    uint32_t most_rows; /* 0 for an op that always has a launch to itself. */
    uint32_t matmuls;   /* How many this op's launch does, or 0 if a neighbour's launch does this op. */
} fusion;

/* Where passes of up to `most_rows` rows keep a value, since that cannot be its storage. */
typedef struct moved_value {
    CUdeviceptr address;
    uint32_t most_rows;
} moved_value;

struct sprig_executable {
    const sprig_program *program;
    pass_header *host_pass;
    CUdeviceptr pass;
    CUdeviceptr *storages;
    op_constants *constants;
    fusion *fusions;    /* For each op. */
    moved_value *moved; /* For each value. */
    workspace work;
    bucket buckets[MOST_BUCKETS];
    uint32_t bucket_count;
    CUdeviceptr *owned; /* Everything to free. */
    size_t owned_count;
    double *seconds;
    CUevent *events; /* One before each op, and one after the last. */
};

static inline const sprig_value *value_of(const sprig_executable *e, sprig_value_id id)
{
    return SPRIG_AT(e->program->values, id);
}

static inline size_t pages_offset(const sprig_program *program)
{
    return sizeof(pass_header) + program->max_segments * sizeof(pass_segment);
}

/* memory.c: fills in everything but the buckets' graphs and the events. */
sprig_status executable_allocate(sprig_device *d, sprig_executable *e, sprig_error *err);

/* fusion.c */
bool is_ternary(const sprig_matmul_op *op);
bool is_thin(const sprig_matmul_op *op);
void choose_fusions(sprig_executable *e);
/* True if `out`, a product of the launch at op `index`, shares its memory with another value of that launch. */
bool clashes(const sprig_executable *e, uint32_t index, sprig_value_id out);

/* prefetch.c: what the first launch of a matmul from op `index` on will read first, in a pass of `rows` rows. */
upcoming_reads find_upcoming(const sprig_device *d, const sprig_executable *e, uint32_t index, uint32_t rows,
                             bool early);
/* The most bytes that it lists. A prefetch is `early` if a whole matmul runs while it is under way. */
size_t prefetch_room(const sprig_device *d, bool early);

/* launch.c, for a pass of up to `rows` rows. */
void launch_op(sprig_device *d, const sprig_executable *e, uint32_t index, uint32_t rows);
void grow_workspace(workspace_sizes *sizes, sprig_device *d, const sprig_executable *e, uint32_t index, uint32_t rows);

#endif
