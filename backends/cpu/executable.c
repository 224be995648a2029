/* Giving a program its memory, and walking its ops. */
#include "pass.h"

#include <stdlib.h>
#include <time.h>

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static sprig_status place_values(sprig_executable *x, sprig_error *err)
{
    const sprig_program *p = x->program;
    size_t *starts = calloc(p->storage_count + 1, sizeof *starts), total = 0;
    if (!starts) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    for (uint32_t id = 1; id < p->value_count; id++) {
        const sprig_value *v = value_of(x, id);
        size_t row = v->group ? v->width + v->width / v->group * sizeof(group_facts) : v->width * sizeof(float);
        if (v->storage)
            starts[v->storage] = larger(starts[v->storage], row * (v->outputs_only ? p->max_outputs : p->max_rows));
        x->thread_bytes = larger(x->thread_bytes, v->width * sizeof(float));
    }
    for (uint32_t s = 0; s < p->storage_count; s++) {
        size_t bytes = round_up(starts[s], 128) + 384; /* Staggered, so that equal rows do not share cache sets. */
        starts[s] = total;
        total += bytes;
    }
    /* Clearing a huge page can take as long as a small model's step, which a drafter's few rows never repay. */
    sprig_status status = map_memory(&x->values, total, total >= 1 << 20, "activations", err);
    for (uint32_t id = 1; id < p->value_count && status == SPRIG_OK; id++) {
        const sprig_value *v = value_of(x, id);
        x->data[id] = v->buffer ? v->buffer->memory.data : x->values.data + starts[v->storage];
    }
    free(starts);
    return status;
}

static float *by_tap(const float *conv, const sprig_cache *cache)
{
    size_t taps = cache->shape.taps, channels = cache->channels;
    float *weights = calloc(taps * channels, sizeof *weights);
    for (size_t i = 0; weights && i < taps * channels; i++)
        weights[i % taps * channels + i / taps] = conv[i];
    return weights;
}

static sprig_status prepare_ops(sprig_executable *x, sprig_error *err)
{
    const sprig_program *p = x->program;
    for (uint32_t i = 0; i < p->op_count; i++) {
        const sprig_op *op = SPRIG_AT(p->ops, i);
        if (op->kind == SPRIG_OP_DELTA) {
            x->conv_weights[i] = by_tap(op->delta.conv, p->cache);
            if (!x->conv_weights[i]) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
            x->thread_bytes = larger(x->thread_bytes, delta_thread_bytes(p->cache));
        } else if (op->kind == SPRIG_OP_ATTENTION) {
            x->thread_bytes = larger(x->thread_bytes, attention_thread_bytes(p->cache, &op->attention));
            x->shared_bytes = larger(x->shared_bytes, attention_shared_bytes(p, &op->attention));
        } else if (op->kind == SPRIG_OP_MATMUL) {
            x->split_bytes = larger(x->split_bytes, split_thread_bytes(x, &op->matmul));
        } else if (op->kind == SPRIG_OP_PICK) {
            x->shared_bytes = larger(x->shared_bytes, pick_shared_bytes(x, &op->pick));
        }
    }
    x->bypasses_cache = should_bypass_cache(x);
    const size_t table_bytes = table_thread_bytes(x); /* Only tables are worth huge pages. */
    x->thread_bytes = round_up(larger(x->thread_bytes, table_bytes), 4096);
    sprig_status status =
        map_memory(&x->thread_scratch, x->thread_bytes * x->device->threads, table_bytes > 0, "scratch", err);
    if (status == SPRIG_OK) status = map_memory(&x->splits, x->split_bytes * x->device->threads, false, "scratch", err);
    return status == SPRIG_OK ? map_memory(&x->shared_scratch, x->shared_bytes, false, "scratch", err) : status;
}

sprig_status executable_compile(sprig_device *device, const sprig_program *program, sprig_executable **out,
                                sprig_error *err)
{
    *out = NULL;
    sprig_executable *x = malloc(sizeof *x);
    if (!x) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    *x = (sprig_executable){.device = device,
                            .kernels = device->kernels,
                            .program = program,
                            .data = calloc(program->value_count, sizeof(uint8_t *)),
                            .conv_weights = calloc(program->op_count + 1, sizeof(float *)),
                            .segments = calloc(program->max_segments, sizeof *x->segments),
                            .row_segments = calloc(program->max_rows, sizeof *x->row_segments)};
    bool allocated = x->data && x->conv_weights && x->segments && x->row_segments;
    sprig_status status = allocated ? place_values(x, err) : sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    if (status == SPRIG_OK) status = prepare_ops(x, err);
    if (status == SPRIG_OK)
        *out = x;
    else
        executable_destroy(device, x);
    return status;
}

void executable_destroy(sprig_device *device, sprig_executable *executable)
{
    sprig_executable *x = executable;
    if (!x) return;
    pool_drop_chore(device->pool);
    for (uint32_t i = 0; x->conv_weights && i < x->program->op_count; i++)
        free(x->conv_weights[i]);
    unmap_memory(&x->values);
    unmap_memory(&x->thread_scratch);
    unmap_memory(&x->shared_scratch);
    unmap_memory(&x->splits);
    free(x->conv_weights);
    free(x->data);
    free(x->segments);
    free(x->row_segments);
    free(x);
}

void executable_profile(sprig_device *device, sprig_executable *executable, double *seconds)
{
    (void)device;
    executable->seconds = seconds;
}

static void begin_pass(sprig_executable *x, const sprig_segment *segments, uint32_t count)
{
    x->number++;
    x->segment_count = count;
    x->rows = x->outputs = 0;
    for (uint32_t i = 0; i < count; i++) {
        const sprig_segment *s = SPRIG_AT(segments, i);
        x->segments[i] = (pass_segment){*s, x->rows};
        for (uint32_t r = 0; r < s->rows; r++)
            x->row_segments[x->rows++] = i;
        x->outputs += s->outputs;
    }
}

void executable_run(sprig_device *device, sprig_executable *executable, const sprig_segment *segments, uint32_t count)
{
    (void)device;
    static void (*const runners[])(op_job *) = {
        [SPRIG_OP_EMBED] = run_embed,         [SPRIG_OP_PREPARE] = run_prepare, [SPRIG_OP_DELTA] = run_delta,
        [SPRIG_OP_ATTENTION] = run_attention, [SPRIG_OP_JOIN] = run_join,       [SPRIG_OP_GATHER] = run_gather,
        [SPRIG_OP_PICK] = run_pick,
    };
    const sprig_program *p = executable->program;
    begin_pass(executable, segments, count);
    for (uint32_t i = 0; i < p->op_count;) {
        op_job job = {executable, SPRIG_AT(p->ops, i), i};
        double start = executable->seconds ? seconds_now() : 0;
        if (job.op->kind == SPRIG_OP_MATMUL) {
            i += run_matmuls(&job, executable->seconds ? 1 : p->op_count - i);
        } else {
            runners[job.op->kind](&job);
            i++;
        }
        if (executable->seconds) executable->seconds[job.index] += seconds_now() - start;
    }
}
