/* The first half of attention: norms, rotary positions, and the cache's new rows. */
#include "attention.h"

#include <math.h>

enum { MOST = SPRIG_MAX_HEAD_WIDTH, TASK_ROWS = 16 };

typedef struct turn {
    float cosines[MOST / 2], sines[MOST / 2];
} turn;

static void finish_head(const op_job *job, float *out, const float *in, const float *gains, float factor, const turn *t)
{
    const sprig_attention_op *op = &job->op->attention;
    const cpu_kernels *k = job->pass->kernels;
    uint32_t width = job->pass->program->cache->shape.head_width, half = op->rotary_width / 2;
    if (gains) factor /= sqrtf(k->sum_of_squares(in, width) / (float)width + op->epsilon);
    k->scale(out, in, factor, gains, width);
    for (uint32_t i = 0; i < half; i++) {
        float a = out[i], b = out[i + half];
        out[i] = a * t->cosines[i] - b * t->sines[i];
        out[i + half] = b * t->cosines[i] + a * t->sines[i];
    }
}

static size_t key_index(uint32_t width, uint32_t place, uint32_t i)
{
    return (place / TILE_ROWS * width + i) * TILE_ROWS + place % TILE_ROWS;
}

static size_t value_index(uint32_t place, uint32_t i)
{
    return (i / TILE_ROWS * SPRIG_PAGE_ROWS + place) * TILE_ROWS + i % TILE_ROWS;
}

/* `key` and `value` are padded with zeros to whole groups. */
static void store_head(const op_job *job, cached_head to, uint32_t place, const float *key, const float *value)
{
    const sprig_cache *cache = job->pass->program->cache;
    uint32_t width = cache->shape.head_width;
    if (cache->shape.kv_type == SPRIG_KV_BF16) {
        for (uint32_t i = 0; i < width; i++)
            ((uint16_t *)to.keys)[key_index(width, place, i)] = sprig_to_bf16(key[i]);
        for (uint32_t tile = 0; tile < cache->padded_width; tile += TILE_ROWS) {
            uint16_t *halves = (uint16_t *)to.values + value_index(place, tile);
            for (uint32_t i = 0; i < TILE_ROWS; i++)
                halves[i] = sprig_to_bf16(value[tile + i]);
        }
        return;
    }
    int8_t codes[MOST];
    group_facts facts[MOST / 32];
    job->pass->kernels->quantise(codes, facts, key, 32, cache->groups * 32);
    for (uint32_t i = 0; i < width; i++)
        to.keys[key_index(width, place, i)] = (uint8_t)codes[i];
    for (uint32_t g = 0; g < cache->groups; g++)
        to.key_scales[key_index(cache->groups, place, g)] = facts[g].scale;
    job->pass->kernels->quantise(codes, facts, value, 32, cache->groups * 32);
    for (uint32_t i = 0; i < cache->padded_width; i += TILE_ROWS)
        memcpy(to.values + value_index(place, i), codes + i, TILE_ROWS);
    for (uint32_t g = 0; g < cache->groups; g++)
        to.value_scales[g * SPRIG_PAGE_ROWS + place] = facts[g].scale;
}

static void append_row(const op_job *job, uint32_t row)
{
    const sprig_executable *pass = job->pass;
    const sprig_attention_op *op = &job->op->attention;
    const sprig_cache *cache = pass->program->cache;
    const pass_segment *s = &pass->segments[pass->row_segments[row]];
    uint32_t position = s->is.position + row - s->first_row, width = cache->shape.head_width;
    uint32_t sharing = op->heads / cache->shape.kv_heads;

    turn t;
    for (uint32_t i = 0; i < op->rotary_width / 2; i++)
        sincosf((float)position * op->frequencies[i], &t.sines[i], &t.cosines[i]);
    float key[MOST] = {0}, value[MOST] = {0};
    for (uint32_t h = 0; h < cache->shape.kv_heads; h++) {
        finish_head(job, key, float_row(pass, op->key, row) + h * width, op->key_gains, 1, &t);
        memcpy(value, float_row(pass, op->value, row) + h * width, width * sizeof *value);
        /* Rows that may not see this one still multiply its value by zero, so what is not finite moves to the key. */
        if (!isfinite(pass->kernels->sum_of_squares(value, width))) {
            memset(value, 0, width * sizeof *value);
            key[0] = NAN;
        }
        store_head(job, cache_head(cache, s->is.pages[position / SPRIG_PAGE_ROWS], op->layer, h),
                   position % SPRIG_PAGE_ROWS, key, value);
        for (uint32_t i = 0; op->query && i < sharing; i++)
            finish_head(job, query_row(job, h, row) + i * width,
                        float_row(pass, op->query, row) + (h * sharing + i) * width, op->query_gains,
                        1 / sqrtf((float)width), &t);
    }
}

/* Neighbouring positions share cache lines, so a task takes a run of them. */
static void append_task(void *argument, uint32_t task, uint32_t thread)
{
    (void)thread;
    const op_job *job = argument;
    for (uint32_t row = task * TASK_ROWS; row < min_u32((task + 1) * TASK_ROWS, job->pass->rows); row++)
        append_row(job, row);
}

void append_rows(op_job *job)
{
    pool_run(job->pass->device->pool, append_task, job, divide_up(job->pass->rows, TASK_ROWS));
}
