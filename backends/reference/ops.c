#include "reference.h"

#include <math.h>

static uint32_t min_u32(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint32_t width_of(const sprig_executable *pass, sprig_value_id id)
{
    return value_of(pass, id)->width;
}

static float *row_of(const sprig_executable *pass, sprig_value_id id, size_t row)
{
    return pass->values[id] + row * width_of(pass, id);
}

static void store(const sprig_executable *pass, sprig_value_id id, size_t row, const float *x)
{
    if (id) memcpy(row_of(pass, id, row), x, width_of(pass, id) * sizeof *x);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double dot(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void normalise(float *x, const float *gains, uint32_t width, double epsilon)
{
    double root = sqrt(dot(x, x, width) / width + epsilon);
    for (uint32_t i = 0; i < width; i++)
        x[i] = (float)(gains[i] * x[i] / root);
}

static void hadamard(float *x, uint32_t width, uint32_t block)
{
    for (uint32_t stride = 1; stride < block; stride *= 2) {
        for (uint32_t i = 0; i < width; i++) {
            if (i & stride) continue;
            double a = x[i], b = x[i + stride];
            x[i] = (float)((a + b) / M_SQRT2);
            x[i + stride] = (float)((a - b) / M_SQRT2);
        }
    }
}

static void apply_signs(float *x, uint32_t width, const int8_t *signs)
{
    for (uint32_t i = 0; signs && i < width; i++)
        x[i] *= (float)signs[i];
}

static void round_to_int8(float *x, uint32_t width, uint32_t group)
{
    for (uint32_t at = 0; at < width; at += group) {
        uint32_t end = min_u32(at + group, width);
        float largest = 0;
        for (uint32_t i = at; i < end; i++)
            largest = fmaxf(largest, fabsf(x[i]));
        for (uint32_t i = at; i < end; i++)
            x[i] = largest < 1e-30F ? 0 : rintf(x[i] * (127 / largest)) * (largest / 127);
    }
}

static void embed(const sprig_executable *pass, const sprig_embed_op *op, uint32_t row)
{
    const sprig_weight *table = op->table;
    int32_t token;
    memcpy(&token, row_of(pass, op->tokens, row), sizeof token);
    size_t first = (size_t)(token < 0 ? 0 : min_u32((uint32_t)token, table->rows - 1)) * table->columns;
    float *out = row_of(pass, op->out, row);
    for (uint32_t i = 0; i < table->columns; i++)
        out[i] = sprig_load_weight(table->encoding, &table->planes, first + i);
    hadamard(out, table->columns, op->rotation.block);
    apply_signs(out, table->columns, op->rotation.signs);
}

static void prepare(const sprig_executable *pass, const sprig_prepare_op *op, uint32_t row)
{
    uint32_t width = width_of(pass, op->in), group = value_of(pass, op->operand)->group;
    float *x = pass->values[0];
    for (uint32_t i = 0; i < width; i++)
        x[i] = row_of(pass, op->in, row)[i] + (op->residual ? row_of(pass, op->residual, row)[i] : 0);
    store(pass, op->sum, row, x);
    for (uint32_t at = 0; op->norm_width && at < width; at += op->norm_width)
        normalise(x + at, op->gains, op->norm_width, op->epsilon);
    for (uint32_t i = 0; op->gate && i < width; i++) {
        double gate = row_of(pass, op->gate, row)[i];
        x[i] = (float)(x[i] * sigmoid(gate) * (op->gate_kind == SPRIG_GATE_SILU ? gate : 1));
    }
    store(pass, op->plain, row, x);
    apply_signs(x, width, op->rotation.signs);
    hadamard(x, width, op->rotation.block);
    if (group) round_to_int8(x, width, group);
    store(pass, op->operand, row, x);
}

static void matmul(const sprig_executable *pass, const sprig_matmul_op *op, uint32_t rows)
{
    float *weights = pass->values[0];
    for (uint32_t m = 0; m < op->count; m++) {
        const sprig_weight *t = op->weights[m];
        for (size_t r = 0; r < t->rows && rows; r++) {
            for (size_t k = 0; k < t->columns; k++)
                weights[k] = sprig_load_weight(t->encoding, &t->planes, r * t->columns + k);
            for (uint32_t row = 0; row < rows; row++)
                row_of(pass, op->out[m], row)[r] = (float)dot(weights, row_of(pass, op->in, row), t->columns);
        }
    }
}

/* Convolves a row, and moves the history on by one. */
static void convolve(float *out, const float *in, float *history, const float *conv, size_t channels, size_t taps)
{
    for (size_t c = 0; c < channels; c++) {
        float *window = history + c * taps;
        memmove(window, window + 1, (taps - 1) * sizeof *window);
        window[taps - 1] = in[c];
        double sum = dot(window, conv + c * taps, taps);
        out[c] = (float)(sum * sigmoid(sum));
    }
}

static void delta_row(const sprig_executable *pass, const sprig_delta_op *op, float *snapshot, uint32_t row)
{
    const sprig_cache_shape *s = &pass->program->cache->shape;
    const size_t width = s->delta_width;
    float *mixed = pass->values[0];
    convolve(mixed, row_of(pass, op->qkv, row), snapshot + s->value_heads * width * width, op->conv,
             width_of(pass, op->qkv), s->taps);
    for (float *head = mixed; head < mixed + 2 * s->key_heads * width; head += width) {
        double root = sqrt(dot(head, head, width) + op->epsilon);
        for (size_t i = 0; i < width; i++)
            head[i] = (float)(head[i] / root);
    }
    for (size_t h = 0; h < s->value_heads; h++) {
        size_t key_head = op->tiled ? h % s->key_heads : h / (s->value_heads / s->key_heads);
        const float *q = mixed + key_head * width, *k = q + s->key_heads * width,
                    *v = mixed + (2 * s->key_heads + h) * width;
        double alpha = (double)row_of(pass, op->alpha, row)[h] + op->bias[h],
               beta = sigmoid(row_of(pass, op->beta, row)[h]);
        double decay = exp(op->decay[h] * (fmax(alpha, 0) + log1p(exp(-fabs(alpha)))));
        for (size_t j = 0; j < width; j++) {
            float *column = snapshot + (h * width + j) * width;
            double change = beta * (v[j] - decay * dot(column, k, width));
            for (size_t i = 0; i < width; i++)
                column[i] = (float)(decay * column[i] + k[i] * change);
            row_of(pass, op->out, row)[h * width + j] = (float)(dot(column, q, width) / sqrt((double)width));
        }
    }
}

static void delta(const sprig_executable *pass, const sprig_delta_op *op, const sprig_segment *s, uint32_t first_row)
{
    const sprig_cache *cache = pass->program->cache;
    size_t floats = cache->snapshot_floats;
    float *snapshot = cache->slots + s->slot * cache->slot_floats + op->layer * floats * (1 + SPRIG_MAX_TENTATIVE);
    if (s->position)
        memmove(snapshot, snapshot + s->keep * floats, floats * sizeof *snapshot);
    else
        memset(snapshot, 0, floats * sizeof *snapshot);
    for (uint32_t r = 0; r < s->rows; r++) {
        if (r >= s->rows - s->tentative) snapshot = memcpy(snapshot + floats, snapshot, floats * sizeof *snapshot);
        delta_row(pass, op, snapshot, first_row + r);
    }
}

static void place_head(float *head, const sprig_attention_op *op, const float *gains, uint32_t width, uint32_t position)
{
    if (gains) normalise(head, gains, width, op->epsilon);
    for (uint32_t i = 0, half = op->rotary_width / 2; i < half; i++) {
        double angle = (float)position * op->frequencies[i], a = head[i], b = head[i + half];
        head[i] = (float)(a * cos(angle) - b * sin(angle));
        head[i + half] = (float)(b * cos(angle) + a * sin(angle));
    }
}

static float *cached_row(const sprig_cache *cache, const sprig_segment *s, size_t layer, uint32_t position)
{
    return cache->pages + s->pages[position / SPRIG_PAGE_ROWS] * cache->page_floats +
           (layer * SPRIG_PAGE_ROWS + position % SPRIG_PAGE_ROWS) * 2 * cache->shape.kv_heads * cache->shape.head_width;
}

static void append(const sprig_executable *pass, const sprig_attention_op *op, const sprig_segment *s,
                   uint32_t position, uint32_t row)
{
    const sprig_cache *cache = pass->program->cache;
    uint32_t width = cache->shape.head_width, all = width_of(pass, op->key);
    float *cached = cached_row(cache, s, op->layer, position);
    memcpy(cached, row_of(pass, op->key, row), all * sizeof *cached);
    memcpy(cached + all, row_of(pass, op->value, row), all * sizeof *cached);
    for (uint32_t at = 0; at < 2 * all; at += width) {
        float *head = cached + at;
        if (at < all) place_head(head, op, op->key_gains, width, position);
        if (cache->shape.kv_type == SPRIG_KV_INT8)
            round_to_int8(head, width, 32);
        else
            for (uint32_t i = 0; i < width; i++)
                head[i] = sprig_from_bf16(sprig_to_bf16(head[i]));
    }
}

static void attend(const sprig_executable *pass, const sprig_attention_op *op, const sprig_segment *s,
                   uint32_t position, uint32_t row)
{
    const sprig_cache *cache = pass->program->cache;
    uint32_t width = cache->shape.head_width,
             end = op->mode == SPRIG_ATTEND_BLOCK ? s->position + s->rows : position + 1;
    uint32_t first = op->window && position >= op->window ? position + 1 - op->window : 0;
    if (first < s->first_visible) first = s->first_visible;
    for (size_t h = 0; h < op->heads; h++) {
        size_t key_at = h / (op->heads / cache->shape.kv_heads) * width, value_at = key_at + width_of(pass, op->key);
        float query[SPRIG_MAX_HEAD_WIDTH];
        memcpy(query, row_of(pass, op->query, row) + h * width, width * sizeof *query);
        place_head(query, op, op->query_gains, width, position);
        double largest = -INFINITY, total = 0, sums[SPRIG_MAX_HEAD_WIDTH] = {0};
        for (uint32_t p = first; p < end; p++)
            largest = fmax(largest, dot(query, cached_row(cache, s, op->layer, p) + key_at, width));
        for (uint32_t p = first; p < end; p++) {
            const float *cached = cached_row(cache, s, op->layer, p);
            double weight = exp((dot(query, cached + key_at, width) - largest) / sqrt(width));
            total += weight;
            for (uint32_t i = 0; i < width; i++)
                sums[i] += weight * cached[value_at + i];
        }
        for (uint32_t i = 0; i < width; i++)
            row_of(pass, op->out, row)[h * width + i] = (float)(sums[i] / total);
    }
}

static void attention(const sprig_executable *pass, const sprig_attention_op *op, const sprig_segment *s,
                      uint32_t first_row)
{
    for (uint32_t r = 0; r < s->rows; r++)
        append(pass, op, s, s->position + r, first_row + r);
    for (uint32_t r = 0; r < s->rows && op->mode != SPRIG_ATTEND_NONE; r++)
        attend(pass, op, s, s->position + r, first_row + r);
}

static void join(const sprig_executable *pass, const sprig_join_op *op, uint32_t row)
{
    size_t first = width_of(pass, op->first);
    memcpy(row_of(pass, op->out, row), row_of(pass, op->first, row), first * sizeof(float));
    memcpy(row_of(pass, op->out, row) + first, row_of(pass, op->second, row),
           width_of(pass, op->second) * sizeof(float));
}

static void pick(const sprig_executable *pass, const sprig_pick_op *op, uint32_t row)
{
    float *left = pass->values[0]; /* NaN marks what has been taken. */
    for (uint32_t c = 0; c < op->columns; c++)
        left[c] = fmaxf(row_of(pass, op->in, row)[c], -INFINITY);
    for (uint32_t place = 0; place < width_of(pass, op->ids); place++) {
        int32_t best = 0;
        for (uint32_t c = 0; c < op->columns; c++)
            if (isnan(left[best]) || left[c] > left[best]) best = (int32_t)c;
        row_of(pass, op->logits, row)[place] = left[best];
        left[best] = NAN;
        memcpy(row_of(pass, op->ids, row) + place, op->id_map ? op->id_map->bytes + 4 * (size_t)best : (void *)&best,
               4);
    }
}

static uint32_t rows_of(const sprig_executable *pass, sprig_value_id id)
{
    return value_of(pass, id)->outputs_only ? pass->outputs : pass->rows;
}

static void run_by_segment(const sprig_executable *pass, const sprig_op *op)
{
    for (uint32_t i = 0, row = 0, output = 0; i < pass->segment_count; i++) {
        const sprig_segment *s = SPRIG_AT(pass->segments, i);
        if (op->kind == SPRIG_OP_DELTA) delta(pass, &op->delta, s, row);
        if (op->kind == SPRIG_OP_ATTENTION) attention(pass, &op->attention, s, row);
        for (uint32_t r = s->rows - s->outputs; op->kind == SPRIG_OP_GATHER && r < s->rows; r++)
            store(pass, op->gather.out, output++, row_of(pass, op->gather.in, row + r));
        row += s->rows;
    }
}

void reference_run_op(const sprig_executable *pass, const sprig_op *op)
{
    switch (op->kind) {
    case SPRIG_OP_EMBED:
        for (uint32_t row = 0; row < rows_of(pass, op->embed.out); row++)
            embed(pass, &op->embed, row);
        break;
    case SPRIG_OP_PREPARE:
        for (uint32_t row = 0; row < rows_of(pass, op->prepare.in); row++)
            prepare(pass, &op->prepare, row);
        break;
    case SPRIG_OP_JOIN:
        for (uint32_t row = 0; row < rows_of(pass, op->join.out); row++)
            join(pass, &op->join, row);
        break;
    case SPRIG_OP_PICK:
        for (uint32_t row = 0; row < rows_of(pass, op->pick.in); row++)
            pick(pass, &op->pick, row);
        break;
    case SPRIG_OP_MATMUL: matmul(pass, &op->matmul, rows_of(pass, op->matmul.in)); break;
    default: run_by_segment(pass, op); break;
    }
}
