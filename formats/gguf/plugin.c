/* The gguf format: finds the parts of a model and runs the steps that open it. */
#include "gguf.h"

static bool recognises(const char *path, const uint8_t *start, size_t length)
{
    (void)path;
    return start && length >= 4 && memcmp(start, "GGUF", 4) == 0;
}

static bool read_other_parts(gguf *g, const gguf_header *given)
{
    sprig_file *file = g->file;
    uint32_t number = header_integer(given, "split.", "no", 0), count = g->part_count;
    const char *ending = file_print(file, "-%05u-of-%05u.gguf", number + 1, count);
    if (!ending) return false;
    if (number >= count || !ends_with(file->path, ending))
        return damaged(file, "is part %u of %u, so its name must end in %s for the others to be found", number + 1,
                       count, ending);
    int stem = (int)(strlen(file->path) - strlen(ending));
    for (uint32_t i = 0; i < count; i++) {
        const gguf_header *part = given;
        if (i != number)
            part = header_read(file, file_print(file, "%.*s-%05u-of-%05u.gguf", stem, file->path, i + 1, count),
                               &g->totals);
        if (!part) return false;
        if (header_integer(part, "split.", "no", 0) != i || header_integer(part, "split.", "count", 0) != count)
            return damaged(file, "is not part %u of %u", i + 1, count);
        g->parts[i] = part;
    }
    return file_ok(file);
}

static bool read_parts(gguf *g)
{
    sprig_file *file = g->file;
    const gguf_header *given = header_read(file, file->path, &g->totals);
    if (!given) return false;
    uint32_t count = header_integer(given, "split.", "count", 1);
    if (count > MAX_PARTS) return unsupported(file, "has %u parts; the limit is %d", count, MAX_PARTS);
    g->part_count = count ? count : 1; /* Merging parts leaves a count of 0. */
    g->parts = file_alloc(file, g->part_count, sizeof(const gguf_header *));
    if (!g->parts) return false;
    g->parts[0] = given;
    if (count > 1 && !read_other_parts(g, given)) return false;
    g->header = g->parts[0];
    file->subject = g->header->input->path;
    return file_ok(file);
}

static float advice(const gguf *g, const char *name)
{
    double value = header_number(g->header, "general.sampling.", name, -1);
    return value >= 0 && value <= MAX_SIZE ? (float)value : -1;
}

static bool load(sprig_file *file)
{
    gguf *g = file_alloc(file, 1, sizeof *g);
    if (!g) return false;
    g->file = file;
    file->context = g;
    if (!read_parts(g) || !gguf_read_shape(g) || !gguf_read_tensors(g) || !gguf_read_rotation(g) || !gguf_bind(g))
        return false;

    const char *name = header_word(g->header, "general.", "name", "");
    file->info.name = *name ? name : base_name(file->path);
    file->sampling.temperature = advice(g, "temp");
    file->sampling.top_p = advice(g, "top_p");
    file->sampling.top_k = advice(g, "top_k");
    file->sampling.min_p = advice(g, "min_p");
    file->sampling.repetition_penalty = advice(g, "penalty_repeat");
    if (header_find(g->header, "tokenizer.ggml.", "tokens")) file->load_vocabulary = gguf_read_vocabulary;
    return file_ok(file);
}

static sprig_status open_gguf(const sprig_host *host, const char *path, const sprig_options *options, sprig_file **out,
                              sprig_error *err)
{
    return file_open(host, path, options, load, out, err);
}

const sprig_plugin *sprig_plugin_entry(void)
{
    static const sprig_format format = FILE_FORMAT(recognises, open_gguf);
    static const sprig_plugin plugin = {
        sizeof plugin, SPRIG_ABI, SPRIG_FORMAT, "gguf", "GGUF files, whole or split, plain or rotated", NULL, &format};
    return &plugin;
}
