#include "model/graph.h"

#include "common.h"

const sprig_graph_calls graph_calls = {
    .size = sizeof graph_calls,
    .input = graph_input,
    .output = graph_output,
    .embed = graph_embed,
    .add = graph_add,
    .norm = graph_norm,
    .project = graph_project,
    .join = graph_join,
    .gather = graph_gather,
    .pick = graph_pick,
    .attention = block_attention,
    .feed_forward = block_feed_forward,
    .value = graph_value,
    .op = graph_op,
    .weight = graph_weight,
};

static void release_graph(const backend_device *on, void *object)
{
    (void)on;
    sprig_graph *g = object;
    free(g->ops);
    free(g->values);
    free(g);
}

sprig_graph *graph_open(device_store *store)
{
    /* Every call leaves a failed graph as it is, so all callers can share this one. */
    static sprig_graph failed = {.status = SPRIG_NO_MEMORY, .error = {"out of memory"}};
    sprig_graph *g = calloc(1, sizeof *g);
    if (!g || store_keep(store, g, release_graph, NULL) != SPRIG_OK) return &failed;
    g->store = store;
    graph_value(g, &(sprig_value){.size = sizeof(sprig_value), .name = "none"});
    return g;
}

static bool make_room(sprig_graph *g, void *array, size_t *capacity, size_t count, size_t element)
{
    if (g->executable) graph_fail(g, SPRIG_INVALID, "a compiled graph cannot be changed");
    if (g->status == SPRIG_OK && !array_reserve(array, capacity, count + 1, element))
        graph_fail(g, SPRIG_NO_MEMORY, "out of memory");
    return g->status == SPRIG_OK;
}

void *graph_allocate(sprig_graph *g, size_t bytes)
{
    void *block = g->status == SPRIG_OK ? store_allocate(g->store, bytes, 1) : NULL;
    if (!block) graph_fail(g, SPRIG_NO_MEMORY, "out of memory");
    return block;
}

sprig_value_id graph_value(sprig_graph *g, const sprig_value *value)
{
    if (!make_room(g, &g->values, &g->value_capacity, g->value_count, sizeof *g->values)) return 0;
    sprig_value *copy = &g->values[g->value_count];
    read_sized(copy, sizeof *copy, value);
    if (!copy->name) copy->name = "value";
    return (sprig_value_id)g->value_count++;
}

uint32_t graph_width(sprig_graph *g, sprig_value_id value)
{
    if (!value || value >= g->value_count) graph_fail(g, SPRIG_INVALID, "the graph has no value %u", value);
    return g->status == SPRIG_OK ? g->values[value].width : 0;
}

sprig_value_id graph_floats(sprig_graph *g, const char *name, uint32_t width, sprig_value_id like)
{
    if (!graph_width(g, like)) return 0;
    sprig_value value = {
        .size = sizeof value, .name = name, .width = width, .outputs_only = g->values[like].outputs_only};
    return graph_value(g, &value);
}

void graph_op(sprig_graph *g, const sprig_op *op)
{
    if (!make_room(g, &g->ops, &g->op_capacity, g->op_count, sizeof *g->ops)) return;
    sprig_op *copy = &g->ops[g->op_count++];
    read_sized(copy, sizeof *copy, op);
    if (!copy->name) copy->name = "op";
}

const sprig_tensor *file_tensor(const sprig_file_info *file, const char *prefix, const char *name)
{
    size_t length = strlen(prefix);
    for (uint32_t i = 0; i < file->tensor_count; i++) {
        const sprig_tensor *tensor = file->tensors[i];
        if (!strncmp(tensor->name, prefix, length) && !strcmp(tensor->name + length, name)) return tensor;
    }
    return NULL;
}

const sprig_tensor *graph_tensor(sprig_graph *g, const sprig_scope *scope, const char *name, uint32_t rows,
                                 uint32_t columns)
{
    if (g->status != SPRIG_OK) return NULL;
    const sprig_tensor *tensor = file_tensor(scope->file, scope->prefix, name);
    if (!tensor)
        graph_fail(g, SPRIG_BAD_FILE, "tensor %s%s is missing", scope->prefix, name);
    else if (tensor->rows != rows || tensor->columns != columns)
        graph_fail(g, SPRIG_BAD_FILE, "tensor %s is %u x %u, but the model's dimensions make it %u x %u", tensor->name,
                   tensor->rows, tensor->columns, rows, columns);
    return g->status == SPRIG_OK ? tensor : NULL;
}

const sprig_weight *graph_weight(sprig_graph *g, const sprig_tensor *tensor)
{
    sprig_weight *weight = NULL;
    if (g->status == SPRIG_OK && g->store->on.backend) g->status = store_matrix(g->store, tensor, &weight, &g->error);
    return weight;
}

const float *graph_vector(sprig_graph *g, const sprig_scope *scope, const char *name, uint32_t rows, uint32_t columns)
{
    const float *floats = NULL;
    const sprig_tensor *tensor = graph_tensor(g, scope, name, rows, columns);
    if (tensor && tensor->rotated) graph_fail(g, SPRIG_BAD_FILE, "tensor %s cannot be rotated", tensor->name);
    if (g->status == SPRIG_OK && g->store->on.backend) g->status = store_floats(g->store, tensor, &floats, &g->error);
    return floats;
}
