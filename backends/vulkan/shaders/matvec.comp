#version 450
// A few tokens, at the speed of memory: one workgroup for each tile, whose threads work on SLICES blocks at once.
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_spirv_intrinsics : require
#include "common.glsl"
#include "products.glsl"

const uint SLICES = 16, THREADS = SLICES * QUADS;
layout(local_size_x = THREADS) in;
shared vec4 round_terms[TOKENS * THREADS];

// A narrow matrix has too few threads to hide the latency of memory, so where registers allow, a thread asks for its
// whole block at once. The units are used in order, and so are kept as a queue that needs no indexing.
const bool LOADS_AHEAD = BITS == 2 && TOKENS <= 4;
uvec4 ahead[PARTS];

void load_ahead(uint block)
{
    uint last = GROUP == BLOCK ? PARTS - 1 : args.columns / 16 - 1 - block * PARTS;
    UNROLLED (i, PARTS) ahead[i] = load_unit(tile, quad, block * PARTS + min(i, last));
}

uvec4 block_unit(uint block, uint unit)
{
    if (!LOADS_AHEAD) return load_unit(tile, quad, block * BLOCK_UNITS + unit);
    uvec4 next = ahead[0];
    UNROLLED (i, PARTS - 1) ahead[i] = ahead[i + 1];
    return next;
}

uvec4 block_part(uint block, uint token, uint part)
{
    return load_part(block, token, part);
}

void main()
{
    uint number = choose_product(TILE_ROWS, TOKENS), slice = THREAD / QUADS, blocks = divide_up(args.columns, BLOCK);
    tile = row_at(product.tiles, number, args.tile_bytes);
    quad = THREAD % QUADS;
    vec4 total = vec4(0); // The threads of slice t add up token t.
    for (uint first = 0; first < blocks; first += SLICES) {
        if (first + slice < blocks) {
            if (LOADS_AHEAD) load_ahead(first + slice);
            find_terms(first + slice, 0);
            UNROLLED (t, TOKENS) round_terms[t * THREADS + THREAD] = terms[t];
        }
        barrier();
        for (uint s = 0; slice < TOKENS && s < min(SLICES, blocks - first); s++)
            total = add_term(total, round_terms[slice * THREADS + s * QUADS + quad]);
        barrier();
    }
    if (slice < TOKENS) store_quad(WORKGROUP.y * TOKENS + slice, number * TILE_ROWS + 4 * quad, total);
}
