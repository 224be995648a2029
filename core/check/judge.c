/* Judging a backend by each case. */
#include "check/trial.h"
#include "common.h"

#include <math.h>

static sprig_status results_for(const trial *t, trial_results *results, sprig_error *err)
{
    *results = (trial_results){.count = 2 * (size_t)t->is->length};
    for (uint32_t i = 0; i < t->output_count; i++)
        results->width += t->outputs[i].width;
    results->rows = calloc(results->count * results->width + 1, sizeof(float));
    return results->rows ? SPRIG_OK : out_of_memory(err);
}

static sprig_status compare_with_reference(const trial *t, const trial_results *want, const trial_results *got,
                                           sprig_error *err)
{
    const float *a = want->rows, *b = got->rows;
    for (size_t row = 0; row < want->count; row++) {
        for (uint32_t output = 0; output < t->output_count; output++) {
            size_t width = t->outputs[output].width;
            double size = 0, distance = 0;
            for (size_t i = 0; i < width; i++) {
                size += (double)a[i] * a[i];
                distance += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
            }
            bool close = t->is->tolerance > 0 && sqrt(distance) <= t->is->tolerance * sqrt(size);
            if (!close && memcmp((const char *)a, (const char *)b, width * sizeof *a) != 0)
                return sprig_fail(err, SPRIG_DEVICE, "output %u is %.2g from the reference at row %zu; the limit is %g",
                                  output, sqrt(distance / size), row, t->is->tolerance);
            a += width;
            b += width;
        }
    }
    return SPRIG_OK;
}

static sprig_status compare_widths(trial *t, const trial_results *whole, schedule how, sprig_error *err)
{
    static const char *const passes[] = {[SCHEDULE_SINGLE] = "passes of one row",
                                         [SCHEDULE_RAGGED] = "uneven passes with drafts",
                                         [SCHEDULE_DRAFTS] = "a wide pass with drafts"};
    trial_results other;
    size_t row_bytes = whole->width * sizeof(float);
    sprig_status status = results_for(t, &other, err);
    if (status != SPRIG_OK) return status;
    memcpy(other.rows, whole->rows, whole->count * row_bytes);
    status = trial_run(t, how, &other, err);
    for (size_t row = 0; row < whole->count && status == SPRIG_OK; row++)
        if (memcmp((const char *)other.rows + row * row_bytes, (const char *)whole->rows + row * row_bytes,
                   row_bytes) != 0)
            status =
                sprig_fail(err, SPRIG_DEVICE, "row %zu has other bits in %s than in one wide pass", row, passes[how]);
    free(other.rows);
    return status;
}

static sprig_status run_whole(trial *t, trial_results *results, sprig_error *err)
{
    sprig_status status = results_for(t, results, err);
    return status == SPRIG_OK ? trial_run(t, SCHEDULE_WHOLE, results, err) : status;
}

static sprig_status judge(trial *t, const backend_device *oracle, sprig_error *err)
{
    trial reference;
    trial_results want = {0}, got = {0};
    sprig_status status = trial_open(&reference, t->is, oracle, err);
    if (status == SPRIG_OK) status = run_whole(&reference, &want, err);
    if (status == SPRIG_OK) status = run_whole(t, &got, err);
    if (status == SPRIG_OK) status = compare_with_reference(t, &want, &got, err);
    /* Within a block, what a row sees is meant to depend on the segment. */
    bool any_width = t->is->attention.mode != SPRIG_ATTEND_BLOCK;
    if (status == SPRIG_OK && any_width) status = compare_widths(t, &got, SCHEDULE_SINGLE, err);
    if (status == SPRIG_OK && any_width) status = compare_widths(t, &got, SCHEDULE_RAGGED, err);
    if (status == SPRIG_OK && t->is->spoiled) status = compare_widths(t, &got, SCHEDULE_DRAFTS, err);
    free(want.rows);
    free(got.rows);
    store_close(&reference.store);
    return status;
}

static bool is_declared(const sprig_backend *backend, const trial *t)
{
    for (size_t i = 0; i < t->g->op_count; i++)
        if (!(backend->ops >> t->g->ops[i].kind & 1)) return false;
    for (uint32_t i = 0; i < t->tensor_count; i++)
        if (!(backend->types >> t->tensors[i].tensor.encoding.type & 1)) return false;
    return true;
}

uint32_t check_device(const backend_device *on, const backend_device *oracle, bool quick, sprig_check_fn on_case,
                      void *user)
{
    uint32_t failed = 0;
    for (const check_case *c = check_cases; c->name; c++) {
        if (quick && !c->quick) continue;
        if (c->cache.attention_layers && !(on->backend->kv_types >> c->cache.kv_type & 1)) continue;
        trial t;
        sprig_error error;
        sprig_status status = trial_open(&t, c, on, &error);
        if (status == SPRIG_OK) status = judge(&t, oracle, &error);
        if (is_declared(on->backend, &t)) {
            failed += status != SPRIG_OK;
            on_case(user, c->name, status == SPRIG_OK ? NULL : error.message);
        }
        store_close(&t.store);
    }
    return failed;
}
