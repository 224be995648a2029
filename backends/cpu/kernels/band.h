/* For kernels that sweep a band, a tile from each of STREAMS equal runs of a matrix, with a few tokens at a time. */
#ifndef SPRIG_CPU_BAND_H
#define SPRIG_CPU_BAND_H

#include "level.h"

enum { BAND_TOKENS = 4 };

typedef vf band_totals[STREAMS][BAND_TOKENS][TILE_VECTORS];

INLINE void start_band(int tokens, const uint8_t *tiles[STREAMS], band_totals totals, const integer_product *p,
                       uint32_t band, size_t token)
{
    const sprig_weight *w = p->weight;
    UNROLLED_FOR (uint32_t s = 0; s < STREAMS; s++) {
        const uint32_t tile = band + s * band_count(w);
        tiles[s] = tile_or_last(w->tiles, w->tile_bytes, w->rows, tile);
        UNROLLED_FOR (int t = 0; t < tokens; t++) {
            /* Another core read this line last. Asked for now, it is ours by the time that the results are stored. */
            __builtin_prefetch(p->out + (token + t) * w->rows + (size_t)tile * TILE_ROWS, 1);
            UNROLLED_FOR (int v = 0; v < TILE_VECTORS; v++)
                totals[s][t][v] = vf_all(0);
        }
    }
}

INLINE void store_band(int tokens, band_totals totals, const integer_product *p, uint32_t band, size_t token)
{
    const size_t rows = p->weight->rows, stride = band_count(p->weight);
    float *out = p->out + token * rows;
    for (size_t v = 0; v < STREAMS * TILE_VECTORS; v++) {
        size_t row = (band + v / TILE_VECTORS * stride) * TILE_ROWS + v % TILE_VECTORS * LANES;
        for (size_t t = 0; t < (size_t)tokens && row < rows; t++)
            vf_store_some(out + t * rows + row, totals[v / TILE_VECTORS][t][v % TILE_VECTORS], rows - row);
    }
}

#endif
