/* A narrow pass is as fast as its cores read memory. So a thread with nothing to do starts on its share of the next
 * matmul's weights, which then wait in its second-level cache. */
#include "pass.h"

enum { STEP_BYTES = 1024, MOST_BYTES = 384 << 10 };

const sprig_matmul_op *matmul_to_read_ahead(const sprig_executable *pass, uint32_t first)
{
    const sprig_program *p = pass->program;
    for (uint32_t i = first; pass->rows <= pass->kernels->read_ahead_rows && i < p->op_count; i++)
        if (SPRIG_AT(p->ops, i)->kind == SPRIG_OP_MATMUL) return &SPRIG_AT(p->ops, i)->matmul;
    return NULL;
}

typedef struct share {
    const sprig_weight *weight;
    size_t first_band, bands;
} share;

/* As far as it lies in one matrix. */
static share share_of(const sprig_matmul_op *op, uint32_t thread, uint32_t threads)
{
    uint32_t bands = 0, index = 0;
    for (uint32_t i = 0; i < op->count; i++)
        bands += band_count(op->weights[i]);
    uint32_t band = divide_up(bands * thread, threads), count = divide_up(bands * (thread + 1), threads) - band;
    for (; count && band >= band_count(op->weights[index]); index++)
        band -= band_count(op->weights[index]);
    return (share){op->weights[index], band, count ? min_u32(count, band_count(op->weights[index]) - band) : 0};
}

static size_t bytes_of(const sprig_weight *w)
{
    return divide_up(w->rows, TILE_ROWS) * w->tile_bytes;
}

/* It suits a core that gains from fetching to its first-level cache, and weights that would not last until the next
 * pass even if each thread had a last-level cache of its own. */
bool should_bypass_cache(const sprig_executable *pass)
{
    enum { CACHE_BYTES = 32 << 20 };
    size_t bytes = 0;
    for (uint32_t i = 0; i < pass->program->op_count; i++) {
        const sprig_op *op = SPRIG_AT(pass->program->ops, i);
        for (uint32_t j = 0; op->kind == SPRIG_OP_MATMUL && j < op->matmul.count; j++)
            bytes += bytes_of(op->matmul.weights[j]);
    }
    return pass->device->fetches_near && bytes / pass->device->threads > CACHE_BYTES;
}

bool read_one_stream_ahead(const void *matmul, uint32_t step, uint32_t thread, uint32_t threads)
{
    const share s = share_of(matmul, thread, threads);
    const size_t band_bytes = STREAMS * s.weight->tile_bytes, start = s.first_band * band_bytes;
    size_t at = (size_t)step * STEP_BYTES, end = at + STEP_BYTES;
    if (end > MOST_BYTES || end > s.bands * band_bytes || start + end > bytes_of(s.weight)) return false;
    /* Loads, since a Zen 4 drops prefetches that come this fast. */
    for (const volatile uint8_t *from = s.weight->tiles + start; at < end; at += UNIT_BYTES)
        (void)from[at];
    return true;
}

bool read_streams_ahead(const void *matmul, uint32_t step, uint32_t thread, uint32_t threads)
{
    const share s = share_of(matmul, thread, threads);
    const sprig_weight *w = s.weight;
    if (sprig_is_float(w->encoding)) return read_one_stream_ahead(matmul, step, thread, threads);
    size_t at = (size_t)step * STEP_BYTES / STREAMS, end = at + STEP_BYTES / STREAMS;
    if (end > MOST_BYTES / STREAMS || end > s.bands * w->tile_bytes) return false;
    for (; at < end; at += UNIT_BYTES)
        for (size_t byte = s.first_band * w->tile_bytes + at; byte < bytes_of(w); byte += band_count(w) * w->tile_bytes)
            __builtin_prefetch(w->tiles + byte, 0, 2);
    return true;
}
