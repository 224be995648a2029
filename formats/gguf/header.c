#include "header.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_KEYS = 1 << 16, MAX_HEADER = 256 << 20, MAX_RANK = 4, READ_AHEAD = 1 << 16 };

enum value_type { U8, I8, U16, I16, U32, I32, F32, FLAG, STRING, ARRAY, U64, I64, F64, VALUE_TYPES };
static const uint8_t value_bytes[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

/* The header does not state its length, so it is loaded as far as parsing has come. */
static bool load_more(gguf_header *h, uint64_t length)
{
    if (!file_ok(h->file)) return false;
    if (length > h->input->size - h->at)
        return damaged(h->file,
                       "cut short: the header runs past the file's %" PRIu64 " bytes; is the download complete?",
                       h->input->size);
    size_t most = MAX_HEADER - h->before.bytes;
    if (length > most - h->at) return unsupported(h->file, "the header is over %d MiB", MAX_HEADER >> 20);
    size_t wanted = h->at + h->at / 4 + length + READ_AHEAD;
    if (wanted > h->input->size) wanted = h->input->size;
    if (wanted > most) wanted = most;
    uint8_t *bytes = realloc(h->bytes, wanted);
    if (!bytes) return file_own(h->file, NULL, free);
    h->bytes = bytes;
    if (!input_load(h->file, h->input, h->loaded, bytes + h->loaded, wanted - h->loaded)) return false;
    h->loaded = wanted;
    return true;
}

static bool skip(gguf_header *h, uint64_t length)
{
    if (length > h->loaded - h->at && !load_more(h, length)) return false;
    h->at += length;
    return true;
}

/* 0 on failure. */
static inline uint64_t next_number(gguf_header *h, size_t bytes)
{
    return skip(h, bytes) ? little_endian(h->bytes + h->at - bytes, bytes) : 0;
}

static const char *next_name(gguf_header *h, const char *what)
{
    uint64_t length = next_number(h, 8);
    if (!length || length >= NAME_BYTES)
        file_fail(h->file, SPRIG_BAD_FILE, "a %s has a name of %" PRIu64 " bytes", what, length);
    if (!file_ok(h->file) || !skip(h, length)) return NULL;
    return file_print(h->file, "%.*s", (int)length, (const char *)h->bytes + h->at - length);
}

static bool read_key(gguf_header *h, gguf_key *key)
{
    key->name = next_name(h, "key");
    if (!key->name) return false;
    key->type = (uint32_t)next_number(h, 4);
    key->is_array = key->type == ARRAY;
    if (key->is_array) key->type = (uint32_t)next_number(h, 4);
    key->count = key->is_array ? next_number(h, 8) : 1;
    key->at = h->at;
    if (key->type == ARRAY) return unsupported(h->file, "key %s is an array of arrays", key->name);
    if (key->type >= VALUE_TYPES) return damaged(h->file, "key %s has the unknown type %u", key->name, key->type);
    if (key->count > MAX_HEADER) return damaged(h->file, "key %s has %" PRIu64 " elements", key->name, key->count);
    if (key->type != STRING) return skip(h, key->count * value_bytes[key->type]) && file_ok(h->file);
    for (uint64_t i = 0; i < key->count && file_ok(h->file); i++)
        (void)skip(h, next_number(h, 8));
    return file_ok(h->file);
}

static bool read_record(gguf_header *h, gguf_record *record)
{
    record->name = next_name(h, "tensor");
    if (!record->name) return false;
    uint64_t rank = next_number(h, 4), rows = 1;
    if (!rank || rank > MAX_RANK) return damaged(h->file, "tensor %s has %" PRIu64 " dimensions", record->name, rank);
    for (uint64_t axis = 0; axis < rank; axis++) {
        uint64_t size = next_number(h, 8);
        if (axis) rows *= size;
        if (!size || size > MAX_SIZE || rows > MAX_SIZE)
            return damaged(h->file, "tensor %s must have 1 to %d rows and columns", record->name, MAX_SIZE);
        if (!axis) record->columns = (uint32_t)size;
    }
    record->rows = (uint32_t)rows;
    record->type = (uint32_t)next_number(h, 4);
    record->offset = next_number(h, 8);
    return file_ok(h->file);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const gguf_key *)left)->name, ((const gguf_key *)right)->name);
}

static int by_offset(const void *left, const void *right)
{
    uint64_t a = ((const gguf_record *)left)->offset, b = ((const gguf_record *)right)->offset;
    return (a > b) - (a < b);
}

static bool read_counts(gguf_header *h)
{
    if (!skip(h, 4) || memcmp(h->bytes, "GGUF", 4) != 0) return damaged(h->file, "is not a GGUF file");
    uint64_t version = next_number(h, 4), records = next_number(h, 8), keys = next_number(h, 8);
    if (version && version % (1 << 24) == 0) return unsupported(h->file, "big-endian GGUF files are not supported");
    if (version != 2 && version != 3)
        return unsupported(h->file, "GGUF version %" PRIu64 " is not supported, only 2 and 3", version);
    if (records > MAX_TENSORS - h->before.records || keys > MAX_KEYS - h->before.keys)
        return damaged(h->file, "claims %" PRIu64 " tensors and %" PRIu64 " keys; a model's limits are %d and %d",
                       records, keys, MAX_TENSORS, MAX_KEYS);
    h->record_count = (uint32_t)records;
    h->key_count = (uint32_t)keys;
    return file_ok(h->file);
}

static bool read_keys(gguf_header *h)
{
    h->keys = file_alloc(h->file, h->key_count, sizeof *h->keys);
    if (!h->keys) return false;
    for (uint32_t i = 0; i < h->key_count; i++)
        if (!read_key(h, &h->keys[i])) return false;
    qsort(h->keys, h->key_count, sizeof *h->keys, by_name);
    for (uint32_t i = 1; i < h->key_count; i++)
        if (by_name(&h->keys[i - 1], &h->keys[i]) == 0)
            return damaged(h->file, "key %s appears twice", h->keys[i].name);
    return true;
}

static bool read_records(gguf_header *h)
{
    h->records = file_alloc(h->file, h->record_count, sizeof *h->records);
    if (!h->records) return false;
    for (uint32_t i = 0; i < h->record_count; i++)
        if (!read_record(h, &h->records[i])) return false;
    qsort(h->records, h->record_count, sizeof *h->records, by_offset);

    uint32_t alignment = h->alignment = header_integer(h, "general.", "alignment", 32);
    if (!alignment || alignment & (alignment - 1))
        return damaged(h->file, "general.alignment is %u, which is not a power of two", alignment);
    uint64_t data = (h->at + alignment - 1) / alignment * alignment;
    for (uint32_t i = 0; i < h->record_count; i++) {
        gguf_record *record = &h->records[i];
        if (!input_check_extent(h->file, h->input, record->name, data, record->offset)) return false;
        if (record->offset % alignment) return damaged(h->file, "tensor %s is not aligned", record->name);
        record->room = (i + 1 < h->record_count ? record[1].offset : h->input->size - data) - record->offset;
        record->offset += data;
    }
    return file_ok(h->file);
}

static void free_bytes(void *header)
{
    free(((gguf_header *)header)->bytes);
}

const gguf_header *header_read(sprig_file *file, const char *path, gguf_totals *totals)
{
    gguf_header *h = file_alloc(file, 1, sizeof *h);
    if (!h || !file_own(file, h, free_bytes)) return NULL;
    h->file = file;
    h->before = *totals;
    h->input = input_open(file, path);
    if (!h->input || !read_counts(h) || !read_keys(h) || !read_records(h)) return NULL;
    *totals = (gguf_totals){totals->bytes + h->at, totals->keys + h->key_count, totals->records + h->record_count};
    return h;
}

const gguf_key *header_find(const gguf_header *h, const char *prefix, const char *name)
{
    char joined[NAME_BYTES];
    (void)snprintf(joined, sizeof joined, "%s%s", prefix, name);
    gguf_key wanted = {.name = joined};
    return bsearch(&wanted, h->keys, h->key_count, sizeof wanted, by_name);
}

bool header_require(const gguf_header *h, const char *prefix, const char *name)
{
    return header_find(h, prefix, name) || damaged(h->file, "key %s%s is missing", prefix, name);
}

enum { REALS = 1 << F32 | 1 << F64, INTEGERS = ((1 << VALUE_TYPES) - 1) & ~(REALS | 1 << STRING | 1 << ARRAY) };

static const gguf_key *find_typed(const gguf_header *h, const char *prefix, const char *name, bool is_array,
                                  unsigned types, const char *what)
{
    const gguf_key *key = header_find(h, prefix, name);
    if (!key || (key->is_array == is_array && types >> key->type & 1)) return key;
    file_fail(h->file, SPRIG_BAD_FILE, "key %s must be %s", key->name, what);
    return NULL;
}

int64_t header_integer_at(const gguf_header *h, const gguf_key *key, size_t index)
{
    size_t bytes = value_bytes[key->type];
    uint64_t value = little_endian(h->bytes + key->at + index * bytes, bytes);
    if (key->type == I8) return (int8_t)value;
    return key->type == I16 ? (int16_t)value : key->type == I32 ? (int32_t)value : (int64_t)value;
}

sprig_string header_next_string(const gguf_header *h, size_t *at)
{
    sprig_string string = {(const char *)h->bytes + *at + 8, little_endian(h->bytes + *at, 8)};
    *at += 8 + string.length;
    return string;
}

uint32_t header_integer(const gguf_header *h, const char *prefix, const char *name, uint32_t fallback)
{
    const gguf_key *key = find_typed(h, prefix, name, false, INTEGERS, "a whole number");
    int64_t value = key ? header_integer_at(h, key, 0) : fallback;
    if (value >= 0 && value <= UINT32_MAX) return (uint32_t)value;
    file_fail(h->file, SPRIG_BAD_FILE, "key %s%s is %" PRId64 ", which is out of range", prefix, name, value);
    return fallback;
}

double header_number(const gguf_header *h, const char *prefix, const char *name, double fallback)
{
    const gguf_key *key = find_typed(h, prefix, name, false, INTEGERS | REALS, "a number");
    if (!key) return fallback;
    if (key->type == F32) return sprig_load_float(SPRIG_F32, h->bytes + key->at, 0);
    if (key->type != F64) return (double)header_integer_at(h, key, 0);
    double value;
    memcpy(&value, h->bytes + key->at, sizeof value);
    return value;
}

bool header_flag(const gguf_header *h, const char *prefix, const char *name, bool fallback)
{
    const gguf_key *key = find_typed(h, prefix, name, false, 1 << FLAG, "true or false");
    return key ? header_integer_at(h, key, 0) != 0 : fallback;
}

sprig_string header_string(const gguf_header *h, const char *prefix, const char *name)
{
    const gguf_key *key = find_typed(h, prefix, name, false, 1 << STRING, "a string");
    size_t at = key ? key->at : 0;
    return key ? header_next_string(h, &at) : (sprig_string){0};
}

const char *header_word(const gguf_header *h, const char *prefix, const char *name, const char *fallback)
{
    sprig_string string = header_string(h, prefix, name);
    int length = string.length < NAME_BYTES ? (int)string.length : NAME_BYTES;
    const char *word = string.data ? file_print(h->file, "%.*s", length, string.data) : NULL;
    return word ? word : fallback;
}

const gguf_key *header_integers(const gguf_header *h, const char *prefix, const char *name)
{
    return find_typed(h, prefix, name, true, INTEGERS, "an array of whole numbers");
}

const gguf_key *header_strings(const gguf_header *h, const char *prefix, const char *name)
{
    return find_typed(h, prefix, name, true, 1 << STRING, "an array of strings");
}
