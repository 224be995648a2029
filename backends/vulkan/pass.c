/* Running a pass: upload its tables, and replay the commands that were recorded for its shape. */
#include "executable.h"

static pass_tables tables_for(pass_shape shape)
{
    pass_tables at = {.row_segments = shape.segments * sizeof(struct pass_segment)};
    at.output_rows = at.row_segments + shape.rows * sizeof(uint32_t);
    at.bundles = at.output_rows + shape.outputs * sizeof(uint32_t);
    at.pages = rounded(at.bundles + shape.bundles * sizeof(uint32_t), sizeof(uint64_t));
    return at;
}

uint64_t pass_most_table_bytes(const sprig_program *program)
{
    pass_shape widest = {program->max_rows, program->max_rows, program->max_segments, program->max_rows, 0};
    uint64_t pages = steps_in(program->max_positions, PAGE_ROWS);
    return tables_for(widest).pages + program->max_segments * pages * sizeof(uint64_t);
}

static uint32_t pages_of(const sprig_executable *e, const sprig_segment *s)
{
    const sprig_cache *cache = e->program->cache;
    return cache && cache->pages.count ? steps_in((uint64_t)s->position + s->rows, PAGE_ROWS) : 0;
}

static pass_shape shape_of(const sprig_executable *e, const sprig_segment *segments, uint32_t count)
{
    pass_shape shape = {.segments = count};
    for (uint32_t i = 0; i < count; i++) {
        const sprig_segment *s = SPRIG_AT(segments, i);
        shape.rows += s->rows;
        shape.outputs += s->outputs;
        shape.bundles += steps_in(s->rows, attention_bundle_rows(e->program->cache));
        shape.pages = most(shape.pages, power_of_two_from(pages_of(e, s)));
    }
    return shape;
}

static void upload_tables(sprig_device *device, sprig_executable *e, pass_shape shape, const sprig_segment *segments)
{
    const sprig_cache *cache = e->program->cache;
    pass_tables at = tables_for(shape);
    struct pass_segment *described = (struct pass_segment *)e->host_tables;
    uint32_t *row_segments = (uint32_t *)(e->host_tables + at.row_segments);
    uint32_t *output_rows = (uint32_t *)(e->host_tables + at.output_rows);
    uint32_t *bundles = (uint32_t *)(e->host_tables + at.bundles);
    uint64_t end = at.pages;
    for (uint32_t i = 0, row = 0; i < shape.segments; i++) {
        const sprig_segment *s = SPRIG_AT(segments, i);
        described[i] = (struct pass_segment){.slot = cache ? address_of(array_item(&cache->slots, s->slot)) : 0,
                                             .pages = address_of(e->tables) + end,
                                             .first_row = row,
                                             .position = s->position,
                                             .rows = s->rows,
                                             .tentative = s->tentative,
                                             .keep = s->position ? s->keep : 0,
                                             .written_log = s->log,
                                             .first_visible = s->first_visible};
        uint64_t *pages = (uint64_t *)(e->host_tables + end);
        for (uint32_t page = 0; cache && page < pages_of(e, s); page++, end += sizeof *pages)
            pages[page] = address_of(array_item(&cache->pages, s->pages[page]));
        for (uint32_t own = 0; own < s->rows; own++, row++) {
            row_segments[row] = i;
            if (own % attention_bundle_rows(cache) == 0) *bundles++ = row;
            if (own >= s->rows - s->outputs) *output_rows++ = row;
        }
    }
    queue_write(device, e->tables, e->host_tables, end);
}

static bool writes_to(const op_context *c, const sprig_matmul_op *op, sprig_value_id id)
{
    for (uint32_t i = 0; i < op->count; i++)
        if (value_address(c, op->out[i]) == value_address(c, id)) return true;
    return false;
}

/* A layer's projections can take several ops, which need not wait for each other. */
static bool can_overlap(const op_context *c, const sprig_op *first, const sprig_op *second)
{
    if (first->kind != SPRIG_OP_MATMUL || second->kind != SPRIG_OP_MATMUL) return false;
    const sprig_matmul_op *a = &first->matmul, *b = &second->matmul;
    for (uint32_t i = 0; i < a->count; i++)
        if (writes_to(c, b, a->out[i])) return false;
    return !writes_to(c, a, b->in) && !writes_to(c, b, a->in);
}

/* The ops from `first` up to this one may run in any order. */
static uint32_t end_of_overlap(const op_context *c, uint32_t first)
{
    const sprig_program *program = c->executable->program;
    for (uint32_t end = first + 1; end < program->op_count; end++)
        for (uint32_t i = first; i < end; i++)
            if (!can_overlap(c, SPRIG_AT(program->ops, i), SPRIG_AT(program->ops, end))) return end;
    return program->op_count;
}

static void record_op(const op_context *c, const sprig_op *op)
{
    switch (op->kind) {
    case SPRIG_OP_EMBED: record_embed(c, &op->embed); break;
    case SPRIG_OP_PREPARE: record_prepare(c, &op->prepare); break;
    case SPRIG_OP_MATMUL: record_matmul(c, &op->matmul); break;
    case SPRIG_OP_DELTA: record_delta(c, &op->delta); break;
    case SPRIG_OP_ATTENTION: record_attention(c, &op->attention); break;
    case SPRIG_OP_JOIN: record_join(c, &op->join); break;
    case SPRIG_OP_GATHER: record_gather(c, &op->gather); break;
    default: record_pick(c, &op->pick); break;
    }
}

/* Timestamp 0 is the start of the pass, and timestamp i + 1 the end of op i. */
static void record_timestamp(recorder *r, const sprig_executable *e, uint32_t index)
{
    VkCommandBuffer commands = e->seconds ? record_commands(r) : VK_NULL_HANDLE;
    if (!commands) return;
    if (!index) r->device->vk.CmdResetQueryPool(commands, e->timestamps, 0, e->program->op_count + 1);
    r->device->vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, e->timestamps, index);
}

static void record_pass(recorder *r, const sprig_executable *e, pass_shape shape)
{
    const sprig_program *program = e->program;
    op_context c = {r, e, program->cache, shape, tables_for(shape), NULL};
    record_timestamp(r, e, 0);
    for (uint32_t first = 0, end; first < program->op_count; first = end) {
        end = e->seconds ? first + 1 : end_of_overlap(&c, first);
        if (first) record_barrier(r);
        /* The last is as a rule a delta layer's gates: a few slow workgroups, which should not be the last to start. */
        for (uint32_t i = end; i > first; i--) {
            c.constants = &e->constants[i - 1];
            record_op(&c, SPRIG_AT(program->ops, i - 1));
        }
        record_timestamp(r, e, end);
    }
    record_end(r);
}

void pass_make_pipelines(sprig_device *device, const sprig_executable *e)
{
    const sprig_program *program = e->program;
    /* Kernels change only at powers of two, and are all in use by one wide tile's worth of rows. */
    for (uint32_t count = 1; count <= WIDE_TOKENS; count *= 2) {
        uint32_t rows = least(count, program->max_rows);
        pass_shape shape = {rows, least(rows, program->max_outputs), 1, 1, 1};
        record_pass(&(recorder){.device = device}, e, shape);
    }
}

static recording *recording_for(sprig_device *device, sprig_executable *e, pass_shape shape)
{
    kept_recording *found = NULL, *oldest = e->kept;
    for (kept_recording *k = e->kept; k < e->kept + KEPT_RECORDINGS && !found; k++) {
        if (memcmp(&k->shape, &shape, sizeof shape) == 0) found = k;
        if (k->last_use < oldest->last_use) oldest = k;
    }
    if (!found) {
        found = oldest;
        found->shape = shape;
        recording_clear(device, &found->commands);
        record_pass(&(recorder){.device = device, .into = &found->commands}, e, shape);
    }
    found->last_use = ++e->runs;
    return &found->commands;
}

/* The next pass would overwrite the timestamps, so a timed pass is waited for. */
static void add_times(sprig_device *device, const sprig_executable *e)
{
    const adapter *a = &device->adapter;
    uint64_t valid = UINT64_MAX >> (64 - a->timestamp_bits), ticks[2];
    queue_drain(device);
    for (uint32_t i = 0; i < e->program->op_count && !device->failure; i++) {
        VkResult result = device->vk.GetQueryPoolResults(device->handle, e->timestamps, i, 2, sizeof ticks, ticks,
                                                         sizeof *ticks, VK_QUERY_RESULT_64_BIT);
        if (device_check(device, result, "reading timestamps"))
            e->seconds[i] += 1e-9 * a->properties.limits.timestampPeriod * (double)((ticks[1] - ticks[0]) & valid);
    }
}

void pass_run(sprig_device *device, sprig_executable *e, const sprig_segment *segments, uint32_t count)
{
    if (!count || device->failure) return;
    pass_shape shape = shape_of(e, segments, count);
    recording *commands = recording_for(device, e, shape);
    upload_tables(device, e, shape, segments);
    recording_submit(device, commands);
    if (e->seconds) add_times(device, e);
}

void pass_profile(sprig_device *device, sprig_executable *e, double *seconds)
{
    if (seconds && !device->adapter.timestamp_bits) {
        device->host->log(device->host, SPRIG_LOG_WARNING, "%s has no timestamps, so every op's time reads as zero",
                          device->adapter.properties.deviceName);
        return;
    }
    VkQueryPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = e->program->op_count + 1};
    if (seconds && !e->timestamps)
        device_check(device, device->vk.CreateQueryPool(device->handle, &pool, NULL, &e->timestamps), "profiling");
    for (kept_recording *k = e->kept; k < e->kept + KEPT_RECORDINGS && !seconds != !e->seconds; k++) {
        recording_clear(device, &k->commands);
        *k = (kept_recording){0};
    }
    e->seconds = seconds;
}
