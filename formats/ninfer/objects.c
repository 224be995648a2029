/* The directory's objects: their places in the payload, and which reader each format and layout needs. */
#include "ninfer.h"

#include <inttypes.h>
#include <stdlib.h>

#define GGUF_PREFIX "gguf_"

static bool read_shape(sprig_file *file, object *o)
{
    const json_t *shape = field(o->record, "shape");
    uint64_t rows = 1, columns = 1;
    if (!json_is_array(shape)) return damaged(file, "object %s has no shape", o->id);
    for (size_t i = 0; i < json_array_size(shape); i++) {
        int64_t size = whole_number(json_array_get(shape, i), MAX_SIZE);
        rows *= columns;
        if (size < 1 || rows > MAX_SIZE)
            return damaged(file, "object %s must have from 1 to %d rows and columns", o->id, MAX_SIZE);
        columns = (uint64_t)size;
    }
    o->tensor.rows = (uint32_t)rows;
    o->tensor.columns = (uint32_t)columns;
    return true;
}

static const block_type *find_block_type(const char *format, const char *layout)
{
    static const char *const floats[][2] = {{"bf16", "BF16"}, {"fp16", "F16"}, {"fp32", "F32"}};
    for (size_t i = 0; i < COUNT_OF(floats); i++)
        if (strcmp(layout, "contiguous_le_v1") == 0 && strcmp(format, floats[i][0]) == 0)
            return block_type_named(floats[i][1]);
    bool in_blocks = strcmp(layout, "gguf_blocks_v1") == 0 && starts_with(format, GGUF_PREFIX);
    return in_blocks ? block_type_named(format + strlen(GGUF_PREFIX)) : NULL;
}

/* A format that is not known fails only when a parameter that is needed uses it. */
static bool describe_tensor(const ninfer *n, object *o)
{
    sprig_file *file = n->file;
    const char *format = field_word(file, o->record, "format", NULL);
    const char *layout = field_word(file, o->record, "layout", NULL);
    if (!format || !layout) return damaged(file, "object %s needs a format and a layout", o->id);
    o->tensor = (sprig_tensor){.size = sizeof o->tensor, .name = o->id, .stored_type = format};
    o->split = strcmp(layout, "row_split_k128_v1") == 0 ? row_split_find(format) : NULL;
    const block_type *type = find_block_type(format, layout);
    if (!o->split && !type) {
        o->tensor.stored_type = file_print(file, "%s in the layout %s", format, layout);
        return o->tensor.stored_type;
    }
    if (!read_shape(file, o) || !(type ? blocks_describe(file, &o->tensor, type, o->extent) : row_split_describe(n, o)))
        return false;
    return o->tensor.stored_bytes == o->bytes ||
           damaged(file, "object %s has %" PRIu64 " bytes, but its shape and format call for %" PRIu64, o->id, o->bytes,
                   o->tensor.stored_bytes);
}

/* *end is where the object before it ends. */
static bool read_object(const ninfer *n, const json_t *record, uint64_t *end, object *o)
{
    sprig_file *file = n->file;
    const char *id = field_word(file, record, "id", NULL), *kind = field_word(file, record, "kind", NULL);
    int64_t offset = whole_number(field(record, "offset"), MAX_BYTES);
    int64_t bytes = whole_number(field(record, "bytes"), MAX_BYTES);
    if (!id || !kind || offset < 0 || bytes < 0)
        return damaged(file, "each object needs an id, a kind, an offset and a count of bytes");
    *o = (object){.id = id, .record = record, .extent = {&n->payload, (uint64_t)offset}, .bytes = (uint64_t)bytes};
    if (o->extent.offset < *end) return damaged(file, "object %s overlaps the one before it", id);
    *end = o->extent.offset + o->bytes;
    if (*end > n->payload.size) return damaged(file, "object %s ends past the payload", id);
    o->is_tensor = strcmp(kind, "tensor") == 0;
    return !o->is_tensor || describe_tensor(n, o);
}

static int by_id(const void *left, const void *right)
{
    return strcmp(((const object *)left)->id, ((const object *)right)->id);
}

bool objects_read(ninfer *n)
{
    sprig_file *file = n->file;
    const json_t *records = field(n->directory, "objects");
    size_t count = json_array_size(records);
    if (count > MAX_TENSORS) return unsupported(file, "has %zu objects; the limit is %d", count, MAX_TENSORS);
    n->objects = file_alloc(file, count, sizeof *n->objects);
    if (!n->objects) return false;
    uint64_t end = 0;
    for (; n->object_count < count; n->object_count++)
        if (!read_object(n, json_array_get(records, n->object_count), &end, &n->objects[n->object_count])) return false;
    if (!row_split_choose_codes(n)) return false;
    qsort(n->objects, count, sizeof *n->objects, by_id);
    for (size_t i = 1; i < count; i++)
        if (by_id(&n->objects[i - 1], &n->objects[i]) == 0)
            return damaged(file, "object %s appears twice", n->objects[i].id);
    return true;
}

const object *object_find(const ninfer *n, const char *user, const json_t *id, bool is_tensor)
{
    object wanted = {.id = json_is_string(id) ? json_string_value(id) : ""};
    const object *found = bsearch(&wanted, n->objects, n->object_count, sizeof wanted, by_id);
    if (found && found->is_tensor == is_tensor) return found;
    file_fail(n->file, SPRIG_BAD_FILE, "%s names the %s \"%s\", which is missing", user,
              is_tensor ? "tensor" : "resource", wanted.id);
    return NULL;
}
