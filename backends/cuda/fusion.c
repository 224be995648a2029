/* Which ops share a launch in a pass of one row. */
#include "executable.h"

enum { THIN_MOST_ROWS = 64, THIN_LEAST_COLUMNS = 512 };

bool is_ternary(const sprig_matmul_op *op)
{
    for (uint32_t i = 0; i < op->count; i++) {
        const matrix *m = &op->weights[i]->is;
        if (m->type != SPRIG_INT2 || m->group != TILE_COLUMNS || m->scale_type != SPRIG_F16 || m->has_offset)
            return false;
    }
    return true;
}

bool is_thin(const sprig_matmul_op *op)
{
    for (uint32_t i = 0; i < op->count; i++) {
        const matrix *m = &op->weights[i]->is;
        if (m->type > SPRIG_BF16 || m->rows > THIN_MOST_ROWS || m->columns < THIN_LEAST_COLUMNS || m->columns % 4)
            return false;
    }
    return true;
}

static const sprig_matmul_op *matmul_of(const sprig_program *p, uint32_t index, sprig_value_id in)
{
    const sprig_op *op = index < p->op_count ? SPRIG_AT(p->ops, index) : NULL;
    return op && op->kind == SPRIG_OP_MATMUL && op->matmul.in == in ? &op->matmul : NULL;
}

static fusion fusion_at(const sprig_executable *e, uint32_t index)
{
    const sprig_program *p = e->program;
    const sprig_op *before = SPRIG_AT(p->ops, index - 1);
    if (before->kind != SPRIG_OP_PREPARE) return UNFUSED;
    const sprig_prepare_op *prepare = &before->prepare;
    const sprig_matmul_op *matmul = matmul_of(p, index, prepare->operand);
    if (!matmul || !is_ternary(matmul) || value_of(e, prepare->in)->width > MOST_FUSED_COLUMNS ||
        prepare->rotation.block > 4 * FUSED_THREADS || prepare->norm_width % 4)
        return UNFUSED;
    /* The operand will never be stored. */
    for (uint32_t i = index + 1; i < p->op_count; i++)
        if (matmul_of(p, i, prepare->operand)) return UNFUSED;
    const sprig_matmul_op *thin = matmul_of(p, index + 1, prepare->plain);
    return thin && is_thin(thin) ? WITH_PREPARE_AND_THIN : WITH_PREPARE;
}

static bool any_shares_with(const sprig_executable *e, const sprig_value_id *ids, size_t count, sprig_value_id id)
{
    const sprig_value *value = value_of(e, id);
    for (size_t i = 0; i < count; i++) {
        const sprig_value *other = value_of(e, ids[i]);
        if (ids[i] && ids[i] != id && other->buffer == value->buffer &&
            (value->buffer || other->storage == value->storage))
            return true;
    }
    return false;
}

bool clashes(const sprig_executable *e, uint32_t index, sprig_value_id out)
{
    const sprig_prepare_op *p = &SPRIG_AT(e->program->ops, index - 1)->prepare;
    const sprig_value_id prepared[] = {p->in, p->residual, p->gate, p->sum, p->plain};
    bool found = any_shares_with(e, prepared, sizeof prepared / sizeof *prepared, out);
    for (uint32_t i = index; i < index + fused_matmuls(e, index); i++) {
        const sprig_matmul_op *matmul = &SPRIG_AT(e->program->ops, i)->matmul;
        found |= any_shares_with(e, matmul->out, matmul->count, out);
    }
    return found;
}

/* A product can move out of a storage, but not out of a buffer. */
static bool clashes_in_a_buffer(const sprig_executable *e, uint32_t index)
{
    for (uint32_t i = index; i < index + fused_matmuls(e, index); i++) {
        const sprig_matmul_op *matmul = &SPRIG_AT(e->program->ops, i)->matmul;
        for (uint32_t j = 0; j < matmul->count; j++)
            if (value_of(e, matmul->out[j])->buffer && clashes(e, index, matmul->out[j])) return true;
    }
    return false;
}

void choose_fusions(sprig_executable *e)
{
    for (uint32_t i = 1; i < e->program->op_count; i++) {
        e->fusions[i] = fusion_at(e, i);
        if (e->fusions[i] != UNFUSED && clashes_in_a_buffer(e, i)) e->fusions[i] = UNFUSED;
        if (e->fusions[i] != UNFUSED) e->fusions[i - 1] = ABSORBED;
        if (e->fusions[i] == WITH_PREPARE_AND_THIN) e->fusions[++i] = ABSORBED;
    }
}
