/* Declares this level's kernels. Each kernel file includes it. */
#ifndef SPRIG_CPU_LEVEL_H
#define SPRIG_CPU_LEVEL_H

#include "simd.h"

#define KERNEL_PROTOTYPE(result, name, parameters) result AT_LEVEL(name) parameters; /* NOLINT(*-parentheses) */
CPU_KERNELS(KERNEL_PROTOTYPE)

#if LANES > 4 && !DOT_IS_WIDE
#define HAS_TERNARY
void AT_LEVEL(multiply_ternary)(const integer_product *product);
#endif

#if defined(LEVEL_avx2) || LANES == 16
#define HAS_TABLES
void AT_LEVEL(multiply_by_table)(const integer_product *product, void *scratch);
#endif

#ifdef LEVEL_avx2
#define HAS_BYTES
void AT_LEVEL(multiply_bytes)(const integer_product *product, const split_group *activations);
void AT_LEVEL(split_signs)(split_group *split, const int8_t *codes, const group_facts *facts, size_t count);
#endif

/* Unpacking five weights from a byte takes VBMI. */
#ifdef LEVEL_avx512zen
#define HAS_DENSE
void AT_LEVEL(multiply_dense)(const integer_product *product);
void AT_LEVEL(pack_dense)(uint8_t *group, const uint8_t *units);
void AT_LEVEL(unpack_dense)(uint8_t *units, const uint8_t *group);
#endif

/* The amx level is this one, with the matrix unit in place of the tables. */
#ifdef LEVEL_avx512
#define HAS_AMX
void AT_LEVEL(multiply_by_amx)(const integer_product *product, void *scratch);
#endif

/* Past the last tile of `rows` rows this repeats that one, whose results are dropped. */
INLINE const uint8_t *tile_or_last(const uint8_t *tiles, size_t tile_bytes, uint32_t rows, uint32_t tile)
{
    uint32_t last = (rows - 1) / TILE_ROWS;
    return tiles + (tile < last ? tile : last) * tile_bytes;
}

/* A Zen 3 reads STREAMS runs of memory a quarter faster than one, and a Skylake half again as fast. A Zen 4 reads one
 * best, and prefetching several costs it a third of its rate. */
#ifdef LEVEL_avx512zen
enum { ONE_STREAM = 1 };
#else
enum { ONE_STREAM = 0 };
#endif

/* Up to this many tokens, a ternary matrix is read in the order that idle threads fetch it in. */
#if defined(LEVEL_avx512zen)
enum { READ_AHEAD_ROWS = 8 };
#elif defined(LEVEL_avx512) || defined(LEVEL_avx2)
enum { READ_AHEAD_ROWS = 4 };
#else
enum { READ_AHEAD_ROWS = LANES == 16 ? 3 : 2 };
#endif

/* How far ahead a lone tile is fetched, on a core that fetches near. With half as much, a Zen 5 waits for memory. */
enum { NEAR_AHEAD = 8 << 10 };

INLINE void fetch_line(const uint8_t *line, bool to_first_level)
{
    if (to_first_level)
        __builtin_prefetch(line);
    else
        __builtin_prefetch(line, 0, 2);
}

/* Called as tile `index` of a block reads `step` bytes at `byte`, to prefetch as many from `ahead` bytes on. With
 * ONE_STREAM, what is there is a block of `vectors` tiles, which is fetched in the order of its addresses. */
INLINE void fetch_ahead(const uint8_t *const *tiles, size_t vectors, size_t index, size_t byte, size_t step,
                        ptrdiff_t ahead, bool fetches_near)
{
    if (!ONE_STREAM)
        __builtin_prefetch(tiles[index] + ahead + byte);
    else if (index * step % UNIT_BYTES == 0)
        fetch_line(tiles[0] + ahead + vectors * byte + index * step, fetches_near);
}

/* What is far ahead, such as attention's next page, would not last in the first-level cache. So a line comes to the
 * second, and only later to the first. */
INLINE void fetch_each_tile(const uint8_t *const *tiles, int vectors, size_t byte, ptrdiff_t ahead)
{
    enum { NEAR = 512 };
    if (byte % UNIT_BYTES) return;
    UNROLLED_FOR (int v = 0; v < vectors; v += TILE_VECTORS) {
        __builtin_prefetch(tiles[v] + byte + ahead, 0, 2);
        __builtin_prefetch(tiles[v] + byte + NEAR);
    }
}

INLINE void fetch_column(const uint8_t *const *tiles, int vectors, size_t k, size_t column_bytes, ptrdiff_t ahead,
                         bool fetches_near)
{
    if (ONE_STREAM) {
        UNROLLED_FOR (int v = 0; v < vectors; v += TILE_VECTORS)
            fetch_ahead(tiles, vectors, v, k * column_bytes, column_bytes, ahead, fetches_near);
    } else {
        fetch_each_tile(tiles, vectors, k * column_bytes, ahead);
    }
}

/* Runs call(n), with `count` as a constant n. Only the counts from `fewest` to `most`, at most 6, are compiled. */
#define IF_COUNT(n, fewest, most, count, call)                                                                         \
    if ((fewest) <= (n) && (n) <= (most) && (count) == (n)) call(n)
#define WITH_CONSTANT(count, fewest, most, call)                                                                       \
    IF_COUNT(1, fewest, most, count, call);                                                                            \
    IF_COUNT(2, fewest, most, count, call);                                                                            \
    IF_COUNT(3, fewest, most, count, call);                                                                            \
    IF_COUNT(4, fewest, most, count, call);                                                                            \
    IF_COUNT(5, fewest, most, count, call);                                                                            \
    IF_COUNT(6, fewest, most, count, call)

/* How many tokens the next block takes, so that the last two blocks are not one full and one nearly empty. */
INLINE uint32_t next_block(uint32_t left, uint32_t most)
{
    return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

#endif
