#include "storage.h"

/* Smaller than any driver allows, as huge allocations fail once memory is fragmented. Shaders rely on it too: they
 * address within an item in 32 bits. */
enum { MOST_SLICE_BYTES = 1 << 30 };

sprig_status array_open(sprig_device *device, sliced_array *array, uint32_t count, uint64_t item_bytes,
                        const char *what, sprig_error *err)
{
    *array = (sliced_array){.item_bytes = item_bytes};
    if (!count || !item_bytes) return SPRIG_OK;
    array->slice_items = least(count, most(least(MOST_SLICE_BYTES, memory_largest_region(device)) / item_bytes, 1));
    array->slices = calloc(steps_in(count, array->slice_items), sizeof *array->slices);
    if (!array->slices) return no_memory(err);
    while (array->count < count) {
        uint32_t items = least(array->slice_items, count - array->count);
        sprig_status status = memory_take(device, items * item_bytes, what, &array->slices[array->slice_count], err);
        if (status) return status;
        array->slice_count++;
        array->count += items;
    }
    return SPRIG_OK;
}

void array_close(sprig_device *device, sliced_array *array)
{
    for (uint32_t i = 0; i < array->slice_count; i++)
        memory_release(device, array->slices[i]);
    free(array->slices);
}

region array_item(const sliced_array *array, uint32_t index)
{
    if (index >= array->count) return (region){0};
    return region_at(array->slices[index / array->slice_items], index % array->slice_items * array->item_bytes);
}
