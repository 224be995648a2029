/* What attention's two products share. They are in 16-bit integers: x86 multiplies twice as many of those at once as
 * floats, and takes them straight from the cache. The sums are exact, so their order is free. */
#ifndef SPRIG_CPU_ATTEND_H
#define SPRIG_CPU_ATTEND_H

#include "level.h"

enum { VECTORS = LANES == 8 ? 2 : 4, TILES = VECTORS / TILE_VECTORS, QUERIES = LANES == 4 ? 3 : 6 };
enum { PAGE = SPRIG_PAGE_ROWS, PAGE_TILES = PAGE / TILE_ROWS, STEP = TILE_ROWS };

/* AVX2's registers hold one tile, and memory is slow for one stream. So there a span's pages take turns. */
enum { PAGES = LANES == 8 ? SPAN_PAGES : 1, AHEAD = 1024 };

/* A core follows one stream only if it is read in order. So up to this many queries, tiles go one at a time. */
enum { MOST_LONE_QUERIES = ONE_STREAM ? 18 : 0 };

typedef vi block_sums[QUERIES][VECTORS];

/* What the compiler must know to unroll a block. */
typedef struct variant {
    int bits, tiles;
    bool bypasses_cache; /* Only with lone tiles. */
    int queries;
} variant;

INLINE variant with_queries(variant k, int queries)
{
    k.queries = queries;
    return k;
}

/* Just under 2^15, which leaves room for rounding errors. */
#define MOST_CODE 32700

INLINE void store_codes(int16_t *codes, vf x, vf inverse)
{
    vi_store_halves(codes, (vi)vf_fma(x, inverse, vf_all(ROUNDER)));
}

INLINE size_t column_bytes(variant k)
{
    return TILE_ROWS * k.bits / 8;
}

INLINE const uint8_t *cached_group(const cached_span *span, size_t page, size_t group)
{
    return span->pages[page] + group * span->group_bytes;
}

/* Where pages take turns, their lines are fetched in strict rotation, which is a tenth faster than each page fetching
 * for itself. Elsewhere a page fetches the next one. */
typedef struct fetcher {
    const cached_span *span;
    const uint8_t *from[STREAMS];
    size_t at, step, end;
} fetcher;

INLINE void aim(fetcher *f, const uint8_t *const *pages, size_t count, size_t at)
{
    /* With fewer pages than streams, a page takes several lines at a time. */
    static const uint8_t lines[STREAMS][STREAMS] = {{0, 1, 2, 3}, {0, 0, 1, 1}, {0, 0, 0, 1}, {0, 0, 0, 0}};
    UNROLLED_FOR (size_t s = 0; s < STREAMS; s++)
        f->from[s] = pages[s - lines[count - 1][s] * count] + lines[count - 1][s] * UNIT_BYTES;
    f->at = at;
    f->step = STREAMS * UNIT_BYTES / count;
}

/* The first bytes were fetched with whatever came before. */
INLINE fetcher start_fetching(const cached_span *span)
{
    const size_t first = span->first_tile / PAGE_TILES;
    fetcher f = {span, .end = span->groups * span->group_bytes};
    aim(&f, span->pages + first, (span->end_tile - 1) / PAGE_TILES + 1 - first, AHEAD);
    return f;
}

INLINE void fetch_in_turn(fetcher *f, size_t bytes)
{
    UNROLLED_FOR (size_t done = 0; done < bytes; done += STREAMS * UNIT_BYTES, f->at += f->step)
        UNROLLED_FOR (size_t s = 0; s < STREAMS; s++)
            __builtin_prefetch(f->from[s] + f->at);
    if (__builtin_expect(f->at >= f->end, 0)) aim(f, f->span->next, f->span->next_count, 0);
}

/* The distance to the next page. What bypasses the other caches must last in the first, so it comes later if it can. */
INLINE ptrdiff_t fetch_distance(variant k, const cached_span *span, size_t page)
{
    const uint8_t *next = (page + 1) * PAGE_TILES < span->end_tile ? span->pages[page + 1] : span->next[0];
    const ptrdiff_t distance = next - span->pages[page];
    return k.bypasses_cache && distance == (ptrdiff_t)span->group_bytes && distance > NEAR_AHEAD ? NEAR_AHEAD
                                                                                                 : distance;
}

INLINE void fetch_scales(variant k, fetcher *f, size_t page, size_t group)
{
    if (PAGES > 1) {
        fetch_in_turn(f, PAGE_SCALE_BYTES);
        return;
    }
    const uint8_t *next = cached_group(f->span, page, group) + fetch_distance(k, f->span, page);
    UNROLLED_FOR (size_t at = 0; at < PAGE_SCALE_BYTES; at += UNIT_BYTES)
        __builtin_prefetch(next + at, 0, 2);
}

/* STEP columns of some tiles from `column` on, times as many codes of each query. Only the first block of queries
 * prefetches: for the others `f` is NULL and `ahead` is 0. */
INLINE void add_step(variant k, block_sums sums, const uint8_t *first, size_t tile_bytes, size_t column,
                     const int16_t *codes, size_t stride, fetcher *f, ptrdiff_t ahead)
{
    const int vectors = k.tiles * TILE_VECTORS;
    const size_t pair_bytes = 2 * column_bytes(k);
    const uint8_t *tiles[VECTORS];
    UNROLLED_FOR (int v = 0; v < vectors; v++)
        tiles[v] = first + v / TILE_VECTORS * tile_bytes + column * column_bytes(k);
    /* One stream goes through all of the tiles while the columns go through one. */
    if (ONE_STREAM) ahead += (ptrdiff_t)((k.tiles - 1) * column * column_bytes(k));
    if (PAGES > 1 && f) fetch_in_turn(f, STEP * column_bytes(k));
    /* Left to itself, the compiler keeps an address on the stack for every pair of every query. */
    const int16_t *rows[QUERIES];
    UNROLLED_FOR (int q = 0; q < k.queries; q++) {
        rows[q] = codes + q * stride;
        __asm__("" : "+r"(rows[q]));
    }
    UNROLLED_FOR (size_t pair = 0; pair < STEP / 2; pair++) {
        if (k.bypasses_cache)
            __builtin_prefetch(tiles[0] + ahead + pair * pair_bytes, 0, 0);
        else if (PAGES == 1)
            fetch_column(tiles, vectors, pair, pair_bytes, ahead, k.tiles == 1 && f && f->span->fetches_near);
        vi w[VECTORS];
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            const uint8_t *at = tiles[v] + pair * pair_bytes + v % TILE_VECTORS * pair_bytes / TILE_VECTORS;
            w[v] = k.bits == 8 ? vi_halves_from_bytes((const int8_t *)at) : vi_load(at);
        }
        UNROLLED_FOR (int q = 0; q < k.queries; q++) {
            const vi two = four_bytes((const int8_t *)(rows[q] + 2 * pair));
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[q][v] = dot_halves(sums[q][v], w[v], two);
        }
    }
}

#define FOR_EACH_SUM(k)                                                                                                \
    UNROLLED_FOR (size_t q = 0; q < (size_t)(k).queries; q++)                                                          \
        UNROLLED_FOR (size_t v = 0; v < (size_t)(k).tiles * TILE_VECTORS; v++)

/* Without this after a loop, GCC copies every sum twice in each turn of it. */
INLINE void hold_sums(variant k, block_sums sums)
{
    FOR_EACH_SUM (k)
        sums[q][v] = vi_apart(sums[q][v]);
}

INLINE rounded_rows rows_from(rounded_rows x, size_t row, size_t column)
{
    return (rounded_rows){x.codes + row * x.stride + column, x.scales + row, x.stride};
}

/* The tiles of the pages that are read together, from `page` on, in which something is seen. */
typedef struct tile_range {
    size_t first, end;
} tile_range;

INLINE tile_range tiles_from(const cached_span *span, size_t page)
{
    const size_t first = page * PAGE_TILES, end = first + PAGES * PAGE_TILES;
    return (tile_range){first > span->first_tile ? first : span->first_tile,
                        end < span->end_tile ? end : span->end_tile};
}

#endif
