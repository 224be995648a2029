/* The stored tensors: their types, their places in the parts, and reading them. */
#include "blocks.h"
#include "gguf.h"

static uint64_t stored_bytes(const gguf_record *record, const block_type *type)
{
    return (uint64_t)record->rows * (record->columns / type->weights) * type->bytes;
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
    sprig_tensor *tensor = &file->stored[file->stored_count++].tensor;
    *tensor = (sprig_tensor){
        .size = sizeof *tensor,
        .rows = record->rows,
        .columns = record->columns,
        .name = record->name,
        .stored_type = type->name,
    };
    if (!blocks_describe(file, tensor, type, (extent){part->input, record->offset}) ||
        !input_check_extent(file, part->input, record->name, record->offset, tensor->stored_bytes))
        return false;
    return tensor->stored_bytes <= record->room || damaged(file, "tensor %s overlaps the next one", record->name);
}

bool gguf_read_tensors(gguf *g)
{
    sprig_file *file = g->file;
    uint32_t total = (uint32_t)g->totals.records;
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
