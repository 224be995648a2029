#include "npy.h"

#include "views.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_HEADER_BYTES = 4096 };

static const struct {
    const char *code, *name;
    uint32_t bytes;
} types[] = {
    [NPY_INT8] = {"i1'", "int8", 1},       [NPY_UINT8] = {"u1'", "uint8", 1},     [NPY_FLOAT16] = {"f2'", "float16", 2},
    [NPY_FLOAT32] = {"f4'", "float32", 4}, [NPY_FLOAT64] = {"f8'", "float64", 8},
};

static float value_at(npy_type type, const uint8_t *values, size_t index)
{
    if (type == NPY_INT8) return (float)(int8_t)values[index];
    if (type != NPY_FLOAT64) return sprig_load_float(type == NPY_FLOAT16 ? SPRIG_F16 : SPRIG_F32, values, index);
    double value;
    memcpy(&value, values + index * sizeof value, sizeof value);
    return (float)value;
}

static sprig_status read_as_f32(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                sprig_error *err)
{
    const npy_array *array = tensor->context;
    size_t bytes = types[array->type].bytes, most = CHUNK_BYTES / bytes;
    uint64_t end = ((uint64_t)first + count) * tensor->columns;
    float *next = out->codes;
    uint8_t chunk[CHUNK_BYTES];
    sprig_status status = check_rows(tensor, first, count, err);
    for (uint64_t at = (uint64_t)first * tensor->columns; at < end && status == SPRIG_OK; at += most) {
        size_t values = end - at < most ? end - at : most;
        status = zip_read(array->member, array->start + at * bytes, chunk, values * bytes, err);
        for (size_t i = 0; i < values && status == SPRIG_OK; i++)
            *next++ = value_at(array->type, chunk, i) *
                      (array->row_scales ? array->row_scales[(at + i) / tensor->columns] : 1);
    }
    return status;
}

static sprig_status read_as_int8(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                 sprig_error *err)
{
    const npy_array *array = tensor->context;
    size_t length = (size_t)count * tensor->columns, groups = tensor->columns / tensor->encoding.group;
    sprig_status status = check_rows(tensor, first, count, err);
    if (status == SPRIG_OK)
        status = zip_read(array->member, array->start + (uint64_t)first * tensor->columns, out->codes, length, err);
    if (status != SPRIG_OK) return status;
    flip_bits(out->codes, length, 0x80);
    float *scales = out->scales;
    for (size_t i = 0; i < count * groups; i++)
        scales[i] = array->row_scales[first + i / groups];
    return SPRIG_OK;
}

bool npy_scale_rows(sprig_file *file, sprig_tensor *matrix, const sprig_tensor *scales)
{
    npy_array *array = matrix->context;
    if (array->type != NPY_INT8)
        return unsupported(file, "tensor %s is %s, but must be int8", matrix->name, matrix->stored_type);
    sprig_error err;
    float *values = file_alloc(file, matrix->rows, sizeof *values);
    if (!values || !file_check(file, scales->read(scales, 0, 1, &(sprig_rows){.codes = values}, &err), &err))
        return false;
    for (uint32_t row = 0; row < matrix->rows; row++)
        if (!isfinite(values[row])) return damaged(file, "tensor %s holds %g", scales->name, (double)values[row]);
    array->row_scales = values;
    uint8_t group = largest_group(matrix->columns, 128);
    if (group) matrix->encoding = (sprig_encoding){SPRIG_INT8, SPRIG_F32, false, group};
    matrix->read = group ? read_as_int8 : read_as_f32;
    matrix->stored_bytes += scales->stored_bytes;
    return true;
}

/* The header is a Python dictionary. This finds where a key's value starts; it is never evaluated. */
static const char *header_value(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), ": ") : "";
}

static bool parse_type(sprig_file *file, const char *name, const char *value, npy_type *out)
{
    if (starts_with(value, "'|O"))
        return unsupported(file, "array %s holds pickled objects, which are never loaded", name);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        *out = (npy_type)i;
        if ((starts_with(value, "'|") || starts_with(value, "'<")) && starts_with(value + 2, types[i].code))
            return true;
    }
    return unsupported(file, "array %s has the unsupported type %.*s", name, (int)strcspn(value, ",}"), value);
}

static bool parse_shape(sprig_file *file, const char *value, sprig_tensor *out)
{
    if (*value++ != '(') return damaged(file, "array %s has no shape", out->name);
    out->rows = out->columns = 1;
    for (int rank = 0; *value != ')'; rank++) {
        char *end;
        long long size = strtoll(value, &end, 10);
        if (rank == 2 || size < 1 || size > MAX_SIZE)
            return damaged(file, "array %s must have at most two axes, of 1 to %d values", out->name, MAX_SIZE);
        out->rows = out->columns;
        out->columns = (uint32_t)size;
        value = end + strspn(end, ", ");
    }
    return true;
}

/* Fills `header` with the dictionary's text. */
static bool load_header(sprig_file *file, npy_array *array, char header[MAX_HEADER_BYTES + 1])
{
    const zip_member *member = array->member;
    uint8_t start[12];
    sprig_error err;
    if (member->size < sizeof start || !file_check(file, zip_read(member, 0, start, sizeof start, &err), &err) ||
        memcmp(start, "\x93NUMPY", 6) != 0)
        return damaged(file, "member %s is not a NumPy array", member->name);
    if (start[6] < 1 || start[6] > 3)
        return unsupported(file, "member %s is of NPY version %d, not 1 to 3", member->name, start[6]);
    size_t length_bytes = start[6] == 1 ? 2 : 4, length = little_endian(start + 8, length_bytes);
    array->start = 8 + length_bytes + length;
    if (length > MAX_HEADER_BYTES || array->start > member->size)
        return damaged(file, "the header of member %s is too long", member->name);
    header[length] = '\0';
    return file_check(file, zip_read(member, 8 + length_bytes, header, length, &err), &err);
}

bool npy_describe(sprig_file *file, const zip_member *member, sprig_tensor *out)
{
    if (!ends_with(member->name, NPY_SUFFIX)) return damaged(file, "member %s is not a NumPy array", member->name);
    npy_array *array = file_alloc(file, 1, sizeof *array);
    const char *name = file_print(file, "%.*s", (int)(strlen(member->name) - strlen(NPY_SUFFIX)), member->name);
    if (!array || !name) return false;
    array->member = member;
    *out = (sprig_tensor){.size = sizeof *out, .name = name, .encoding.type = SPRIG_F32, .context = array};
    char header[MAX_HEADER_BYTES + 1];
    if (!load_header(file, array, header) || !parse_type(file, name, header_value(header, "'descr'"), &array->type) ||
        !parse_shape(file, header_value(header, "'shape'"), out))
        return false;
    if (out->rows > 1 && !starts_with(header_value(header, "'fortran_order'"), "False"))
        return unsupported(file, "array %s is in Fortran order; save it through numpy.ascontiguousarray", name);
    out->stored_type = types[array->type].name;
    out->stored_bytes = (uint64_t)out->rows * out->columns * types[array->type].bytes;
    out->read = array->type >= NPY_FLOAT16 ? read_as_f32 : NULL;
    return out->stored_bytes == member->size - array->start ||
           damaged(file, "the shape of array %s does not fit its size", name);
}
