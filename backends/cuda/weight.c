/* Finding room for weights, and sending them there in slices. */
#include "device.h"

#include <stdlib.h>

enum { SLICE_BYTES = 256 << 10, WEIGHT_ALIGNMENT = 256, LARGEST_SHARED_BLOCK = 128 << 20 };

/* The driver rounds each large allocation up to 2 MB, which would waste hundreds of them over a model. */
struct weight_block {
    weight_block *next;
    CUdeviceptr address;
    size_t bytes, used;
    uint32_t tenants;
};

static sprig_status add_block(sprig_device *d, size_t bytes, size_t held, const char *name, sprig_error *err)
{
    weight_block *block = calloc(1, sizeof *block);
    if (!block) return out_of_memory(err);
    block->bytes = larger(bytes, smaller(held / 8, LARGEST_SHARED_BLOCK));
    sprig_status status = device_allocate(d, block->bytes, name, &block->address, err);
    if (status == SPRIG_NO_MEMORY) status = device_allocate(d, block->bytes = bytes, name, &block->address, err);
    if (status != SPRIG_OK) {
        free(block);
        return status;
    }
    block->next = d->blocks;
    d->blocks = block;
    return SPRIG_OK;
}

static sprig_status find_room(sprig_device *d, sprig_weight *weight, size_t bytes, const char *name, sprig_error *err)
{
    size_t held = 0;
    weight_block *block = d->blocks;
    for (; block && block->bytes - block->used < bytes; block = block->next)
        held += block->bytes;
    if (!block) {
        sprig_status status = add_block(d, bytes, held, name, err);
        if (status != SPRIG_OK) return status;
        block = d->blocks;
    }
    weight->block = block;
    weight->is.tiles = (uint8_t *)block->address + block->used;
    block->used += bytes;
    block->tenants++;
    return SPRIG_OK;
}

static uint32_t slice_tile_rows(const matrix *m)
{
    return (uint32_t)larger(SLICE_BYTES / tile_row_bytes(m), 1);
}

/* Half for a slice as it is read, which is never larger than its tiles, and half for those. */
static sprig_status reserve_packing_room(sprig_device *d, const matrix *m, sprig_error *err)
{
    size_t bytes = 2 * tile_row_bytes(m) * slice_tile_rows(m);
    if (bytes <= d->packing_bytes) return SPRIG_OK;
    uint8_t *room = realloc(d->packing_room, bytes);
    if (!room) return out_of_memory(err);
    d->packing_room = room;
    d->packing_bytes = bytes;
    return SPRIG_OK;
}

sprig_status weight_reload(sprig_device *d, sprig_weight *weight, const sprig_tensor *tensor, uint32_t first,
                           uint32_t count, sprig_error *err)
{
    const matrix *m = &weight->is;
    uint8_t *read = d->packing_room, *packed = read + d->packing_bytes / 2;
    for (uint32_t end = first + count, rows; first < end; first += rows) {
        rows = (uint32_t)smaller(end - first, slice_tile_rows(m) * TILE_ROWS);
        size_t padded = round_up(rows, TILE_ROWS), codes = padded * sprig_code_bytes(tensor->encoding, m->columns);
        size_t scales = padded * sprig_scale_bytes(tensor->encoding, m->columns);
        if (rows < padded) memset(read, 0, codes + (1 + m->has_offset) * scales);
        sprig_rows slice = {read, read + codes, read + codes + scales};
        sprig_status status = tensor->read(tensor, first, rows, &slice, err);
        if (status != SPRIG_OK) return status;
        for (size_t row = 0; row < padded; row += TILE_ROWS)
            tiles_pack(packed + row / TILE_ROWS * tile_row_bytes(m), tensor, &slice, row);
        queue_upload(d, (CUdeviceptr)m->tiles + first / TILE_ROWS * tile_row_bytes(m), packed,
                     padded / TILE_ROWS * tile_row_bytes(m));
    }
    return device_status(d, err);
}

sprig_status weight_create(sprig_device *d, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err)
{
    *out = NULL;
    sprig_weight *weight = calloc(1, sizeof *weight);
    if (!weight) return out_of_memory(err);
    weight->is = tiles_lay_out(tensor);
    size_t bytes = round_up(matrix_bytes(&weight->is), WEIGHT_ALIGNMENT);
    sprig_status status = reserve_packing_room(d, &weight->is, err);
    if (status == SPRIG_OK) status = find_room(d, weight, bytes, tensor->name, err);
    if (status == SPRIG_OK) status = weight_reload(d, weight, tensor, 0, tensor->rows, err);
    if (status == SPRIG_OK)
        *out = weight;
    else
        weight_destroy(d, weight);
    return status;
}

void weight_destroy(sprig_device *d, sprig_weight *weight)
{
    weight_block *block = weight ? weight->block : NULL;
    free(weight);
    if (!block || --block->tenants) return;
    weight_block **link = &d->blocks;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    device_release(d, block->address);
    free(block);
}
