/* The row-split layout: a plane of codes, a plane of their high bits for 5 and 6 bits, and a plane of F16 scales. */
#include "join.h"
#include "ninfer.h"

enum { ROW_STEP = 128, PLANE_STEP = 256, SAMPLE_BYTES = 4096 };

/* The low bit of every 2-bit word. */
#define LOW_BITS 0x5555555555555555ULL

typedef struct split_format {
    const char *name;
    uint8_t bits, group, type;
    bool ternary;
} split_format;

typedef struct split_source {
    const ninfer *n;
    const split_format *format;
    uint64_t base, high, scales; /* Where each plane starts in the payload. */
} split_source;

const split_format *row_split_find(const char *format)
{
    static const split_format formats[] = {
        {"t2_g128_fp16", 2, 128, SPRIG_INT2, true}, {"q2_g64_fp16", 2, 64, SPRIG_INT2, false},
        {"q4_g64_fp16", 4, 64, SPRIG_INT4, false},  {"q5_g64_fp16", 5, 64, SPRIG_INT8, false},
        {"q6_g64_fp16", 6, 64, SPRIG_INT8, false},  {"q8_g32_fp16", 8, 32, SPRIG_INT8, false},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(formats[i].name, format) == 0) return &formats[i];
    return NULL;
}

static unsigned high_bits(const split_format *format)
{
    return format->bits == 5 || format->bits == 6 ? format->bits - 4U : 0;
}

/* Makes each word the weight plus 1. False if one means nothing in the file's coding. */
static bool convert_ternary(uint8_t *bytes, size_t length, bool gguf_codes)
{
    uint64_t invalid = 0;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t words = little_endian(bytes + at, 8);
        if (!gguf_codes) words ^= LOW_BITS ^ (words & LOW_BITS) << 1;
        invalid |= words & words >> 1;
        memcpy(bytes + at, &words, sizeof words);
    }
    return !(invalid & LOW_BITS);
}

/* Eight weights come from four bytes of nibbles and `high` bytes of high bits. */
static inline void widen_codes(const uint8_t *nibbles, const uint8_t *tops, unsigned high, size_t count, uint8_t *out)
{
    unsigned sign = 8U << high;
    for (size_t run = 0; run < count / 8; run++) {
        uint64_t low = little_endian(nibbles + 4 * run, 4), top = little_endian(tops + high * run, high);
        for (unsigned i = 0; i < 8; i++) {
            uint64_t word = (low >> 4 * i & 15) | (top >> high * i & ((1U << high) - 1)) << 4;
            *out++ = (uint8_t)((word ^ sign) - sign + 128);
        }
    }
}

static sprig_status read_two_planes(const split_source *s, uint64_t first, size_t weights, uint8_t *out,
                                    sprig_error *err)
{
    uint8_t nibbles[CHUNK_BYTES / 2], tops[CHUNK_BYTES / 4];
    unsigned high = high_bits(s->format);
    for (size_t done = 0; done < weights; done += CHUNK_BYTES) {
        size_t count = weights - done < CHUNK_BYTES ? weights - done : CHUNK_BYTES;
        sprig_status status = input_read(&s->n->payload, s->base + (first + done) / 2, nibbles, count / 2, err);
        if (status == SPRIG_OK)
            status = input_read(&s->n->payload, s->high + (first + done) * high / 8, tops, count * high / 8, err);
        if (status != SPRIG_OK) return status;
        if (high == 1)
            widen_codes(nibbles, tops, 1, count, out + done);
        else
            widen_codes(nibbles, tops, 2, count, out + done);
    }
    return SPRIG_OK;
}

static sprig_status read_planes(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                sprig_error *err)
{
    const split_source *s = tensor->context;
    const split_format *format = s->format;
    const input *payload = &s->n->payload;
    uint64_t skipped = (uint64_t)first * tensor->columns;
    size_t weights = (size_t)count * tensor->columns, length = weights * format->bits / 8;
    sprig_status status = check_rows(tensor, first, count, err);
    if (status == SPRIG_OK)
        status =
            input_read(payload, s->scales + skipped / format->group * 2, out->scales, weights / format->group * 2, err);
    if (status != SPRIG_OK) return status;
    if (high_bits(format)) return read_two_planes(s, skipped, weights, out->codes, err);

    status = input_read(payload, s->base + skipped * format->bits / 8, out->codes, length, err);
    if (status != SPRIG_OK) return status;
    if (format->bits > 2) flip_bits(out->codes, length, format->bits == 4 ? 0x88 : 0x80);
    if (format->ternary && !convert_ternary(out->codes, length, s->n->gguf_codes))
        return sprig_fail(err, SPRIG_BAD_FILE,
                          "%s: tensor %s holds the word %s, which its ternary coding does not have", payload->path,
                          tensor->name, s->n->gguf_codes ? "11" : "10");
    return SPRIG_OK;
}

bool row_split_describe(const ninfer *n, object *o)
{
    const split_format *format = o->split;
    split_source *s = file_alloc(n->file, 1, sizeof *s);
    sprig_tensor *padded = file_alloc(n->file, 1, sizeof *padded);
    if (!s || !padded) return false;
    *padded = o->tensor;
    padded->columns = (uint32_t)round_up(o->tensor.columns, ROW_STEP);
    uint64_t weights = (uint64_t)padded->rows * padded->columns, high = high_bits(format);
    *s = (split_source){.n = n, .format = format, .base = o->extent.offset};
    s->high = s->base + round_up(weights * (format->bits - high) / 8, PLANE_STEP);
    s->scales = s->high + round_up(weights * high / 8, PLANE_STEP);
    padded->stored_bytes = s->scales - s->base + weights / format->group * 2;
    padded->encoding = (sprig_encoding){format->type, SPRIG_F16, false, format->group};
    padded->read = read_planes;
    padded->context = s;

    slice used = {padded, o->tensor.columns, 0, (uint64_t)padded->rows * o->tensor.columns};
    const sprig_tensor *trimmed = join_slices(n->file, o->id, &used, 1, o->tensor.columns);
    if (trimmed) o->tensor = *trimmed;
    o->tensor.stored_bytes = padded->stored_bytes;
    return trimmed;
}

/* The word 10 never occurs in two's complement, nor 11 in GGUF's coding. If neither turns up, the format's name
 * stands; reading checks every word in any case. */
bool row_split_choose_codes(ninfer *n)
{
    uint64_t tens = 0, elevens = 0;
    for (const object *o = n->objects; o < n->objects + n->object_count; o++) {
        if (!o->split || !o->split->ternary) continue;
        uint8_t sample[SAMPLE_BYTES];
        uint64_t plane = o->tensor.rows * round_up(o->tensor.columns, ROW_STEP) / 4;
        size_t length = plane < sizeof sample ? plane : sizeof sample;
        if (!input_load(n->file, &n->payload, o->extent.offset, sample, length)) return false;
        for (size_t at = 0; at < length; at += 8) {
            uint64_t words = little_endian(sample + at, 8);
            tens |= ~words & words >> 1 & LOW_BITS;
            elevens |= words & words >> 1 & LOW_BITS;
        }
        if (tens && elevens)
            return damaged(
                n->file, "its ternary words include both 10 and 11 (at object %s), so their meaning is unknown", o->id);
    }
    n->gguf_codes = tens;
    return true;
}
