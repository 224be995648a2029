/* The steps of a tokenizer.json before and after its merges. Whatever is not plain byte-level BPE is refused. */
#include "hf.h"
#include "vocabulary.h"

enum { MAX_PATTERNS = 16, MAX_NESTING = 8 };

typedef struct pipeline {
    sprig_file *file;
    sprig_vocabulary *out;
    const char **patterns;
    bool byte_level;
} pipeline;

typedef bool step_reader(pipeline *p, const char *type, const json_t *step);

/* Calls `read` on a step, or on each step of a Sequence, whose array is under `list`. */
static bool each_step(pipeline *p, const json_t *step, const char *list, step_reader *read, int depth)
{
    if (!step) return true;
    const char *type = field_word(p->file, step, "type", "");
    if (strcmp(type, "Sequence") != 0) return read(p, type, step);
    if (depth == MAX_NESTING) return unsupported(p->file, "%s nest over %d deep", list, MAX_NESTING);
    const json_t *steps = field(step, list);
    if (!json_is_array(steps)) return damaged(p->file, "a Sequence has no %s", list);
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!each_step(p, json_array_get(steps, i), list, read, depth + 1)) return false;
    return true;
}

static bool read_normalizer(pipeline *p, const char *type, const json_t *step)
{
    (void)step;
    p->out->nfc = true;
    return strcmp(type, "NFC") == 0 || unsupported(p->file, "the normalizer %s is not supported, only NFC", type);
}

static bool add_pattern(pipeline *p, const char *pattern)
{
    if (p->out->pattern_count == MAX_PATTERNS) return unsupported(p->file, "has over %d pre-tokenizers", MAX_PATTERNS);
    p->patterns[p->out->pattern_count++] = file_print(p->file, "%s", pattern);
    return file_ok(p->file);
}

static bool read_pre_tokenizer(pipeline *p, const char *type, const json_t *step)
{
    sprig_file *file = p->file;
    if (p->byte_level) return unsupported(file, "the pre-tokenizer %s after ByteLevel is not supported", type);
    if (strcmp(type, "Digits") == 0)
        return add_pattern(p, field_flag(file, step, "individual_digits", false) ? DIGIT_PATTERN : DIGIT_PATTERN "+");
    if (strcmp(type, "ByteLevel") == 0) {
        p->byte_level = true;
        if (field_flag(file, step, "add_prefix_space", false))
            return unsupported(file, "a tokenizer that adds a space before the text is not supported");
        return !field_flag(file, step, "use_regex", true) || add_pattern(p, GPT2_PATTERN);
    }
    if (strcmp(type, "Split") != 0)
        return unsupported(file, "the pre-tokenizer %s is not supported, only Split, Digits and ByteLevel", type);
    const char *pattern = field_word(file, field(step, "pattern"), "Regex", NULL);
    if (!pattern || strcmp(field_word(file, step, "behavior", ""), "Isolated") != 0)
        return unsupported(file, "a Split pre-tokenizer is supported only with a Regex and the behavior Isolated");
    return add_pattern(p, pattern);
}

static bool read_post_processor(pipeline *p, const char *type, const json_t *step)
{
    if (strcmp(type, "ByteLevel") == 0) return true;
    if (strcmp(type, "TemplateProcessing") != 0)
        return unsupported(p->file, "the post-processor %s is not supported", type);
    const json_t *pieces = field(step, "single");
    size_t count = json_array_size(pieces);
    bool ends_in_text = count && field(json_array_get(pieces, count - 1), "Sequence");
    if (ends_in_text && count == 1) return true;

    const char *name = field_word(p->file, field(json_array_get(pieces, 0), "SpecialToken"), "id", "");
    const json_t *ids = field(field(field(step, "special_tokens"), name), "ids");
    int64_t id = whole_number(json_array_get(ids, 0), MAX_TOKENS);
    if (!ends_in_text || count != 2 || json_array_size(ids) != 1 || id < 0 || p->out->add_bos)
        return unsupported(p->file, "a post-processor may add only one token, before the text");
    p->out->add_bos = true;
    p->out->bos = (int32_t)id;
    return true;
}

static bool read_model(pipeline *p, const json_t *model)
{
    sprig_file *file = p->file;
    const char *type = field_word(file, model, "type", "BPE");
    if (strcmp(type, "BPE") != 0)
        return unsupported(file, "a %s tokenizer is not supported, only byte-level BPE", type);
    if (field_flag(file, model, "byte_fallback", false) || *field_word(file, model, "continuing_subword_prefix", "") ||
        *field_word(file, model, "end_of_word_suffix", "") || field_number(file, model, "dropout", 0) != 0)
        return unsupported(file,
                           "BPE with byte fallback, word markers or dropout is not supported, only byte-level BPE");
    p->out->whole_pieces = field_flag(file, model, "ignore_merges", false);
    return true;
}

bool hf_read_pipeline(sprig_file *file, const json_t *tokenizer, sprig_vocabulary *out)
{
    pipeline p = {file, out, file_alloc(file, MAX_PATTERNS, sizeof(const char *)), false};
    out->patterns = p.patterns;
    if (!p.patterns || !read_model(&p, field(tokenizer, "model")) ||
        !each_step(&p, field(tokenizer, "normalizer"), "normalizers", read_normalizer, 0) ||
        !each_step(&p, field(tokenizer, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer, 0) ||
        !each_step(&p, field(tokenizer, "post_processor"), "processors", read_post_processor, 0))
        return false;
    return p.byte_level ? file_ok(file) : unsupported(file, "only byte-level BPE tokenizers are supported");
}
