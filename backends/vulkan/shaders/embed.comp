#version 450
// One workgroup for each piece of each row.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
ARGUMENTS(embed_arguments);
#include "piece.glsl"
#include "weights.glsl"

// Rows are stored with padding, so four columns can always be read.
vec4 load_weights(uint row, uint column)
{
    uvec2 tile = row_at(args.tiles, row / TILE_ROWS, args.tile_bytes);
    uint quad = row % TILE_ROWS / 4, lane = row % 4;
    vec4 x;
    if (TYPE <= BF16) {
        UNROLLED (c, 4) x[c] = float_column(load_unit(tile, quad, (column + c) * BITS / 32), c)[lane];
        return x;
    }
    uint word = load_unit(tile, quad, column / 16 * PLANES + lane * BITS / 8)[column % 16 / 4];
    x = load_scales(tile, quad, args.columns, column / GROUP)[lane] * (signed_bytes(row_codes(word, lane)) - ZERO);
    return HAS_OFFSET != 0 ? x + load_offsets(tile, quad, args.columns, column / GROUP)[lane] : x;
}

void main()
{
    int token = int(FixedWords(args.tokens).at[WORKGROUP.y]);
    uint row = uint(clamp(token, 0, int(args.table_rows) - 1)) - args.first_row, signs[EACH];
    if (row >= args.rows) return;
    UNROLLED (i, EACH) {
        signs[i] = load_signs(args.signs, first_column(i), args.columns);
        piece[i] = load_weights(row, min(first_column(i), (args.columns - 1) / 4 * 4));
    }
    hadamard();
    uvec2 result = row_at(args.result, WORKGROUP.y, 4 * args.columns);
    UNROLLED (i, EACH) store_four(result, first_column(i), args.columns, piece[i] * signed_bytes(signs[i]));
}
