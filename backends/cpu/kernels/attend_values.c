/* Softmax weights times values. */
#include "attend.h"

/* Rounds weights times their values' scales, and returns the codes' scale. Zeros at either end would change nothing,
 * whatever is stored there, as the cache never holds a value's scale that is not finite. */
INLINE float round_weights(int16_t *codes, const float *weights, const float *scales, size_t count)
{
    /* What keeps a sum within 32 bits, less the most that rounding adds. */
    enum { MOST_TOTAL = (1 << (31 - VALUE_BITS)) - SPAN_ROWS };
    vf total = vf_all(0), largest = vf_all(0);
    for (size_t at = 0; at < count; at += STEP) {
        UNROLLED_FOR (size_t i = 0; i < STEP; i += LANES) {
            const vf weight = vf_load(weights + at + i) * vf_load(scales + at + i);
            total += weight;
            largest = vf_max(weight, largest);
        }
    }
    const float for_total = vf_total(total) * (1.0F / MOST_TOTAL),
                for_largest = vf_largest(largest) * (1.0F / MOST_CODE);
    const float scale = for_total > for_largest ? for_total : for_largest;
    const vf inverse = vf_all(scale < 1e-30F ? 0 : 1 / scale);
    for (size_t at = 0; at < count; at += STEP)
        UNROLLED_FOR (size_t i = 0; i < STEP; i += LANES)
            store_codes(codes + at + i, vf_load(weights + at + i) * vf_load(scales + at + i), inverse);
    return scale;
}

/* STEP positions of the span, and a group's first tile in their page. */
typedef struct value_step {
    const uint8_t *codes;
    size_t position;
} value_step;

typedef struct value_group {
    value_step steps[PAGES * PAGE_TILES], *end;
    ptrdiff_t ahead;
} value_group;

INLINE void weigh_block(variant k, const value_group *group, size_t tile, rounded_rows x, float *out, size_t out_stride,
                        fetcher *f)
{
    const size_t tile_bytes = PAGE * column_bytes(k);
    const ptrdiff_t ahead = f ? group->ahead : 0;
    block_sums sums;
    FOR_EACH_SUM (k)
        sums[q][v] = vi_apart(vi_all(0));
    const value_step *step = group->steps, *end = group->end;
    do
        add_step(k, sums, step->codes + tile * tile_bytes, tile_bytes, step->position % PAGE, x.codes + step->position,
                 SPAN_ROWS, f, ahead);
    while (++step < end);
    hold_sums(k, sums);
    FOR_EACH_SUM (k) {
        float *total = out + q * out_stride + tile * TILE_ROWS + v * LANES;
        vf_store(total, vf_fma(vf_from_ints(sums[q][v]), vf_all(x.scales[q]), vf_load(total)));
    }
}

INLINE void weigh_tiles(variant k, const value_group *group, size_t tile, const weighing *w, float *out, fetcher *f)
{
    for (uint32_t q = 0, count; q < w->queries; q += count) {
        count = next_block(w->queries - q, QUERIES);
#define WEIGH(n)                                                                                                       \
    weigh_block(with_queries(k, n), group, tile, rows_from(w->room, q, 0), out + q * w->out_stride, w->out_stride,     \
                q ? NULL : f)
        WITH_CONSTANT(count, 1, QUERIES, WEIGH);
    }
}

/* A value's scale varies along the sum, so it goes into the weights. */
INLINE void start_values(variant k, value_group *to, fetcher *f, size_t group, tile_range seen, const weighing *w)
{
    const cached_span *span = f->span;
    for (size_t page = seen.first / PAGE_TILES; page * PAGE_TILES < seen.end; page++)
        fetch_scales(k, f, page, group);
    float scales[PAGES * PAGE];
    for (size_t tile = seen.first; tile < seen.end; tile++) {
        const float *from = (const float *)cached_group(span, tile / PAGE_TILES, group);
        UNROLLED_FOR (size_t i = 0; i < STEP; i += LANES)
            vf_store(scales + (tile - seen.first) * STEP + i, vf_load(from + tile % PAGE_TILES * STEP + i));
    }
    const size_t first = seen.first * STEP, count = seen.end * STEP - first;
    for (size_t q = 0; q < w->queries; q++)
        w->room.scales[q] =
            round_weights(w->room.codes + q * SPAN_ROWS + first, w->weights + q * SPAN_ROWS + first, scales, count);
    to->ahead = fetch_distance(k, span, seen.first / PAGE_TILES);
    to->end = to->steps;
    for (size_t turn = seen.first; turn < seen.first + PAGE_TILES; turn++) {
        for (size_t tile = turn; tile < seen.end; tile += PAGE_TILES) {
            const uint8_t *codes = cached_group(span, tile / PAGE_TILES, group) + PAGE_SCALE_BYTES;
            *to->end++ = (value_step){codes, tile * STEP};
        }
    }
}

INLINE void weigh_pages(variant k, const cached_span *values, const weighing *w)
{
    const size_t tiles = values->group_width / TILE_ROWS;
    fetcher f = start_fetching(values);
    for (size_t page = values->first_tile / PAGE_TILES; page * PAGE_TILES < values->end_tile; page += PAGES) {
        for (size_t g = 0; g < values->groups; g++) {
            value_group group;
            start_values(k, &group, &f, g, tiles_from(values, page), w);
            float *out = w->out + g * values->group_width;
            size_t tile = 0;
            for (; tile + k.tiles <= tiles; tile += k.tiles)
                weigh_tiles(k, &group, tile, w, out, &f);
            for (; k.bits == 16 && k.tiles > 1 && tile < tiles; tile++)
                weigh_tiles((variant){.bits = 16, .tiles = 1}, &group, tile, w, out, &f);
        }
    }
}

void AT_LEVEL(weigh_values)(const cached_span *values, const weighing *w)
{
    enum { BYTE_TILES = TILES < 2 ? TILES : 2 }; /* An int8 group has two. */
    if (values->bits == 8)
        weigh_pages((variant){.bits = 8, .tiles = BYTE_TILES}, values, w);
    else if (!ONE_STREAM || w->queries > MOST_LONE_QUERIES)
        weigh_pages((variant){.bits = 16, .tiles = TILES}, values, w);
    else if (values->bypasses_cache)
        weigh_pages((variant){.bits = 16, .tiles = 1, .bypasses_cache = true}, values, w);
    else
        weigh_pages((variant){.bits = 16, .tiles = 1}, values, w);
}
