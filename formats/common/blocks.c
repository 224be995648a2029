#include "blocks.h"

#include <strings.h>

/* Each unpacker works on eight bytes at a time, or in loops of fixed length that become vector code. */

static inline void put(uint8_t **plane, const void *bytes, size_t length)
{
    memcpy(*plane, bytes, length);
    *plane += length;
}

static inline void put_float(uint8_t **plane, float value)
{
    put(plane, &value, sizeof value);
}

static inline float half_at(const uint8_t *bytes)
{
    return sprig_load_float(SPRIG_F16, bytes, 0);
}

/* The low nibbles of `count` bytes and then the high ones, packed again in that order. */
static inline void put_nibbles(const uint8_t *bytes, size_t count, planes *out)
{
    for (int shift = 0; shift <= 4; shift += 4)
        for (size_t i = 0; i < count; i += 8) {
            uint64_t eight = little_endian(bytes + i, 8) >> shift & 0x0f0f0f0f0f0f0f0f;
            eight = (eight | eight >> 4) & 0x00ff00ff00ff00ff;
            eight = (eight | eight >> 8) & 0x0000ffff0000ffff;
            uint32_t packed = (uint32_t)(eight | eight >> 16);
            put(&out->codes, &packed, sizeof packed);
        }
}

/* The low nibbles of 16 bytes, and then the high ones. */
static inline void split_nibbles(const uint8_t *bytes, uint8_t codes[32])
{
    for (int i = 0; i < 16; i++) {
        codes[i] = bytes[i] & 15;
        codes[i + 16] = bytes[i] >> 4;
    }
}

static inline void block_q1_0(const uint8_t *block, planes *out)
{
    uint16_t codes[16];
    for (int i = 0; i < 16; i++) {
        unsigned spread = block[2 + i];
        spread = (spread | spread << 4) & 0x0f0f;
        spread = (spread | spread << 2) & 0x3333;
        codes[i] = (uint16_t)(((spread | spread << 1) & 0x5555) << 1);
    }
    put(&out->scales, block, 2);
    put(&out->codes, codes, sizeof codes);
}

static inline void block_pq2_0(const uint8_t *block, planes *out)
{
    put(&out->scales, block, 2);
    put(&out->codes, block + 2, 32);
}

static inline void block_q2_0(const uint8_t *block, planes *out)
{
    put(&out->scales, block, 2);
    put(&out->codes, block + 2, 16);
}

static inline void block_q2_0_pair(const uint8_t *block, planes *out)
{
    block_q2_0(block, out);
    put(&out->codes, block + 20, 16);
}

/* Each byte is a base-3 fraction of 256: multiplying by 3 carries the next digit out of it. */
static inline void take_digits(const uint8_t *bytes, int count, int digits, uint8_t *out)
{
    uint16_t rest[16];
    for (int i = 0; i < count; i++)
        rest[i] = bytes[i];
    for (int digit = 0; digit < digits; digit++)
        for (int i = 0; i < count; i++) {
            uint16_t tripled = (uint16_t)(rest[i] * 3);
            out[digit * count + i] = (uint8_t)(tripled >> 8);
            rest[i] = tripled & 255;
        }
}

static inline void block_ptq1_0(const uint8_t *block, planes *out)
{
    uint8_t digits[128], codes[32];
    take_digits(block, 16, 5, digits);
    take_digits(block + 16, 8, 5, digits + 80);
    take_digits(block + 24, 2, 4, digits + 120);
    for (int i = 0; i < 32; i++) {
        uint32_t four = (uint32_t)little_endian(digits + 4 * i, 4);
        four |= four >> 6;
        codes[i] = (uint8_t)(four | four >> 12);
    }
    put(&out->scales, block + 26, 2);
    put(&out->codes, codes, sizeof codes);
}

static inline void block_q4_0(const uint8_t *block, planes *out)
{
    put(&out->scales, block, 2);
    put_nibbles(block + 2, 16, out);
}

static inline void block_q4_1(const uint8_t *block, planes *out)
{
    put(&out->scales, block, 2);
    put(&out->offsets, block + 2, 2);
    put_nibbles(block + 4, 16, out);
}

/* Four bytes of fifth bits, and then the nibbles. */
static inline void put_five_bits(const uint8_t *bytes, uint8_t bias, planes *out)
{
    const uint64_t each_byte = 0x0101010101010101;
    uint8_t codes[32];
    split_nibbles(bytes + 4, codes);
    for (int i = 0; i < 4; i++) {
        /* Byte k keeps bit k alone, and the addition carries that to the byte's top. */
        uint64_t fifth = ((bytes[i] * each_byte & 0x8040201008040201) + 0x7f * each_byte) >> 3 & 16 * each_byte;
        uint64_t eight = little_endian(codes + 8 * i, 8) + fifth + bias * each_byte;
        put(&out->codes, &eight, sizeof eight);
    }
}

static inline void block_q5_0(const uint8_t *block, planes *out)
{
    put(&out->scales, block, 2);
    put_five_bits(block + 2, 128 - 16, out);
}

static inline void block_q5_1(const uint8_t *block, planes *out)
{
    put(&out->scales, block, 2);
    put(&out->offsets, block + 2, 2);
    put_five_bits(block + 4, 0, out);
}

static inline void block_q8_0(const uint8_t *block, planes *out)
{
    put(&out->scales, block, 2);
    for (int i = 0; i < 32; i += 8) {
        uint64_t eight = little_endian(block + 2 + i, 8) ^ 0x8080808080808080;
        put(&out->codes, &eight, sizeof eight);
    }
}

/* A half times six bits needs 17 bits, so these products are exact as floats. */
static inline void put_k_scales(const uint8_t *block, planes *out)
{
    float scale = half_at(block), minimum = half_at(block + 2);
    const uint8_t *packed = block + 4;
    for (int run = 0; run < 8; run++) {
        int times = run < 4 ? packed[run] & 63 : (packed[run + 4] & 15) | (packed[run - 4] >> 6) << 4;
        int less = run < 4 ? packed[run + 4] & 63 : packed[run + 4] >> 4 | (packed[run] >> 6) << 4;
        put_float(&out->scales, scale * (float)times);
        put_float(&out->offsets, -(minimum * (float)less));
    }
}

static inline void block_q4_k(const uint8_t *block, planes *out)
{
    put_k_scales(block, out);
    for (int pair = 0; pair < 4; pair++)
        put_nibbles(block + 16 + 32 * pair, 32, out);
}

static inline void block_q5_k(const uint8_t *block, planes *out)
{
    put_k_scales(block, out);
    for (int run = 0; run < 8; run++) {
        uint8_t codes[32];
        for (int i = 0; i < 32; i++)
            codes[i] = (uint8_t)((block[48 + run / 2 * 32 + i] >> run % 2 * 4 & 15) | (block[16 + i] >> run & 1) << 4);
        put(&out->codes, codes, sizeof codes);
    }
}

static inline void block_q6_k(const uint8_t *block, planes *out)
{
    float scale = half_at(block + 208);
    for (int i = 0; i < 16; i++)
        put_float(&out->scales, scale * (float)(int8_t)block[192 + i]);
    for (int run = 0; run < 8; run++) {
        const uint8_t *low = block + run / 4 * 64 + run % 2 * 32, *high = block + 128 + run / 4 * 32;
        uint8_t codes[32];
        for (int i = 0; i < 32; i++)
            codes[i] = (uint8_t)((low[i] >> run % 4 / 2 * 4 & 15) + (high[i] >> run % 4 * 2 & 3) * 16 + 128 - 32);
        put(&out->codes, codes, sizeof codes);
    }
}

static inline void put_levels(const uint8_t *nibbles, planes *out)
{
    static const int8_t levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    uint8_t codes[32];
    split_nibbles(nibbles, codes);
    for (int i = 0; i < 32; i++)
        codes[i] = (uint8_t)(levels[codes[i]] + 128);
    put(&out->codes, codes, sizeof codes);
}

static inline void block_iq4_nl(const uint8_t *block, planes *out)
{
    put(&out->scales, block, 2);
    put_levels(block + 2, out);
}

static inline void block_iq4_xs(const uint8_t *block, planes *out)
{
    float scale = half_at(block);
    int high = (int)little_endian(block + 2, 2);
    for (int run = 0; run < 8; run++) {
        int times = (block[4 + run / 2] >> run % 2 * 4 & 15) + (high >> 2 * run & 3) * 16 - 32;
        put_float(&out->scales, scale * (float)times);
        put_levels(block + 8 + 16 * run, out);
    }
}

/* A type, with its loop over blocks. The local copy of the planes lets them stay in registers. */
#define BLOCK_TYPE(variable, name, id, weights, bytes, unpack_block, ...)                                              \
    static void unpack_##variable(const uint8_t *blocks, size_t count, planes *out)                                    \
    {                                                                                                                  \
        planes next = *out;                                                                                            \
        for (size_t i = 0; i < count; i++)                                                                             \
            unpack_block(blocks + i * (bytes), &next);                                                                 \
        *out = next;                                                                                                   \
    }                                                                                                                  \
    const block_type variable = {name, id, weights, bytes, {__VA_ARGS__}, unpack_##variable}

BLOCK_TYPE(q4_0, "Q4_0", 2, 32, 18, block_q4_0, SPRIG_INT4, SPRIG_F16, false, 32);
BLOCK_TYPE(q4_1, "Q4_1", 3, 32, 20, block_q4_1, SPRIG_INT4, SPRIG_F16, true, 32);
BLOCK_TYPE(q5_0, "Q5_0", 6, 32, 22, block_q5_0, SPRIG_INT8, SPRIG_F16, false, 32);
BLOCK_TYPE(q5_1, "Q5_1", 7, 32, 24, block_q5_1, SPRIG_INT8, SPRIG_F16, true, 32);
BLOCK_TYPE(q8_0, "Q8_0", 8, 32, 34, block_q8_0, SPRIG_INT8, SPRIG_F16, false, 32);
BLOCK_TYPE(q4_k, "Q4_K", 12, 256, 144, block_q4_k, SPRIG_INT4, SPRIG_F32, true, 32);
BLOCK_TYPE(q5_k, "Q5_K", 13, 256, 176, block_q5_k, SPRIG_INT8, SPRIG_F32, true, 32);
BLOCK_TYPE(q6_k, "Q6_K", 14, 256, 210, block_q6_k, SPRIG_INT8, SPRIG_F32, false, 16);
BLOCK_TYPE(iq4_nl, "IQ4_NL", 20, 32, 18, block_iq4_nl, SPRIG_INT8, SPRIG_F16, false, 32);
BLOCK_TYPE(iq4_xs, "IQ4_XS", 23, 256, 136, block_iq4_xs, SPRIG_INT8, SPRIG_F32, false, 32);
BLOCK_TYPE(q1_0, "Q1_0", 41, 128, 18, block_q1_0, SPRIG_INT2, SPRIG_F16, false, 128);
BLOCK_TYPE(q2_mainline, "Q2_0", Q2_0_ID, 64, 18, block_q2_0, SPRIG_INT2, SPRIG_F16, false, 64);
BLOCK_TYPE(q2_paired, "Q2_0", Q2_0_ID, 128, 36, block_q2_0_pair, SPRIG_INT2, SPRIG_F16, false, 128);
BLOCK_TYPE(q2_legacy, "Q2_0 (legacy)", Q2_0_ID, 128, 34, block_pq2_0, SPRIG_INT2, SPRIG_F16, false, 128);
BLOCK_TYPE(pq2_0, "PQ2_0", 142, 128, 34, block_pq2_0, SPRIG_INT2, SPRIG_F16, false, 128);
BLOCK_TYPE(ptq1_0, "PTQ1_0", 143, 128, 28, block_ptq1_0, SPRIG_INT2, SPRIG_F16, false, 128);
static const block_type f32 = {"F32", 0, 1, 4, {.type = SPRIG_F32}, NULL};
static const block_type f16 = {"F16", 1, 1, 2, {.type = SPRIG_F16}, NULL};
static const block_type bf16 = {"BF16", 30, 1, 2, {.type = SPRIG_BF16}, NULL};

static const block_type *const types[] = {&f32,  &f16,  &bf16,   &q4_0,   &q4_1, &q5_0,  &q5_1,   &q8_0,       &q4_k,
                                          &q5_k, &q6_k, &iq4_nl, &iq4_xs, &q1_0, &pq2_0, &ptq1_0, &q2_mainline};

const block_type *block_type_find(uint32_t id)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i]->id == id) return types[i];
    return NULL;
}

const block_type *block_type_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcasecmp(types[i]->name, name) == 0) return types[i];
    return NULL;
}

const char *block_type_name(uint32_t id)
{
    static const char *const names[] = {
        [9] = "Q8_1",    [10] = "Q2_K",    [11] = "Q3_K",  [15] = "Q8_K",  [16] = "IQ2_XXS",
        [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S", [21] = "IQ3_S", [22] = "IQ2_S",
        [24] = "I8",     [25] = "I16",     [26] = "I32",   [27] = "I64",   [28] = "F64",
        [29] = "IQ1_M",  [34] = "TQ1_0",   [35] = "TQ2_0", [39] = "MXFP4", [40] = "NVFP4",
    };
    return id < COUNT_OF(names) && names[id] ? names[id] : "unknown";
}

typedef struct block_source {
    extent extent;
    const block_type *type;
} block_source;

static sprig_status read_blocks(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                sprig_error *err)
{
    const block_source *source = tensor->context;
    const block_type *type = source->type;
    uint64_t per_row = tensor->columns / type->weights, most = CHUNK_BYTES / type->bytes;
    uint64_t end = ((uint64_t)first + count) * per_row;
    planes next = {out->codes, out->scales, out->offsets};
    uint8_t chunk[CHUNK_BYTES];
    sprig_status status = check_rows(tensor, first, count, err);
    for (uint64_t block = first * per_row; block < end && status == SPRIG_OK; block += most) {
        size_t blocks = end - block < most ? end - block : most;
        status = input_read(source->extent.input, source->extent.offset + block * type->bytes, chunk,
                            blocks * type->bytes, err);
        if (status == SPRIG_OK) type->unpack(chunk, blocks, &next);
    }
    return status;
}

bool blocks_describe(sprig_file *file, sprig_tensor *tensor, const block_type *type, extent start)
{
    if (tensor->columns % type->weights)
        return damaged(file, "tensor %s has %u columns, but %s comes in blocks of %u", tensor->name, tensor->columns,
                       type->name, type->weights);
    block_source *source = file_alloc(file, 1, sizeof *source);
    if (!source) return false;
    *source = (block_source){start, type};
    tensor->encoding = type->encoding;
    tensor->stored_bytes = (uint64_t)tensor->rows * (tensor->columns / type->weights) * type->bytes;
    tensor->read = type->unpack ? read_blocks : read_floats;
    tensor->context = source;
    return true;
}
