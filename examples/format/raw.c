/* A format for the simplest container: a Llama model with a tied embedding and no tokenizer. After the eight bytes
 * "RAWLLAMA" come the seven int32 of `header`, and then the float32 tensors in the order of `list_tensors`. */
#include <errno.h>
#include <fcntl.h>
#include <sprig/format.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LAYERS = 64, MOST_SIZE = 1 << 18, MOST_TENSORS = 2 + 9 * MOST_LAYERS };

typedef struct header {
    char magic[8];
    uint32_t layers, width, ffn_width, heads, kv_heads, vocabulary, context;
} header;

typedef struct entry {
    sprig_tensor tensor;
    const sprig_file *file;
    uint64_t offset;
    char name[32];
} entry;

struct sprig_file {
    int descriptor;
    char *path;
    sprig_shape shape;
    sprig_file_info info;
    uint8_t kinds[MOST_LAYERS]; /* Zero is SPRIG_LAYER_ATTENTION. */
    entry entries[MOST_TENSORS];
    const sprig_tensor *list[MOST_TENSORS];
};

static bool recognises(const char *path, const uint8_t *start, size_t length)
{
    (void)path;
    return start && length >= 8 && !memcmp(start, "RAWLLAMA", 8);
}

/* Several threads call this at once, so it uses pread. */
static sprig_status read_rows(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                              sprig_error *err)
{
    const entry *e = tensor->context;
    size_t row = sprig_code_bytes(tensor->encoding, tensor->columns);
    if (pread(e->file->descriptor, out->codes, count * row, (off_t)(e->offset + first * row)) == (ssize_t)(count * row))
        return SPRIG_OK;
    return sprig_fail(err, SPRIG_IO, "%s: cannot read %s", e->file->path, tensor->name);
}

static void add_tensor(sprig_file *file, const char *prefix, const char *name, uint32_t rows, uint32_t columns)
{
    entry *e = &file->entries[file->info.tensor_count];
    *e = (entry){.file = file, .offset = file->info.file_bytes};
    (void)snprintf(e->name, sizeof e->name, "%s%s", prefix, name);
    e->tensor = (sprig_tensor){.size = sizeof e->tensor,
                               .rows = rows,
                               .columns = columns,
                               .encoding = {.type = SPRIG_F32},
                               .name = e->name,
                               .stored_type = "float32",
                               .stored_bytes = sizeof(float) * rows * columns,
                               .read = read_rows,
                               .context = e};
    file->list[file->info.tensor_count++] = &e->tensor;
    file->info.file_bytes += e->tensor.stored_bytes;
}

static void list_tensors(sprig_file *file)
{
    const sprig_shape *s = &file->shape;
    add_tensor(file, "", "embedding", s->vocabulary, s->width);
    add_tensor(file, "", "final_norm", 1, s->width);
    for (uint32_t i = 0; i < s->layers; i++) {
        char layer[20];
        (void)snprintf(layer, sizeof layer, "layers.%u.", i);
        add_tensor(file, layer, "mixer_norm", 1, s->width);
        add_tensor(file, layer, "ffn_norm", 1, s->width);
        add_tensor(file, layer, "ffn_gate", s->ffn_width, s->width);
        add_tensor(file, layer, "ffn_up", s->ffn_width, s->width);
        add_tensor(file, layer, "ffn_down", s->width, s->ffn_width);
        add_tensor(file, layer, "query", s->width, s->width);
        add_tensor(file, layer, "key", s->kv_heads * s->head_width, s->width);
        add_tensor(file, layer, "value", s->kv_heads * s->head_width, s->width);
        add_tensor(file, layer, "attention_out", s->width, s->width);
    }
}

/* The core checks the shape in full. This checks only what the arithmetic here relies on. */
static sprig_status read_directory(sprig_file *file, sprig_error *err)
{
    header h;
    struct stat about;
    if (file->descriptor < 0 || fstat(file->descriptor, &about))
        return sprig_fail(err, SPRIG_IO, "%s: %s", file->path, strerror(errno));
    if (read(file->descriptor, &h, sizeof h) != sizeof h || h.layers > MOST_LAYERS || !h.heads ||
        h.kv_heads > h.heads || h.width > MOST_SIZE || h.ffn_width > MOST_SIZE || h.vocabulary > MOST_SIZE)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: the header is damaged", file->path);
    file->shape = (sprig_shape){.size = sizeof file->shape,
                                .layers = h.layers,
                                .width = h.width,
                                .ffn_width = h.ffn_width,
                                .vocabulary = h.vocabulary,
                                .context = h.context,
                                .heads = h.heads,
                                .kv_heads = h.kv_heads,
                                .head_width = h.width / h.heads,
                                .rotary_width = h.width / h.heads,
                                .norm_epsilon = 1e-6F,
                                .rope_base = 1e4,
                                .layer_kinds = file->kinds};
    file->info = (sprig_file_info){.size = sizeof file->info,
                                   .name = file->path,
                                   .architecture = "llama",
                                   .model = &file->shape,
                                   .file_bytes = sizeof h,
                                   .tensors = file->list};
    list_tensors(file);
    if (file->info.file_bytes == (uint64_t)about.st_size) return SPRIG_OK;
    return sprig_fail(err, SPRIG_BAD_FILE, "%s: has %lld bytes, but its header calls for %llu", file->path,
                      (long long)about.st_size, (unsigned long long)file->info.file_bytes);
}

static void raw_close(sprig_file *file)
{
    if (!file) return;
    if (file->descriptor >= 0) close(file->descriptor);
    free(file->path);
    free(file);
}

static sprig_status raw_open(const sprig_host *host, const char *path, const sprig_options *options, sprig_file **out,
                             sprig_error *err)
{
    (void)host, (void)options;
    *out = NULL;
    sprig_file *file = calloc(1, sizeof *file);
    if (!file) return sprig_fail(err, SPRIG_NO_MEMORY, "%s: out of memory", path);
    file->path = strdup(path);
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    sprig_status st =
        file->path ? read_directory(file, err) : sprig_fail(err, SPRIG_NO_MEMORY, "%s: out of memory", path);
    if (st == SPRIG_OK)
        *out = file;
    else
        raw_close(file);
    return st;
}

static const sprig_file_info *raw_info(const sprig_file *file)
{
    return &file->info;
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const sprig_format format = {
        .size = sizeof format, .recognises = recognises, .open = raw_open, .close = raw_close, .info = raw_info};
    static const sprig_plugin plugin = {.size = sizeof plugin,
                                        .abi = SPRIG_ABI,
                                        .kind = SPRIG_FORMAT,
                                        .name = "raw",
                                        .description = "Llama models as bare float32 tensors",
                                        .table = &format};
    return &plugin;
}
