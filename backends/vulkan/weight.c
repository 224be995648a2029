/* Packing rows into the tiles of shaders/weights.glsl. */
#include "storage.h"

enum { QUADS = TILE_ROWS / 4, PULL_BYTES = 1 << 20 };
_Static_assert(SPRIG_RELOAD_ROWS % TILE_ROWS == 0, "a reload must replace whole tiles");

/* Spreads four consecutive codes over the four bytes of a word. */
static inline uint32_t spread(const uint8_t *codes, uint32_t bits)
{
    if (bits == 8) return (codes[0] | codes[1] << 8 | codes[2] << 16 | (uint32_t)codes[3] << 24) ^ 0x80808080U;
    uint32_t pairs = bits == 4 ? codes[0] | codes[1] << 16 : (codes[0] | codes[0] << 12) & 0x000f000f;
    return (pairs | pairs << (8 - bits)) & ((1U << bits) - 1) * 0x01010101U;
}

/* Inlined for each width of code, so that the inner loops unroll. */
static inline __attribute__((always_inline)) void pack_codes(uint32_t *to, const uint8_t *from, size_t columns,
                                                             uint32_t bits)
{
    size_t row_bytes = columns * bits / 8, planes = bits / 2, fields = 8 / bits;
    for (size_t unit = 0; unit < columns / 16 * planes; unit++) {
        for (size_t quad = 0; quad < QUADS; quad++) {
            const uint8_t *codes = from + (4 * quad + unit % planes * fields) * row_bytes + unit / planes * 2 * bits;
            for (size_t w = 0; w < 4; w++) {
                uint32_t word = 0;
                for (size_t field = 0; field < fields; field++)
                    word |= spread(codes + field * row_bytes + w * bits / 2, bits) << field * bits;
                *to++ = word;
            }
        }
    }
}

/* Lays `count` elements of each row side by side, `together` columns of a quad at a time. */
static inline __attribute__((always_inline)) void transpose(uint8_t *to, const uint8_t *from, size_t count, size_t size,
                                                            size_t together)
{
    for (size_t i = 0; i < count; i++)
        for (size_t row = 0; row < TILE_ROWS; row++)
            memcpy(to + (((i / together * QUADS + row / 4) * together + i % together) * 4 + row % 4) * size,
                   from + (row * count + i) * size, size);
}

static void pack_scales(uint8_t *to, const uint8_t *from, const sprig_weight *w)
{
    if (w->encoding.scale_type == SPRIG_F32)
        transpose(to, from, w->columns / w->encoding.group, 4, 1);
    else
        transpose(to, from, w->columns / w->encoding.group, 2, 1);
}

static void pack_tile(const sprig_weight *w, uint8_t *to, const sprig_rows *rows, size_t tile)
{
    sprig_encoding e = w->encoding;
    size_t code_bytes = TILE_ROWS * sprig_code_bytes(e, w->columns);
    size_t scale_bytes = TILE_ROWS * sprig_scale_bytes(e, w->columns);
    const uint8_t *codes = (const uint8_t *)rows->codes + tile * code_bytes;
    switch (e.type) {
    case SPRIG_INT2: pack_codes((uint32_t *)to, codes, w->columns, 2); break;
    case SPRIG_INT4: pack_codes((uint32_t *)to, codes, w->columns, 4); break;
    case SPRIG_INT8: pack_codes((uint32_t *)to, codes, w->columns, 8); break;
    case SPRIG_F32: transpose(to, codes, w->columns, 4, 1); return;
    default: transpose(to, codes, w->columns, 2, 2); return;
    }
    pack_scales(to + code_bytes, (const uint8_t *)rows->scales + tile * scale_bytes, w);
    if (e.has_offset)
        pack_scales(to + code_bytes + scale_bytes, (const uint8_t *)rows->offsets + tile * scale_bytes, w);
}

sprig_status weight_reload(sprig_device *device, sprig_weight *weight, const sprig_tensor *tensor, uint32_t first,
                           uint32_t count, sprig_error *err)
{
    const sliced_array *tiles = &weight->tiles;
    if (!count) return SPRIG_OK;
    size_t most_tiles = most(least(steps_in(count, TILE_ROWS), PULL_BYTES / tiles->item_bytes), 1);
    size_t code_bytes = most_tiles * TILE_ROWS * sprig_code_bytes(weight->encoding, weight->columns);
    size_t scale_bytes = most_tiles * TILE_ROWS * sprig_scale_bytes(weight->encoding, weight->columns);
    /* Packed here and copied in order, as staging memory is slow to write in any other way. Padding stays zero. */
    uint8_t *packed = calloc(1, most_tiles * tiles->item_bytes + code_bytes + 2 * scale_bytes + 1);
    if (!packed) return no_memory(err);
    uint8_t *codes = packed + most_tiles * tiles->item_bytes;
    sprig_rows pulled = {codes, codes + code_bytes, codes + code_bytes + scale_bytes};

    sprig_status status = SPRIG_OK;
    for (uint32_t row = first, rows; row < first + count && !status; row += rows) {
        uint32_t tile = row / TILE_ROWS, left_in_slice = tiles->slice_items - tile % tiles->slice_items;
        rows = least(first + count - row, least(most_tiles, left_in_slice) * TILE_ROWS);
        status = tensor->read(tensor, row, rows, &pulled, err);
        if (status) break;
        size_t pulled_tiles = steps_in(rows, TILE_ROWS);
        for (size_t i = 0; i < pulled_tiles; i++)
            pack_tile(weight, packed + i * tiles->item_bytes, &pulled, i);
        queue_write(device, array_item(tiles, tile), packed, pulled_tiles * tiles->item_bytes);
        status = device_status(device, err);
    }
    free(packed);
    return status;
}

sprig_status weight_create(sprig_device *device, const sprig_tensor *tensor, sprig_weight **out, sprig_error *err)
{
    sprig_weight *w = *out = calloc(1, sizeof *w);
    if (!w) return no_memory(err);
    *w = (sprig_weight){.rows = tensor->rows, .columns = tensor->columns, .encoding = tensor->encoding};
    uint64_t tile_bytes = sprig_tensor_bytes(
        &(sprig_tensor){.rows = TILE_ROWS, .columns = rounded(w->columns, PADDING), .encoding = w->encoding});
    sprig_status status = array_open(device, &w->tiles, steps_in(w->rows, TILE_ROWS), tile_bytes, tensor->name, err);
    if (!status) status = weight_reload(device, w, tensor, 0, w->rows, err);
    if (!status) return SPRIG_OK;
    weight_destroy(device, w);
    *out = NULL;
    return status;
}

void weight_destroy(sprig_device *device, sprig_weight *weight)
{
    if (weight) array_close(device, &weight->tiles);
    free(weight);
}

weight_slice weight_slice_at(const sprig_weight *weight, uint32_t index)
{
    uint32_t rows = weight->tiles.slice_items * TILE_ROWS, first = index * rows;
    return (weight_slice){address_of(weight->tiles.slices[index]), first, least(rows, weight->rows - first)};
}
