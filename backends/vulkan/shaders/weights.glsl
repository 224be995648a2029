// How a matrix is stored. A tile is TILE_ROWS rows, as eight quads of four rows; one thread works on one quad.
//
// Codes come in units of 16 bytes, the eight quads' side by side. Sixteen columns of a quad take PLANES units.
//   Integers: word w of a unit has columns 4w .. 4w + 3, one in each byte, and a byte's fields are different rows.
//             So one mask yields an operand of a dot product, and a load of activations serves four rows.
//             Eight-bit codes are stored less 128, as signed bytes.
//   Floats:   column after column, each with its four rows.
// After the codes come TILE_ROWS scales for each group, and then as many offsets.

const uint F32 = 0, F16 = 1, BF16 = 2, INT2 = 3, INT4 = 4, INT8 = 5;
layout(constant_id = 0) const uint TYPE = INT2;
layout(constant_id = 1) const uint SCALE_TYPE = F16;
layout(constant_id = 2) const uint HAS_OFFSET = 0;
layout(constant_id = 3) const uint GROUP = 128;
const uint BITS = TYPE == F32 ? 32 : TYPE <= BF16 ? 16 : 2 << (TYPE - INT2);
const uint PLANES = BITS / 2, QUADS = TILE_ROWS / 4;
// The stored code of a weight that is zero, or that equals its offset.
const int ZERO = (HAS_OFFSET != 0 ? 0 : TYPE == INT2 ? 1 : TYPE == INT4 ? 8 : 128) - (TYPE == INT8 ? 128 : 0);

vec4 from_halves(uint type, uvec2 halves)
{
    return type == F16 ? vec4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y)) : from_bf16(halves);
}

uvec2 unit_address(uvec2 tile, uint quad, uint unit)
{
    return advance(tile, 16 * (unit * QUADS + quad));
}

uvec4 load_unit(uvec2 tile, uint quad, uint unit)
{
    return FixedWords4(unit_address(tile, quad, unit)).at[0];
}

// Column `column` of a unit of floats.
vec4 float_column(uvec4 unit, uint column)
{
    return TYPE == F32 ? uintBitsToFloat(unit) : from_halves(TYPE, column % 2 == 0 ? unit.xy : unit.zw);
}

// Four columns of a row, one in each byte, from a word of that row's plane.
uint row_codes(uint word, uint row)
{
    return BITS == 8 ? word : word >> (row * BITS % 8) & (BITS == 2 ? 0x03030303 : 0x0f0f0f0f);
}

vec4 load_scales(uvec2 tile, uint quad, uint columns, uint group)
{
    uint codes = columns * BITS * (TILE_ROWS / 8), number = group * QUADS + quad;
    if (SCALE_TYPE == F32) return FixedFloats4(advance(tile, codes + 16 * number)).at[0];
    return from_halves(SCALE_TYPE, FixedWords2(advance(tile, codes + 8 * number)).at[0]);
}

vec4 load_offsets(uvec2 tile, uint quad, uint columns, uint group)
{
    return load_scales(tile, quad, columns, columns / GROUP + group);
}
