/* Recording a program as graphs, and replaying them. */
#include "executable.h"

#include <stdlib.h>

/* Each of the sizes that decoding and verifying use has a graph to itself. */
static uint32_t next_bucket(uint32_t rows)
{
    return rows < EXACT_ROWS ? rows + 1 : 2 * rows;
}

uint32_t executable_graph_count(uint32_t max_rows)
{
    uint32_t count = 0;
    for (uint32_t rows = 0; rows < max_rows; rows = next_bucket(rows))
        count++;
    return count;
}

static void choose_buckets(sprig_executable *e)
{
    for (uint32_t rows = 0; rows < e->program->max_rows;) {
        rows = (uint32_t)smaller(next_bucket(rows), e->program->max_rows);
        e->buckets[e->bucket_count++].rows = rows;
    }
}

static void record(sprig_device *d, sprig_executable *e, bucket *b)
{
    CUgraph graph = NULL;
    if (!CALL(d, capture_begin, d->stream, DRIVER_CAPTURE_THIS_THREAD)) return;
    /* Blocks that start early crowd onto the SMs that free up first, which costs a wide pass more than it gains. */
    d->is_overlapping = d->overlaps && b->rows <= MOST_NARROW_ROWS;
    for (uint32_t i = 0; i < e->program->op_count; i++)
        launch_op(d, e, i, b->rows);
    d->is_overlapping = false;
    if (!CALL(d, capture_end, d->stream, &graph)) return;
    if (CALL(d, replay_create, &b->replay, graph, 0))
        CALL(d, replay_upload, b->replay, d->stream);
    else
        b->replay = NULL;
    CALL(d, graph_destroy, graph);
}

sprig_status executable_compile(sprig_device *d, const sprig_program *program, sprig_executable **out, sprig_error *err)
{
    *out = NULL;
    if (program->max_rows > MOST_ROWS)
        return sprig_fail(err, SPRIG_UNSUPPORTED, "a pass of %u rows is too wide for CUDA; the limit is %d",
                          program->max_rows, MOST_ROWS);
    sprig_executable *e = calloc(1, sizeof *e);
    if (!e) return out_of_memory(err);
    e->program = program;
    choose_buckets(e);
    sprig_status status = executable_allocate(d, e, err);
    for (uint32_t i = 0; i < e->bucket_count && status == SPRIG_OK; i++) {
        record(d, e, &e->buckets[i]);
        status = device_status(d, err);
    }
    if (status == SPRIG_OK)
        *out = e;
    else
        executable_destroy(d, e);
    return status;
}

void executable_destroy(sprig_device *d, sprig_executable *e)
{
    if (!e) return;
    for (size_t i = 0; i < e->owned_count; i++)
        device_release(d, e->owned[i]);
    for (uint32_t i = 0; i < e->bucket_count; i++)
        if (e->buckets[i].replay) CALL(d, replay_destroy, e->buckets[i].replay);
    for (uint32_t i = 0; e->events && i <= e->program->op_count; i++)
        if (e->events[i]) CALL(d, event_destroy, e->events[i]);
    free(e->events);
    free(e->owned);
    free(e->moved);
    free(e->fusions);
    free(e->constants);
    free(e->storages);
    free(e->host_pass);
    free(e);
}

/* Fills e->host_pass, and returns how many of its bytes are in use. */
static size_t describe_pass(sprig_executable *e, const sprig_segment *segments, uint32_t count)
{
    const sprig_program *p = e->program;
    pass_header *pass = memset(e->host_pass, 0, pages_offset(p));
    uint32_t *pages = (uint32_t *)(pass->segments + p->max_segments), page_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        const sprig_segment *s = SPRIG_AT(segments, i);
        pass->segments[i] = (pass_segment){.rows = s->rows,
                                           .first_row = pass->rows,
                                           .outputs = s->outputs,
                                           .first_output = pass->outputs,
                                           .position = s->position,
                                           .first_visible = s->first_visible,
                                           .first_page = page_count,
                                           .slot = s->slot,
                                           .tentative = s->tentative,
                                           .keep = s->keep,
                                           .log = s->log};
        pass->rows += s->rows;
        pass->outputs += s->outputs;
        if (!p->cache || !p->cache->page_bytes) continue;
        uint32_t used = divide_up(s->position + s->rows, SPRIG_PAGE_ROWS);
        memcpy(pages + page_count, s->pages, used * sizeof *pages);
        page_count += used;
    }
    return pages_offset(p) + page_count * sizeof *pages;
}

/* Launch by launch, since a graph has no times to give. */
static void run_timed(sprig_device *d, sprig_executable *e, uint32_t rows)
{
    if (d->timed) (void)queue_wait(d, NULL);
    CALL(d, event_record, e->events[0], d->stream);
    for (uint32_t i = 0; i < e->program->op_count; i++) {
        launch_op(d, e, i, rows);
        CALL(d, event_record, e->events[i + 1], d->stream);
    }
    d->timed = e;
}

void executable_run(sprig_device *d, sprig_executable *e, const sprig_segment *segments, uint32_t count)
{
    if (!count || d->failure != SPRIG_OK) return;
    queue_upload(d, e->pass, e->host_pass, describe_pass(e, segments, count));
    const bucket *b = e->buckets;
    while (b->rows < e->host_pass->rows && b + 1 < e->buckets + e->bucket_count)
        b++;
    if (e->seconds)
        run_timed(d, e, b->rows);
    else
        CALL(d, replay_launch, b->replay, d->stream);
}

void executable_profile(sprig_device *d, sprig_executable *e, double *seconds)
{
    if (d->timed) (void)queue_wait(d, NULL);
    if (seconds && !e->events) {
        e->events = calloc(e->program->op_count + 1, sizeof(CUevent));
        for (uint32_t i = 0; e->events && i <= e->program->op_count; i++)
            CALL(d, event_create, &e->events[i], 0);
    }
    e->seconds = e->events ? seconds : NULL;
}

void executable_add_times(sprig_device *d, sprig_executable *e)
{
    for (uint32_t i = 0; i < e->program->op_count; i++) {
        float milliseconds = 0;
        CALL(d, event_milliseconds, &milliseconds, e->events[i], e->events[i + 1]);
        e->seconds[i] += milliseconds / 1e3;
    }
}
