#include "check/random_tensor.h"

#include <math.h>

static void store_float(uint32_t type, void *array, size_t index, float value)
{
    if (type == SPRIG_F32)
        ((float *)array)[index] = value;
    else
        ((uint16_t *)array)[index] = type == SPRIG_F16 ? sprig_to_f16(value) : sprig_to_bf16(value);
}

static void fill_codes(const random_tensor *t, uint64_t seed, uint8_t *codes, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += 8) {
        uint64_t word = mix64(seed + at), threes = word & word >> 1 & 0x5555555555555555U;
        if (t->ternary) word ^= threes << 1;
        if (t->largest) word = t->ternary ? 0xaaaaaaaaaaaaaaaaU : UINT64_MAX;
        memcpy(codes + at, &word, sizeof word); /* A row of 32 codes or more fills whole words. */
    }
}

static sprig_status read_random(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                sprig_error *err)
{
    (void)err;
    const random_tensor *t = (const random_tensor *)tensor;
    sprig_encoding e = tensor->encoding;
    for (size_t r = 0; r < count; r++) {
        uint64_t seed = mix64(t->seed + first + r);
        if (sprig_is_float(e)) {
            for (size_t c = 0; c < tensor->columns; c++)
                store_float(e.type, out->codes, r * tensor->columns + c, t->mean + t->spread * random_signed(seed + c));
            continue;
        }
        size_t bytes = sprig_code_bytes(e, tensor->columns), groups = tensor->columns / e.group;
        fill_codes(t, seed, (uint8_t *)out->codes + r * bytes, bytes);
        float half_range = e.type == SPRIG_INT2 ? 1.0F : e.type == SPRIG_INT4 ? 8.0F : 128.0F;
        for (size_t g = 0; g < groups; g++) {
            float scale = t->spread / half_range * (1 + 0.3F * random_signed(~seed + g));
            store_float(e.scale_type, out->scales, r * groups + g, seed & 1 && !t->ternary ? -scale : scale);
            if (e.has_offset)
                store_float(e.scale_type, out->offsets, r * groups + g, (seed & 1 ? scale : -scale) * half_range);
        }
    }
    return SPRIG_OK;
}

void random_tensor_init(random_tensor *t, const char *name, uint32_t rows, uint32_t columns, sprig_encoding encoding)
{
    *t = (random_tensor){.spread = 1.4F / sqrtf((float)columns)};
    (void)snprintf(t->name, sizeof t->name, "%s", name);
    for (const char *c = name; *c; c++)
        t->seed = mix64(t->seed + (uint8_t)*c);
    t->tensor = (sprig_tensor){.size = sizeof t->tensor,
                               .rows = rows,
                               .columns = columns,
                               .encoding = encoding,
                               .name = t->name,
                               .stored_type = "random",
                               .read = read_random};
    t->tensor.stored_bytes = sprig_tensor_bytes(&t->tensor);
}
