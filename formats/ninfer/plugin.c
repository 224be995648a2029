/* The ninfer format: NInfer's container, version 3. */
#include "ninfer.h"

/* Older versions and later parts count, so that they are refused by name. */
static bool recognises(const char *path, const uint8_t *start, size_t length)
{
    (void)path;
    return start && length >= sizeof ENTRY_MAGIC &&
           (memcmp(start, ENTRY_MAGIC, sizeof ENTRY_MAGIC) == 0 || memcmp(start, PART_MAGIC, sizeof PART_MAGIC) == 0);
}

static const json_t *resource_id(const ninfer *n, const char *role)
{
    return field(field(n->text, "resources"), role);
}

/* One of the embedded Hugging Face files, for `document_release`. Absent if the file lacks it. */
static document read_resource(const ninfer *n, const char *role)
{
    sprig_file *file = n->file;
    const object *resource = resource_id(n, role) ? object_find(n, role, resource_id(n, role), false) : NULL;
    if (!resource) return (document){0};
    const char *encoding = field_word(file, resource->record, "encoding", "");
    if (strcmp(encoding, "raw_bytes_v1") != 0)
        file_fail(file, SPRIG_UNSUPPORTED, "%s has the unsupported encoding \"%s\"", role, encoding);
    document text = document_load(file, &n->payload, resource->extent.offset, resource->bytes);
    text.name = file_print(file, "%s: %s", file->path, role);
    return text;
}

static bool read_vocabulary(sprig_file *file, sprig_vocabulary *out)
{
    const ninfer *n = file->context;
    hf_tokenizer_files files = {.config = n->config};
    files.tokenizer = read_resource(n, "tokenizer.json");
    files.tokenizer_config = read_resource(n, "tokenizer_config.json");
    files.generation_config = read_resource(n, "generation_config.json");
    files.chat_template = read_resource(n, "chat_template.jinja");
    return hf_read_tokenizer(file, &files, out);
}

static bool read_config(ninfer *n)
{
    sprig_file *file = n->file;
    n->text = field(field(n->directory, "components"), "text");
    n->config = field(n->text, "config");
    if (!json_is_object(n->config)) return damaged(file, "components.text.config is missing");
    const architecture *arch = hf_read_config(file, n->config);
    return arch &&
           (arch->hybrid || unsupported(file, "the architecture %s cannot be read from this format", arch->name));
}

static bool read_sampling(const ninfer *n)
{
    document text = read_resource(n, "generation_config.json");
    bool read = file_ok(n->file) && hf_read_sampling(n->file, text);
    document_release(text);
    n->file->subject = n->file->path;
    return read;
}

static bool load(sprig_file *file)
{
    ninfer *n = file_alloc(file, 1, sizeof *n);
    if (!n) return false;
    n->file = file;
    file->context = n;
    if (!payload_open(n) || !read_config(n) || !objects_read(n) || !bindings_read(n) || !read_sampling(n) ||
        !rotation_start(n) || !ninfer_bind(n))
        return false;
    const char *name = json_string_value(field(field(n->directory, "metadata"), "name"));
    file->info.name = name && *name ? name : base_name(file->path);
    if (resource_id(n, "tokenizer.json")) file->load_vocabulary = read_vocabulary;
    return rotation_finish(n);
}

static sprig_status open_ninfer(const sprig_host *host, const char *path, const sprig_options *options,
                                sprig_file **out, sprig_error *err)
{
    return file_open(host, path, options, load, out, err);
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const char *const options[] = {BLOCK_OPTION, NULL};
    static const sprig_format format = FILE_FORMAT(recognises, open_ninfer);
    static const sprig_plugin plugin = {
        sizeof plugin, SPRIG_ABI, SPRIG_FORMAT, "ninfer", "NInfer files of version 3, whole or in parts",
        options,       &format};
    return &plugin;
}
