#include "model/tensors.h"

#include "common.h"

#include <math.h>

enum { GROUP = 32 };

static size_t aligned(size_t bytes)
{
    return (bytes + 63) / 64 * 64;
}

sprig_status rows_allocate(const sprig_tensor *tensor, uint32_t count, sprig_rows *out, sprig_error *err)
{
    size_t codes = aligned(count * sprig_code_bytes(tensor->encoding, tensor->columns));
    size_t scales = aligned(count * sprig_scale_bytes(tensor->encoding, tensor->columns));
    char *block = malloc(codes + 2 * scales + 1);
    if (!block) return out_of_memory(err);
    *out = (sprig_rows){block, block + codes, block + codes + scales};
    return SPRIG_OK;
}

sprig_status tensor_read_floats(const sprig_tensor *tensor, uint32_t first, uint32_t count, float *out,
                                sprig_error *err)
{
    if (tensor->encoding.type == SPRIG_F32) return tensor->read(tensor, first, count, &(sprig_rows){.codes = out}, err);
    sprig_rows rows;
    sprig_status status = rows_allocate(tensor, count, &rows, err);
    if (status != SPRIG_OK) return status;
    status = tensor->read(tensor, first, count, &rows, err);
    size_t total = status == SPRIG_OK ? (size_t)count * tensor->columns : 0;
    if (tensor->encoding.type == SPRIG_BF16)
        for (size_t i = 0; i < total; i++)
            out[i] = sprig_load_float(SPRIG_BF16, rows.codes, i);
    else
        for (size_t i = 0; i < total; i++)
            out[i] = sprig_load_weight(tensor->encoding, &rows, i);
    free(rows.codes);
    return status;
}

/* Adding 1.5 * 2^23 rounds to nearest in one vector instruction, which rintf is not on every CPU. */
static float rounded(float x, float least, float most)
{
    x = x > least ? x : least;
    x = x < most ? x : most;
    return (x + 12582912.0F) - 12582912.0F;
}

/* The value of largest magnitude, with its sign. */
static float extreme(const float *x)
{
    float low = 0, high = 0;
    for (int i = 0; i < GROUP; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    return -low > high ? low : high;
}

static uint16_t round_to_8_bits(const float *x, uint8_t *codes)
{
    uint16_t scale = sprig_to_f16(fabsf(extreme(x)) / 127);
    float inverse = scale ? 1 / sprig_from_f16(scale) : 0;
    for (int i = 0; i < GROUP; i++)
        codes[i] = (uint8_t)(rounded(x[i] * inverse, -127, 127) + 128);
    return scale;
}

/* The extreme value takes the code -8, which has no positive twin. The scale is then refitted by least squares. */
static uint16_t round_to_4_bits(const float *x, uint8_t *codes)
{
    float peak = extreme(x), inverse = fabsf(peak) > 1e-30F ? -8 / peak : 0, q[GROUP], xq = 0, qq = 0;
    for (int i = 0; i < GROUP; i++)
        q[i] = rounded(x[i] * inverse, -8, 7);
    for (int i = 0; i < GROUP; i++) {
        xq += x[i] * q[i];
        qq += q[i] * q[i];
    }
    for (int i = 0; i < GROUP / 2; i++)
        codes[i] = (uint8_t)(q[2 * i] + 8 + 16 * (q[2 * i + 1] + 8));
    return sprig_to_f16(qq > 0 ? xq / qq : 0);
}

/* Rounding would turn a NaN into an ordinary weight, and the scales are F16. */
static sprig_status check_range(const sprig_tensor *tensor, uint32_t row, const float *x, sprig_error *err)
{
    const float largest = 65504;
    uint32_t inside = 0; /* Counted, since a loop that may stop early is not vectorised. */
    for (uint32_t i = 0; i < tensor->columns; i++)
        inside += fabsf(x[i]) <= largest;
    if (inside == tensor->columns) return SPRIG_OK;
    while (fabsf(*x) <= largest)
        x++;
    return sprig_fail(err, SPRIG_BAD_FILE, "row %u of tensor %s holds %g, but only sizes up to %g can be quantised",
                      row, tensor->name, *x, largest);
}

static sprig_status read_requantised(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                     sprig_error *err)
{
    size_t groups = (size_t)count * tensor->columns / GROUP;
    float *floats = calloc(groups + 1, GROUP * sizeof *floats);
    if (!floats) return out_of_memory(err);
    sprig_status status = tensor_read_floats(tensor->context, first, count, floats, err);
    for (uint32_t i = 0; i < count && status == SPRIG_OK; i++)
        status = check_range(tensor, first + i, floats + (size_t)i * tensor->columns, err);
    uint8_t *codes = out->codes;
    uint16_t *scales = out->scales;
    for (size_t g = 0; g < groups && status == SPRIG_OK; g++)
        scales[g] = tensor->encoding.type == SPRIG_INT8 ? round_to_8_bits(floats + g * GROUP, codes + g * GROUP)
                                                        : round_to_4_bits(floats + g * GROUP, codes + g * GROUP / 2);
    free(floats);
    return status;
}

bool tensor_can_requantise(const sprig_tensor *tensor)
{
    /* The delta net's gates are tiny, and their errors compound along the sequence. */
    bool is_gate = strstr(tensor->name, "delta_alpha") || strstr(tensor->name, "delta_beta");
    return tensor->rows > 1 && tensor->columns % GROUP == 0 && !is_gate;
}

sprig_tensor tensor_requantised(const sprig_tensor *source, sprig_type type)
{
    sprig_tensor view;
    read_sized(&view, sizeof view, source);
    view.encoding = (sprig_encoding){.type = type, .scale_type = SPRIG_F16, .group = GROUP};
    view.read = read_requantised;
    view.context = (void *)source;
    return view;
}
