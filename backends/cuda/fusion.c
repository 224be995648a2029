/* Which ops share a launch in a pass of a few rows. */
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

/* Every block prepares every row, which pays only while they are few. */
static uint32_t most_fused_rows(uint32_t width)
{
    uint32_t chunks = divide_up(width, CHUNK_COLUMNS);
    uint32_t rows = chunks <= MOST_WARPS ? MOST_WARPS / chunks * FUSED_ROUNDS : MOST_FUSED_CHUNKS / chunks;
    return (uint32_t)smaller(rows, EXACT_ROWS);
}

static fusion fusion_at(const sprig_executable *e, uint32_t index)
{
    const fusion none = {0, 0};
    const sprig_program *p = e->program;
    const sprig_op *before = SPRIG_AT(p->ops, index - 1);
    if (before->kind != SPRIG_OP_PREPARE) return none;
    const sprig_prepare_op *prepare = &before->prepare;
    const sprig_matmul_op *matmul = matmul_of(p, index, prepare->operand);
    if (!matmul || !is_ternary(matmul)) return none;
    /* The operand will never be stored. */
    for (uint32_t i = index + 1; i < p->op_count; i++)
        if (matmul_of(p, i, prepare->operand)) return none;
    const sprig_matmul_op *thin = matmul_of(p, index + 1, prepare->plain);
    uint32_t rows = most_fused_rows(value_of(e, prepare->in)->width);
    return rows ? (fusion){rows, thin && is_thin(thin) ? 2 : 1} : none;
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
    for (uint32_t i = index; i < index + e->fusions[index].matmuls; i++) {
        const sprig_matmul_op *matmul = &SPRIG_AT(e->program->ops, i)->matmul;
        found |= any_shares_with(e, matmul->out, matmul->count, out);
    }
    return found;
}

/* A product can move out of a storage, but not out of a buffer. */
static bool clashes_in_a_buffer(const sprig_executable *e, uint32_t index)
{
    for (uint32_t i = index; i < index + e->fusions[index].matmuls; i++) {
        const sprig_matmul_op *matmul = &SPRIG_AT(e->program->ops, i)->matmul;
        for (uint32_t j = 0; j < matmul->count; j++)
            if (value_of(e, matmul->out[j])->buffer && clashes(e, index, matmul->out[j])) return true;
    }
    return false;
}

void choose_fusions(sprig_executable *e)
{
    for (uint32_t i = 1; i < e->program->op_count; i++) {
        const fusion found = e->fusions[i] = fusion_at(e, i), absorbed = {found.most_rows, 0};
        if (!found.matmuls || clashes_in_a_buffer(e, i)) {
            e->fusions[i] = (fusion){0, 0};
            continue;
        }
        e->fusions[i - 1] = absorbed;
        if (found.matmuls == 2) e->fusions[++i] = absorbed;
    }
}
