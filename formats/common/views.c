#include "views.h"

#include "input.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { PLANES = 3 };

typedef struct view {
    sprig_tensor tensor;
    const sprig_tensor *source;
    axis_map map;
    value_change change;
} view;

axis_map map_range(uint64_t total, uint64_t first, uint64_t count)
{
    return (axis_map){total, 0, first, {1, 1, count}, {0, 0, 1}};
}

axis_map map_alternate(uint32_t heads, uint32_t width, uint32_t run)
{
    return (axis_map){2ULL * heads * width, 0, (uint64_t)run * width, {1, heads, width}, {0, 2ULL * width, 1}};
}

axis_map map_even_then_odd(uint32_t heads, uint32_t width)
{
    return (axis_map){(uint64_t)heads * width, 0, 0, {heads, 2, width / 2}, {width, 1, 2}};
}

axis_map map_grouped_heads(const sprig_shape *shape, uint64_t kept, uint32_t width)
{
    uint64_t keys = shape->delta_key_heads, values = shape->delta_value_heads;
    return (axis_map){kept + values * width, kept, kept, {keys, values / keys, width}, {width, keys * width, 1}};
}

static uint32_t map_length(const axis_map *map)
{
    return (uint32_t)(map->kept + map->counts[0] * map->counts[1] * map->counts[2]);
}

static uint32_t map_at(const axis_map *map, uint64_t index)
{
    if (index < map->kept) return (uint32_t)index;
    uint64_t rest = index - map->kept, at = map->first;
    for (int axis = 2; axis >= 0; rest /= map->counts[axis--])
        at += rest % map->counts[axis] * map->strides[axis];
    return (uint32_t)at;
}

/* How many entries from `index` on, up to `most`, lie side by side in the source too. */
static uint32_t map_run(const axis_map *map, uint32_t index, uint32_t most)
{
    uint64_t run = 1;
    if (index < map->kept)
        run = map->kept - index;
    else if (map->strides[2] == 1)
        run = map->counts[2] - (index - map->kept) % map->counts[2];
    return run < most ? (uint32_t)run : most;
}

/* The bytes that `weights` weights take in each plane. */
static void plane_bytes(sprig_encoding encoding, size_t weights, size_t bytes[PLANES])
{
    bytes[0] = weights * sprig_type_bits(encoding.type) / 8;
    bytes[1] = sprig_is_float(encoding) ? 0 : weights / encoding.group * sprig_type_bits(encoding.scale_type) / 8;
    bytes[2] = encoding.has_offset ? bytes[1] : 0;
}

sprig_rows skip_weights(sprig_encoding encoding, const sprig_rows *rows, size_t weights)
{
    size_t bytes[PLANES];
    plane_bytes(encoding, weights, bytes);
    return (sprig_rows){(char *)rows->codes + bytes[0], bytes[1] ? (char *)rows->scales + bytes[1] : rows->scales,
                        bytes[2] ? (char *)rows->offsets + bytes[2] : rows->offsets};
}

static void copy_weights(sprig_encoding encoding, const sprig_rows *to, size_t to_index, const sprig_rows *from,
                         size_t from_index, size_t weights)
{
    size_t bytes[PLANES];
    plane_bytes(encoding, weights, bytes);
    sprig_rows target = skip_weights(encoding, to, to_index), source = skip_weights(encoding, from, from_index);
    memcpy(target.codes, source.codes, bytes[0]);
    if (bytes[1]) memcpy(target.scales, source.scales, bytes[1]);
    if (bytes[2]) memcpy(target.offsets, source.offsets, bytes[2]);
}

sprig_status read_aside(const sprig_tensor *source, uint32_t first, uint32_t count, sprig_rows *rows, sprig_error *err)
{
    size_t bytes[PLANES];
    plane_bytes(source->encoding, (size_t)count * source->columns, bytes);
    size_t codes = (bytes[0] + 3) / 4 * 4, scales = (bytes[1] + 3) / 4 * 4;
    char *memory = malloc(codes + 2 * scales + 1);
    rows->codes = memory;
    if (!memory) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory while reading tensor %s", source->name);
    rows->scales = memory + codes;
    rows->offsets = memory + codes + scales;
    return source->read(source, first, count, rows, err);
}

/* Rows that are shuffled one by one: a single read of all that they span. */
static sprig_status gather_rows(const view *v, uint32_t first, uint32_t count, const sprig_rows *out, sprig_error *err)
{
    uint32_t low = UINT32_MAX, high = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t at = map_at(&v->map, first + i);
        if (at < low) low = at;
        if (at > high) high = at;
    }
    sprig_rows span;
    size_t columns = v->tensor.columns;
    sprig_status status = read_aside(v->source, low, high - low + 1, &span, err);
    for (uint32_t i = 0; i < count && status == SPRIG_OK; i++)
        copy_weights(v->tensor.encoding, out, i * columns, &span, (map_at(&v->map, first + i) - low) * columns,
                     columns);
    free(span.codes);
    return status;
}

static sprig_status read_mapped_rows(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                     sprig_error *err)
{
    const view *v = tensor->context;
    sprig_status status = check_rows(tensor, first, count, err);
    if (status != SPRIG_OK || !count) return status;
    /* Runs are read in place, if each then starts on the alignment that the source may count on. */
    bool has_runs = v->map.strides[2] == 1 && v->map.counts[2] > 1;
    bool aligned = sprig_scale_bytes(tensor->encoding, tensor->columns) % 4 == 0 &&
                   sprig_code_bytes(tensor->encoding, tensor->columns) % 4 == 0;
    if (!has_runs || !aligned) return gather_rows(v, first, count, out, err);
    for (uint32_t done = 0, run = 0; done < count && status == SPRIG_OK; done += run) {
        run = map_run(&v->map, first + done, count - done);
        sprig_rows rest = skip_weights(tensor->encoding, out, (size_t)done * tensor->columns);
        status = v->source->read(v->source, map_at(&v->map, first + done), run, &rest, err);
    }
    return status;
}

static sprig_status read_mapped_columns(const sprig_tensor *tensor, uint32_t first, uint32_t count,
                                        const sprig_rows *out, sprig_error *err)
{
    const view *v = tensor->context;
    sprig_rows stored = {0};
    sprig_status status = check_rows(tensor, first, count, err);
    if (status == SPRIG_OK) status = read_aside(v->source, first, count, &stored, err);
    for (uint32_t column = 0, run = 0; column < tensor->columns && status == SPRIG_OK; column += run) {
        run = map_run(&v->map, column, tensor->columns - column);
        uint32_t from = map_at(&v->map, column);
        for (size_t row = 0; row < count; row++)
            copy_weights(tensor->encoding, out, row * tensor->columns + column, &stored, row * tensor->columns + from,
                         run);
    }
    free(stored.codes);
    return status;
}

static sprig_status read_as_floats(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                   sprig_error *err)
{
    const view *v = tensor->context;
    sprig_rows stored = {0};
    float *values = out->codes;
    sprig_status status = check_rows(tensor, first, count, err);
    if (status == SPRIG_OK) status = read_aside(v->source, first, count, &stored, err);
    for (size_t i = 0; i < (size_t)count * tensor->columns && status == SPRIG_OK; i++) {
        float value = sprig_load_weight(v->source->encoding, &stored, i);
        values[i] = v->change == PLUS_ONE ? value + 1 : v->change == NEGATIVE_EXP ? -expf(value) : value;
    }
    free(stored.codes);
    return status;
}

static sprig_status read_transposed(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                    sprig_error *err)
{
    const sprig_tensor *source = ((const view *)tensor->context)->source;
    sprig_rows stored = {0};
    float *next = out->codes;
    sprig_status status = check_rows(tensor, first, count, err);
    if (status == SPRIG_OK) status = read_aside(source, 0, source->rows, &stored, err);
    for (size_t row = first; row < first + count && status == SPRIG_OK; row++)
        for (size_t column = 0; column < tensor->columns; column++)
            *next++ = sprig_load_weight(source->encoding, &stored, column * source->columns + row);
    free(stored.codes);
    return status;
}

static view *new_view(sprig_file *file, const sprig_tensor *source)
{
    view *v = file_alloc(file, 1, sizeof *v);
    if (!v) return NULL;
    v->tensor = *source;
    v->tensor.context = v;
    v->source = source;
    return v;
}

static view *new_mapped_view(sprig_file *file, const sprig_tensor *source, axis_map map, uint32_t actual,
                             const char *axis)
{
    if (actual != map.total) {
        file_fail(file, SPRIG_BAD_FILE, "tensor %s has %u %s, but the model's sizes call for %" PRIu64, source->name,
                  actual, axis, map.total);
        return NULL;
    }
    view *v = new_view(file, source);
    if (v) v->map = map;
    return v;
}

const sprig_tensor *view_rows(sprig_file *file, const sprig_tensor *source, axis_map map)
{
    view *v = source ? new_mapped_view(file, source, map, source->rows, "rows") : NULL;
    if (!v) return NULL;
    v->tensor.rows = map_length(&map);
    v->tensor.stored_bytes = source->stored_bytes / source->rows * v->tensor.rows;
    v->tensor.read = read_mapped_rows;
    return &v->tensor;
}

bool columns_can_move(const sprig_tensor *tensor, uint32_t width)
{
    return !tensor->rotated && (sprig_is_float(tensor->encoding) || width % tensor->encoding.group == 0);
}

const sprig_tensor *view_columns(sprig_file *file, const sprig_tensor *source, axis_map map)
{
    view *v = source ? new_mapped_view(file, source, map, source->columns, "columns") : NULL;
    if (!v) return NULL;
    if (!columns_can_move(source, (uint32_t)map.counts[2])) {
        file_fail(file, SPRIG_UNSUPPORTED, "the columns of tensor %s cannot be put in order", source->name);
        return NULL;
    }
    v->tensor.read = read_mapped_columns;
    return &v->tensor;
}

const sprig_tensor *view_floats(sprig_file *file, const sprig_tensor *source, value_change change)
{
    if (!source || (source->encoding.type == SPRIG_F32 && change == AS_STORED)) return source;
    view *v = new_view(file, source);
    if (!v) return NULL;
    v->change = change;
    v->tensor.encoding = (sprig_encoding){.type = SPRIG_F32};
    v->tensor.read = read_as_floats;
    return &v->tensor;
}

const sprig_tensor *view_transposed(sprig_file *file, const sprig_tensor *source)
{
    view *v = source ? new_view(file, source) : NULL;
    if (!v) return NULL;
    v->tensor.rows = source->columns;
    v->tensor.columns = source->rows;
    v->tensor.encoding = (sprig_encoding){.type = SPRIG_F32};
    v->tensor.read = read_transposed;
    return &v->tensor;
}

uint8_t largest_group(uint32_t columns, uint8_t most)
{
    if (columns % 32) return 0;
    while (columns % most)
        most /= 2;
    return most;
}

bool present_gated_query(sprig_file *file, const char *prefix, const sprig_tensor *both)
{
    uint32_t heads = file->shape.heads, width = file->shape.head_width;
    return file_present(file, prefix, "query", view_rows(file, both, map_alternate(heads, width, 0))) &&
           file_present(file, prefix, "query_gate", view_rows(file, both, map_alternate(heads, width, 1)));
}
