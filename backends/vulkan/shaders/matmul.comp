#version 450
// Prefill: one workgroup for WIDE_TILES tiles and WIDE_TOKENS tokens, staged in shared memory a block at a time.
// A thread keeps four weight rows by TOKENS tokens in registers.
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_spirv_intrinsics : require
#include "common.glsl"
#include "products.glsl"

const uint LANES = WIDE_TILES * QUADS, TEAMS = WIDE_TOKENS / NARROW_TOKENS, THREADS = LANES * TEAMS;
layout(local_size_x = THREADS) in;
shared uvec4 units[BLOCK_UNITS * LANES], parts[WIDE_TOKENS * PARTS];
const uint GROUPS = BLOCK / SOURCE_GROUP;
shared vec2 groups[GROUPS * WIDE_TOKENS];

uvec4 block_unit(uint first, uint unit)
{
    return units[(first + unit) * LANES + THREAD % LANES];
}

uvec4 block_part(uint block, uint token, uint first, uint part)
{
    return parts[token * PARTS + first + part];
}

vec2 block_group(uint block, uint token, uint group)
{
    return groups[group * WIDE_TOKENS + token];
}

void stage(uint block)
{
    uint columns = min(BLOCK, padded(args.columns) - block * BLOCK);
    uint own_group = min(THREAD / WIDE_TOKENS, columns / SOURCE_GROUP - 1);
    vec2 group = TYPE >= INT2 ? load_group(block, THREAD % WIDE_TOKENS, own_group) : vec2(0);
    UNROLLED (i, BLOCK_UNITS / TEAMS) {
        uint unit = i * TEAMS + THREAD / LANES;
        units[i * THREADS + THREAD] = load_unit(tile, quad, block * BLOCK_UNITS + min(unit, columns / 16 * PLANES - 1));
    }
    UNROLLED (i, WIDE_TOKENS * PARTS / THREADS) {
        uint at = i * THREADS + THREAD;
        parts[at] = load_part(block, at / PARTS, min(at % PARTS, columns * PARTS / BLOCK - 1));
    }
    if (TYPE >= INT2 && THREAD < GROUPS * WIDE_TOKENS) groups[THREAD] = group;
}

void store_quad(uint token, uint first_row, vec4 totals)
{
    if (token > last_token || first_row >= product.rows) return;
    uvec2 row = row_at(product.result, WORKGROUP.y * WIDE_TOKENS + token, product.result_bytes);
    uvec2 result = advance(row, 4 * first_row);
    if (product.result_bytes % 16 == 0)
        Floats4(result).at[0] = totals;
    else
        for (uint r = 0; r < min(4, product.rows - first_row); r++)
            Floats(result).at[r] = totals[r];
}

void main()
{
    uint first_row = choose_product(4 * LANES, WIDE_TOKENS) * 4 * LANES + 4 * (THREAD % LANES);
    uint first_token = THREAD / LANES * TOKENS;
    tile = row_at(product.tiles, min(first_row, product.rows - 1) / TILE_ROWS, args.tile_bytes);
    quad = THREAD % QUADS;
    precise vec4 totals[NARROW_TOKENS];
    UNROLLED (t, TOKENS) totals[t] = vec4(0);
    for (uint block = 0; block < divide_up(args.columns, BLOCK); block++) {
        stage(block);
        barrier();
        if (first_token <= last_token) {
            find_terms(block, first_token);
            UNROLLED (t, TOKENS) totals[t] += terms[t];
        }
        barrier();
    }
    UNROLLED (t, TOKENS) store_quad(first_token + t, first_row, totals[t]);
}
