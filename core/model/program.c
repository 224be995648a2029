/* From a finished graph to an executable. */
#include "common.h"
#include "model/op_rules.h"

/* Op numbers count from 1, so that 0 means never. */
typedef struct lifetime {
    size_t written, last_used;
} lifetime;

static void check_ops(sprig_graph *g, const sprig_cache_shape *cache, lifetime *lives)
{
    const backend_device *on = &g->store->on;
    for (size_t n = 1; n <= g->op_count && g->status == SPRIG_OK; n++) {
        const sprig_op *op = &g->ops[n - 1];
        op_values v = op_list_values(op);
        bool sound = true;
        for (int i = 0; i < 4 && sound; i++) {
            sprig_value_id id = v.reads[i];
            sound = !id || (id < g->value_count && (lives[id].written || g->values[id].buffer));
            if (sound) lives[id].last_used = n;
        }
        for (int i = 0; i < 4 && sound; i++) {
            sprig_value_id id = v.writes[i];
            sound = !id || (id < g->value_count && !lives[id].last_used);
            if (sound) lives[id] = (lifetime){n, n};
        }
        if (!sound || !op_is_well_formed(g, op, cache))
            graph_fail(g, SPRIG_INVALID, "op %zu (%s) does not keep its contract", n - 1, op->name);
        else if (!(on->backend->ops >> op->kind & 1))
            graph_fail(g, SPRIG_UNSUPPORTED, "backend %s does not implement the op %s", on->name, op->name);
    }
}

static void drop_if_unread(const sprig_graph *g, lifetime *lives, sprig_value_id *id)
{
    if (!*id || g->values[*id].buffer || lives[*id].last_used > lives[*id].written) return;
    lives[*id] = (lifetime){0, 0};
    *id = 0;
}

static bool same_layout(const sprig_value *a, const sprig_value *b)
{
    return a->kind == b->kind && a->width == b->width && a->group == b->group && a->outputs_only == b->outputs_only;
}

/* Layers repeat the same widths, so sharing only between equal layouts wastes little. Storage 0 is for the values
 * that need none. */
static uint32_t assign_storage(sprig_graph *g, const lifetime *lives, sprig_value_id *tenants)
{
    uint32_t count = 1;
    for (size_t id = 0; id < g->value_count; id++)
        g->values[id].storage = 0;
    for (size_t n = 1; n <= g->op_count; n++) {
        op_values v = op_list_values(&g->ops[n - 1]);
        for (int i = 0; i < 4; i++) {
            sprig_value *value = &g->values[v.writes[i]];
            if (!v.writes[i] || value->buffer) continue;
            uint32_t s = 1;
            while (s < count && (lives[tenants[s]].last_used >= n || !same_layout(&g->values[tenants[s]], value)))
                s++;
            count += s == count;
            tenants[s] = v.writes[i];
            value->storage = s;
        }
    }
    return count;
}

static void release_executable(const backend_device *on, void *executable)
{
    on->backend->executable_destroy(on->device, executable);
}

sprig_status graph_compile(sprig_graph *g, const sprig_program *limits, const sprig_cache_shape *cache,
                           sprig_error *err)
{
    if (g->executable) graph_fail(g, SPRIG_INVALID, "a compiled graph cannot be changed");
    lifetime *lives = graph_allocate(g, g->value_count * sizeof *lives);
    sprig_value_id *tenants = graph_allocate(g, (g->value_count + 1) * sizeof *tenants);
    if (lives && tenants) check_ops(g, cache, lives);
    if (!lives || !tenants || g->status != SPRIG_OK) return sprig_fail(err, g->status, "%s", g->error.message);

    for (size_t i = 0; i < g->op_count; i++) {
        if (g->ops[i].kind != SPRIG_OP_PREPARE) continue;
        drop_if_unread(g, lives, &g->ops[i].prepare.sum);
        drop_if_unread(g, lives, &g->ops[i].prepare.plain);
    }
    g->program = *limits;
    g->program.size = sizeof g->program;
    g->program.storage_count = assign_storage(g, lives, tenants);
    g->program.ops = g->ops;
    g->program.op_count = (uint32_t)g->op_count;
    g->program.values = g->values;
    g->program.value_count = (uint32_t)g->value_count;
    sprig_status status = g->store->on.backend->compile(g->store->on.device, &g->program, &g->executable, err);
    return status == SPRIG_OK ? store_keep(g->store, g->executable, release_executable, err) : status;
}
