/* Building a case on one backend. */
#include "check/trial.h"

#include "common.h"

void *trial_allocate(trial *t, size_t bytes)
{
    t->allocations++;
    return graph_allocate(t->g, bytes);
}

sprig_buffer *trial_buffer(trial *t, size_t bytes)
{
    sprig_buffer *buffer = NULL;
    if (t->g->status == SPRIG_OK) t->g->status = store_buffer(&t->store, bytes, &buffer, &t->g->error);
    return buffer;
}

static port new_port(trial *t, uint32_t width)
{
    size_t bytes = sizeof(float) * t->most_rows * width;
    return (port){.width = width, .buffer = trial_buffer(t, bytes), .host = trial_allocate(t, bytes)};
}

sprig_value_id trial_input(trial *t, sprig_value_kind kind, uint32_t width, fill_fn fill)
{
    port *p = &t->inputs[t->input_count++];
    *p = new_port(t, width);
    p->fill = fill;
    return p->value = graph_input(t->g, kind, width, p->buffer);
}

void trial_output(trial *t, sprig_value_id value)
{
    port *p = &t->outputs[t->output_count++];
    *p = new_port(t, graph_width(t->g, value));
    p->value = value;
    graph_output(t->g, value, p->buffer);
}

const sprig_tensor *trial_tensor(trial *t, uint32_t rows, uint32_t columns, sprig_encoding encoding)
{
    char name[16];
    (void)snprintf(name, sizeof name, "matrix %u", t->tensor_count);
    random_tensor_init(&t->tensors[t->tensor_count], name, rows, columns, encoding);
    /* A backend may have a kernel for matrices without the fourth code. Later ones in a case have all four. */
    t->tensors[t->tensor_count].ternary = encoding.type == SPRIG_INT2 && encoding.group == 128 && !t->tensor_count;
    return &t->tensors[t->tensor_count++].tensor;
}

const float *trial_floats(trial *t, size_t count, float mean, float spread)
{
    float *floats = trial_allocate(t, count * sizeof *floats);
    uint64_t seed = mix64(t->allocations);
    for (size_t i = 0; floats && i < count; i++)
        floats[i] = mean + spread * random_signed(seed + i);
    return floats;
}

sprig_status trial_open(trial *t, const check_case *c, const backend_device *on, sprig_error *err)
{
    uint32_t positions = c->length + SPRIG_MAX_TENTATIVE;
    *t = (trial){.is = c, .store = {.on = *on}, .cache_shape = c->cache, .most_rows = 2 * positions};
    t->g = graph_open(&t->store);
    /* Each sequence has two slots and two sets of pages, to move between. */
    t->cache_shape.size = sizeof t->cache_shape;
    t->cache_shape.slots = 4;
    t->cache_shape.pages = 4 * pages_for(positions);
    if (t->g->status == SPRIG_OK && (c->cache.attention_layers || c->cache.delta_layers))
        t->g->status = store_cache(&t->store, &t->cache_shape, &t->cache, &t->g->error);
    c->build(t, c);
    sprig_program limits = {.cache = t->cache,
                            .max_rows = t->most_rows,
                            .max_outputs = t->most_rows,
                            .max_segments = 2,
                            .max_positions = positions};
    return graph_compile(t->g, &limits, t->cache ? &t->cache_shape : NULL, err);
}
