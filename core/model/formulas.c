/* Turns each step of a formula into an op, or into part of an op that is already there. */
#include "model/graph.h"

sprig_value_id graph_input(sprig_graph *g, sprig_value_kind kind, uint32_t width, sprig_buffer *buffer)
{
    sprig_value value = {.size = sizeof value, .kind = kind, .width = width, .buffer = buffer, .name = "input"};
    return graph_value(g, &value);
}

void graph_output(sprig_graph *g, sprig_value_id value, sprig_buffer *buffer)
{
    if (!graph_width(g, value)) return;
    if (g->values[value].buffer) graph_fail(g, SPRIG_INVALID, "%s already has a buffer", g->values[value].name);
    g->values[value].buffer = buffer;
}

static sprig_op new_op(sprig_op_kind kind, const char *name)
{
    return (sprig_op){.size = sizeof(sprig_op), .kind = kind, .name = name};
}

static sprig_hadamard rotation_of(sprig_graph *g, const sprig_file_info *file, const sprig_tensor *tensor)
{
    const sprig_rotation *r = file->rotation;
    if (!tensor->rotated) return (sprig_hadamard){0};
    if (!r || !r->block || tensor->columns % r->block) {
        graph_fail(g, SPRIG_BAD_FILE, "the Hadamard block does not divide the %u columns of %s", tensor->columns,
                   tensor->name);
        return (sprig_hadamard){0};
    }
    for (uint32_t i = 0; i < r->count; i++)
        if (r->widths[i] == tensor->columns) return (sprig_hadamard){r->block, r->signs[i]};
    if (r->count) graph_fail(g, SPRIG_BAD_FILE, "there are no Hadamard signs for the width of %s", tensor->name);
    return (sprig_hadamard){r->block, NULL};
}

sprig_value_id graph_embed(sprig_graph *g, const sprig_scope *scope, const char *table, sprig_value_id tokens)
{
    const sprig_tensor *tensor = graph_tensor(g, scope, table, scope->shape->vocabulary, scope->shape->width);
    if (!tensor) return 0;
    sprig_op op = new_op(SPRIG_OP_EMBED, tensor->name);
    op.embed.tokens = tokens;
    op.embed.rotation = rotation_of(g, scope->file, tensor);
    op.embed.table = graph_weight(g, tensor);
    op.embed.out = graph_floats(g, "embedded", tensor->columns, tokens);
    graph_op(g, &op);
    return op.embed.out;
}

sprig_value_id graph_add(sprig_graph *g, sprig_value_id a, sprig_value_id b)
{
    sprig_op op = new_op(SPRIG_OP_PREPARE, "add");
    op.prepare = (sprig_prepare_op){.in = a, .residual = b, .sum = graph_floats(g, "sum", graph_width(g, a), a)};
    graph_op(g, &op);
    return op.prepare.sum;
}

sprig_value_id graph_prepare(sprig_graph *g, const char *name, sprig_prepare_op prepare)
{
    prepare.plain = graph_floats(g, name, graph_width(g, prepare.in), prepare.in);
    if (!prepare.plain) return 0;
    sprig_op op = new_op(SPRIG_OP_PREPARE, name), *last = g->op_count ? &g->ops[g->op_count - 1] : NULL;
    if (last && last->kind == SPRIG_OP_PREPARE && last->prepare.sum == prepare.in && !last->prepare.plain &&
        !last->prepare.operand) {
        prepare.sum = prepare.in;
        prepare.in = last->prepare.in;
        prepare.residual = last->prepare.residual;
        g->op_count--;
    }
    op.prepare = prepare;
    graph_op(g, &op);
    return prepare.plain;
}

sprig_value_id graph_norm(sprig_graph *g, const sprig_scope *scope, const char *gains, sprig_value_id x)
{
    sprig_prepare_op norm = {.in = x, .norm_width = graph_width(g, x), .epsilon = scope->shape->norm_epsilon};
    const sprig_tensor *tensor = graph_tensor(g, scope, gains, 1, norm.norm_width);
    if (!tensor) return 0;
    norm.gains = graph_vector(g, scope, gains, 1, norm.norm_width);
    return graph_prepare(g, tensor->name, norm);
}

/* True if the op's operand, once it has one, is a form of x. */
static bool ends_in(const sprig_op *op, sprig_value_id x)
{
    const sprig_prepare_op *p = &op->prepare;
    return op->kind == SPRIG_OP_PREPARE &&
           (p->plain == x || (p->in == x && !p->residual && !p->norm_width && !p->gate));
}

/* x, rotated and quantised: from an op that already makes that form, or the op that makes x, or else a new op. */
static sprig_value_id operand_for(sprig_graph *g, sprig_value_id x, sprig_hadamard rotation, uint32_t group)
{
    if (!rotation.block && !group) return x;
    size_t maker = g->op_count;
    for (size_t i = 0; i < g->op_count; i++) {
        const sprig_prepare_op *p = &g->ops[i].prepare;
        if (!ends_in(&g->ops[i], x)) continue;
        if (!p->operand)
            maker = i;
        else if (p->operand < g->value_count && g->values[p->operand].group == group &&
                 p->rotation.block == rotation.block && p->rotation.signs == rotation.signs)
            return p->operand;
    }
    if (maker == g->op_count) {
        sprig_op op = new_op(SPRIG_OP_PREPARE, "operand");
        op.prepare.in = x;
        graph_op(g, &op);
    }
    sprig_value_id operand = graph_floats(g, "operand", graph_width(g, x), x);
    if (!operand) return 0;
    g->values[operand].kind = group ? SPRIG_VALUE_QUANTISED : SPRIG_VALUE_FLOAT;
    g->values[operand].group = group;
    g->ops[maker].prepare.operand = operand;
    g->ops[maker].prepare.rotation = rotation;
    return operand;
}

sprig_value_id graph_multiply(sprig_graph *g, const sprig_file_info *file, const sprig_tensor *matrix, sprig_value_id x)
{
    if (g->status != SPRIG_OK) return 0;
    sprig_value_id in = operand_for(g, x, rotation_of(g, file, matrix), sprig_activation_group(matrix->encoding));
    const sprig_weight *weight = graph_weight(g, matrix);
    sprig_value_id out = graph_floats(g, matrix->name, matrix->rows, x);
    if (!out) return 0;
    g->matrix_bytes += sprig_tensor_bytes(matrix);

    size_t at = g->op_count;
    for (size_t i = g->op_count; i > 0 && g->ops[i - 1].kind == SPRIG_OP_MATMUL; i--)
        if (g->ops[i - 1].matmul.in == in && g->ops[i - 1].matmul.count < SPRIG_MAX_PRODUCTS) at = i - 1;
    if (at == g->op_count) {
        sprig_op op = new_op(SPRIG_OP_MATMUL, matrix->name);
        op.matmul.in = in;
        graph_op(g, &op);
        if (g->status != SPRIG_OK) return 0;
    }
    sprig_matmul_op *matmul = &g->ops[at].matmul;
    matmul->weights[matmul->count] = weight;
    matmul->out[matmul->count++] = out;
    return out;
}

sprig_value_id graph_project(sprig_graph *g, const sprig_scope *scope, const char *matrix, uint32_t rows,
                             sprig_value_id x)
{
    const sprig_tensor *tensor = graph_tensor(g, scope, matrix, rows, graph_width(g, x));
    return tensor ? graph_multiply(g, scope->file, tensor, x) : 0;
}

sprig_value_id graph_join(sprig_graph *g, sprig_value_id first, sprig_value_id second)
{
    sprig_op op = new_op(SPRIG_OP_JOIN, "join");
    uint32_t width = graph_width(g, first) + graph_width(g, second);
    op.join = (sprig_join_op){first, second, graph_floats(g, "joined", width, first)};
    graph_op(g, &op);
    return op.join.out;
}

sprig_value_id graph_gather(sprig_graph *g, sprig_value_id x)
{
    sprig_op op = new_op(SPRIG_OP_GATHER, "gather");
    op.gather = (sprig_gather_op){x, graph_floats(g, "gathered", graph_width(g, x), x)};
    if (op.gather.out) g->values[op.gather.out].outputs_only = true;
    graph_op(g, &op);
    return op.gather.out;
}

sprig_value_id graph_pick(sprig_graph *g, sprig_value_id x, uint32_t columns, uint32_t count,
                          const sprig_buffer *id_map, sprig_value_id *logits)
{
    sprig_op op = new_op(SPRIG_OP_PICK, "pick");
    op.pick = (sprig_pick_op){.in = x, .columns = columns, .id_map = id_map};
    op.pick.ids = graph_floats(g, "best ids", count, x);
    op.pick.logits = graph_floats(g, "best logits", count, x);
    if (op.pick.ids) g->values[op.pick.ids].kind = SPRIG_VALUE_INTEGER;
    graph_op(g, &op);
    if (logits) *logits = op.pick.logits;
    return op.pick.ids;
}
