/* Packing rows into the tiles of kernels/args.h. */
#include "device.h"

matrix tiles_lay_out(const sprig_tensor *tensor)
{
    sprig_encoding e = tensor->encoding;
    uint32_t columns = sprig_is_float(e) ? FLOAT_COLUMNS : TILE_COLUMNS, planes = e.has_offset ? 2 : 1;
    size_t row_bytes = sprig_code_bytes(e, columns) + planes * sprig_scale_bytes(e, columns);
    return (matrix){.rows = tensor->rows,
                    .columns = tensor->columns,
                    .tiles_across = divide_up(tensor->columns, columns),
                    .tile_bytes = (uint32_t)(TILE_ROWS * row_bytes),
                    .type = e.type,
                    .scale_type = e.scale_type,
                    .has_offset = e.has_offset != 0,
                    .group = e.group};
}

/* Four codes in a row, each at the bottom of its own byte. */
static inline uint32_t spread(const uint8_t *row, uint32_t column, uint32_t bits)
{
    uint32_t codes = 0;
    memcpy(&codes, row + column * bits / 8, bits / 2);
    if (bits == 8) return codes ^ 0x80808080U;
    codes = (codes | codes << (16 - 2 * bits)) & ((1U << 2 * bits) - 1) * 0x00010001U;
    return (codes | codes << (8 - bits)) & ((1U << bits) - 1) * 0x01010101U;
}

/* Inlined for each `bits`, which unrolls the fields. */
static inline __attribute__((always_inline)) void pack_codes(uint8_t *tile, const uint8_t *codes, size_t row_bytes,
                                                             uint32_t columns, uint32_t bits)
{
    for (uint32_t plane = 0; plane < bits / 2; plane++) {
        for (uint32_t row = 0; row < 8; row++) {
            const uint8_t *from = codes + (row + 8 * plane * (8 / bits)) * row_bytes;
            uint32_t words[TILE_COLUMNS / 4] = {0};
            for (uint32_t field = 0; field < 8 / bits; field++, from += 8 * row_bytes)
                for (uint32_t i = 0; i < columns / 4; i++)
                    words[i] |= spread(from, 4 * i, bits) << field * bits;
            for (uint32_t i = 0; i < TILE_COLUMNS / 4; i++)
                memcpy(tile + plane * PLANE_BYTES + plane_offset(row, 4 * i), words + i, 4);
        }
    }
}

static uint8_t *pack_scales(uint8_t *to, const uint8_t *from, size_t row_bytes, size_t size)
{
    for (uint32_t row = 0; row < TILE_ROWS; row++, from += row_bytes) {
        if (size == 2)
            memcpy(to + 2 * scale_index(row), from, 2);
        else
            memcpy(to + 4 * scale_index(row), from, 4);
    }
    return to + TILE_ROWS * size;
}

static void pack_integers(uint8_t *tile, const sprig_tensor *tensor, const sprig_rows *slice, size_t first,
                          uint32_t column)
{
    sprig_encoding e = tensor->encoding;
    uint32_t columns = (uint32_t)smaller(TILE_COLUMNS, tensor->columns - column);
    size_t code_bytes = sprig_code_bytes(e, tensor->columns), scale_bytes = sprig_scale_bytes(e, tensor->columns);
    const uint8_t *codes = (const uint8_t *)slice->codes + first * code_bytes + sprig_code_bytes(e, column);
    switch (e.type) {
    case SPRIG_INT2: pack_codes(tile, codes, code_bytes, columns, 2); break;
    case SPRIG_INT4: pack_codes(tile, codes, code_bytes, columns, 4); break;
    default: pack_codes(tile, codes, code_bytes, columns, 8); break;
    }
    uint8_t *to = tile + TILE_ROWS * sprig_code_bytes(e, TILE_COLUMNS);
    size_t size = sprig_type_bits(e.scale_type) / 8;
    for (uint32_t at = column; at < column + columns; at += e.group) {
        size_t offset = first * scale_bytes + sprig_scale_bytes(e, at);
        to = pack_scales(to, (const uint8_t *)slice->scales + offset, scale_bytes, size);
        if (e.has_offset) to = pack_scales(to, (const uint8_t *)slice->offsets + offset, scale_bytes, size);
    }
}

static void pack_floats(uint8_t *tile, const sprig_tensor *tensor, const sprig_rows *slice, size_t first,
                        uint32_t column)
{
    size_t size = sprig_code_bytes(tensor->encoding, 1), columns = smaller(FLOAT_COLUMNS, tensor->columns - column);
    for (size_t row = 0; row < TILE_ROWS; row++)
        memcpy(tile + row * FLOAT_COLUMNS * size,
               (const uint8_t *)slice->codes + ((first + row) * tensor->columns + column) * size, columns * size);
}

void tiles_pack(uint8_t *to, const sprig_tensor *tensor, const sprig_rows *slice, size_t first)
{
    matrix m = tiles_lay_out(tensor);
    memset(to + (size_t)(m.tiles_across - 1) * m.tile_bytes, 0, m.tile_bytes);
    for (uint32_t i = 0; i < m.tiles_across; i++, to += m.tile_bytes) {
        if (sprig_is_float(tensor->encoding))
            pack_floats(to, tensor, slice, first, i * FLOAT_COLUMNS);
        else
            pack_integers(to, tensor, slice, first, i * TILE_COLUMNS);
    }
}
