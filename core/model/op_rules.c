#include "model/op_rules.h"

op_values op_list_values(const sprig_op *op)
{
    switch (op->kind) {
    case SPRIG_OP_EMBED: return (op_values){{op->embed.tokens}, {op->embed.out}};
    case SPRIG_OP_PREPARE: {
        const sprig_prepare_op *p = &op->prepare;
        return (op_values){{p->in, p->residual, p->gate}, {p->sum, p->plain, p->operand}};
    }
    case SPRIG_OP_MATMUL: {
        op_values v = {{op->matmul.in}, {0}};
        for (uint32_t i = 0; i < op->matmul.count && i < SPRIG_MAX_PRODUCTS; i++)
            v.writes[i] = op->matmul.out[i];
        return v;
    }
    case SPRIG_OP_DELTA: return (op_values){{op->delta.qkv, op->delta.alpha, op->delta.beta}, {op->delta.out}};
    case SPRIG_OP_ATTENTION:
        return (op_values){{op->attention.key, op->attention.value, op->attention.query}, {op->attention.out}};
    case SPRIG_OP_JOIN: return (op_values){{op->join.first, op->join.second}, {op->join.out}};
    case SPRIG_OP_GATHER: return (op_values){{op->gather.in}, {op->gather.out}};
    case SPRIG_OP_PICK: return (op_values){{op->pick.in}, {op->pick.ids, op->pick.logits}};
    default: return (op_values){{0}, {0}};
    }
}

static bool is(const sprig_graph *g, sprig_value_id id, sprig_value_kind kind, uint32_t width)
{
    return id && g->values[id].kind == kind && g->values[id].width == width && width;
}

static bool floats(const sprig_graph *g, sprig_value_id id, uint32_t width)
{
    return is(g, id, SPRIG_VALUE_FLOAT, width);
}

static bool floats_or_none(const sprig_graph *g, sprig_value_id id, uint32_t width)
{
    return !id || floats(g, id, width);
}

static bool rotation_fits(sprig_hadamard r, uint32_t width)
{
    return r.block ? r.block <= SPRIG_MAX_HADAMARD && !(r.block & (r.block - 1)) && width % r.block == 0 : !r.signs;
}

static bool prepare_fits(const sprig_graph *g, const sprig_prepare_op *p)
{
    uint32_t width = g->values[p->in].width, group = g->values[p->operand].group;
    bool quantised = is(g, p->operand, SPRIG_VALUE_QUANTISED, width) && !g->values[p->operand].buffer &&
                     (group == 32 || group == 64 || group == 128) && width % group == 0;
    return floats(g, p->in, width) && floats_or_none(g, p->residual, width) && floats_or_none(g, p->gate, width) &&
           floats_or_none(g, p->sum, width) && floats_or_none(g, p->plain, width) &&
           (quantised || floats_or_none(g, p->operand, width)) && p->gate_kind <= SPRIG_GATE_SIGMOID &&
           (p->norm_width ? p->gains && width % p->norm_width == 0 : !p->gains) && rotation_fits(p->rotation, width);
}

static bool matmul_fits(const sprig_graph *g, const sprig_matmul_op *m)
{
    if (m->count < 1 || m->count > SPRIG_MAX_PRODUCTS) return false;
    for (uint32_t i = 0; i < m->count; i++) {
        const sprig_tensor *t = store_tensor_of(g->store, m->weights[i]);
        if (!t || !floats(g, m->out[i], t->rows)) return false;
        uint32_t group = sprig_activation_group(t->encoding);
        if (!is(g, m->in, group ? SPRIG_VALUE_QUANTISED : SPRIG_VALUE_FLOAT, t->columns)) return false;
        if (g->values[m->in].group != group) return false;
    }
    return true;
}

static bool delta_fits(const sprig_graph *g, const sprig_delta_op *d, const sprig_cache_shape *c)
{
    return c && d->layer < c->delta_layers && !g->values[d->qkv].outputs_only && d->conv && d->decay && d->bias &&
           floats(g, d->qkv, (2 * c->key_heads + c->value_heads) * c->delta_width) &&
           floats(g, d->alpha, c->value_heads) && floats(g, d->beta, c->value_heads) &&
           floats(g, d->out, c->value_heads * c->delta_width);
}

static bool attention_fits(const sprig_graph *g, const sprig_attention_op *a, const sprig_cache_shape *c)
{
    if (!c || a->layer >= c->attention_layers || g->values[a->key].outputs_only) return false;
    uint32_t kv_width = c->kv_heads * c->head_width, width = a->heads * c->head_width;
    bool queries =
        a->mode == SPRIG_ATTEND_NONE ? !a->query && !a->out : floats(g, a->query, width) && floats(g, a->out, width);
    return queries && a->mode <= SPRIG_ATTEND_NONE && floats(g, a->key, kv_width) && floats(g, a->value, kv_width) &&
           a->heads % c->kv_heads == 0 && a->rotary_width % 2 == 0 && a->rotary_width <= c->head_width &&
           (a->frequencies || !a->rotary_width);
}

static bool pick_fits(const sprig_graph *g, const sprig_pick_op *p)
{
    uint32_t width = g->values[p->in].width, count = g->values[p->ids].width;
    return floats(g, p->in, width) && is(g, p->ids, SPRIG_VALUE_INTEGER, count) && floats(g, p->logits, count) &&
           count <= SPRIG_MAX_PICKS && count <= p->columns && p->columns <= width;
}

static bool rows_agree(const sprig_graph *g, const sprig_op *op)
{
    op_values v = op_list_values(op);
    bool outputs_only = g->values[v.reads[0]].outputs_only;
    if (op->kind == SPRIG_OP_GATHER) return !outputs_only && g->values[v.writes[0]].outputs_only;
    for (int i = 0; i < 4; i++) {
        if (v.reads[i] && g->values[v.reads[i]].outputs_only != outputs_only) return false;
        if (v.writes[i] && g->values[v.writes[i]].outputs_only != outputs_only) return false;
    }
    return true;
}

bool op_is_well_formed(const sprig_graph *g, const sprig_op *op, const sprig_cache_shape *cache)
{
    if (!rows_agree(g, op)) return false;
    switch (op->kind) {
    case SPRIG_OP_EMBED: {
        const sprig_tensor *table = store_tensor_of(g->store, op->embed.table);
        return table && is(g, op->embed.tokens, SPRIG_VALUE_INTEGER, 1) && floats(g, op->embed.out, table->columns) &&
               rotation_fits(op->embed.rotation, table->columns);
    }
    case SPRIG_OP_PREPARE: return prepare_fits(g, &op->prepare);
    case SPRIG_OP_MATMUL: return matmul_fits(g, &op->matmul);
    case SPRIG_OP_DELTA: return delta_fits(g, &op->delta, cache);
    case SPRIG_OP_ATTENTION: return attention_fits(g, &op->attention, cache);
    case SPRIG_OP_JOIN: {
        uint32_t first = g->values[op->join.first].width, second = g->values[op->join.second].width;
        return floats(g, op->join.first, first) && floats(g, op->join.second, second) &&
               floats(g, op->join.out, first + second);
    }
    case SPRIG_OP_GATHER: {
        uint32_t width = g->values[op->gather.in].width;
        return floats(g, op->gather.in, width) && floats(g, op->gather.out, width);
    }
    case SPRIG_OP_PICK: return pick_fits(g, &op->pick);
    default: return false;
    }
}
