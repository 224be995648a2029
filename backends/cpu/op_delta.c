/* The gated delta rule, a task for each head of each segment. Kept rows are replayed from their logged inputs by the
 * code that first ran them, which is why they leave the same bits. */
#include "pass.h"

#include <math.h>

enum { BATCH = 32, AHEAD = 3 };
_Static_assert(BATCH >= SPRIG_MAX_TENTATIVE, "no state outlasts a batch of tentative rows");

typedef struct delta_scratch {
    delta_step steps[BATCH];
    float zeros[SPRIG_MAX_DELTA_WIDTH];
    _Alignas(64) float spare[];
} delta_scratch;

/* A head's rows in this pass are numbered: the convolution's history, then the kept rows, then the segment's own. */
typedef struct head_task {
    const sprig_executable *pass;
    const sprig_delta_op *op;
    const sprig_cache *cache;
    const pass_segment *segment;
    const float *conv, *old_log;
    delta_scratch *scratch;
    uint32_t head, history, own;
    uint32_t channels[3]; /* Where its query, key and value start. */
} head_task;

size_t delta_thread_bytes(const sprig_cache *cache)
{
    return sizeof(delta_scratch) + sizeof(float) * cache->shape.delta_width * STATE_COLUMNS;
}

static const float *inputs(const head_task *t, uint32_t row, uint32_t channel)
{
    if (row >= t->own) return float_row(t->pass, t->op->qkv, t->segment->first_row + row - t->own) + channel;
    return t->old_log ? t->old_log + row * t->cache->log_row_floats + channel : t->scratch->zeros;
}

/* Alpha, or beta if `second`. */
static float gate_input(const head_task *t, uint32_t row, bool second)
{
    if (row < t->own) return *inputs(t, row, t->cache->channels + 2 * t->head + second);
    return float_row(t->pass, second ? t->op->beta : t->op->alpha, t->segment->first_row + row - t->own)[t->head];
}

static void prepare_step(const head_task *t, uint32_t row, delta_step *step)
{
    const cpu_kernels *k = t->pass->kernels;
    uint32_t width = t->cache->shape.delta_width, taps = t->history + 1;
    float *parts[3] = {step->query, step->key, step->value};
    for (int part = 0; part < 3; part++) {
        const float *rows[SPRIG_MAX_CONV_TAPS];
        for (uint32_t tap = 0; tap < taps; tap++)
            rows[tap] = inputs(t, row - t->history + tap, t->channels[part]);
        /* A head's inputs are short runs a whole row apart, which the hardware does not see coming. */
        for (uint32_t i = 0; row + AHEAD < t->own + t->segment->is.rows && i < width; i += TILE_ROWS)
            __builtin_prefetch(inputs(t, row + AHEAD, t->channels[part]) + i);
        k->convolve(parts[part], rows, t->conv + t->channels[part], t->cache->channels, taps, width);
    }
    for (int part = 0; part < 2; part++) {
        float squares = k->sum_of_squares(parts[part], width) + t->op->epsilon;
        k->scale(parts[part], parts[part], 1 / sqrtf(part ? squares : squares * (float)width), NULL, width);
    }
    memset(step->value + width, 0, (round_up(width, STATE_COLUMNS) - width) * sizeof(float));
    float alpha = gate_input(t, row, false) + t->op->bias[t->head];
    step->decay = expf(t->op->decay[t->head] * (alpha > 20 ? alpha : log1pf(expf(alpha))));
    step->beta = 1 / (1 + expf(-gate_input(t, row, true)));
}

/* The rows from `certain` on leave the state alone. */
static void advance(const head_task *t, float *state, uint32_t certain, uint32_t end)
{
    uint32_t width = t->cache->shape.delta_width;
    delta_step *steps = t->scratch->steps;
    for (uint32_t first = t->history, count; first < end; first += count) {
        count = end - first <= BATCH ? end - first : min_u32(BATCH, certain - first);
        for (uint32_t i = 0; i < count; i++)
            prepare_step(t, first + i, &steps[i]);
        t->pass->kernels->recur(state, t->scratch->spare, width, steps, count, min_u32(count, certain - first));
        for (uint32_t row = max_u32(first, t->own); row < first + count; row++)
            memcpy(float_row(t->pass, t->op->out, t->segment->first_row + row - t->own) + t->head * width,
                   steps[row - first].out, width * sizeof(float));
    }
}

static void write_log(const head_task *t, uint32_t first, uint32_t end, bool owns_key)
{
    const sprig_segment *s = &t->segment->is;
    float *to = cache_log(t->cache, s->slot, t->op->layer, s->log);
    for (uint32_t row = first; row < end; row++, to += t->cache->log_row_floats) {
        for (int part = owns_key ? 0 : 2; part < 3; part++)
            memcpy(to + t->channels[part], inputs(t, row, t->channels[part]), t->cache->shape.delta_width * sizeof *to);
        for (uint32_t second = 0; second < 2 && row >= first + t->history; second++)
            to[t->cache->channels + 2 * t->head + second] = gate_input(t, row, second);
    }
}

/* A head starts on some thirty short runs of memory, and would wait for them one after another. */
static void fetch_start(const head_task *t)
{
    const sprig_cache *cache = t->cache;
    const sprig_segment *s = &t->segment->is;
    const float *log = cache_log(cache, s->slot, t->op->layer, s->log);
    for (int part = 0; part < 3; part++) {
        for (uint32_t at = t->channels[part]; at < t->channels[part] + cache->shape.delta_width; at += TILE_ROWS) {
            for (size_t tap = 0; tap <= t->history; tap++)
                __builtin_prefetch(t->conv + tap * cache->channels + at);
            for (uint32_t row = 0; row < t->own + min_u32(s->rows, AHEAD); row++)
                __builtin_prefetch(inputs(t, row, at));
            for (size_t row = 0; row < t->history; row++)
                __builtin_prefetch(log + row * cache->log_row_floats + at, 1, 2);
        }
    }
}

static void run_head(void *argument, uint32_t task, uint32_t thread)
{
    const op_job *job = argument;
    const sprig_delta_op *op = &job->op->delta;
    const sprig_cache *cache = job->pass->program->cache;
    const sprig_cache_shape *shape = &cache->shape;
    const pass_segment *segment = &job->pass->segments[task / shape->value_heads];
    const sprig_segment *s = &segment->is;
    uint32_t head = task % shape->value_heads, sharing = shape->value_heads / shape->key_heads;
    uint32_t key_head = op->tiled ? head % shape->key_heads : head / sharing, width = shape->delta_width;
    head_task t = {
        .pass = job->pass,
        .op = op,
        .cache = cache,
        .segment = segment,
        .conv = job->pass->conv_weights[job->index],
        .old_log = s->position ? cache_log(cache, s->slot, op->layer, !s->log) : NULL,
        .scratch = thread_scratch(job->pass, thread),
        .head = head,
        .history = shape->taps - 1,
        .own = shape->taps - 1 + (s->position ? s->keep : 0),
        .channels = {key_head * width, (shape->key_heads + key_head) * width, (2 * shape->key_heads + head) * width}};

    float *state = cache_state(cache, s->slot, op->layer, head);
    if (!s->position) {
        memset(state, 0, cache->state_floats * sizeof *state);
        memset(t.scratch->zeros, 0, sizeof t.scratch->zeros);
    }
    fetch_start(&t);
    uint32_t end = t.own + s->rows, certain = end - s->tentative;
    advance(&t, state, certain, end);
    write_log(&t, certain - t.history, end, op->tiled ? head < shape->key_heads : head % sharing == 0);
}

void run_delta(op_job *job)
{
    const sprig_executable *pass = job->pass;
    sprig_cache *cache = pass->program->cache;
    for (const pass_segment *s = pass->segments; s < pass->segments + pass->segment_count; s++)
        cache->logged[2 * s->is.slot + s->is.log] = cache->shape.taps - 1 + s->is.tentative;
    pool_run(pass->device->pool, run_head, job, pass->segment_count * cache->shape.value_heads);
}
