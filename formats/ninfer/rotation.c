/* What a matrix's uses do to its input: a signed Hadamard rotation, or another order of columns. */
#include "ninfer.h"
#include "views.h"

#include <stdlib.h>

#define SIGNS "hadamard_signs"
#define COLUMNS "input_columns"

enum { MAX_GUESSED_BLOCK = 1024, MAX_SIGN_WIDTH = 1 << 18 };

static const json_t *auxiliary(const json_t *use, const char *role)
{
    return field(field(use, "auxiliaries"), role);
}

/* Dialects A and B keep their signs in bindings of their own, and say elsewhere, or nowhere, what is rotated. */
static bool check_dialect(const ninfer *n, bool uses_have_signs)
{
    sprig_file *file = n->file;
    const json_t *settings = field(n->config, "prism_hadamard");
    bool is_b = settings && !uses_have_signs;
    for (uint32_t i = 0; i < file->stored_count; i++) {
        const sprig_tensor *tensor = &file->stored[i].tensor;
        if (starts_with(tensor->name, "text/hadamard_"))
            return unsupported(file, "the ternary dialect A (Ambolio's, with %s) is not supported", tensor->name);
        is_b = is_b || starts_with(tensor->name, "text/hadamard/");
    }
    if (is_b)
        return unsupported(file,
                           "the ternary dialect B (JGamboa's, with prism_hadamard and t5_g128_fp16) is not supported");
    static const char sylvester[] = "normalized-sylvester-walsh-hadamard";
    const char *transform = field_word(file, settings, "transform", sylvester);
    return strcmp(transform, sylvester) == 0 || unsupported(file, "the transform %s is not supported", transform);
}

bool rotation_start(ninfer *n)
{
    sprig_file *file = n->file;
    const json_t *uses = field(n->directory, "uses");
    if (!json_is_array(uses)) return damaged(file, "`uses` must be an array");
    if (json_array_size(uses) > MAX_TENSORS) return unsupported(file, "has more than %d uses", MAX_TENSORS);
    n->rotation = (sprig_rotation){.size = sizeof n->rotation, .widths = n->sign_widths, .signs = n->signs};
    n->uses = json_object();
    if (!file_own_json(file, n->uses)) return false;
    bool have_signs = false;
    for (size_t i = 0; i < json_array_size(uses); i++) {
        json_t *use = json_array_get(uses, i);
        const char *name = field_word(file, use, "parameter", "");
        if (!file_find(file, name))
            return damaged(file, "a use names the parameter \"%s\", which has no binding", name);
        if (field(use, "auxiliaries") && !json_is_object(field(use, "auxiliaries")))
            return damaged(file, "the auxiliaries of %s must be an object", name);
        if (!field(n->uses, name)) (void)json_object_set_new(n->uses, name, json_array());
        if (json_array_append(field(n->uses, name), use)) file_fail(file, SPRIG_NO_MEMORY, "out of memory");
        have_signs = have_signs || auxiliary(use, SIGNS);
    }
    return check_dialect(n, have_signs) && file_ok(file);
}

static bool load_signs(ninfer *n, const sprig_tensor *matrix, const json_t *binding, int8_t *signs)
{
    sprig_file *file = n->file;
    const sprig_tensor *vector = binding_resolve(n, matrix->name, binding, matrix->columns);
    if (!vector || !vector->read || vector->rows != 1 || vector->columns != matrix->columns)
        return damaged(file, "the signs of %s must be %u numbers", matrix->name, matrix->columns);
    if (!binding_charge(n, vector)) return false;
    sprig_rows values;
    sprig_error err;
    (void)file_check(file, read_aside(vector, 0, 1, &values, &err), &err);
    for (uint32_t i = 0; i < vector->columns && file_ok(file); i++) {
        float sign = sprig_load_weight(vector->encoding, &values, i);
        if (sign != 1 && sign != -1)
            file_fail(file, SPRIG_BAD_FILE, "the signs of %s include %g, not +1 or -1", matrix->name, (double)sign);
        signs[i] = sign < 0 ? -1 : 1;
    }
    free(values.codes);
    return file_ok(file);
}

/* All matrices of one width share their signs, though a file may store those more than once. */
static bool add_signs(ninfer *n, const sprig_tensor *matrix, const json_t *binding)
{
    sprig_file *file = n->file;
    uint32_t width = matrix->columns, i = 0;
    while (i < n->rotation.count && n->sign_widths[i] != width)
        i++;
    if (i == MAX_SIGN_VECTORS || width > MAX_SIGN_WIDTH)
        return unsupported(file, "is over the limit of %d sign vectors of %d values", MAX_SIGN_VECTORS, MAX_SIGN_WIDTH);
    if (i == n->rotation.count) {
        int8_t *signs = file_alloc(file, width, 1);
        if (!signs || !load_signs(n, matrix, binding, signs)) return false;
        n->sign_widths[i] = width;
        n->signs[i] = signs;
        n->sign_bindings[n->rotation.count++] = binding;
    }
    if (json_equal(binding, n->sign_bindings[i])) return true;
    int8_t *copy = malloc(width);
    if (!copy) file_fail(file, SPRIG_NO_MEMORY, "out of memory");
    if (copy && load_signs(n, matrix, binding, copy) && memcmp(copy, n->signs[i], width) != 0)
        file_fail(file, SPRIG_UNSUPPORTED, "the signs of %s differ from those of other matrices as wide", matrix->name);
    free(copy);
    return file_ok(file);
}

static const sprig_tensor *as_rotated(sprig_file *file, const sprig_tensor *tensor)
{
    sprig_tensor *rotated = file_alloc(file, 1, sizeof *rotated);
    if (!rotated) return NULL;
    *rotated = *tensor;
    rotated->rotated = true;
    return rotated;
}

/* A matrix that was copied from GGUF may keep the delta net's value heads in GGUF's order. */
static const sprig_tensor *undo_order(sprig_file *file, const sprig_tensor *matrix, const uint32_t *inputs)
{
    const sprig_shape *s = &file->shape;
    uint32_t width = s->delta_head_width, keys = s->delta_key_heads, share = s->delta_value_heads / keys;
    bool in_order = true, tiled = matrix->columns == (uint64_t)s->delta_value_heads * width;
    for (uint32_t column = 0; column < matrix->columns; column++) {
        uint32_t head = column / width;
        in_order = in_order && inputs[column] == column;
        tiled = tiled && inputs[column] == (head % keys * share + head / keys) * width + column % width;
    }
    if (in_order) return matrix;
    if (tiled) return view_columns(file, matrix, map_grouped_heads(s, 0, width));
    file_fail(file, SPRIG_UNSUPPORTED, "the " COLUMNS " of %s are in an order that is not supported", matrix->name);
    return NULL;
}

static const sprig_tensor *in_input_order(const ninfer *n, const sprig_tensor *matrix, const json_t *binding)
{
    sprig_file *file = n->file;
    const object *list = object_find(n, matrix->name, field(binding, "object"), true);
    if (!list) return NULL;
    if (strcmp(field_word(file, list->record, "format", ""), "int32") != 0 ||
        list->bytes != matrix->columns * sizeof(int32_t)) {
        file_fail(file, SPRIG_BAD_FILE, "the " COLUMNS " of %s must be %u int32 values", matrix->name, matrix->columns);
        return NULL;
    }
    document inputs = document_load(file, &n->payload, list->extent.offset, list->bytes);
    const sprig_tensor *ordered = inputs.text.data ? undo_order(file, matrix, (const void *)inputs.text.data) : NULL;
    document_release(inputs);
    return ordered;
}

static bool check_use(ninfer *n, const sprig_tensor *tensor, const json_t *use, const json_t *first)
{
    const char *role;
    json_t *binding;
    json_object_foreach(field(use, "auxiliaries"), role, binding)
    {
        if (strcmp(role, SIGNS) != 0 && strcmp(role, COLUMNS) != 0)
            return unsupported(n->file, "%s has the auxiliary %s, which is not supported", tensor->name, role);
    }
    const json_t *signs = auxiliary(use, SIGNS), *ours = auxiliary(use, COLUMNS), *theirs = auxiliary(first, COLUMNS);
    if (!signs != !auxiliary(first, SIGNS) || ((ours || theirs) && !json_equal(ours, theirs)))
        return unsupported(n->file, "the uses of %s treat its input in different ways", tensor->name);
    return !signs || add_signs(n, tensor, signs);
}

const sprig_tensor *rotation_apply_uses(ninfer *n, const sprig_tensor *tensor)
{
    if (!tensor) return NULL;
    const json_t *uses = field(n->uses, tensor->name), *first = json_array_get(uses, 0);
    for (size_t i = 0; i < json_array_size(uses); i++)
        if (!check_use(n, tensor, json_array_get(uses, i), first)) return NULL;
    if (auxiliary(first, SIGNS)) tensor = as_rotated(n->file, tensor);
    return tensor && auxiliary(first, COLUMNS) ? in_input_order(n, tensor, auxiliary(first, COLUMNS)) : tensor;
}

/* In a rotated model a ternary table is rotated too, with the signs of the output head. */
const sprig_tensor *rotation_apply_to_table(ninfer *n, const sprig_tensor *table, const sprig_tensor *output)
{
    if (!n->rotation.count || table->encoding.type != SPRIG_INT2) return table;
    if (output->rotated && strcmp(table->stored_type, "q2_g64_fp16") != 0) return as_rotated(n->file, table);
    file_fail(n->file, SPRIG_UNSUPPORTED, "nothing says whether its %s token table is rotated", table->stored_type);
    return NULL;
}

static uint32_t stated_block(const ninfer *n)
{
    static const char *const places[][2] = {{"prism_hadamard", "block_size"},
                                            {"hadamard", "block_size"},
                                            {NULL, "hadamard_block_size"},
                                            {NULL, "hadamard_block"}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const json_t *place = places[i][0] ? field(n->config, places[i][0]) : n->config;
        if (field(place, places[i][1])) return field_size(n->file, place, places[i][1], 0);
    }
    return 0;
}

/* Ternary Bonsai 2, as its GGUF files state it. */
static uint32_t published_block(const sprig_shape *shape)
{
    static const struct {
        uint32_t layers, width, ffn_width, block;
    } models[] = {{24, 2048, 6144, 512}, {32, 2560, 9216, 512}, {32, 4096, 12288, 4096}, {64, 5120, 17408, 1024}};
    for (size_t i = 0; i < COUNT_OF(models); i++)
        if (models[i].layers == shape->layers && models[i].width == shape->width &&
            models[i].ffn_width == shape->ffn_width)
            return models[i].block;
    return 0;
}

static uint32_t guessed_block(const ninfer *n)
{
    uint32_t block = MAX_GUESSED_BLOCK;
    for (uint32_t i = 0; i < n->rotation.count; i++)
        while (n->sign_widths[i] % block)
            block /= 2;
    const sprig_host *host = n->file->host;
    host->log(host, SPRIG_LOG_INFO,
              "%s does not state its Hadamard block; assuming %u (formats.ninfer." BLOCK_OPTION " sets another)",
              n->file->path, block);
    return block;
}

bool rotation_finish(ninfer *n)
{
    sprig_file *file = n->file;
    int64_t chosen = 0;
    sprig_error err;
    if (!file_check(file, file->host->option_integer(file->options, BLOCK_OPTION, 1, MAX_SIZE, &chosen, &err), &err))
        return false;
    if (!n->rotation.count) return true;
    uint32_t block = chosen ? (uint32_t)chosen : stated_block(n);
    if (!block) block = published_block(&file->shape);
    if (!block) block = guessed_block(n);
    for (uint32_t i = 0; i < n->rotation.count; i++)
        if (block & (block - 1) || n->sign_widths[i] % block)
            file_fail(file, chosen ? SPRIG_INVALID : SPRIG_BAD_FILE,
                      "the Hadamard block, %u, must be a power of two that divides the width %u", block,
                      n->sign_widths[i]);
    n->rotation.block = block;
    file->info.rotation = &n->rotation;
    return file_ok(file);
}
