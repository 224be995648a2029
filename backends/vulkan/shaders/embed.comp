#version 450
// One workgroup for each piece of each row.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "piece.glsl"
#include "weights.glsl"
ARGUMENTS(embed_arguments);

float load_weight(uint row, uint column)
{
    uvec2 tile = row_at(args.tiles, row / TILE_ROWS, args.tile_bytes);
    uint quad = row % TILE_ROWS / 4, lane = row % 4;
    if (TYPE <= BF16) return float_column(load_unit(tile, quad, column * BITS / 32), column)[lane];
    uint word = load_unit(tile, quad, column / 16 * PLANES + lane * BITS / 8)[column % 16 / 4];
    float code = signed_bytes(row_codes(word, lane))[column % 4];
    float weight = load_scales(tile, quad, args.columns, column / GROUP)[lane] * (code - ZERO);
    return HAS_OFFSET != 0 ? weight + load_offsets(tile, quad, args.columns, column / GROUP)[lane] : weight;
}

void main()
{
    int token = int(Words(args.tokens).at[WORKGROUP.y]);
    uint row = uint(clamp(token, 0, int(args.table_rows) - 1)) - args.first_row;
    if (row >= args.rows) return;
    uint first = WORKGROUP.x * PIECE, count = min(PIECE, args.columns - first);
    for (uint i = THREAD; i < count; i += THREADS)
        piece[i] = load_weight(row, first + i);
    float factor = hadamard(count, args.block);
    Floats result = float_row(args.result, WORKGROUP.y, args.columns);
    for (uint i = THREAD; i < count; i += THREADS)
        result.at[first + i] = factor * piece[i] * (given(args.signs) ? load_sign(args.signs, first + i) : 1);
}
