/* From a parameter's name to its weights. */
#include "join.h"
#include "ninfer.h"

#include <inttypes.h>

enum { MAX_SLICES = 4096, FREELY_READ_BYTES = 16 << 20, MAX_READS = 4 };

static const json_t *binding_of(const ninfer *n, const char *name)
{
    return field(field(n->directory, "bindings"), name);
}

static bool read_range(sprig_file *file, const char *name, const json_t *range, slice *s)
{
    int64_t begin = whole_number(json_array_get(range, 0), (int64_t)s->count);
    int64_t end = whole_number(json_array_get(range, 1), (int64_t)s->count);
    if (json_array_size(range) != 2 || begin < 0 || end <= begin)
        return damaged(file, "%s has a range that is not within the %" PRIu64 " values of object %s", name, s->count,
                       s->source->name);
    s->first = (uint64_t)begin;
    s->count = (uint64_t)(end - begin);
    return true;
}

/* The parents' width if the slices are whole rows of it, and otherwise one long row. */
static uint64_t natural_width(const slice *slices, size_t count)
{
    uint64_t total = 0;
    bool are_rows = true;
    for (const slice *s = slices; s < slices + count; s++) {
        total += s->count;
        are_rows = are_rows && slice_is_rows(s, slices->columns);
    }
    return are_rows ? slices->columns : total;
}

const sprig_tensor *binding_resolve(const ninfer *n, const char *name, const json_t *binding, uint64_t columns)
{
    sprig_file *file = n->file;
    const json_t *parts = field(binding, "parts");
    if (!parts) {
        const object *whole = object_find(n, name, field(binding, "object"), true);
        return whole ? &whole->tensor : NULL;
    }
    size_t count = json_array_size(parts);
    if (!count || count > MAX_SLICES || field(binding, "object")) {
        file_fail(file, SPRIG_BAD_FILE, "%s must be bound to an object, or to 1 to %d parts", name, MAX_SLICES);
        return NULL;
    }
    slice *slices = file_alloc(file, count, sizeof *slices);
    if (!slices) return NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *part = json_array_get(parts, i);
        const object *parent = object_find(n, name, field(part, "object"), true);
        if (!parent) return NULL;
        if (!parent->tensor.read) return &parent->tensor;
        slices[i] = slice_whole(&parent->tensor);
        if (!read_range(file, name, field(part, "range"), &slices[i])) return NULL;
    }
    return join_slices(file, name, slices, count, columns ? columns : natural_width(slices, count));
}

bool bindings_read(ninfer *n)
{
    sprig_file *file = n->file;
    json_t *bindings = field(n->directory, "bindings"), *binding;
    size_t count = json_object_size(bindings);
    if (count > MAX_TENSORS) return unsupported(file, "has %zu bindings; the limit is %d", count, MAX_TENSORS);
    file->stored = file_alloc(file, count, sizeof *file->stored);
    if (!file->stored) return false;
    const char *name;
    json_object_foreach(bindings, name, binding)
    {
        const sprig_tensor *tensor = binding_resolve(n, name, binding, 0);
        if (!tensor) return false;
        file->stored[file->stored_count].tensor = *tensor;
        file->stored[file->stored_count++].tensor.name = name;
    }
    return file_index(file);
}

bool binding_charge(ninfer *n, const sprig_tensor *tensor)
{
    n->read_cost += join_read_cost(tensor);
    return n->read_cost <= FREELY_READ_BYTES + MAX_READS * (double)n->payload.size ||
           unsupported(n->file, "its bindings would read the payload more than %d times over", MAX_READS);
}

const sprig_tensor *binding_take(ninfer *n, const char *name, uint64_t rows, uint64_t columns)
{
    const sprig_tensor *tensor = file_take(n->file, "", name);
    const json_t *binding = binding_of(n, name);
    if (tensor && tensor->columns != columns && field(binding, "parts"))
        tensor = binding_resolve(n, tensor->name, binding, columns);
    return tensor && file_check_shape(n->file, tensor, rows, columns) && binding_charge(n, tensor) ? tensor : NULL;
}

static bool objects_equal(const ninfer *n, const object *left, const object *right)
{
    static const char *const keys[] = {"format", "layout", "shape"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!json_equal(field(left->record, keys[i]), field(right->record, keys[i]))) return false;
    uint8_t ours[CHUNK_BYTES], theirs[CHUNK_BYTES];
    for (uint64_t done = 0; done < left->bytes; done += CHUNK_BYTES) {
        size_t length = left->bytes - done < CHUNK_BYTES ? left->bytes - done : CHUNK_BYTES;
        if (!input_load(n->file, &n->payload, left->extent.offset + done, ours, length) ||
            !input_load(n->file, &n->payload, right->extent.offset + done, theirs, length) ||
            memcmp(ours, theirs, length) != 0)
            return false;
    }
    return true;
}

bool bindings_equal(const ninfer *n, const char *left, const char *right)
{
    if (json_equal(binding_of(n, left), binding_of(n, right))) return true;
    const json_t *left_id = field(binding_of(n, left), "object"), *right_id = field(binding_of(n, right), "object");
    const object *ours = left_id ? object_find(n, left, left_id, true) : NULL;
    const object *theirs = right_id ? object_find(n, right, right_id, true) : NULL;
    return ours && theirs && objects_equal(n, ours, theirs);
}
