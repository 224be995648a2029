#include "join.h"

#include "input.h"
#include "views.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct joined {
    sprig_tensor tensor;
    size_t count;
    slice slices[];
} joined;

slice slice_whole(const sprig_tensor *source)
{
    return (slice){source, source->columns, 0, (uint64_t)source->rows * source->columns};
}

bool slice_is_rows(const slice *s, uint64_t columns)
{
    return s->columns == columns && s->first % columns == 0 && s->count % columns == 0;
}

static bool same_encoding(sprig_encoding a, sprig_encoding b)
{
    return a.type == b.type && a.scale_type == b.scale_type && a.has_offset == b.has_offset && a.group == b.group;
}

/* Integer codes fit in a wider type, and a group's scale can be repeated for smaller groups. All else becomes F32. */
static sprig_encoding common_encoding(const slice *slices, size_t count, uint32_t columns)
{
    const sprig_encoding floats = {.type = SPRIG_F32};
    sprig_encoding common = slices->source->encoding;
    for (const slice *s = slices; s < slices + count; s++) {
        sprig_encoding own = s->source->encoding;
        if (!slice_is_rows(s, columns)) return floats;
        if (same_encoding(own, common)) continue;
        if (sprig_is_float(own) || sprig_is_float(common) || own.has_offset || common.has_offset) return floats;
        if (own.type > common.type) common.type = own.type;
        if (own.group < common.group) common.group = own.group;
        if (own.scale_type != common.scale_type) common.scale_type = SPRIG_F32;
    }
    if (!sprig_is_float(common)) common.group = largest_group(columns, common.group);
    return sprig_is_float(common) || common.group ? common : floats;
}

static void recode_scales(sprig_encoding from, const void *scales, size_t first, sprig_encoding to, void *out,
                          size_t count)
{
    size_t size = sprig_type_bits(to.scale_type) / 8;
    for (size_t group = 0; group < count / to.group; group++) {
        size_t index = (first + group * to.group) / from.group;
        float value = sprig_load_float(from.scale_type, scales, index);
        const void *bits = to.scale_type == SPRIG_F32 ? (const void *)&value : (const char *)scales + index * size;
        memcpy((char *)out + group * size, bits, size);
    }
}

/* Copies `count` weights from number `first` on. Only the row-split layout is trimmed and only offset-free types are
 * widened, so an integer target never has offsets. */
static void recode(sprig_encoding from, const sprig_rows *rows, size_t first, sprig_encoding to, const sprig_rows *out,
                   size_t count)
{
    if (sprig_is_float(from) || sprig_is_float(to)) {
        for (size_t i = 0; i < count; i++)
            ((float *)out->codes)[i] = sprig_load_weight(from, rows, first + i);
        return;
    }
    recode_scales(from, rows->scales, first, to, out->scales, count);
    uint8_t *codes = out->codes;
    size_t bits = sprig_type_bits(to.type);
    int shift = sprig_zero_code(to) - sprig_zero_code(from);
    memset(codes, 0, count * bits / 8);
    for (size_t i = 0; i < count; i++)
        codes[i * bits / 8] |= (uint8_t)((sprig_load_code(from.type, rows->codes, first + i) + shift) << i * bits % 8);
}

static bool needs_no_change(const slice *s, sprig_encoding encoding, uint32_t columns)
{
    return slice_is_rows(s, columns) && s->source->columns == columns && same_encoding(s->source->encoding, encoding);
}

static sprig_status read_slice(const sprig_tensor *tensor, const slice *s, const sprig_rows *out, sprig_error *err)
{
    const sprig_tensor *source = s->source;
    uint64_t end = s->first + s->count;
    uint32_t first_row = (uint32_t)(s->first / s->columns), rows = (uint32_t)((end - 1) / s->columns) + 1 - first_row;
    if (needs_no_change(s, tensor->encoding, tensor->columns)) return source->read(source, first_row, rows, out, err);
    sprig_rows stored;
    sprig_status status = read_aside(source, first_row, rows, &stored, err);
    for (uint64_t at = s->first, run = 0; at < end && status == SPRIG_OK; at += run) {
        uint64_t row = at / s->columns - first_row, column = at % s->columns;
        run = end - at < s->columns - column ? end - at : s->columns - column;
        sprig_rows rest = skip_weights(tensor->encoding, out, at - s->first);
        recode(source->encoding, &stored, row * source->columns + column, tensor->encoding, &rest, run);
    }
    free(stored.codes);
    return status;
}

static sprig_status read_joined(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                sprig_error *err)
{
    const joined *j = tensor->context;
    uint64_t skip = (uint64_t)first * tensor->columns, wanted = (uint64_t)count * tensor->columns, done = 0;
    sprig_status status = check_rows(tensor, first, count, err);
    for (const slice *s = j->slices; s < j->slices + j->count && done < wanted && status == SPRIG_OK; s++) {
        if (skip >= s->count) {
            skip -= s->count;
            continue;
        }
        slice part = {s->source, s->columns, s->first + skip, s->count - skip};
        if (part.count > wanted - done) part.count = wanted - done;
        sprig_rows rest = skip_weights(tensor->encoding, out, done);
        status = read_slice(tensor, &part, &rest, err);
        done += part.count;
        skip = 0;
    }
    return status;
}

double join_read_cost(const sprig_tensor *tensor)
{
    if (tensor->read != read_joined) return (double)tensor->stored_bytes;
    const joined *j = tensor->context;
    double bytes = 0;
    for (const slice *s = j->slices; s < j->slices + j->count; s++) {
        /* Any row of ours that starts or ends inside a row of the source reads all of that. */
        uint64_t rows =
            s->count / s->columns + (slice_is_rows(s, tensor->columns) ? 0 : s->count / tensor->columns + 2);
        bytes += (double)rows * (double)s->source->stored_bytes / s->source->rows;
    }
    return bytes;
}

const sprig_tensor *join_slices(sprig_file *file, const char *name, const slice *slices, size_t count, uint64_t columns)
{
    uint64_t weights = 0;
    double stored_bytes = 0;
    for (const slice *s = slices; s < slices + count; s++) {
        weights += s->count;
        stored_bytes += (double)s->source->stored_bytes / s->source->rows * (double)s->count / s->columns;
        if (s->source->rotated != slices->source->rotated)
            file_fail(file, SPRIG_UNSUPPORTED, "of %s and %s, only one is rotated", slices->source->name,
                      s->source->name);
    }
    if (!columns || columns > UINT32_MAX || weights % columns || weights / columns > MAX_SIZE) {
        file_fail(file, SPRIG_BAD_FILE, "the %" PRIu64 " values of tensor %s do not make rows of %" PRIu64, weights,
                  name, columns);
        return NULL;
    }
    joined *j = file_ok(file) ? file_alloc(file, 1, sizeof *j + count * sizeof *slices) : NULL;
    if (!j) return NULL;
    j->count = count;
    memcpy(j->slices, slices, count * sizeof *slices);
    j->tensor = *slices->source;
    j->tensor.name = name;
    j->tensor.rows = (uint32_t)(weights / columns);
    j->tensor.columns = (uint32_t)columns;
    j->tensor.encoding = common_encoding(slices, count, j->tensor.columns);
    j->tensor.stored_bytes = (uint64_t)(stored_bytes + 0.5);
    j->tensor.read = read_joined;
    j->tensor.context = j;
    return &j->tensor;
}
