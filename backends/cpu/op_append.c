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

/* A key or a value, as the cache holds it. It starts as zeros. */
typedef struct coded_head {
    int16_t codes[MOST];
    float scales[MOST / 32];
} coded_head;

static void code_as_int8(const op_job *job, coded_head *to, const float *x)
{
    const sprig_cache *cache = job->pass->program->cache;
    int8_t codes[MOST];
    group_facts facts[MOST / 32];
    job->pass->kernels->quantise(codes, facts, x, 32, cache->padded_width);
    for (uint32_t i = 0; i < cache->padded_width; i++)
        to->codes[i] = (int16_t)codes[i];
    for (uint32_t g = 0; g < cache->groups; g++)
        to->scales[g] = facts[g].scale;
}

/* Rounds to BF16, and then to multiples of the least power of two that KEY_BITS or VALUE_BITS allow. Only a number
 * whose code is under 128 loses anything by that. */
static void code_as_bf16(const op_job *job, coded_head *to, float *x, bool is_key)
{
    const uint32_t width = job->pass->program->cache->padded_width;
    int16_t largest = 0; /* Sizes are in the order of their bits. */
    for (uint32_t i = 0; i < width; i++) {
        const uint16_t bits = sprig_to_bf16(x[i]);
        const int16_t size = (int16_t)(bits & 0x7fff);
        largest = (int16_t)(size > largest ? size : largest);
        x[i] = sprig_from_bf16(bits);
    }
    const float bound =
        is_key ? sqrtf(job->pass->kernels->sum_of_squares(x, width)) : sprig_from_bf16((uint16_t)largest);
    if (!isfinite(bound)) {
        to->scales[0] = NAN;
        return;
    }
    int exponent;
    frexpf(fmaxf(bound, 1e-15F), &exponent); /* The length of a smaller key may have underflowed. */
    to->scales[0] = ldexpf(1, exponent - (is_key ? KEY_BITS : VALUE_BITS));
    const float inverse = 1 / to->scales[0];
    for (uint32_t i = 0; i < width; i++)
        to->codes[i] = (int16_t)(x[i] * inverse + ROUNDER - ROUNDER);
}

/* Where a row's code for a column is, in tiles of `depth` columns. */
static size_t pair_index(size_t depth, size_t row, size_t column)
{
    return (row / TILE_ROWS * depth + column / 2 * 2) * TILE_ROWS + row % TILE_ROWS * 2 + column % 2;
}

/* `x` is padded with zeros to whole groups, and is rounded in place. */
static inline void store(const op_job *job, uint8_t *half, uint32_t place, float *x, bool is_key)
{
    const sprig_cache *cache = job->pass->program->cache;
    const size_t width = cache->group_width;
    const bool bytes = cache->bits == 8;
    coded_head coded = {0};
    if (bytes)
        code_as_int8(job, &coded, x);
    else
        code_as_bf16(job, &coded, x, is_key);
    for (uint32_t g = 0; g < cache->groups; g++) {
        uint8_t *group = half + g * cache->group_bytes, *tiles = group + PAGE_SCALE_BYTES;
        const int16_t *codes = coded.codes + g * width;
        ((float *)group)[place] = coded.scales[g];
        for (size_t start = 0; start < width; start += TILE_ROWS) {
            const size_t first = is_key ? pair_index(width, place, start) : pair_index(SPRIG_PAGE_ROWS, start, place);
            for (size_t i = 0; i < TILE_ROWS; i++) {
                const size_t at = first + (is_key ? pair_index(0, 0, i) : pair_index(0, i, 0));
                if (bytes)
                    tiles[at] = (uint8_t)codes[start + i];
                else
                    ((int16_t *)tiles)[at] = codes[start + i];
            }
        }
    }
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
    float query[MOST] = {0}, key[MOST] = {0}, value[MOST] = {0};
    for (uint32_t h = 0; h < cache->shape.kv_heads; h++) {
        finish_head(job, key, float_row(pass, op->key, row) + h * width, op->key_gains, 1, &t);
        memcpy(value, float_row(pass, op->value, row) + h * width, width * sizeof *value);
        /* Rows that may not see this one still multiply its value by zero, so what is not finite moves to the key. */
        if (!isfinite(pass->kernels->sum_of_squares(value, width))) {
            memset(value, 0, width * sizeof *value);
            key[0] = NAN;
        }
        const cached_head to = cache_head(cache, s->is.pages[position / SPRIG_PAGE_ROWS], op->layer, h);
        store(job, to.keys, position % SPRIG_PAGE_ROWS, key, true);
        store(job, to.values, position % SPRIG_PAGE_ROWS, value, false);
        rounded_rows rounded = queries_from(job, h, row);
        for (uint32_t i = 0; op->query && i < sharing; i++, rounded.codes += rounded.stride, rounded.scales++) {
            finish_head(job, query, float_row(pass, op->query, row) + (h * sharing + i) * width, op->query_gains,
                        1 / sqrtf((float)width), &t);
            *rounded.scales = pass->kernels->round_query(rounded.codes, query, cache->padded_width);
        }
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
