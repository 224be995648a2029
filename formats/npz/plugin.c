/* The npz format: an MTP head in Kindi's layout, which is a NumPy archive. */
#include "architecture.h"
#include "json.h"
#include "npy.h"
#include "views.h"

#define HEAD "mtp."
#define LAYER "mtp.layer."

enum { MAX_META_BYTES = 1 << 20 };

/* Other zip archives, such as PyTorch's, do not start with an array. */
static bool recognises(const char *path, const uint8_t *start, size_t length)
{
    (void)path;
    if (!start || length < ZIP_MEMBER_HEADER || memcmp(start, ZIP_MEMBER_MAGIC, 4) != 0) return false;
    size_t name_end = ZIP_MEMBER_HEADER + little_endian(start + ZIP_NAME_LENGTH_AT, 2), suffix = strlen(NPY_SUFFIX);
    return name_end <= length && memcmp(start + name_end - suffix, NPY_SUFFIX, suffix) == 0;
}

static json_t *parse_meta(sprig_file *file)
{
    stored_tensor *meta = file_find(file, "meta");
    const npy_array *array = meta ? meta->tensor.context : NULL;
    if (!array || array->type != NPY_UINT8 || meta->tensor.stored_bytes > MAX_META_BYTES) {
        file_fail(file, SPRIG_BAD_FILE, "is not an MTP head: it needs an array `meta` of JSON text as uint8");
        return NULL;
    }
    meta->used = true;
    size_t length = meta->tensor.stored_bytes;
    char *text = file_alloc(file, length, 1);
    sprig_error err;
    if (!text || !file_check(file, zip_read(array->member, array->start, text, length, &err), &err)) return NULL;
    return document_parse(file, (document){file_print(file, "%s: meta", file->path), {text, length}});
}

/* `base_sha256` is passed over: it names one file, and a head serves every quantisation of its model. */
static bool read_shape(sprig_file *file)
{
    json_t *meta = parse_meta(file);
    if (!meta) return false;
    sprig_shape *shape = &file->shape;
    shape->width = field_size(file, meta, "D", 0);
    shape->ffn_width = field_size(file, meta, "NFF", 0);
    shape->heads = field_size(file, meta, "NH", 0);
    shape->kv_heads = field_size(file, meta, "NHKV", 0);
    shape->head_width = field_size(file, meta, "HD", 0);
    shape->rotary_width = field_size(file, meta, "rope_dim", 0);
    shape->window = field_size(file, meta, "W", 0);
    shape->rope_base = field_number(file, meta, "rope_theta", 0);
    shape->norm_epsilon = 1e-6F;
    if (!field(meta, "rope_theta")) file_fail(file, SPRIG_BAD_FILE, "rope_theta is missing");
    json_decref(meta);
    bool checked = architecture_check_shape(file);
    file->subject = file->path;
    file_describe_head(file);
    return checked;
}

static const sprig_tensor *vector(sprig_file *file, const char *stem, const char *suffix, uint32_t length)
{
    const sprig_tensor *tensor = file_take(file, stem, suffix);
    return tensor && file_check_shape(file, tensor, 1, length) ? tensor : NULL;
}

static const sprig_tensor *matrix(sprig_file *file, const char *stem, uint64_t rows, uint64_t columns)
{
    const char *name = file_print(file, "%s.w", stem);
    stored_tensor *codes = name ? file_find(file, name) : NULL;
    if (codes) {
        if (!file_check_shape(file, &codes->tensor, rows, columns)) return NULL;
        const sprig_tensor *scales = vector(file, stem, ".s", codes->tensor.rows);
        if (!scales || !npy_scale_rows(file, &codes->tensor, scales)) return NULL;
    }
    return file_take(file, stem, ".w");
}

static bool bind(sprig_file *file)
{
    const sprig_shape *s = &file->shape;
    uint64_t queries = (uint64_t)s->heads * s->head_width, keys = (uint64_t)s->kv_heads * s->head_width;
    return file_present(file, HEAD, "join", matrix(file, "fc", s->width, 2ULL * s->width)) &&
           file_present(file, HEAD, "embedding_norm", vector(file, "e_norm", "", s->width)) &&
           file_present(file, HEAD, "hidden_norm", vector(file, "h_norm", "", s->width)) &&
           file_present(file, HEAD, "final_norm", vector(file, "out_norm", "", s->width)) &&
           file_present(file, LAYER, "mixer_norm", vector(file, "in_norm", "", s->width)) &&
           file_present(file, LAYER, "query_norm", vector(file, "q_norm", "", s->head_width)) &&
           file_present(file, LAYER, "key_norm", vector(file, "k_norm", "", s->head_width)) &&
           present_gated_query(file, LAYER, matrix(file, "q", 2 * queries, s->width)) &&
           file_present(file, LAYER, "key", matrix(file, "k", keys, s->width)) &&
           file_present(file, LAYER, "value", matrix(file, "v", keys, s->width)) &&
           file_present(file, LAYER, "attention_out", matrix(file, "o", s->width, queries)) &&
           file_present(file, LAYER, "ffn_norm", vector(file, "post_norm", "", s->width)) &&
           file_present(file, LAYER, "ffn_gate", matrix(file, "gate", s->ffn_width, s->width)) &&
           file_present(file, LAYER, "ffn_up", matrix(file, "up", s->ffn_width, s->width)) &&
           file_present(file, LAYER, "ffn_down", matrix(file, "down", s->width, s->ffn_width));
}

static bool load(sprig_file *file)
{
    uint32_t count = 0;
    const input *in = input_open(file, file->path);
    const zip_member *members = in ? zip_open(file, in, &count) : NULL;
    file->stored = members ? file_alloc(file, count, sizeof *file->stored) : NULL;
    if (!file->stored) return false;
    for (; file->stored_count < count; file->stored_count++)
        if (!npy_describe(file, &members[file->stored_count], &file->stored[file->stored_count].tensor)) return false;
    file->info.name = base_name(file->path);
    file->info.file_bytes = in->size;
    return file_index(file) && file_set_architecture(file, "qwen35") && read_shape(file) && bind(file) &&
           file_check_all_used(file, NULL);
}

static sprig_status open_npz(const sprig_host *host, const char *path, const sprig_options *options, sprig_file **out,
                             sprig_error *err)
{
    return file_open(host, path, options, load, out, err);
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const sprig_format format = FILE_FORMAT(recognises, open_npz);
    static const sprig_plugin plugin = {
        sizeof plugin, SPRIG_ABI, SPRIG_FORMAT, "npz", "MTP heads in Kindi's NumPy archives", NULL, &format};
    return &plugin;
}
