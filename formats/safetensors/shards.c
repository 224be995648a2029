/* The .safetensors files of a folder, and the index that lists them. */
#include "folder.h"

#include <inttypes.h>

enum { MAX_RANK = 8 };

/* JSON numbers are read as doubles, which hold whole numbers up to here. */
static const int64_t max_offset = INT64_C(1) << 53;

static const struct {
    const char *name;
    uint8_t type, bytes;
    bool is_float;
} dtypes[] = {
    {"F32", SPRIG_F32, 4, true},
    {"F16", SPRIG_F16, 2, true},
    {"BF16", SPRIG_BF16, 2, true},
    {"U32", SPRIG_F32, 4, false},
};

/* The first axis gives the rows and the others the columns, but a vector is one row. */
static bool read_shape(const json_t *axes, sprig_tensor *tensor, array *source)
{
    size_t rank = json_array_size(axes);
    uint64_t columns = 1;
    tensor->rows = 1;
    if (!json_is_array(axes) || rank > MAX_RANK) return false;
    for (size_t i = 0; i < rank; i++) {
        int64_t size = whole_number(json_array_get(axes, i), MAX_SIZE);
        if (size <= 0) return false;
        source->last_axis = (uint32_t)size;
        if (i == 0 && rank > 1)
            tensor->rows = (uint32_t)size;
        else
            columns *= (uint64_t)size;
        if (columns > MAX_SIZE) return false;
    }
    tensor->columns = (uint32_t)columns;
    return true;
}

static bool add_tensor(sprig_file *file, const input *in, uint64_t data, const char *name, const json_t *entry)
{
    if (file->stored_count == MAX_TENSORS) return unsupported(file, "has over %d tensors", MAX_TENSORS);
    if (strlen(name) >= NAME_BYTES) return damaged(file, "a tensor's name is over %d bytes", NAME_BYTES - 1);
    const json_t *offsets = field(entry, "data_offsets");
    int64_t start = whole_number(json_array_get(offsets, 0), max_offset);
    int64_t end = whole_number(json_array_get(offsets, 1), max_offset);
    if (start < 0 || end < start) return damaged(file, "tensor %s has bad data_offsets", name);

    array *source = file_alloc(file, 1, sizeof *source);
    sprig_tensor *tensor = &file->stored[file->stored_count].tensor;
    *tensor = (sprig_tensor){
        .size = sizeof *tensor,
        .name = file_print(file, "%s", name),
        .stored_type = file_print(file, "%.16s", field_word(file, entry, "dtype", "none")),
        .stored_bytes = (uint64_t)(end - start),
        .context = source,
    };
    if (!source || !tensor->name || !tensor->stored_type) return false;
    source->extent = (extent){in, data + (uint64_t)start};
    if (!input_check_extent(file, in, name, source->extent.offset, tensor->stored_bytes)) return false;
    file->stored_count++;

    /* A tensor of any other type matters only if the model needs it. */
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        if (strcmp(dtypes[i].name, tensor->stored_type) != 0) continue;
        if (!read_shape(field(entry, "shape"), tensor, source) ||
            (uint64_t)tensor->rows * tensor->columns * dtypes[i].bytes != tensor->stored_bytes)
            return damaged(file, "the shape of tensor %s does not match its %" PRIu64 " bytes", name,
                           tensor->stored_bytes);
        tensor->encoding.type = dtypes[i].type;
        if (dtypes[i].is_float) tensor->read = read_floats;
    }
    return file_ok(file);
}

static bool add_tensors(sprig_file *file, const input *in, uint64_t data, json_t *header)
{
    const char *name;
    json_t *entry;
    uint64_t room = in->size - data;
    json_object_foreach(header, name, entry)
    {
        if (strcmp(name, "__metadata__") == 0) continue;
        if (!add_tensor(file, in, data, name, entry)) return false;
        uint64_t bytes = file->stored[file->stored_count - 1].tensor.stored_bytes;
        if (bytes > room) return damaged(file, "its tensors overlap");
        room -= bytes;
    }
    return true;
}

static bool read_shard(folder *f, const char *name)
{
    sprig_file *file = f->file;
    const input *in = input_open(file, file_print(file, "%s/%s", f->path, name));
    uint8_t start[9] = {0};
    if (!in || (in->size >= sizeof start && !input_load(file, in, 0, start, sizeof start))) return false;
    if (in->size >= sizeof start && start[8] != '{') return damaged(file, "is not a safetensors file");
    uint64_t length = little_endian(start, 8);
    if (in->size < sizeof start || length > in->size - 8)
        return damaged(file, "cut short: the header runs past the end of the file; is the download complete?");
    file->info.file_bytes += in->size;
    f->header_bytes += length;
    if (f->header_bytes > MAX_DOCUMENT_BYTES)
        return unsupported(file, "the model's headers hold over %d MiB of text", MAX_DOCUMENT_BYTES >> 20);

    document text = document_load(file, in, 8, length);
    json_t *header = file_ok(file) ? document_parse(file, text) : NULL;
    document_release(text);
    bool read = header && add_tensors(file, in, 8 + length, header);
    json_decref(header);
    return read;
}

/* Opening it checks where its links lead. */
static bool stays_in_folder(const char *name)
{
    return name && *name && *name != '/' && !starts_with(name, "../") && !strstr(name, "/../");
}

static bool lists_shard(json_t *map, const char *shard)
{
    const char *tensor;
    json_t *name;
    json_object_foreach(map, tensor, name)
    {
        if (json_is_string(name) && strcmp(json_string_value(name), shard) == 0) return true;
    }
    return false;
}

static bool read_listed_shards(folder *f, json_t *map)
{
    sprig_file *file = f->file;
    const char *index = file->subject, *shards[MAX_PARTS], *tensor;
    size_t count = 0;
    json_t *value;
    if (!json_object_size(map)) return damaged(file, "weight_map is missing or empty");
    json_object_foreach(map, tensor, value)
    {
        const char *name = json_string_value(value);
        if (!stays_in_folder(name)) return damaged(file, "the shard of tensor %s is not a file in this folder", tensor);
        size_t known = 0;
        while (known < count && strcmp(shards[known], name) != 0)
            known++;
        if (known == MAX_PARTS) return unsupported(file, "lists over %d shards", MAX_PARTS);
        if (known == count) shards[count++] = name;
    }
    for (size_t i = 0; i < count; i++)
        if (!read_shard(f, shards[i])) return false;
    file->subject = index;
    return true;
}

static bool read_weights(folder *f)
{
    /* Converters that join the shards into one file often leave the old index behind. */
    const char *whole = f->given ? f->given : folder_has(f->path, SINGLE_FILE) ? SINGLE_FILE : NULL;
    if (!folder_has(f->path, INDEX_FILE)) {
        f->file->subject = f->path;
        return whole ? read_shard(f, whole) : damaged(f->file, "holds neither " SINGLE_FILE " nor " INDEX_FILE);
    }
    document text = folder_read(f, INDEX_FILE, true);
    json_t *index = file_ok(f->file) ? document_parse(f->file, text) : NULL, *map = field(index, "weight_map");
    document_release(text);
    bool read = index && (whole && !lists_shard(map, whole) ? read_shard(f, whole) : read_listed_shards(f, map));
    json_decref(index);
    return read;
}

bool shards_read(folder *f)
{
    sprig_file *file = f->file;
    file->stored = file_alloc(file, MAX_TENSORS, sizeof *file->stored);
    return file->stored && read_weights(f) && file_index(file);
}
