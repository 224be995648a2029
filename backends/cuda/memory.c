/* The device memory of an executable: values, constants and workspace. */
#include "executable.h"

#include <stdlib.h>

typedef struct allocator {
    sprig_device *d;
    sprig_executable *e;
    sprig_status status;
    sprig_error *err;
} allocator;

static CUdeviceptr take(allocator *a, size_t bytes, bool zeroed)
{
    CUdeviceptr address = NULL;
    if (!bytes || a->status != SPRIG_OK) return NULL;
    a->status = device_allocate(a->d, bytes, "a pass's working values", &address, a->err);
    if (a->status != SPRIG_OK) return NULL;
    if (zeroed) CALL(a->d, fill, address, 0, bytes, a->d->stream);
    return a->e->owned[a->e->owned_count++] = address;
}

static const void *constant(allocator *a, const void *from, size_t bytes)
{
    CUdeviceptr address = from ? take(a, round_up(bytes, 4), bytes % 4) : NULL;
    if (address) queue_upload(a->d, address, from, bytes);
    return address;
}

/* Taps come first on the device, so that a warp reads neighbouring channels. */
static const void *convolution(allocator *a, const sprig_delta_op *op)
{
    const sprig_cache *cache = a->e->program->cache;
    size_t channels = value_of(a->e, op->qkv)->width, taps = cache->shape.taps, padding = cache->taps - taps;
    float *turned = calloc(cache->taps * channels, sizeof *turned);
    if (!turned) {
        a->status = out_of_memory(a->err);
        return NULL;
    }
    for (size_t channel = 0; channel < channels; channel++)
        for (size_t tap = 0; tap < taps; tap++)
            turned[(padding + tap) * channels + channel] = op->conv[channel * taps + tap];
    const void *address = constant(a, turned, cache->taps * channels * sizeof *turned);
    free(turned);
    return address;
}

static op_constants send_constants(allocator *a, const sprig_op *op)
{
    switch (op->kind) {
    case SPRIG_OP_EMBED:
        return (op_constants){{constant(a, op->embed.rotation.signs, value_of(a->e, op->embed.out)->width)}};
    case SPRIG_OP_PREPARE:
        return (op_constants){{constant(a, op->prepare.gains, op->prepare.norm_width * sizeof(float)),
                               constant(a, op->prepare.rotation.signs, value_of(a->e, op->prepare.in)->width)}};
    case SPRIG_OP_DELTA: {
        size_t bytes = value_of(a->e, op->delta.alpha)->width * sizeof(float);
        return (op_constants){
            {convolution(a, &op->delta), constant(a, op->delta.decay, bytes), constant(a, op->delta.bias, bytes)}};
    }
    case SPRIG_OP_ATTENTION: {
        size_t bytes = a->e->program->cache->shape.head_width * sizeof(float);
        return (op_constants){{constant(a, op->attention.query_gains, bytes),
                               constant(a, op->attention.key_gains, bytes),
                               constant(a, op->attention.frequencies, op->attention.rotary_width / 2 * sizeof(float))}};
    }
    default: return (op_constants){{NULL}};
    }
}

/* Storage 0 is for values that need none. A wide matmul reads whole blocks of tokens, used or not. */
static void take_storages(allocator *a)
{
    const sprig_program *p = a->e->program;
    for (uint32_t storage = 1; storage < p->storage_count; storage++) {
        size_t bytes = 0;
        bool quantised = false;
        for (sprig_value_id id = 1; id < p->value_count; id++) {
            const sprig_value *v = value_of(a->e, id);
            if (v->buffer || v->storage != storage) continue;
            size_t rows = v->outputs_only ? p->max_outputs : p->max_rows;
            size_t tiles = round_up(rows, WIDE_TOKENS) / TILE_TOKENS * operand_tiles_across(v->width);
            bytes = larger(bytes, v->kind == SPRIG_VALUE_QUANTISED ? tiles * OPERAND_TILE_BYTES : 4 * rows * v->width);
            quantised |= v->kind == SPRIG_VALUE_QUANTISED;
        }
        a->e->storages[storage] = take(a, bytes, quantised);
    }
}

/* One block of a fused launch may store its products while another still reads the prepare's inputs. */
static void move_clashing_products(allocator *a)
{
    sprig_executable *e = a->e;
    for (uint32_t index = 0; index < e->program->op_count; index++) {
        for (uint32_t i = 0; i < e->fusions[index].matmuls; i++) {
            const sprig_matmul_op *matmul = &SPRIG_AT(e->program->ops, index + i)->matmul;
            for (const sprig_value_id *out = matmul->out; out < matmul->out + matmul->count; out++) {
                size_t rows = e->fusions[index].most_rows, bytes = rows * value_of(e, *out)->width * sizeof(float);
                if (clashes(e, index, *out)) e->moved[*out] = (moved_value){take(a, bytes, false), (uint32_t)rows};
            }
        }
    }
}

static void take_workspace(allocator *a)
{
    sprig_executable *e = a->e;
    workspace_sizes sizes = {0};
    for (uint32_t i = 0; i < e->program->op_count; i++)
        for (uint32_t b = 0; b < e->bucket_count; b++)
            grow_workspace(&sizes, a->d, e, i, e->buckets[b].rows);
    e->work = (workspace){take(a, sizes.queries, false), take(a, sizes.partials, false), take(a, sizes.mixed, false),
                          take(a, sizes.finalists, false), take(a, sizes.arrivals, true)};
}

sprig_status executable_allocate(sprig_device *d, sprig_executable *e, sprig_error *err)
{
    const sprig_program *p = e->program;
    size_t pages = (size_t)p->max_segments * divide_up(p->max_positions, SPRIG_PAGE_ROWS);
    size_t pass_bytes = pages_offset(p) + pages * sizeof(uint32_t);
    size_t most_owned = 1 + p->storage_count + p->value_count +
                        (p->op_count * sizeof(op_constants) + sizeof(workspace)) / sizeof(void *);
    e->host_pass = malloc(pass_bytes);
    e->owned = calloc(most_owned, sizeof *e->owned);
    e->storages = calloc(p->storage_count + 1, sizeof *e->storages);
    e->constants = calloc(p->op_count + 1, sizeof *e->constants);
    e->fusions = calloc(p->op_count + 1, sizeof *e->fusions);
    e->moved = calloc(p->value_count + 1, sizeof *e->moved);
    if (!e->host_pass || !e->owned || !e->storages || !e->constants || !e->fusions || !e->moved)
        return out_of_memory(err);
    choose_fusions(e);

    allocator a = {d, e, SPRIG_OK, err};
    e->pass = take(&a, pass_bytes, false);
    take_storages(&a);
    move_clashing_products(&a);
    take_workspace(&a);
    for (uint32_t i = 0; i < p->op_count; i++)
        e->constants[i] = send_constants(&a, SPRIG_AT(p->ops, i));
    return a.status;
}
