#version 450
// A few tokens, at the speed of memory: one workgroup for each tile, whose threads work on SLICES blocks at once.
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_spirv_intrinsics : require
#include "common.glsl"
#include "products.glsl"

layout(constant_id = 6) const uint THREADS = 128;
layout(local_size_x_id = 6) in;
const uint SLICES = THREADS / QUADS, RESULTS = TOKENS * TILE_ROWS, EACH = (RESULTS + THREADS - 1) / THREADS;
shared float round_terms[SLICES * RESULTS];

// Where the thread's block starts, in the tile and in each token's row. Constant offsets from these cost nothing.
uvec2 units, parts[TOKENS];

// A narrow matrix has too few threads to hide the latency of memory, so where registers allow, a thread asks for its
// whole block at once. The units are used in order, and so are kept as a queue that needs no indexing.
const bool LOADS_AHEAD = BITS == 2 && TOKENS <= 4;
uvec4 ahead[PARTS];

void open_block(uint block)
{
    units = unit_address(tile, quad, block * BLOCK_UNITS);
    UNROLLED (t, TOKENS) parts[t] = advance(token_row(t), 16 * PARTS * block);
    uint last = GROUP == BLOCK ? PARTS - 1 : args.columns / 16 - 1 - block * PARTS;
    if (LOADS_AHEAD) UNROLLED (i, PARTS) ahead[i] = FixedWords4(units).at[min(i, last) * QUADS];
}

uvec4 block_unit(uint first, uint unit)
{
    if (!LOADS_AHEAD) return FixedWords4(advance(units, 16 * QUADS * first)).at[unit * QUADS];
    uvec4 next = ahead[0];
    UNROLLED (i, PARTS - 1) ahead[i] = ahead[i + 1];
    return next;
}

uvec4 block_part(uint block, uint token, uint first, uint part)
{
    if (ALIGNED == 0) return load_part(block, token, first + part);
    return FixedWords4(advance(parts[token], 16 * first)).at[part];
}

vec2 block_group(uint block, uint token, uint group)
{
    return load_group(block, token, group);
}

float add_slices(float total, uint result)
{
    float loaded[SLICES];
    UNROLLED (s, SLICES) loaded[s] = round_terms[(result / TILE_ROWS * SLICES + s) * TILE_ROWS + result % TILE_ROWS];
    precise float sum = total;
    UNROLLED (s, SLICES) sum += loaded[s];
    return sum;
}

void main()
{
    uint number = choose_product(TILE_ROWS, TOKENS), blocks = divide_up(args.columns, BLOCK);
    tile = row_at(product.tiles, number, args.tile_bytes);
    quad = THREAD % QUADS;
    float totals[EACH];
    UNROLLED (i, EACH) totals[i] = 0;
    for (uint first = 0; first < blocks; first += SLICES) {
        uint block = first + THREAD / QUADS;
        UNROLLED (t, TOKENS) terms[t] = vec4(0);
        if (block < blocks) {
            open_block(block);
            find_terms(block, 0);
        }
        UNROLLED (t, TOKENS) UNROLLED (r, 4) round_terms[4 * (t * THREADS + THREAD) + r] = terms[t][r];
        barrier();
        UNROLLED (i, EACH) if (i * THREADS + THREAD < RESULTS) totals[i] = add_slices(totals[i], i * THREADS + THREAD);
        barrier();
    }
    UNROLLED (i, EACH) {
        uint token = (i * THREADS + THREAD) / TILE_ROWS, row = number * TILE_ROWS + THREAD % TILE_ROWS;
        if (token < TOKENS && token <= last_token && row < product.rows)
            Floats(row_at(product.result, WORKGROUP.y * TOKENS + token, product.result_bytes)).at[row] = totals[i];
    }
}
