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

/* Where a row's code for a column is, in tiles of `depth` columns. */
static size_t pair_index(size_t depth, size_t row, size_t column)
{
    return (row / TILE_ROWS * depth + column / 2 * 2) * TILE_ROWS + row % TILE_ROWS * 2 + column % 2;
}

/* Where number `start + i` of a key or a value is in a group of `width`. `start` is a multiple of TILE_ROWS. */
static inline size_t code_index(size_t width, bool is_key, size_t place, size_t start, size_t i)
{
    return is_key ? pair_index(width, place, start) + pair_index(0, 0, i)
                  : pair_index(SPRIG_PAGE_ROWS, start, place) + pair_index(0, i, 0);
}

static inline void store_as_int8(const sprig_executable *pass, uint8_t *group, size_t place, const float *x,
                                 bool is_key)
{
    const sprig_cache *cache = pass->program->cache;
    int8_t codes[MOST];
    group_facts facts[MOST / 32];
    pass->kernels->quantise(codes, facts, x, 32, cache->padded_width);
    for (size_t g = 0; g < cache->groups; g++, group += cache->group_bytes) {
        ((float *)group)[place] = facts[g].scale;
        int8_t *tiles = (int8_t *)(group + PAGE_SCALE_BYTES);
        for (size_t start = 0; start < 32; start += TILE_ROWS)
            for (size_t i = 0; i < TILE_ROWS; i++)
                tiles[code_index(32, is_key, place, start, i)] = codes[g * 32 + start + i];
    }
}

static float largest_size(const float *x, size_t count)
{
    uint32_t largest = 0; /* Sizes are in the order of their bits. */
    for (size_t i = 0; i < count; i++)
        largest = max_u32(largest, sprig_float_bits(x[i]) & 0x7fffffff);
    return sprig_float_from_bits(largest);
}

/* Rounds `x` to BF16 in place, and then to multiples of the least power of two that KEY_BITS or VALUE_BITS allow. Only
 * a number whose code is under 128 loses anything by that. */
static inline void store_as_bf16(const sprig_executable *pass, uint8_t *group, size_t place, float *x, bool is_key)
{
    const sprig_cache *cache = pass->program->cache;
    const size_t width = cache->padded_width;
    for (size_t i = 0; i < width; i++)
        x[i] = sprig_from_bf16(sprig_to_bf16(x[i]));
    const float bound = is_key ? sqrtf(pass->kernels->sum_of_squares(x, width)) : largest_size(x, width);
    float scale = NAN, inverse = 0;
    if (isfinite(bound)) {
        int exponent;
        frexpf(fmaxf(bound, 1e-15F), &exponent); /* The length of a smaller key may have underflowed. */
        scale = ldexpf(1, exponent - (is_key ? KEY_BITS : VALUE_BITS));
        inverse = 1 / scale;
    } else {
        memset(x, 0, width * sizeof *x);
    }
    ((float *)group)[place] = scale;
    int16_t *tiles = (int16_t *)(group + PAGE_SCALE_BYTES);
    for (size_t start = 0; start < width; start += TILE_ROWS) {
        int16_t codes[TILE_ROWS];
        for (size_t i = 0; i < TILE_ROWS; i++)
            codes[i] = (int16_t)(x[start + i] * inverse + ROUNDER - ROUNDER);
        for (size_t i = 0; i < TILE_ROWS; i++)
            tiles[code_index(width, is_key, place, start, i)] = codes[i];
    }
}

/* The key and the value are padded with zeros to whole groups. */
static void store(const sprig_executable *pass, cached_head to, size_t place, float *key, float *value)
{
    if (pass->program->cache->bits == 8) {
        store_as_int8(pass, to.keys, place, key, true);
        store_as_int8(pass, to.values, place, value, false);
    } else {
        store_as_bf16(pass, to.keys, place, key, true);
        store_as_bf16(pass, to.values, place, value, false);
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
    float query[MOST], key[MOST], value[MOST];
    for (uint32_t i = width; i < cache->padded_width; i++)
        query[i] = key[i] = value[i] = 0;
    for (uint32_t h = 0; h < cache->shape.kv_heads; h++) {
        finish_head(job, key, float_row(pass, op->key, row) + h * width, op->key_gains, 1, &t);
        memcpy(value, float_row(pass, op->value, row) + h * width, width * sizeof *value);
        /* Rows that may not see this one still multiply its value by zero, so what is not finite moves to the key. */
        if (!isfinite(pass->kernels->sum_of_squares(value, width))) {
            memset(value, 0, width * sizeof *value);
            key[0] = NAN;
        }
        store(pass, cache_head(cache, s->is.pages[position / SPRIG_PAGE_ROWS], op->layer, h),
              position % SPRIG_PAGE_ROWS, key, value);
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
