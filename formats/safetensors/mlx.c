/* MLX's affine quantisation: a stream of codes for each row, and a scale and an offset for each group. */
#include "folder.h"

typedef struct quantised {
    extent codes;
    const sprig_tensor *scales, *offsets;
    uint32_t bits;
} quantised;

static const json_t *settings_of(const folder *f)
{
    const json_t *settings = field(f->config, "quantization");
    if (!settings) settings = field(f->config, "quantization_config");
    return settings ? settings : field(hf_text_config(f->config), "quantization_config");
}

static bool check_mode(sprig_file *file, const json_t *settings)
{
    const char *mode = field_word(file, settings, "quant_method", field_word(file, settings, "mode", "affine"));
    return strcmp(mode, "affine") == 0 ||
           unsupported(file, "%s quantisation is not supported, only MLX's affine kind", mode);
}

bool mlx_is_quantised(const folder *f)
{
    return settings_of(f);
}

bool mlx_check_config(const folder *f)
{
    return check_mode(f->file, settings_of(f));
}

/* Eight codes of `from` bits take `from` bytes, and become `to` bytes. */
static inline void widen(const uint8_t *in, size_t eights, uint8_t *out, unsigned from, unsigned to)
{
    for (size_t i = 0; i < eights; i++) {
        uint64_t narrow = little_endian(in + i * from, 8), wide = 0;
        for (unsigned code = 0; code < 8; code++)
            wide |= (narrow >> code * from & ((1U << from) - 1)) << code * to;
        memcpy(out + i * to, &wide, to);
    }
}

static sprig_status read_codes(const quantised *q, unsigned to, uint64_t first, uint64_t eights, uint8_t *out,
                               sprig_error *err)
{
    uint64_t offset = q->codes.offset + first * q->bits, most = CHUNK_BYTES / q->bits;
    if (q->bits == to) return input_read(q->codes.input, offset, out, eights * to, err);
    uint8_t chunk[CHUNK_BYTES + 8]; /* `widen` loads whole words. */
    for (uint64_t done = 0; done < eights; done += most) {
        size_t count = eights - done < most ? eights - done : most;
        sprig_status status = input_read(q->codes.input, offset + done * q->bits, chunk, count * q->bits, err);
        if (status != SPRIG_OK) return status;
        memset(chunk + count * q->bits, 0, 8);
        /* Constant widths let the compiler unroll each case. */
        if (q->bits == 3) widen(chunk, count, out + done * 4, 3, 4);
        if (q->bits == 5) widen(chunk, count, out + done * 8, 5, 8);
        if (q->bits == 6) widen(chunk, count, out + done * 8, 6, 8);
    }
    return SPRIG_OK;
}

static sprig_status read_quantised(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                   sprig_error *err)
{
    const quantised *q = tensor->context;
    uint64_t per_row = tensor->columns / 8;
    sprig_status status = q->scales->read(q->scales, first, count, &(sprig_rows){.codes = out->scales}, err);
    if (status == SPRIG_OK)
        status = q->offsets->read(q->offsets, first, count, &(sprig_rows){.codes = out->offsets}, err);
    if (status != SPRIG_OK) return status;
    return read_codes(q, sprig_type_bits(tensor->encoding.type), first * per_row, count * per_row, out->codes, err);
}

/* Turns the module's stored words into the matrix that they stand for. */
static bool unpack_in_place(const folder *f, const char *path, sprig_tensor *weight)
{
    sprig_file *file = f->file;
    const json_t *common = settings_of(f), *own = field(common, path);
    if (!common) return damaged(file, "%s is quantised, but config.json does not say how", path);
    uint32_t bits = field_size(file, field(own, "bits") ? own : common, "bits", 0);
    uint32_t group = field_size(file, field(own, "group_size") ? own : common, "group_size", 0);
    if (bits < 2 || bits == 7 || bits > 8 || (group != 32 && group != 64 && group != 128))
        return unsupported(file, "%s has %u bits in groups of %u, which is not supported", path, bits, group);
    quantised *q = file_alloc(file, 1, sizeof *q);
    if (!q || !check_mode(file, own)) return false;
    *q = (quantised){((const array *)weight->context)->extent, file_take(file, path, ".scales"),
                     file_take(file, path, ".biases"), bits};
    if (!q->scales || !q->offsets) return false;

    uint64_t columns = (uint64_t)q->scales->columns * group;
    if (strcmp(weight->stored_type, "U32") != 0 || columns > MAX_SIZE || columns * bits != weight->columns * 32ULL ||
        q->scales->rows != weight->rows || q->offsets->rows != weight->rows ||
        q->offsets->columns != q->scales->columns || q->offsets->encoding.type != q->scales->encoding.type)
        return damaged(file, "the weight, scales and biases of %s do not fit %u bits in groups of %u", path, bits,
                       group);
    uint8_t type = bits == 2 ? SPRIG_INT2 : bits <= 4 ? SPRIG_INT4 : SPRIG_INT8;
    weight->columns = (uint32_t)columns;
    weight->encoding = (sprig_encoding){type, q->scales->encoding.type, true, (uint8_t)group};
    weight->stored_type = file_print(file, "MLX %u-bit", bits);
    weight->stored_bytes += q->scales->stored_bytes + q->offsets->stored_bytes;
    weight->read = read_quantised;
    weight->context = q;
    return file_ok(file);
}

const sprig_tensor *mlx_take_matrix(const folder *f, const char *path)
{
    char name[NAME_BYTES];
    (void)snprintf(name, sizeof name, "%s.weight", path);
    stored_tensor *weight = file_find(f->file, name);
    if (weight && file_has(f->file, path, ".scales") && !unpack_in_place(f, path, &weight->tensor)) return NULL;
    return file_take(f->file, "", name);
}
