/* A narrow pass is as fast as its cores read memory. So a thread with nothing to do starts on its share of the next
 * matmul's weights, which then wait in its second-level cache. */
#include "pass.h"

enum { MOST_ROWS = 8, STEP_BYTES = 1024, MOST_BYTES = 384 << 10 };

const sprig_matmul_op *matmul_to_read_ahead(const sprig_executable *pass, uint32_t first)
{
    const sprig_program *p = pass->program;
    for (uint32_t i = first; pass->kernels->one_stream && pass->rows <= MOST_ROWS && i < p->op_count; i++)
        if (SPRIG_AT(p->ops, i)->kind == SPRIG_OP_MATMUL) return &SPRIG_AT(p->ops, i)->matmul;
    return NULL;
}

bool read_ahead(const void *matmul, uint32_t step, uint32_t thread, uint32_t threads)
{
    const sprig_matmul_op *op = matmul;
    uint32_t bands = 0, index = 0;
    for (uint32_t i = 0; i < op->count; i++)
        bands += band_count(op->weights[i]);
    uint32_t band = divide_up(bands * thread, threads), share = divide_up(bands * (thread + 1), threads) - band;
    if (!share) return false;
    for (; band >= band_count(op->weights[index]); index++)
        band -= band_count(op->weights[index]);
    const sprig_weight *w = op->weights[index];
    size_t tiles = min_u32(share * STREAMS, divide_up(w->rows, TILE_ROWS) - band * STREAMS);
    size_t at = (size_t)step * STEP_BYTES, end = at + STEP_BYTES;
    if (end > MOST_BYTES || end > tiles * w->tile_bytes) return false;
    /* Loads, since a Zen 4 drops prefetches that come this fast. */
    for (const volatile uint8_t *from = w->tiles + band * STREAMS * w->tile_bytes; at < end; at += UNIT_BYTES)
        (void)from[at];
    return true;
}
