/* Packing rows into the tiles of kernels.h, and reading one back. */
#include "device.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { SLICE_BYTES = 128 << 10 };

typedef struct load_job {
    sprig_weight *weight;
    const sprig_tensor *tensor;
    uint32_t first, end, slice_rows;
    atomic_int status;
    atomic_bool has_code_three;
    sprig_error *err;
} load_job;

static uint32_t swap_bits(uint32_t word, uint32_t mask, int distance)
{
    uint32_t difference = (word ^ word >> distance) & mask;
    return word ^ difference ^ difference << distance;
}

/* Moves column 4p + j of a word of consecutive codes to field p of byte j. */
static inline uint32_t interleave(uint32_t word, uint32_t bits)
{
    if (bits == 2) return swap_bits(swap_bits(word, 0x00cc00cc, 6), 0x0000f0f0, 12);
    if (bits == 4) return swap_bits(swap_bits(word, 0x0000ff00, 8), 0x00f000f0, 4);
    return word;
}

/* Element `index` of each of a tile's rows, side by side. Constant sizes let the compiler inline the copies. */
static inline uint8_t *pack_across(uint8_t *to, const uint8_t *from, size_t row_bytes, size_t index, size_t element)
{
    from += index * element;
    if (element == 2)
        for (size_t r = 0; r < TILE_ROWS; r++)
            memcpy(to + 2 * r, from + r * row_bytes, 2);
    else
        for (size_t r = 0; r < TILE_ROWS; r++)
            memcpy(to + 4 * r, from + r * row_bytes, 4);
    return to + TILE_ROWS * element;
}

static void pack_tile(const sprig_weight *w, uint8_t *to, const sprig_rows *slice, size_t row)
{
    sprig_encoding e = w->encoding;
    uint32_t bits = sprig_type_bits(e.type);
    size_t code_bytes = sprig_code_bytes(e, w->columns), scale_bytes = sprig_scale_bytes(e, w->columns);
    const uint8_t *codes = (const uint8_t *)slice->codes + row * code_bytes;
    if (sprig_is_float(e)) {
        for (size_t k = 0; k < w->columns; k++)
            to = pack_across(to, codes, code_bytes, k, bits / 8);
        return;
    }
    size_t units = e.group * bits / 32, scale_size = sprig_type_bits(e.scale_type) / 8;
    size_t group_bytes = units * UNIT_BYTES + (e.has_offset ? 2 : 1) * scale_size * TILE_ROWS;
    for (size_t g = 0; g < w->columns / e.group; g++) {
        uint8_t *at = to + units_at(g * group_bytes);
        uint32_t *words = (uint32_t *)at;
        for (size_t u = g * units; u < (g + 1) * units; u++)
            at = pack_across(at, codes, code_bytes, u, 4);
        if (bits == 2)
            for (size_t i = 0; i < units * TILE_ROWS; i++)
                words[i] = interleave(words[i], 2);
        if (bits == 4)
            for (size_t i = 0; i < units * TILE_ROWS; i++)
                words[i] = interleave(words[i], 4);
        at = to + scales_at(g * group_bytes, units * UNIT_BYTES);
        at = pack_across(at, (const uint8_t *)slice->scales + row * scale_bytes, scale_bytes, g, scale_size);
        if (e.has_offset)
            pack_across(at, (const uint8_t *)slice->offsets + row * scale_bytes, scale_bytes, g, scale_size);
    }
}

static bool has_code_three(const uint8_t *codes, size_t bytes)
{
    uint8_t both = 0;
    for (size_t i = 0; i < bytes; i++)
        both |= codes[i] & codes[i] >> 1;
    return both & 0x55;
}

static void load_slice(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    load_job *job = argument;
    const sprig_weight *w = job->weight;
    if (atomic_load(&job->status) != SPRIG_OK) return;
    uint32_t first = job->first + task * job->slice_rows, count = min_u32(job->slice_rows, job->end - first);
    size_t rows = round_up(count, TILE_ROWS);
    size_t codes = rows * sprig_code_bytes(w->encoding, w->columns),
           scales = rows * sprig_scale_bytes(w->encoding, w->columns);

    sprig_error error;
    uint8_t *room = calloc(1, codes + 2 * scales); /* Rows past the last one stay zero. */
    sprig_rows slice = room ? (sprig_rows){room, room + codes, room + codes + scales} : (sprig_rows){0};
    sprig_status status = room ? job->tensor->read(job->tensor, first, count, &slice, &error)
                               : sprig_fail(&error, SPRIG_NO_MEMORY, "out of memory");
    for (size_t row = 0; row < rows && status == SPRIG_OK; row += TILE_ROWS)
        pack_tile(w, w->tiles + (first + row) / TILE_ROWS * w->tile_bytes, &slice, row);
    if (status == SPRIG_OK && w->ternary && has_code_three(room, codes)) atomic_store(&job->has_code_three, true);
    free(room);
    int none = SPRIG_OK;
    if (status != SPRIG_OK && atomic_compare_exchange_strong(&job->status, &none, (int)status) && job->err)
        *job->err = error;
}

sprig_status weight_reload(sprig_device *device, sprig_weight *weight, const sprig_tensor *tensor, uint32_t first,
                           uint32_t count, sprig_error *err)
{
    uint32_t slice_rows = TILE_ROWS * max_u32(1, (uint32_t)(SLICE_BYTES / weight->tile_bytes));
    load_job job = {weight, tensor, first, first + count, slice_rows, SPRIG_OK, false, err};
    pool_drop_chore(device->pool);
    pool_run(device->pool, load_slice, &job, divide_up(count, slice_rows));
    if (atomic_load(&job.has_code_three)) weight->ternary = false;
    return (sprig_status)atomic_load(&job.status);
}

sprig_status weight_create(sprig_device *device, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err)
{
    *out = NULL;
    sprig_weight *w = calloc(1, sizeof *w);
    if (!w) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    w->rows = tensor->rows;
    w->columns = tensor->columns;
    w->encoding = tensor->encoding;
    w->ternary = w->encoding.type == SPRIG_INT2 && w->encoding.group == 128 && !w->encoding.has_offset;
    w->tile_bytes = round_up(sprig_tensor_bytes(tensor) / tensor->rows * TILE_ROWS, UNIT_BYTES);
    size_t bytes = divide_up(w->rows, TILE_ROWS) * w->tile_bytes;
    sprig_status status = block_take(&device->weight_block, bytes, &w->block, &w->tiles, err);
    if (status == SPRIG_OK) status = weight_reload(device, w, tensor, 0, w->rows, err);
    if (status == SPRIG_OK)
        *out = w;
    else
        weight_destroy(device, w);
    return status;
}

void weight_destroy(sprig_device *device, sprig_weight *weight)
{
    pool_drop_chore(device->pool);
    if (weight) block_release(weight->block);
    free(weight);
}

void weight_row(const sprig_weight *weight, uint32_t row, float *out)
{
    sprig_encoding e = weight->encoding;
    const uint8_t *at = weight->tiles + row / TILE_ROWS * weight->tile_bytes;
    size_t lane = row % TILE_ROWS;
    if (sprig_is_float(e)) {
        for (size_t k = 0; k < weight->columns; k++)
            out[k] = sprig_load_float(e.type, at, k * TILE_ROWS + lane);
        return;
    }
    uint32_t bits = sprig_type_bits(e.type);
    size_t code_bytes = e.group * bits * TILE_ROWS / 8, scale_bytes = TILE_ROWS * sprig_type_bits(e.scale_type) / 8;
    int zero = sprig_zero_code(e), mask = (1 << bits) - 1;
    for (uint32_t g = 0; g < weight->columns / e.group; g++) {
        size_t group_at = g * (code_bytes + (e.has_offset ? 2 : 1) * scale_bytes);
        const uint8_t *units = at + units_at(group_at), *scales = at + scales_at(group_at, code_bytes);
        float scale = sprig_load_float(e.scale_type, scales, lane);
        float offset = e.has_offset ? sprig_load_float(e.scale_type, scales + scale_bytes, lane) : 0;
        for (const uint8_t *bytes = units + 4 * lane; bytes < units + code_bytes; bytes += UNIT_BYTES)
            for (uint32_t shift = 0; shift < 8; shift += bits)
                for (int j = 0; j < 4; j++)
                    *out++ = scale * (float)((bytes[j] >> shift & mask) - zero) + offset;
    }
}
