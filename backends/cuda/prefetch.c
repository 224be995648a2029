/* What a launch of a narrow pass sends for on behalf of a later one. */
#include "executable.h"

typedef struct gathering {
    upcoming_reads reads;
    size_t room;
} gathering;

static void add_span(gathering *g, const void *from, size_t bytes)
{
    bytes = smaller(bytes, g->room);
    if (!from || !bytes || g->reads.count == MOST_SPANS) return;
    g->reads.spans[g->reads.count].from = from;
    g->reads.spans[g->reads.count++].bytes = (uint32_t)bytes;
    g->room -= bytes;
}

static void add_weights(gathering *g, const sprig_matmul_op *op)
{
    for (uint32_t i = 0; i < op->count; i++)
        add_span(g, op->weights[i]->is.tiles, matrix_bytes(&op->weights[i]->is));
}

size_t prefetch_room(const sprig_device *d, bool early)
{
    return early ? d->l2_bytes / 3 : smaller(d->l2_bytes / 3, (size_t)d->sm_count * PREFETCH_BLOCK_BYTES);
}

upcoming_reads find_upcoming(const sprig_device *d, const sprig_executable *e, uint32_t index, uint32_t rows,
                             bool early)
{
    const sprig_program *p = e->program;
    gathering g = {.room = prefetch_room(d, early)};
    while (index < p->op_count && SPRIG_AT(p->ops, index)->kind != SPRIG_OP_MATMUL)
        index++;
    if (!d->prefetches || rows > EXACT_ROWS || index == p->op_count) return g.reads;
    const sprig_op *before = SPRIG_AT(p->ops, index - 1);
    if (before->kind == SPRIG_OP_PREPARE) {
        add_span(&g, e->constants[index - 1].arrays[0], before->prepare.norm_width * sizeof(float));
        add_span(&g, e->constants[index - 1].arrays[1], value_of(e, before->prepare.in)->width);
    }
    if (e->fusions[index].matmuls == 2) add_weights(&g, &SPRIG_AT(p->ops, index + 1)->matmul);
    add_weights(&g, &SPRIG_AT(p->ops, index)->matmul);
    return g.reads;
}
