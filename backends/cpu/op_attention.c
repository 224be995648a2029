/* The second half of attention. The context is cut into spans by absolute position; each gives a partial softmax,
 * and those are merged in order. A wide pass merges as it goes, and a narrow one gives each span to its own task and
 * merges afterwards: the same arithmetic either way. */
#include "attention.h"

#include <math.h>

enum { PAGE = SPRIG_PAGE_ROWS, BLOCK_QUERIES = 48, MOST_SPLIT_ROWS = 64, MOST_SPLIT_BYTES = 64 << 20 };

/* A thread's scratch has each query's scores, then this much for each one's rounded weights, then two partials each. */
enum { ROUNDED_FLOATS = SPAN_ROWS / 2 + TILE_ROWS };

/* A partial softmax is the weighted values, then a tile that starts with the largest score and the weights' sum. */
enum { LARGEST, WEIGHT };

/* Some rows of one segment, with the queries that read one KV head. */
typedef struct query_block {
    const op_job *job;
    const pass_segment *segment;
    uint32_t kv_head, first_row, rows;
    uint32_t first_span, spans;
    uint32_t first_task; /* When split. */
    float *partials;     /* When split: for each span, a partial for each query. */
} query_block;

typedef struct attention_job {
    const op_job *job;
    const sprig_cache *cache;
    uint32_t sharing, block_rows, block_count;
    size_t partial_floats;
    query_block *blocks;
} attention_job;

typedef struct range {
    uint32_t first, end;
} range;

static size_t partial_floats(const sprig_cache *cache)
{
    return cache->padded_width + TILE_ROWS;
}

static size_t most_queries(const sprig_cache *cache, const sprig_attention_op *op)
{
    return max_u32(BLOCK_QUERIES, op->heads / cache->shape.kv_heads);
}

size_t attention_thread_bytes(const sprig_cache *cache, const sprig_attention_op *op)
{
    size_t each_query = SPAN_ROWS + ROUNDED_FLOATS + 2 * partial_floats(cache);
    return sizeof(float) * most_queries(cache, op) * each_query;
}

static size_t query_bytes(const sprig_program *program, const sprig_attention_op *op)
{
    return query_code_bytes(program, op) + round_up(sizeof(float) * program->max_rows * op->heads, 64);
}

static size_t block_bytes(const sprig_program *program)
{
    return round_up(sizeof(query_block) * program->max_rows * program->cache->shape.kv_heads, 64);
}

/* Room for the partials of the widest pass that may be split, if its rows saw the whole cache. */
static size_t partial_bytes(const sprig_program *program, const sprig_attention_op *op)
{
    if (op->mode == SPRIG_ATTEND_NONE) return 0;
    size_t spans = (size_t)program->cache->shape.pages * PAGE / SPAN_ROWS + 1;
    size_t queries = (size_t)min_u32(program->max_rows, MOST_SPLIT_ROWS) * op->heads;
    size_t bytes = spans * queries * partial_floats(program->cache) * sizeof(float);
    return bytes < MOST_SPLIT_BYTES ? bytes : MOST_SPLIT_BYTES;
}

size_t attention_shared_bytes(const sprig_program *program, const sprig_attention_op *op)
{
    return query_bytes(program, op) + block_bytes(program) + partial_bytes(program, op);
}

static range visible(const query_block *b, uint32_t row)
{
    const sprig_attention_op *op = &b->job->op->attention;
    const sprig_segment *s = &b->segment->is;
    uint32_t next = s->position + row - b->segment->first_row + 1;
    return (range){max_u32(s->first_visible, op->window && next > op->window ? next - op->window : 0),
                   op->mode == SPRIG_ATTEND_BLOCK ? s->position + s->rows : next};
}

static range clipped(range r, uint32_t first, uint32_t length)
{
    uint32_t low = min_u32(max_u32(r.first, first), first + length);
    return (range){low - first, max_u32(low, min_u32(r.end, first + length)) - first};
}

static range block_visible(const query_block *b)
{
    return (range){visible(b, b->first_row).first, visible(b, b->first_row + b->rows - 1).end};
}

static cached_head head_at(const attention_job *a, const query_block *b, uint32_t position)
{
    return cache_head(a->cache, b->segment->is.pages[position / PAGE], a->job->op->attention.layer, b->kv_head);
}

/* Turns a query's scores into weights, which are zero wherever the block looks and this query may not. */
static void weigh_scores(const attention_job *a, float *scores, range block, range own, float *partial)
{
    size_t first = block.first / TILE_ROWS * TILE_ROWS, end = round_up(block.end, TILE_ROWS);
    float *facts = partial + a->cache->padded_width;
    memset(partial, 0, a->partial_floats * sizeof *partial);
    if (own.first == own.end) {
        memset(scores + first, 0, (end - first) * sizeof *scores);
        return;
    }
    for (size_t i = first; i < own.first; i++)
        scores[i] = -INFINITY;
    for (size_t i = own.end; i < end; i++)
        scores[i] = -INFINITY;
    facts[WEIGHT] = a->job->pass->kernels->exponentiate(scores + first, end - first, &facts[LARGEST]);
}

/* What is read next is prefetched: the span's keys are followed by its values, and those by the next span. */
static void find_span(const attention_job *a, const query_block *b, uint32_t start, range block, cached_span *keys,
                      cached_span *values)
{
    const sprig_cache *c = a->cache;
    *keys = *values = (cached_span){.first_tile = block.first / TILE_ROWS,
                                    .end_tile = divide_up(block.end, TILE_ROWS),
                                    .bits = c->bits,
                                    .groups = c->groups,
                                    .group_width = c->group_width,
                                    .group_bytes = c->group_bytes,
                                    .fetches_near = a->job->pass->device->fetches_near,
                                    .bypasses_cache = a->job->pass->bypasses_cache};
    const uint32_t first = block.first / PAGE, end = divide_up(block.end, PAGE);
    for (uint32_t page = first; page < end; page++) {
        const cached_head head = head_at(a, b, start + page * PAGE);
        keys->pages[page] = head.keys;
        values->pages[page] = keys->next[keys->next_count++] = head.values;
    }
    const uint32_t last = block_visible(b).end - 1;
    for (uint32_t at = start + SPAN_ROWS; at <= last && at < start + 2 * SPAN_ROWS; at += PAGE)
        values->next[values->next_count++] = head_at(a, b, at).keys;
    if (!values->next_count) values->next[values->next_count++] = values->pages[end - 1];
}

static void attend_span(const attention_job *a, const query_block *b, uint32_t span, float *partials, uint32_t thread)
{
    const cpu_kernels *k = a->job->pass->kernels;
    const uint32_t start = span * SPAN_ROWS, queries = b->rows * a->sharing;
    const range block = clipped(block_visible(b), start, SPAN_ROWS);
    float *scores = thread_scratch(a->job->pass, thread), *room = scores + (size_t)queries * SPAN_ROWS;
    cached_span keys, values;
    find_span(a, b, start, block, &keys, &values);
    k->score_keys(&keys, queries_from(a->job, b->kv_head, b->first_row), queries, scores);
    for (size_t q = 0; q < queries; q++) {
        range own = clipped(visible(b, b->first_row + (uint32_t)q / a->sharing), start, SPAN_ROWS);
        weigh_scores(a, scores + q * SPAN_ROWS, block, own, partials + q * a->partial_floats);
    }
    const rounded_rows rounded = {(int16_t *)room, room + (size_t)queries * SPAN_ROWS / 2, SPAN_ROWS};
    k->weigh_values(&values, &(weighing){scores, queries, partials, a->partial_floats, rounded});
}

static void merge(const attention_job *a, float *total, const float *partial)
{
    uint32_t width = a->cache->padded_width;
    float *into = total + width;
    const float *from = partial + width;
    if (from[WEIGHT] == 0) return;
    if (into[WEIGHT] == 0) {
        memcpy(total, partial, a->partial_floats * sizeof *total);
        return;
    }
    float largest = fmaxf(into[LARGEST], from[LARGEST]);
    float old_share = expf(into[LARGEST] - largest), new_share = expf(from[LARGEST] - largest);
    a->job->pass->kernels->blend(total, total, old_share, partial, new_share, width);
    into[LARGEST] = largest;
    into[WEIGHT] = into[WEIGHT] * old_share + from[WEIGHT] * new_share;
}

/* Merges a block's spans, computing those that no task has yet, and writes its output. */
static void finish_block(void *argument, uint32_t task, uint32_t thread)
{
    const attention_job *a = argument;
    const query_block *b = &a->blocks[a->block_count - 1 - task]; /* The longest first. */
    const sprig_executable *pass = a->job->pass;
    size_t queries = (size_t)b->rows * a->sharing, span_floats = queries * a->partial_floats;
    size_t width = a->cache->shape.head_width;
    float *totals = (float *)thread_scratch(pass, thread) + queries * (SPAN_ROWS + ROUNDED_FLOATS);
    for (uint32_t i = 0; i < b->spans; i++) {
        float *partials = b->partials ? b->partials + i * span_floats : i ? totals + span_floats : totals;
        if (!b->partials) attend_span(a, b, b->first_span + i, partials, thread);
        if (!i) totals = partials;
        for (size_t at = 0; i && at < span_floats; at += a->partial_floats)
            merge(a, totals + at, partials + at);
    }
    for (size_t q = 0; q < queries; q++) {
        const float *total = totals + q * a->partial_floats;
        float *out = float_row(pass, a->job->op->attention.out, b->first_row + q / a->sharing);
        pass->kernels->scale(out + (b->kv_head * a->sharing + q % a->sharing) * width, total,
                             1 / total[a->cache->padded_width + WEIGHT], NULL, width);
    }
}

static void span_task(void *argument, uint32_t task, uint32_t thread)
{
    const attention_job *a = argument;
    const query_block *b = &a->blocks[a->block_count - 1];
    while (b->first_task > task)
        b--;
    uint32_t i = task - b->first_task;
    attend_span(a, b, b->first_span + i, b->partials + (size_t)i * b->rows * a->sharing * a->partial_floats, thread);
}

static void list_blocks(attention_job *a)
{
    const sprig_executable *pass = a->job->pass;
    for (uint32_t head = 0; head < a->cache->shape.kv_heads; head++) {
        for (const pass_segment *s = pass->segments; s < pass->segments + pass->segment_count; s++) {
            for (uint32_t row = 0; row < s->is.rows; row += a->block_rows) {
                query_block b = {.job = a->job, .segment = s, .kv_head = head, .first_row = s->first_row + row};
                b.rows = min_u32(a->block_rows, s->is.rows - row);
                range all = block_visible(&b);
                b.first_span = all.first / SPAN_ROWS;
                b.spans = divide_up(all.end, SPAN_ROWS) - b.first_span;
                a->blocks[a->block_count++] = b;
            }
        }
    }
}

/* Gives every span a task and room for its partials, and returns how many there are: 0 if that would not help. */
static uint32_t split_spans(attention_job *a, float *room)
{
    size_t floats = 0;
    uint32_t tasks = 0, threads = a->job->pass->device->threads;
    for (query_block *b = a->blocks; b < a->blocks + a->block_count; b++) {
        b->first_task = tasks;
        tasks += b->spans;
        floats += (size_t)b->spans * b->rows * a->sharing * a->partial_floats;
    }
    if (threads == 1 || tasks == a->block_count || a->block_count >= 4 * threads ||
        a->job->pass->rows > MOST_SPLIT_ROWS ||
        floats * sizeof *room > partial_bytes(a->job->pass->program, &a->job->op->attention))
        return 0;
    for (query_block *b = a->blocks; b < a->blocks + a->block_count; b++) {
        b->partials = room;
        room += (size_t)b->spans * b->rows * a->sharing * a->partial_floats;
    }
    return tasks;
}

void run_attention(op_job *job)
{
    const sprig_program *program = job->pass->program;
    const sprig_attention_op *op = &job->op->attention;
    append_rows(job);
    if (op->mode == SPRIG_ATTEND_NONE) return;

    uint8_t *blocks = job->pass->shared_scratch.data + query_bytes(program, op);
    attention_job a = {.job = job, .cache = program->cache, .blocks = (query_block *)blocks};
    a.sharing = op->heads / a.cache->shape.kv_heads;
    a.block_rows = max_u32(1, BLOCK_QUERIES / a.sharing);
    a.partial_floats = partial_floats(a.cache);
    list_blocks(&a);
    pool_run(job->pass->device->pool, span_task, &a, split_spans(&a, (float *)(blocks + block_bytes(program))));
    pool_run(job->pass->device->pool, finish_block, &a, a.block_count);
}
