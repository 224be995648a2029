/* The stored tensors: their types, their places in the parts, and reading them. */
#include "blocks.h"
#include "gguf.h"

typedef struct block_source {
    extent extent;
    const block_type *type;
} block_source;

static uint64_t stored_bytes(const gguf_record *record, const block_type *type)
{
    return (uint64_t)record->rows * (record->columns / type->weights) * type->bytes;
}

static sprig_status read_blocks(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                sprig_error *err)
{
    const block_source *source = tensor->context;
    const block_type *type = source->type;
    uint64_t per_row = tensor->columns / type->weights, most = CHUNK_BYTES / type->bytes;
    uint64_t end = ((uint64_t)first + count) * per_row;
    planes next = {out->codes, out->scales, out->offsets};
    uint8_t chunk[CHUNK_BYTES];
    sprig_status status = check_rows(tensor, first, count, err);
    for (uint64_t block = first * per_row; block < end && status == SPRIG_OK; block += most) {
        size_t blocks = end - block < most ? end - block : most;
        status = input_read(source->extent.input, source->extent.offset + block * type->bytes, chunk,
                            blocks * type->bytes, err);
        if (status == SPRIG_OK) type->unpack(chunk, blocks, &next);
    }
    return status;
}

static bool fills_its_room(const gguf_header *part, const gguf_record *record, const block_type *type)
{
    uint64_t bytes = stored_bytes(record, type);
    return record->columns % type->weights == 0 && bytes <= record->room && record->room - bytes < part->alignment;
}

/* Whether every two neighbouring blocks of a mainline Q2_0 tensor have the same scale. */
static bool scales_pair_up(const gguf_header *part, const gguf_record *record)
{
    if (record->columns % q2_paired.weights) return false;
    uint8_t chunk[CHUNK_BYTES];
    uint64_t bytes = stored_bytes(record, &q2_paired), most = CHUNK_BYTES / q2_paired.bytes * q2_paired.bytes;
    for (uint64_t done = 0; done < bytes; done += most) {
        size_t length = bytes - done < most ? bytes - done : most;
        if (!input_load(part->file, part->input, record->offset + done, chunk, length)) return false;
        for (size_t at = 0; at < length; at += q2_paired.bytes)
            if (memcmp(chunk + at, chunk + at + q2_mainline.bytes, 2) != 0) return false;
    }
    return true;
}

/* No key says which layout id 42 has, so the room that its tensors take decides. */
static const block_type *choose_q2_layout(const gguf *g)
{
    bool mainline = true, legacy = true, paired = true;
    for (uint32_t p = 0; p < g->part_count; p++) {
        const gguf_header *part = g->parts[p];
        g->file->subject = part->input->path;
        for (const gguf_record *record = part->records; record < part->records + part->record_count; record++) {
            if (record->type != Q2_0_ID) continue;
            mainline = mainline && fills_its_room(part, record, &q2_mainline);
            legacy = legacy && fills_its_room(part, record, &q2_legacy);
            paired = paired && mainline && scales_pair_up(part, record);
            if (mainline || legacy) continue;
            file_fail(g->file, SPRIG_BAD_FILE,
                      "the size of tensor %s fits neither Q2_0 layout; is the download complete?", record->name);
            return NULL;
        }
    }
    return paired ? &q2_paired : mainline ? &q2_mainline : &q2_legacy;
}

static bool add_tensor(const gguf_header *part, const gguf_record *record, const block_type *q2)
{
    sprig_file *file = part->file;
    const block_type *type = record->type == Q2_0_ID ? q2 : block_type_find(record->type);
    if (!type)
        return unsupported(file, "tensor %s has type %u (%s), which is not supported", record->name, record->type,
                           block_type_name(record->type));
    if (record->columns % type->weights)
        return damaged(file, "tensor %s has %u columns, but %s comes in blocks of %u", record->name, record->columns,
                       type->name, type->weights);
    uint64_t bytes = stored_bytes(record, type);
    if (!input_check_extent(file, part->input, record->name, record->offset, bytes)) return false;
    if (bytes > record->room) return damaged(file, "tensor %s overlaps the next one", record->name);

    block_source *source = file_alloc(file, 1, sizeof *source);
    if (!source) return false;
    *source = (block_source){{part->input, record->offset}, type};
    file->stored[file->stored_count++].tensor = (sprig_tensor){
        .size = sizeof(sprig_tensor),
        .rows = record->rows,
        .columns = record->columns,
        .encoding = type->encoding,
        .name = record->name,
        .stored_type = type->name,
        .stored_bytes = bytes,
        .read = type->unpack ? read_blocks : read_floats,
        .context = source,
    };
    return true;
}

bool gguf_read_tensors(gguf *g)
{
    sprig_file *file = g->file;
    uint32_t total = 0;
    for (uint32_t p = 0; p < g->part_count; p++)
        total += g->parts[p]->record_count;
    if (total > MAX_TENSORS) return unsupported(file, "has %u tensors; the limit is %d", total, MAX_TENSORS);
    if (g->part_count > 1 && header_integer(g->header, "split.", "tensors.count", total) != total)
        return damaged(file, "its parts hold %u tensors, which is not what split.tensors.count says", total);

    file->stored = file_alloc(file, total, sizeof *file->stored);
    const block_type *q2 = choose_q2_layout(g);
    if (!file->stored || !q2) return false;
    for (uint32_t p = 0; p < g->part_count; p++) {
        const gguf_header *part = g->parts[p];
        file->subject = part->input->path;
        file->info.file_bytes += part->input->size;
        for (uint32_t i = 0; i < part->record_count; i++)
            if (!add_tensor(part, &part->records[i], q2)) return false;
    }
    file->subject = g->header->input->path;
    return file_index(file) && file_ok(file);
}
