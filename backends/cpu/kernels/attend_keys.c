/* Queries times keys. */
#include "attend.h"

#include <math.h>

enum { TURN_BYTES = 1024 };

/* The codes' Euclidean length bounds a score far more tightly than the largest code would, and so leaves more bits. */
float AT_LEVEL(round_query)(int16_t *codes, const float *x, size_t count)
{
    /* A shorter query counts as zero, since its squares underflow and would give too small a length. */
    const float length = sqrtf(AT_LEVEL(sum_of_squares)(x, count)), inverse = length < 1e-15F ? 0 : MOST_CODE / length;
    for (size_t i = 0; i < count; i += LANES)
        store_codes(codes + i, vf_load(x + i), vf_all(inverse));
    return length * (1.0F / MOST_CODE);
}

/* One group of the keys in tile `first` of the span, and in the same tile of each later page that takes turns with it.
 * Between its turns, a tile's sums wait in `scores`. */
INLINE void score_block(variant k, const cached_span *span, size_t group, size_t first, size_t end, rounded_rows x,
                        float *scores, fetcher *f)
{
    const size_t width = span->group_width, tile_bytes = width * column_bytes(k);
    const size_t turn = PAGES > 1 && f && k.bits > 8 ? TURN_BYTES / column_bytes(k) : width;
    for (size_t start = 0; start < width; start += turn) {
        const size_t stop = start + turn < width ? start + turn : width;
        for (size_t tile = first; tile < end; tile += PAGE_TILES) {
            const uint8_t *scales = cached_group(span, tile / PAGE_TILES, group);
            const uint8_t *codes = scales + PAGE_SCALE_BYTES + tile % PAGE_TILES * tile_bytes;
            const ptrdiff_t ahead = f ? fetch_distance(k, span, tile / PAGE_TILES) : 0;
            float *out = scores + tile * TILE_ROWS;
            block_sums sums;
            if (start)
                FOR_EACH_SUM (k)
                    sums[q][v] = vi_load(out + q * SPAN_ROWS + v * LANES);
            else
                FOR_EACH_SUM (k)
                    sums[q][v] = vi_apart(vi_all(0));
            size_t column = start;
            do
                add_step(k, sums, codes, tile_bytes, column, x.codes + column, x.stride, f, ahead);
            while ((column += STEP) < stop);
            hold_sums(k, sums);
            if (stop < width) {
                FOR_EACH_SUM (k)
                    vf_store(out + q * SPAN_ROWS + v * LANES, (vf)sums[q][v]);
                continue;
            }
            FOR_EACH_SUM (k) {
                float *score = out + q * SPAN_ROWS + v * LANES;
                const vf scale = vf_from_type(SPRIG_F32, scales, tile % PAGE_TILES * TILE_ROWS + v * LANES);
                const vf earlier = k.bits == 8 && group ? vf_load(score) : vf_all(0);
                vf_store(score, vf_fma(vf_from_ints(sums[q][v]), scale * x.scales[q], earlier));
            }
        }
    }
}

INLINE void score_pages(variant k, fetcher *f, tile_range seen, rounded_rows x, uint32_t queries, float *scores)
{
    const cached_span *span = f->span;
    const size_t from = seen.first / k.tiles * k.tiles;
    for (size_t group = 0; group < span->groups; group++) {
        for (size_t page = from / PAGE_TILES; page * PAGE_TILES < seen.end; page++)
            fetch_scales(k, f, page, group);
        for (size_t tile = from; tile < from + PAGE_TILES && tile < seen.end; tile += k.tiles) {
            for (uint32_t q = 0, count; q < queries; q += count) {
                count = next_block(queries - q, QUERIES);
#define SCORE(n)                                                                                                       \
    score_block(with_queries(k, n), span, group, tile, seen.end, rows_from(x, q, group * span->group_width),           \
                scores + (size_t)q * SPAN_ROWS, q ? NULL : f)
                WITH_CONSTANT(count, 1, QUERIES, SCORE);
            }
        }
    }
}

void AT_LEVEL(score_keys)(const cached_span *keys, rounded_rows queries, uint32_t count, float *scores)
{
    fetcher f = start_fetching(keys);
    for (size_t page = keys->first_tile / PAGE_TILES; page * PAGE_TILES < keys->end_tile; page += PAGES) {
        const tile_range seen = tiles_from(keys, page);
        if (keys->bits == 8)
            score_pages((variant){.bits = 8, .tiles = TILES}, &f, seen, queries, count, scores);
        else if (!ONE_STREAM || count > MOST_LONE_QUERIES)
            score_pages((variant){.bits = 16, .tiles = TILES}, &f, seen, queries, count, scores);
        else if (keys->bypasses_cache)
            score_pages((variant){.bits = 16, .tiles = 1, .bypasses_cache = true}, &f, seen, queries, count, scores);
        else
            score_pages((variant){.bits = 16, .tiles = 1}, &f, seen, queries, count, scores);
    }
}
