#include "model/weights.h"

#include "common.h"

static size_t aligned(size_t bytes)
{
    return (bytes + 63) / 64 * 64;
}

sprig_status rows_allocate(const sprig_tensor *tensor, uint32_t count, sprig_rows *out, sprig_error *err)
{
    size_t codes = aligned(count * sprig_code_bytes(tensor->encoding, tensor->columns));
    size_t scales = aligned(count * sprig_scale_bytes(tensor->encoding, tensor->columns));
    char *block = malloc(codes + 2 * scales + 1);
    if (!block) return out_of_memory(err);
    *out = (sprig_rows){block, block + codes, block + codes + scales};
    return SPRIG_OK;
}

void rows_copy(const sprig_tensor *tensor, const sprig_rows *to, size_t row, const sprig_rows *from, size_t count)
{
    size_t codes = sprig_code_bytes(tensor->encoding, tensor->columns);
    size_t scales = sprig_scale_bytes(tensor->encoding, tensor->columns);
    memcpy((char *)to->codes + row * codes, from->codes, count * codes);
    if (scales) memcpy((char *)to->scales + row * scales, from->scales, count * scales);
    if (tensor->encoding.has_offset) memcpy((char *)to->offsets + row * scales, from->offsets, count * scales);
}

sprig_status tensor_read_floats(const sprig_tensor *tensor, uint32_t first, uint32_t count, float *out,
                                sprig_error *err)
{
    if (tensor->encoding.type == SPRIG_F32) return tensor->read(tensor, first, count, &(sprig_rows){.codes = out}, err);
    sprig_rows rows;
    sprig_status status = rows_allocate(tensor, count, &rows, err);
    if (status != SPRIG_OK) return status;
    status = tensor->read(tensor, first, count, &rows, err);
    size_t total = status == SPRIG_OK ? (size_t)count * tensor->columns : 0;
    if (tensor->encoding.type == SPRIG_BF16)
        for (size_t i = 0; i < total; i++)
            out[i] = sprig_load_float(SPRIG_BF16, rows.codes, i);
    else
        for (size_t i = 0; i < total; i++)
            out[i] = sprig_load_weight(tensor->encoding, &rows, i);
    free(rows.codes);
    return status;
}

static stored_weight *entry_for(weight_store *store, const sprig_tensor *tensor)
{
    for (size_t i = 0; i < store->count; i++)
        if (store->entries[i].tensor == tensor) return &store->entries[i];
    if (!array_reserve(&store->entries, &store->capacity, store->count + 1, sizeof *store->entries)) return NULL;
    store->entries[store->count] = (stored_weight){.tensor = tensor};
    return &store->entries[store->count++];
}

sprig_status weights_matrix(weight_store *store, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err)
{
    if (!(store->on.backend->types >> tensor->encoding.type & 1))
        return sprig_fail(err, SPRIG_UNSUPPORTED, "backend %s does not implement the %u-bit weights of %s",
                          store->on.name, sprig_type_bits(tensor->encoding.type), tensor->name);
    stored_weight *entry = entry_for(store, tensor);
    if (!entry) return out_of_memory(err);
    if (!entry->matrix) {
        sprig_status status = store->on.backend->weight_create(store->on.device, tensor, &entry->matrix, err);
        if (status != SPRIG_OK) return status;
        store->bytes += sprig_tensor_bytes(tensor);
    }
    *out = entry->matrix;
    return SPRIG_OK;
}

sprig_status weights_floats(weight_store *store, const sprig_tensor *tensor, const float **out, sprig_error *err)
{
    stored_weight *entry = entry_for(store, tensor);
    if (!entry) return out_of_memory(err);
    if (!entry->floats) {
        float *floats = calloc((size_t)tensor->rows * tensor->columns, sizeof *floats);
        sprig_status status = floats ? tensor_read_floats(tensor, 0, tensor->rows, floats, err) : out_of_memory(err);
        if (status != SPRIG_OK) {
            free(floats);
            return status;
        }
        entry->floats = floats;
    }
    *out = entry->floats;
    return SPRIG_OK;
}

static void remove_entry(weight_store *store, stored_weight *entry)
{
    if (entry->matrix) store->on.backend->weight_destroy(store->on.device, entry->matrix);
    free(entry->floats);
    *entry = store->entries[--store->count];
}

void weights_forget(weight_store *store, const sprig_tensor *tensor)
{
    for (size_t i = store->count; i > 0; i--)
        if (store->entries[i - 1].tensor == tensor) remove_entry(store, &store->entries[i - 1]);
}

void weights_close(weight_store *store)
{
    for (size_t i = store->count; i > 0; i--)
        remove_entry(store, &store->entries[i - 1]);
    free(store->entries);
}
