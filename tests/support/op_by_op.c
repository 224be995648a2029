/* Once a last bit rounds an activation the other way, all later rounding to int8 is independent, and random layers
 * compound it: moving each value of the 4B's embeddings by one bit moves the CPU's own logits by anything from 0.03 to
 * 0.12. So two backends' logits are never compared. */
#include "op_by_op.h"

#include "../../tools/common/random_model.h"
#include "model/forward.h"
#include "model/model.h"
#include "model/op_rules.h"
#include "support.h"

#include <math.h>
#include <stdlib.h>

enum { TOKENS = 3, CHUNK = 2, VOCABULARY = 248320, LOGITS = TOKENS * VOCABULARY };
static const int32_t tokens[TOKENS] = {1234, VOCABULARY - 1, 200000};

typedef struct side {
    sprig_config *config;
    sprig_runtime *runtime;
    sprig_model *model;
    /* Only for running op by op. */
    device_store store;
    sprig_graph *g;
    sprig_cache *cache;
    sprig_buffer *tokens;
    sprig_value_id logits;
} side;

static void side_open(side *s, const char *backend, const char *size)
{
    *s = (side){.config = sprig_config_new()};
    ASSERT_OK(sprig_config_set(s->config, "backend", backend, &test_error));
    ASSERT_OK(sprig_config_set(s->config, "drafter", "none", &test_error));
    ASSERT_OK(sprig_config_set(s->config, "kv_dtype", "bf16", &test_error));
    ASSERT_OK(sprig_runtime_open(s->config, NULL, NULL, &s->runtime, &test_error));
    ASSERT_OK(random_model_open(s->runtime, size, &s->model, &test_error));
}

static void side_close(side *s)
{
    sprig_model_close(s->model);
    sprig_runtime_close(s->runtime);
    sprig_config_close(s->config);
}

static double distance_between(const float *got, const float *want, size_t count)
{
    double size = 0, distance = 0;
    for (size_t i = 0; i < count; i++) {
        size += (double)want[i] * want[i];
        distance += ((double)got[i] - want[i]) * ((double)got[i] - want[i]);
    }
    return sqrt(distance / size);
}

/* The whole forward pass, with every float value in a buffer of its own. */
static void program_open(side *s)
{
    const sprig_file_info *file = &s->model->info;
    sprig_cache_shape shape = forward_cache_shape(file->model, SPRIG_KV_BF16);
    shape.pages = shape.slots = 1;
    ASSERT_OK(runtime_open_device(s->runtime, NULL, NULL, &s->store.on, &test_error));
    ASSERT_OK(store_cache(&s->store, &shape, &s->cache, &test_error));
    ASSERT_OK(store_buffer(&s->store, sizeof tokens, &s->tokens, &test_error));
    sprig_graph *g = s->g = graph_open(&s->store);
    sprig_value_id hidden = forward_hidden(g, file, graph_input(g, SPRIG_VALUE_INTEGER, 1, s->tokens), NULL, false);
    s->logits = forward_logits(g, file, graph_gather(g, hidden));
    for (sprig_value *v = g->values + 1; v < g->values + g->value_count; v++)
        if (v->kind == SPRIG_VALUE_FLOAT)
            ASSERT_OK(store_buffer(&s->store, sizeof(float) * CHUNK * v->width, &v->buffer, &test_error));
    sprig_program limits = {
        .cache = s->cache, .max_rows = CHUNK, .max_outputs = CHUNK, .max_segments = 1, .max_positions = TOKENS};
    ASSERT_OK(graph_compile(g, &limits, &shape, &test_error));
}

static void program_close(side *s)
{
    store_close(&s->store);
    s->store.on.backend->close(s->store.on.device);
}

static void run_ops(const side *s, uint32_t first, uint32_t count, const sprig_segment *segment)
{
    const backend_device *on = &s->store.on;
    sprig_program part = s->g->program;
    sprig_executable *executable = NULL;
    part.ops += first;
    part.op_count = count;
    ASSERT_OK(on->backend->compile(on->device, &part, &executable, &test_error));
    on->backend->write(on->device, s->tokens, 0, tokens + segment->position, segment->rows * sizeof *tokens);
    on->backend->run(on->device, executable, segment, 1);
    ASSERT_OK(on->backend->wait(on->device, &test_error));
    on->backend->executable_destroy(on->device, executable);
}

static void read_value(const side *s, sprig_value_id id, size_t count, float *into)
{
    const backend_device *on = &s->store.on;
    on->backend->read(on->device, into, s->g->values[id].buffer, 0, count * sizeof *into);
    ASSERT_OK(on->backend->wait(on->device, &test_error));
}

/* How far our value is from theirs, whose place it then takes. */
static double compare_and_replace(const side *ours, const side *theirs, sprig_value_id id, uint32_t rows)
{
    static float got[CHUNK * VOCABULARY], want[CHUNK * VOCABULARY];
    const backend_device *on = &theirs->store.on;
    size_t count = (size_t)rows * ours->g->values[id].width;
    read_value(ours, id, count, got);
    read_value(theirs, id, count, want);
    on->backend->write(on->device, theirs->g->values[id].buffer, 0, got, count * sizeof *got);
    return distance_between(got, want, count);
}

/* The conformance suite's tolerances, for which core/check/cases.c gives the reasons. */
static const struct {
    const char *name;
    double limit;
} kinds[] = {[SPRIG_OP_EMBED] = {"embed", 1e-4},         [SPRIG_OP_PREPARE] = {"prepare", 1e-4},
             [SPRIG_OP_MATMUL] = {"matmul", 4e-3},       [SPRIG_OP_DELTA] = {"delta", 5e-4},
             [SPRIG_OP_ATTENTION] = {"attention", 1e-2}, [SPRIG_OP_GATHER] = {"gather", 0}};
enum { KINDS = sizeof kinds / sizeof *kinds };

static void compare_op(const side *ours, const side *theirs, uint32_t number, uint32_t rows, double *worst)
{
    const sprig_op *op = &ours->g->ops[number];
    op_values values = op_list_values(op);
    for (size_t i = 0; i < sizeof values.writes / sizeof *values.writes; i++) {
        if (!values.writes[i] || !ours->g->values[values.writes[i]].buffer) continue;
        double distance = compare_and_replace(ours, theirs, values.writes[i], rows);
        ck_assert_msg(distance <= kinds[op->kind].limit, "op %u (%s) is %g from the CPU's", number, op->name, distance);
        worst[op->kind] = fmax(worst[op->kind], distance);
    }
}

/* Only its own backend can read a quantised value, so matmuls run together with the op before them. */
static void compare_pass(const side *ours, const side *theirs, const sprig_segment *segment, double *worst)
{
    const sprig_graph *g = ours->g;
    for (uint32_t first = 0, end = 1; first < g->op_count; first = end++) {
        while (end < g->op_count && g->ops[end].kind == SPRIG_OP_MATMUL)
            end++;
        run_ops(ours, first, end - first, segment);
        run_ops(theirs, first, end - first, segment);
        for (uint32_t number = first; number < end; number++)
            compare_op(ours, theirs, number, segment->rows, worst);
    }
}

static void score_op_by_op(const char *backend, const char *size, float *logits)
{
    side ours, theirs;
    double worst[KINDS] = {0};
    side_open(&ours, backend, size);
    side_open(&theirs, "cpu", size);
    program_open(&ours);
    program_open(&theirs);
    for (uint32_t position = 0; position < TOKENS; position += CHUNK) {
        uint32_t rows = TOKENS - position < CHUNK ? TOKENS - position : CHUNK, page = 0;
        sprig_segment segment = {.size = sizeof segment,
                                 .position = position,
                                 .rows = rows,
                                 .outputs = rows,
                                 .log = position / CHUNK % 2,
                                 .pages = &page};
        compare_pass(&ours, &theirs, &segment, worst);
        read_value(&ours, ours.logits, (size_t)rows * VOCABULARY, logits + (size_t)position * VOCABULARY);
    }
    for (size_t kind = 0; kind < KINDS; kind++)
        if (kinds[kind].name) printf("%s: at most %.2g from the CPU's\n", kinds[kind].name, worst[kind]);
    program_close(&ours);
    program_close(&theirs);
    side_close(&ours);
    side_close(&theirs);
}

static sprig_status keep_row(void *user, uint32_t position, const float *logits, const float *hidden, sprig_error *err)
{
    (void)hidden, (void)err;
    memcpy((float *)user + position * VOCABULARY, logits, VOCABULARY * sizeof *logits);
    return SPRIG_OK;
}

static void score_in_whole_passes(const char *backend, const char *size, float *logits)
{
    side s;
    sprig_engine *engine = NULL;
    sprig_engine_limits limits = {.size = sizeof limits, .chunk = CHUNK, .scoring = true};
    side_open(&s, backend, size);
    ASSERT_OK(sprig_engine_open(s.runtime, s.model, &limits, &engine, &test_error));
    ASSERT_OK(sprig_engine_score(engine, tokens, TOKENS, keep_row, logits, &test_error));
    sprig_engine_close(engine);
    side_close(&s);
}

void check_op_by_op(const char *backend, const char *size)
{
    static float by_ops[LOGITS], by_passes[LOGITS];
    score_op_by_op(backend, size, by_ops);
    score_in_whole_passes(backend, size, by_passes);
    for (size_t i = 0; i < LOGITS; i++)
        if (sprig_float_bits(by_ops[i]) != sprig_float_bits(by_passes[i])) ck_abort_msg("logit %zu differs", i);
}
