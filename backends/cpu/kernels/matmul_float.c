/* Float tiles times float rows. */
#include "level.h"

#if LANES == 16
enum { VECTORS = 4, TOKENS = 6 };
#elif LANES == 8
enum { VECTORS = 2, TOKENS = 6 };
#else
enum { VECTORS = 4, TOKENS = 3 };
#endif
enum { MOST_VECTORS = 4 };

INLINE void add_column(uint32_t type, int vectors, int tokens, vf sums[TOKENS][MOST_VECTORS],
                       const uint8_t *const *tiles, size_t k, const float *x, size_t x_stride)
{
    vf w[MOST_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        const uint8_t *column = tiles[v / TILE_VECTORS * TILE_VECTORS] + k * TILE_ROWS * (sprig_type_bits(type) / 8);
        w[v] = vf_from_type(type, column, v % TILE_VECTORS * LANES);
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++) {
        vf factor = vf_all(x[t * x_stride + k]);
        UNROLLED_FOR (int v = 0; v < vectors; v++)
            sums[t][v] = vf_fma(w[v], factor, sums[t][v]);
    }
}

INLINE void multiply_block(uint32_t type, int vectors, int tokens, const float_product *p, uint32_t row, uint32_t token)
{
    const uint8_t *first = (const uint8_t *)p->tiles + row / TILE_ROWS * p->tile_bytes, *tiles[MOST_VECTORS];
    const size_t rows = p->rows - row, x_stride = p->x_stride;
    /* Nothing follows a short block. A delta layer's gates are one, and would fetch several times their size. */
    const bool fetches_next_block = ONE_STREAM && vectors == MOST_VECTORS && rows >= (size_t)STREAMS * TILE_ROWS;
    const ptrdiff_t ahead = token ? 0 : fetches_next_block ? vectors * (ptrdiff_t)p->tile_bytes : 2048;
    const size_t column_bytes = TILE_ROWS * sprig_type_bits(type) / 8;
    const float *x = p->x + token * x_stride;
    float *out = p->out + token * p->out_stride + row;
    vf sums[TOKENS][MOST_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        tiles[v] = tile_or_last(first, p->tile_bytes, (uint32_t)rows, v / TILE_VECTORS);
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            sums[t][v] = vf_all(0);
    }
    for (size_t k = 0, depth = p->depth; k < depth; k++) {
        if (fetches_next_block)
            fetch_column(tiles, vectors, k, column_bytes, ahead, false);
        else
            fetch_each_tile(tiles, vectors, k * column_bytes, ahead);
        add_column(type, vectors, tokens, sums, tiles, k, x, x_stride);
    }
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        if ((size_t)v * LANES >= rows) break;
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            vf_store_some(out + t * p->out_stride + v * LANES, sums[t][v], rows - v * LANES);
    }
}

INLINE void multiply_rows(uint32_t type, int vectors, const float_product *p, uint32_t row)
{
    for (uint32_t t = 0, count; t < p->tokens; t += count) {
        count = next_block(p->tokens - t, TOKENS);
#define MULTIPLY(n) multiply_block(type, vectors, n, p, row, t)
        WITH_CONSTANT(count, 1, TOKENS, MULTIPLY);
    }
}

INLINE void multiply(uint32_t type, const float_product *p)
{
    for (uint32_t row = 0; row < p->rows;) {
        if (p->tokens == 1 && p->rows - row > MOST_VECTORS * LANES / 2) {
            multiply_block(type, MOST_VECTORS, 1, p, row, 0);
            row += MOST_VECTORS * LANES;
        } else if (VECTORS > TILE_VECTORS && p->rows - row <= TILE_ROWS) {
            multiply_rows(type, TILE_VECTORS, p, row);
            row += TILE_ROWS;
        } else if (VECTORS > 2 * TILE_VECTORS && p->rows - row <= 2 * TILE_ROWS) {
            multiply_rows(type, 2 * TILE_VECTORS, p, row);
            row += 2 * TILE_ROWS;
        } else {
            multiply_rows(type, VECTORS, p, row);
            row += VECTORS * LANES;
        }
    }
}

void AT_LEVEL(multiply_floats)(const float_product *product)
{
    if (product->type == SPRIG_F32)
        multiply(SPRIG_F32, product);
    else if (product->type == SPRIG_F16)
        multiply(SPRIG_F16, product);
    else
        multiply(SPRIG_BF16, product);
}
