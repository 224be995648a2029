/* Float tiles times float rows: float weights, and both products of attention. */
#include "level.h"

#if LANES == 16
enum { VECTORS = 4, TOKENS = 6 };
#elif LANES == 8
enum { VECTORS = 2, TOKENS = 6 };
#else
enum { VECTORS = 4, TOKENS = 3 };
#endif
enum { MOST_VECTORS = 4, PAGE_STEP = 8 };

/* What the compiler must know to unroll a block. A `page` is BF16, has a `next`, and is whole PAGE_STEPs deep. */
typedef struct variant {
    uint32_t type;
    bool page;
} variant;

INLINE ptrdiff_t distance_ahead(const float_product *p, int vectors)
{
    if (p->next) return (const uint8_t *)p->next - (const uint8_t *)p->tiles;
    return ONE_STREAM ? vectors * (ptrdiff_t)p->tile_bytes : 2048;
}

/* What is far ahead, such as attention's next page, would not last in the first-level cache. So a line comes to the
 * second, and only later to the first. */
INLINE void fetch_column(const uint8_t *const *tiles, int vectors, size_t k, size_t column_bytes, ptrdiff_t ahead)
{
    enum { NEAR = 512 };
    const size_t byte = k * column_bytes;
    if (!ONE_STREAM && byte % UNIT_BYTES) return;
    UNROLLED_FOR (int v = 0; v < vectors; v += TILE_VECTORS) {
        if (ONE_STREAM) {
            fetch_ahead(tiles, vectors, v, byte, column_bytes, ahead);
        } else {
            __builtin_prefetch(tiles[v] + byte + ahead, 0, 2);
            __builtin_prefetch(tiles[v] + byte + NEAR);
        }
    }
}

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

/* Attention on AVX2 reads one tile at a time, and memory is slow for one stream. So this fetches the next page as
 * two; four would be too short for narrow heads. */
INLINE void add_page_columns(int tokens, vf sums[TOKENS][MOST_VECTORS], const uint8_t *const *tiles,
                             const float_product *p, uint32_t row, uint32_t token)
{
    enum { LINE_COLUMNS = UNIT_BYTES / (2 * TILE_ROWS), RUNS = 2 };
    const size_t run_bytes = token ? 0 : p->rows / TILE_ROWS * p->tile_bytes / RUNS;
    const uint8_t *ahead = token ? tiles[0] : (const uint8_t *)p->next + row / TILE_ROWS * p->tile_bytes / RUNS;
    const size_t depth = p->depth, x_stride = p->x_stride;
    const float *x = p->x + token * x_stride;
    for (size_t k = 0; k < depth; k += PAGE_STEP, ahead += PAGE_STEP / LINE_COLUMNS / RUNS * UNIT_BYTES) {
        UNROLLED_FOR (size_t i = 0; i < PAGE_STEP; i++) {
            const size_t line = i / LINE_COLUMNS;
            if (i % LINE_COLUMNS == 0)
                __builtin_prefetch(ahead + line % RUNS * run_bytes + line / RUNS * UNIT_BYTES, 0, 2);
            add_column(SPRIG_BF16, TILE_VECTORS, tokens, sums, tiles, k + i, x, x_stride);
        }
    }
}

INLINE void multiply_block(variant is, int vectors, int tokens, const float_product *p, uint32_t row, uint32_t token)
{
    const uint8_t *first = (const uint8_t *)p->tiles + row / TILE_ROWS * p->tile_bytes, *tiles[MOST_VECTORS];
    const size_t rows = p->rows - row, x_stride = p->x_stride;
    const ptrdiff_t ahead = token ? 0 : distance_ahead(p, vectors);
    const size_t column_bytes = TILE_ROWS * sprig_type_bits(is.type) / 8;
    const float *x = p->x + token * x_stride;
    float *out = p->out + token * p->out_stride + row;
    vf sums[TOKENS][MOST_VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        tiles[v] = tile_or_last(first, p->tile_bytes, (uint32_t)rows, v / TILE_VECTORS);
        bool resumes = p->accumulate && (size_t)v * LANES < rows;
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            sums[t][v] = resumes ? vf_load(out + t * p->out_stride + v * LANES) : vf_all(0);
    }
    if (is.page && vectors == TILE_VECTORS) {
        add_page_columns(tokens, sums, tiles, p, row, token);
    } else {
        for (size_t k = 0, depth = p->depth; k < depth; k++) {
            fetch_column(tiles, vectors, k, column_bytes, ahead);
            add_column(is.type, vectors, tokens, sums, tiles, k, x, x_stride);
        }
    }
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        if ((size_t)v * LANES >= rows) break;
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            vf_store_some(out + t * p->out_stride + v * LANES, sums[t][v], rows - v * LANES);
    }
}

INLINE void multiply_rows(variant is, int vectors, const float_product *p, uint32_t row)
{
    for (uint32_t t = 0, count; t < p->tokens; t += count) {
        count = next_block(p->tokens - t, TOKENS);
        if (count == TOKENS)
            multiply_block(is, vectors, TOKENS, p, row, t);
        else if (TOKENS > 5 && count == 5)
            multiply_block(is, vectors, 5, p, row, t);
        else if (TOKENS > 4 && count == 4)
            multiply_block(is, vectors, 4, p, row, t);
        else if (TOKENS > 3 && count == 3)
            multiply_block(is, vectors, 3, p, row, t);
        else if (count == 2)
            multiply_block(is, vectors, 2, p, row, t);
        else
            multiply_block(is, vectors, 1, p, row, t);
    }
}

INLINE void multiply(variant is, const float_product *p)
{
    for (uint32_t row = 0; row < p->rows;) {
        if (p->tokens == 1 && p->rows - row > TILE_ROWS) {
            multiply_block(is, MOST_VECTORS, 1, p, row, 0);
            row += MOST_VECTORS * LANES;
        } else if (VECTORS > TILE_VECTORS && p->rows - row <= TILE_ROWS) {
            multiply_rows(is, TILE_VECTORS, p, row);
            row += TILE_ROWS;
        } else if (VECTORS > 2 * TILE_VECTORS && p->rows - row <= 2 * TILE_ROWS) {
            multiply_rows(is, 2 * TILE_VECTORS, p, row);
            row += 2 * TILE_ROWS;
        } else {
            multiply_rows(is, VECTORS, p, row);
            row += VECTORS * LANES;
        }
    }
}

void AT_LEVEL(multiply_floats)(const float_product *product)
{
    if (product->type == SPRIG_F32)
        multiply((variant){SPRIG_F32, false}, product);
    else if (product->type == SPRIG_F16)
        multiply((variant){SPRIG_F16, false}, product);
    else if (LANES == 8 && product->next && product->depth % PAGE_STEP == 0)
        multiply((variant){SPRIG_BF16, true}, product);
    else
        multiply((variant){SPRIG_BF16, false}, product);
}
