/* Rounding a matrix to 8 or 4 bits while it is being loaded. */
#include "common.h"
#include "model/model.h"
#include "model/weights.h"

#include <math.h>

enum { GROUP = 32 };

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

static sprig_status read_requantised(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                     sprig_error *err)
{
    size_t groups = (size_t)count * tensor->columns / GROUP;
    float *floats = calloc(groups + 1, GROUP * sizeof *floats);
    if (!floats) return out_of_memory(err);
    sprig_status status = tensor_read_floats(tensor->context, first, count, floats, err);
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
