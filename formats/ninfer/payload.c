/* The framing: the entry file's header and directory, and the parts that continue its payload. */
#include "ninfer.h"

#include <inttypes.h>

enum { VERSION = 3, HEADER_BYTES = 32, NUMBER_AT = 8, ID_AT = 16, PAGE = 4096 };

static bool check_length(sprig_file *file, const input *in, uint64_t length, bool exact)
{
    if (in->size < length)
        return damaged(file, "cut short: has %" PRIu64 " of %s%" PRIu64 " bytes; is the download complete?", in->size,
                       exact ? "" : "at least ", length);
    return !exact || in->size == length ||
           damaged(file, "has %" PRIu64 " bytes, but the directory calls for %" PRIu64, in->size, length);
}

static bool read_header(sprig_file *file, const input *in, uint8_t header[HEADER_BYTES])
{
    return in && check_length(file, in, HEADER_BYTES, false) && input_load(file, in, 0, header, HEADER_BYTES);
}

static bool check_entry(sprig_file *file, const uint8_t *header)
{
    if (memcmp(header, PART_MAGIC, sizeof PART_MAGIC) == 0)
        return damaged(file, "is a later part of a .ninfer model; open its first file instead");
    if (memcmp(header, ENTRY_MAGIC, sizeof ENTRY_MAGIC) != 0) return damaged(file, "is not a .ninfer file");
    int version = header[sizeof ENTRY_MAGIC];
    return version == VERSION ||
           unsupported(file, ".ninfer version %d is not supported, only version %d", version, VERSION);
}

static bool is_sibling_name(const json_t *value)
{
    const char *name = json_string_value(value);
    return name && *name && strcspn(name, "/\\") == json_string_length(value) && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

/* The number in a part's header also rules out a name that is listed twice. */
static const input *open_part(sprig_file *file, const json_t *name, uint32_t number, const uint8_t *entry_header)
{
    if (!is_sibling_name(name)) {
        file_fail(file, SPRIG_BAD_FILE, "part %u must be named by a file in the same folder", number);
        return NULL;
    }
    int folder = (int)(base_name(file->path) - file->path);
    const input *in = input_open(file, file_print(file, "%.*s%s", folder, file->path, json_string_value(name)));
    uint8_t header[HEADER_BYTES];
    if (!read_header(file, in, header)) return NULL;
    if (memcmp(header, PART_MAGIC, sizeof PART_MAGIC) != 0 || header[sizeof PART_MAGIC] != VERSION ||
        little_endian(header + NUMBER_AT, 8) != number ||
        memcmp(header + ID_AT, entry_header + ID_AT, HEADER_BYTES - ID_AT) != 0)
        file_fail(file, SPRIG_BAD_FILE, "is not part %u of %s", number, base_name(file->path));
    return file_ok(file) ? in : NULL;
}

static bool join_parts(ninfer *n, extent first, const uint8_t *entry_header)
{
    sprig_file *file = n->file;
    const json_t *files = field(n->directory, "files");
    size_t count = json_array_size(files);
    if (!count || field(json_array_get(files, 0), "path"))
        return damaged(file, "`files` must start with the file itself, whose path is null");
    if (count > MAX_PARTS) return unsupported(file, "has %zu parts; the limit is %d", count, MAX_PARTS);
    extent *parts = file_alloc(file, count, sizeof *parts);
    if (!parts) return false;
    n->payload = (input){.path = file->path, .parts = parts, .part_count = (uint32_t)count};
    for (uint32_t i = 0; i < count; i++) {
        const json_t *record = json_array_get(files, i);
        int64_t bytes = whole_number(field(record, "payload_bytes"), MAX_BYTES);
        if (bytes <= 0) return damaged(file, "payload_bytes must be a whole number above 0");
        parts[i] = i ? (extent){open_part(file, field(record, "path"), i, entry_header), PAGE} : first;
        if (!parts[i].input || !check_length(file, parts[i].input, parts[i].offset + (uint64_t)bytes, true))
            return false;
        n->payload.size += (uint64_t)bytes;
        file->info.file_bytes += parts[i].input->size;
        file->subject = file->path;
    }
    return true;
}

bool payload_open(ninfer *n)
{
    sprig_file *file = n->file;
    const input *in = input_open(file, file->path);
    uint8_t header[HEADER_BYTES];
    if (!read_header(file, in, header) || !check_entry(file, header)) return false;
    uint64_t length = little_endian(header + NUMBER_AT, 8);
    if (!length || length > MAX_DOCUMENT_BYTES)
        return damaged(file, "its directory must take from 1 byte to %d MiB", MAX_DOCUMENT_BYTES >> 20);
    if (!check_length(file, in, HEADER_BYTES + length, false)) return false;
    document text = document_load(file, in, HEADER_BYTES, length);
    n->directory = file_ok(file) ? document_parse_strictly(file, text) : NULL;
    document_release(text);
    return file_own_json(file, n->directory) &&
           join_parts(n, (extent){in, round_up(HEADER_BYTES + length, PAGE)}, header);
}
