/* Weights as formats give them and backends take them: a few compute encodings, pulled in slices of rows. */
#ifndef SPRIG_TENSOR_H
#define SPRIG_TENSOR_H

#include <sprig/base.h>
#include <string.h>

typedef enum sprig_type { SPRIG_F32, SPRIG_F16, SPRIG_BF16, SPRIG_INT2, SPRIG_INT4, SPRIG_INT8 } sprig_type;

/* Float types use `type` alone. Integer types hold unsigned codes, with a scale for each `group` columns:
 *     without an offset    weight = scale * (code - zero), where zero is 1, 8 or 128 for 2, 4 or 8 bits
 *     with an offset       weight = scale * code + offset
 * `group` is 32, 64 or 128, or 16 for SPRIG_INT8 without an offset. It and 32 both divide the width. */
typedef struct sprig_encoding {
    uint8_t type;       /* sprig_type */
    uint8_t scale_type; /* SPRIG_F32, SPRIG_F16 or SPRIG_BF16, for scales and offsets alike. */
    uint8_t has_offset;
    uint8_t group;
} sprig_encoding;

/* Room for some rows, each plane row after row with no padding. Codes fill a byte from its lowest bit. A float
 * tensor's values go in `codes`. Planes are aligned to 4 bytes, and those that the encoding lacks are ignored. */
typedef struct sprig_rows {
    void *codes, *scales, *offsets;
} sprig_rows;

/* A matrix of `rows` outputs by `columns` inputs. A vector is one row. */
typedef struct sprig_tensor sprig_tensor;
struct sprig_tensor {
    uint32_t size;
    uint32_t rows, columns;
    sprig_encoding encoding;
    bool rotated; /* Stored in the model's Hadamard basis: see sprig_rotation. */
    const char *name;
    const char *stored_type; /* The container's own word for it, such as "Q4_K". */
    uint64_t stored_bytes;
    /* Any thread, several at once. Fills `out` with rows first .. first + count - 1. */
    sprig_status (*read)(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                         sprig_error *err);
    void *context; /* The maker's own. */
};

static inline bool sprig_is_float(sprig_encoding e)
{
    return e.type <= SPRIG_BF16;
}

static inline uint32_t sprig_type_bits(uint32_t type)
{
    return type == SPRIG_F32 ? 32 : type <= SPRIG_BF16 ? 16 : 2U << (type - SPRIG_INT2);
}

static inline int sprig_zero_code(sprig_encoding e)
{
    return e.has_offset ? 0 : e.type == SPRIG_INT2 ? 1 : e.type == SPRIG_INT4 ? 8 : 128;
}

/* The bytes of one row in the `codes` plane. */
static inline size_t sprig_code_bytes(sprig_encoding e, uint32_t columns)
{
    return (size_t)columns * sprig_type_bits(e.type) / 8;
}

/* The bytes of one row in the `scales` plane, and in `offsets` if there is one. */
static inline size_t sprig_scale_bytes(sprig_encoding e, uint32_t columns)
{
    return sprig_is_float(e) ? 0 : (size_t)(columns / e.group) * sprig_type_bits(e.scale_type) / 8;
}

static inline uint64_t sprig_tensor_bytes(const sprig_tensor *t)
{
    size_t planes = t->encoding.has_offset ? 2 : 1;
    return (uint64_t)t->rows *
           (sprig_code_bytes(t->encoding, t->columns) + planes * sprig_scale_bytes(t->encoding, t->columns));
}

/* How many activations share a scale when they meet these weights; 0 when they stay floats. */
static inline uint32_t sprig_activation_group(sprig_encoding e)
{
    return sprig_is_float(e) ? 0 : e.type == SPRIG_INT2 ? e.group : 32;
}

static inline float sprig_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t sprig_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float sprig_from_bf16(uint16_t half)
{
    return sprig_float_from_bits((uint32_t)half << 16);
}

/* Rounds to nearest, ties to even. */
static inline uint16_t sprig_to_bf16(float value)
{
    uint32_t bits = sprig_float_bits(value);
    if ((bits & 0x7fffffffU) > 0x7f800000U) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fffU + (bits >> 16 & 1)) >> 16);
}

static inline float sprig_from_f16(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fffU;
    if (rest < 0x400) return sprig_float_from_bits(sign | sprig_float_bits((float)rest / 16777216.0F));
    return sprig_float_from_bits(sign | ((rest << 13) + (rest >= 0x7c00 ? 0x70000000U : 0x38000000U)));
}

/* Rounds to nearest, ties to even. */
static inline uint16_t sprig_to_f16(float value)
{
    uint32_t bits = sprig_float_bits(value), sign = bits >> 16 & 0x8000, rest = bits & 0x7fffffffU;
    if (rest >= 0x47800000U) return (uint16_t)(sign | (rest > 0x7f800000U ? 0x7e00 : 0x7c00));
    /* Adding 0.5 leaves a subnormal's units, 2^-24, in the low bits, already rounded. */
    if (rest < 0x38800000U)
        return (uint16_t)(sign | (sprig_float_bits(sprig_float_from_bits(rest) + 0.5F) - 0x3f000000U));
    return (uint16_t)(sign | (rest - 0x38000000U + 0xfff + (rest >> 13 & 1)) >> 13);
}

/* Element `index` of an array of a float type, which need not be aligned. */
static inline float sprig_load_float(uint32_t type, const void *array, size_t index)
{
    if (type == SPRIG_F32) {
        float value;
        memcpy(&value, (const char *)array + 4 * index, sizeof value);
        return value;
    }
    uint16_t half;
    memcpy(&half, (const char *)array + 2 * index, sizeof half);
    return type == SPRIG_F16 ? sprig_from_f16(half) : sprig_from_bf16(half);
}

/* Code `index` of a `codes` plane of an integer type. */
static inline int sprig_load_code(uint32_t type, const void *codes, size_t index)
{
    uint32_t bits = sprig_type_bits(type);
    return ((const uint8_t *)codes)[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

/* Weight `index`, counted along the rows. */
static inline float sprig_load_weight(sprig_encoding e, const sprig_rows *rows, size_t index)
{
    if (sprig_is_float(e)) return sprig_load_float(e.type, rows->codes, index);
    float weight = sprig_load_float(e.scale_type, rows->scales, index / e.group) *
                   (float)(sprig_load_code(e.type, rows->codes, index) - sprig_zero_code(e));
    return e.has_offset ? weight + sprig_load_float(e.scale_type, rows->offsets, index / e.group) : weight;
}

#endif
