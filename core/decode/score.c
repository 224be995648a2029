/* Reading a given text for its logits and hidden states. */
#include "decode/engine.h"

typedef struct scoring {
    sprig_score_fn on_row;
    void *user;
    float *logits, *hidden; /* Room for READ_ROWS rows of each. */
} scoring;

/* A chunk's logits can take a gigabyte, so they come over a few rows at a time. */
enum { READ_ROWS = 16 };

static sprig_status score_chunk(sprig_engine *e, sequence *s, uint32_t rows, const scoring *to, sprig_error *err)
{
    const sprig_backend *backend = e->on.backend;
    size_t columns = e->model->shape.vocabulary, width = e->model->shape.width;
    sequence_reserve(e, s, s->length + rows);
    sprig_segment segment = sequence_segment(s, rows, rows, 0);
    backend->write(e->on.device, e->tokens, 0, s->tokens + s->length, rows * sizeof *s->tokens);
    backend->run(e->on.device, e->graph->executable, &segment, 1);
    sequence_advance(s, &segment, rows);

    sprig_status status = SPRIG_OK;
    for (size_t first = 0; first < rows && status == SPRIG_OK; first += READ_ROWS) {
        size_t count = min_u32(READ_ROWS, rows - (uint32_t)first);
        backend->read(e->on.device, to->logits, e->logits, 4 * first * columns, 4 * count * columns);
        backend->read(e->on.device, to->hidden, engine_tap(e, SPRIG_TAP_FINAL), 4 * first * width, 4 * count * width);
        status = engine_wait(e, err);
        for (size_t i = 0; i < count && status == SPRIG_OK; i++)
            status = to->on_row(to->user, segment.position + (uint32_t)(first + i), to->logits + i * columns,
                                to->hidden + i * width, err);
    }
    return status;
}

sprig_status sprig_engine_score(sprig_engine *engine, const int32_t *tokens, uint32_t count, sprig_score_fn on_row,
                                void *user, sprig_error *err)
{
    sprig_engine *e = engine;
    if (!e->limits.scoring) return sprig_fail(err, SPRIG_INVALID, "the engine was not opened for scoring");
    if (e->failure != SPRIG_OK) return engine_wait(e, err);
    if (count > e->info.context) return prompt_too_long(count, e->info.context, err);
    sprig_status status = engine_check_tokens(e, tokens, count, err);
    if (status != SPRIG_OK) return status;

    scoring to = {on_row, user, calloc(e->model->shape.vocabulary, READ_ROWS * sizeof(float)),
                  calloc(e->model->shape.width, READ_ROWS * sizeof(float))};
    sequence *s = to.logits && to.hidden ? sequence_begin(e, tokens, count, count) : NULL;
    if (!s) status = out_of_memory(err);
    while (status == SPRIG_OK && s->length < count)
        status = score_chunk(e, s, min_u32(e->info.chunk, count - s->length), &to, err);
    if (s) sequence_end(e, s, false, 0);
    free(to.logits);
    free(to.hidden);
    return status;
}
