#include "zip.h"

#include <inttypes.h>
#include <zlib.h>

enum { END_RECORD = 22, LOCATOR = 20, END_RECORD_64 = 56, ENTRY = 46, MAX_COMMENT = 65535 };
enum { MAX_MEMBERS = 256, MAX_DIRECTORY_BYTES = 1 << 20 };
/* Trained weights hardly deflate, so only a small archive may grow by much. */
enum { FREELY_INFLATED_BYTES = 256 << 20, MAX_INFLATION = 8, MAX_INFLATED_BYTES = 1 << 30 };

typedef struct directory {
    uint64_t count, size, offset;
} directory;

static bool fits(const input *in, uint64_t offset, uint64_t length)
{
    return offset <= in->size && length <= in->size - offset;
}

static bool read_end_record_64(sprig_file *file, const input *in, uint64_t offset, directory *out)
{
    uint8_t record[END_RECORD_64];
    if (!fits(in, offset, sizeof record) || !input_load(file, in, offset, record, sizeof record) ||
        memcmp(record, "PK\6\6", 4) != 0)
        return damaged(file, "its zip64 end record is damaged");
    *out = (directory){little_endian(record + 32, 8), little_endian(record + 40, 8), little_endian(record + 48, 8)};
    return true;
}

static bool find_directory(sprig_file *file, const input *in, directory *out)
{
    size_t most = LOCATOR + END_RECORD + MAX_COMMENT, length = in->size < most ? in->size : most;
    uint8_t *tail = file_alloc(file, length, 1);
    if (!tail || !input_load(file, in, in->size - length, tail, length)) return false;
    for (size_t end = length; end >= END_RECORD; end--) {
        const uint8_t *record = tail + end - END_RECORD;
        if (memcmp(record, "PK\5\6", 4) != 0 || little_endian(record + 20, 2) != length - end) continue;
        if (end >= END_RECORD + LOCATOR && memcmp(record - LOCATOR, "PK\6\7", 4) == 0)
            return read_end_record_64(file, in, little_endian(record - LOCATOR + 8, 8), out);
        *out = (directory){little_endian(record + 10, 2), little_endian(record + 12, 4), little_endian(record + 16, 4)};
        return true;
    }
    return damaged(file, "cut short: its zip directory is missing; is the download complete?");
}

/* The zip64 field holds, in order, those of the member's numbers whose own field is full. */
static void widen_numbers(zip_member *member, const uint8_t *extra, size_t length)
{
    uint64_t *numbers[] = {&member->size, &member->packed_size, &member->packed.offset};
    for (size_t at = 0; at + 4 <= length;) {
        size_t end = at + 4 + little_endian(extra + at + 2, 2);
        bool is_zip64 = little_endian(extra + at, 2) == 1 && end <= length;
        at += 4;
        for (size_t i = 0; is_zip64 && i < COUNT_OF(numbers); i++) {
            if (*numbers[i] != UINT32_MAX || at + 8 > end) continue;
            *numbers[i] = little_endian(extra + at, 8);
            at += 8;
        }
        at = end;
    }
}

/* A member's own header has fields of other lengths than its entry's, and sizes that need not be filled in. */
static bool skip_member_header(sprig_file *file, zip_member *member)
{
    extent *at = &member->packed;
    uint8_t header[ZIP_MEMBER_HEADER];
    if (!fits(at->input, at->offset, sizeof header) ||
        !input_load(file, at->input, at->offset, header, sizeof header) || memcmp(header, ZIP_MEMBER_MAGIC, 4) != 0)
        return damaged(file, "member %s is not where the zip directory says", member->name);
    at->offset += sizeof header + little_endian(header + ZIP_NAME_LENGTH_AT, 2) + little_endian(header + 28, 2);
    if (!fits(at->input, at->offset, member->packed_size) || (!member->deflated && member->size != member->packed_size))
        return damaged(file, "member %s has an impossible size", member->name);
    return true;
}

/* Reads the entry at *at, and moves that past it. */
static bool read_entry(sprig_file *file, const uint8_t **at, const uint8_t *end, zip_member *member)
{
    const uint8_t *entry = *at;
    if (end - entry < ENTRY || memcmp(entry, "PK\1\2", 4) != 0) return damaged(file, "its zip directory is damaged");
    size_t name = little_endian(entry + 28, 2), extra = little_endian(entry + 30, 2);
    size_t length = ENTRY + name + extra + little_endian(entry + 32, 2);
    if (length > (size_t)(end - entry) || name >= NAME_BYTES) return damaged(file, "its zip directory is damaged");
    *at += length;
    member->name = file_print(file, "%.*s", (int)name, (const char *)entry + ENTRY);
    if (!member->name) return false;

    unsigned method = (unsigned)little_endian(entry + 10, 2);
    if (entry[8] & 1) return unsupported(file, "member %s is encrypted", member->name);
    if (method && method != Z_DEFLATED)
        return unsupported(file, "member %s has compression method %u, but must be stored or deflated", member->name,
                           method);
    member->deflated = method;
    member->crc = (uint32_t)little_endian(entry + 16, 4);
    member->packed_size = little_endian(entry + 20, 4);
    member->size = little_endian(entry + 24, 4);
    member->packed.offset = little_endian(entry + 42, 4);
    widen_numbers(member, entry + ENTRY + name, extra);
    return skip_member_header(file, member);
}

static bool check_totals(sprig_file *file, const input *in, const zip_member *members, uint32_t count)
{
    uint64_t limit = in->size < MAX_INFLATED_BYTES / MAX_INFLATION ? in->size * MAX_INFLATION : MAX_INFLATED_BYTES;
    if (limit < FREELY_INFLATED_BYTES) limit = FREELY_INFLATED_BYTES;
    uint64_t packed = 0, inflated = 0;
    for (const zip_member *member = members; member < members + count; member++) {
        packed += member->packed_size;
        if (packed > in->size) return damaged(file, "its members overlap");
        if (!member->deflated) continue;
        if (member->size > limit - inflated)
            return unsupported(file, "would inflate to over %" PRIu64 " MiB; save it without compression", limit >> 20);
        inflated += member->size;
    }
    return true;
}

static size_t next_chunk(uint64_t total, uint64_t done)
{
    return total - done < CHUNK_BYTES ? total - done : CHUNK_BYTES;
}

static bool inflate_member(sprig_file *file, zip_member *member)
{
    /* The spare byte shows up a stream that is longer than it claims. */
    member->inflated = file_alloc(file, member->size + 1, 1);
    z_stream stream = {.next_out = member->inflated, .avail_out = (uInt)member->size + 1};
    if (!member->inflated || inflateInit2(&stream, -MAX_WBITS) != Z_OK) {
        file_fail(file, SPRIG_NO_MEMORY, "out of memory");
        return false;
    }
    uint8_t chunk[CHUNK_BYTES];
    int result = Z_OK;
    for (uint64_t done = 0; done < member->packed_size && result == Z_OK && stream.avail_out; done += CHUNK_BYTES) {
        stream.next_in = chunk;
        stream.avail_in = (uInt)next_chunk(member->packed_size, done);
        if (!input_load(file, member->packed.input, member->packed.offset + done, chunk, stream.avail_in)) break;
        result = inflate(&stream, Z_NO_FLUSH);
    }
    bool whole = result == Z_STREAM_END && stream.total_out == member->size;
    (void)inflateEnd(&stream);
    if (result == Z_MEM_ERROR) file_fail(file, SPRIG_NO_MEMORY, "out of memory");
    return whole || damaged(file, "member %s is damaged: it does not inflate to its stated size", member->name);
}

static bool check_crc(sprig_file *file, const zip_member *member)
{
    uint8_t chunk[CHUNK_BYTES];
    uLong crc = 0;
    sprig_error err;
    for (uint64_t done = 0; done < member->size; done += CHUNK_BYTES) {
        size_t length = next_chunk(member->size, done);
        if (!file_check(file, zip_read(member, done, chunk, length, &err), &err)) return false;
        crc = crc32(crc, chunk, (uInt)length);
    }
    return crc == member->crc || damaged(file, "member %s is damaged: it fails its CRC check", member->name);
}

const zip_member *zip_open(sprig_file *file, const input *in, uint32_t *count)
{
    directory d;
    if (!find_directory(file, in, &d)) return NULL;
    if (!fits(in, d.offset, d.size)) file_fail(file, SPRIG_BAD_FILE, "its zip directory is damaged");
    if (d.count > MAX_MEMBERS || d.size > MAX_DIRECTORY_BYTES)
        file_fail(file, SPRIG_UNSUPPORTED, "is over the limit of %d members or %d MiB of zip directory", MAX_MEMBERS,
                  MAX_DIRECTORY_BYTES >> 20);
    if (!file_ok(file)) return NULL;
    uint8_t *entries = file_alloc(file, d.size, 1);
    zip_member *members = file_alloc(file, d.count, sizeof *members);
    if (!entries || !members || !input_load(file, in, d.offset, entries, d.size)) return NULL;

    *count = (uint32_t)d.count;
    const uint8_t *at = entries;
    for (uint32_t i = 0; i < *count; i++) {
        members[i].packed.input = in;
        if (!read_entry(file, &at, entries + d.size, &members[i])) return NULL;
    }
    if (!check_totals(file, in, members, *count)) return NULL;
    for (uint32_t i = 0; i < *count; i++)
        if ((members[i].deflated && !inflate_member(file, &members[i])) || !check_crc(file, &members[i])) return NULL;
    return members;
}

sprig_status zip_read(const zip_member *member, uint64_t offset, void *out, size_t length, sprig_error *err)
{
    if (!member->inflated) return input_read(member->packed.input, member->packed.offset + offset, out, length, err);
    memcpy(out, member->inflated + offset, length);
    return SPRIG_OK;
}
