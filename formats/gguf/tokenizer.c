/* The tokenizer.* keys. */
#include "gguf.h"
#include "vocabulary.h"

#include <inttypes.h>

#define KEYS "tokenizer.ggml."

/* These families differ only in what counts as a letter and in how many digits stay together. */
#define WORD_PATTERN(letters, digits)                                                                                  \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?[" letters "]+|" digits "| ?[^\\s" letters                     \
    "\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* GGUF stores only the name of a tokenizer's first steps. */
typedef struct pre_tokenizer {
    const char *name;
    const char *patterns[2];
    bool nfc, whole_pieces, add_bos;
} pre_tokenizer;

static const pre_tokenizer pre_tokenizers[] = {
    {"qwen35", {WORD_PATTERN("\\p{L}\\p{M}", "\\p{N}")}, .nfc = true},
    {"qwen2", {WORD_PATTERN("\\p{L}", "\\p{N}")}, .nfc = true},
    {"llama-bpe", {WORD_PATTERN("\\p{L}", "\\p{N}{1,3}")}, .whole_pieces = true, .add_bos = true},
    {"smollm", {DIGIT_PATTERN, GPT2_PATTERN}, .nfc = false},
    {"gpt-2", {GPT2_PATTERN}, .nfc = false},
};

enum token_type { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, UNUSED };

static bool read_pre_tokenizer(const gguf_header *h, sprig_vocabulary *out)
{
    const char *model = header_word(h, KEYS, "model", "");
    if (strcmp(model, "gpt2") != 0)
        return unsupported(h->file, "the tokenizer \"%s\" is not supported, only byte-level BPE (gpt2)", model);
    if (!header_require(h, KEYS, "pre")) return false;
    if (header_flag(h, KEYS, "add_space_prefix", false))
        return unsupported(h->file, "a tokenizer that adds a space before the text is not supported");
    const char *name = header_word(h, KEYS, "pre", "");
    for (const pre_tokenizer *pre = pre_tokenizers; pre < pre_tokenizers + COUNT_OF(pre_tokenizers); pre++) {
        if (strcmp(pre->name, name) != 0) continue;
        out->patterns = pre->patterns;
        out->pattern_count = pre->patterns[1] ? 2 : 1;
        out->nfc = pre->nfc;
        out->whole_pieces = pre->whole_pieces;
        out->add_bos = header_flag(h, KEYS, "add_bos_token", pre->add_bos);
        return true;
    }
    return unsupported(
        h->file, "the pre-tokenizer \"%s\" is not supported, only qwen35, qwen2, llama-bpe, smollm and gpt-2", name);
}

/* Older converters gave their filler rows the type of an added token. */
static bool is_filler(sprig_string token, uint32_t id)
{
    char filler[32];
    (void)snprintf(filler, sizeof filler, "[PAD%u]", id);
    return string_is(token, filler);
}

static bool read_tokens(const gguf_header *h, sprig_vocabulary *out)
{
    const gguf_key *list = header_strings(h, KEYS, "tokens"), *types = header_integers(h, KEYS, "token_type");
    if (!list || !list->count || list->count > MAX_TOKENS)
        return damaged(h->file, KEYS "tokens must hold 1 to %d tokens", MAX_TOKENS);
    if (!types || types->count != list->count) return damaged(h->file, KEYS "token_type must give each token a type");
    sprig_string *tokens = file_alloc(h->file, list->count, sizeof *tokens);
    uint8_t *kinds = file_alloc(h->file, list->count, 1);
    if (!tokens || !kinds) return false;
    size_t at = list->at;
    for (uint32_t id = 0; id < list->count; id++) {
        tokens[id] = header_next_string(h, &at);
        int64_t type = header_integer_at(h, types, id);
        switch (tokens[id].length ? type : UNUSED) {
        case NORMAL: kinds[id] = SPRIG_TOKEN_NORMAL; break;
        case UNKNOWN:
        case CONTROL: kinds[id] = SPRIG_TOKEN_CONTROL; break;
        case USER_DEFINED: kinds[id] = is_filler(tokens[id], id) ? SPRIG_TOKEN_PADDING : SPRIG_TOKEN_ADDED; break;
        case UNUSED: kinds[id] = SPRIG_TOKEN_PADDING; break;
        default: return unsupported(h->file, "token %u has type %" PRId64 ", which byte-level BPE lacks", id, type);
        }
    }
    out->count = (uint32_t)list->count;
    out->tokens = tokens;
    out->kinds = kinds;
    return true;
}

static bool read_merges(const gguf_header *h, sprig_vocabulary *out)
{
    const gguf_key *list = header_strings(h, KEYS, "merges");
    if (!list) return damaged(h->file, "key " KEYS "merges is missing");
    if (list->count > MAX_TOKENS) return unsupported(h->file, "the tokenizer has over %d merges", MAX_TOKENS);
    sprig_string *merges = file_alloc(h->file, 2 * list->count, sizeof *merges);
    if (!merges) return false;
    size_t at = list->at;
    for (size_t i = 0; i < list->count; i++)
        if (!vocabulary_split_merge(h->file, header_next_string(h, &at), i, &merges[2 * i])) return false;
    out->merge_count = (uint32_t)list->count;
    out->merges = merges;
    return true;
}

static int32_t read_id(const gguf_header *h, const char *name, const sprig_vocabulary *vocabulary)
{
    uint32_t id = header_integer(h, KEYS, name, UINT32_MAX);
    if (id < vocabulary->count) return (int32_t)id;
    if (id != UINT32_MAX) file_fail(h->file, SPRIG_BAD_FILE, KEYS "%s is %u, which is not a token", name, id);
    return -1;
}

bool gguf_read_vocabulary(sprig_file *file, sprig_vocabulary *out)
{
    const gguf_header *h = ((const gguf *)file->context)->header;
    file->subject = h->input->path;
    if (!read_pre_tokenizer(h, out) || !read_tokens(h, out) || !read_merges(h, out)) return false;
    out->bos = read_id(h, "bos_token_id", out);
    out->eos = read_id(h, "eos_token_id", out);
    if (out->add_bos && out->bos < 0) return damaged(file, "text must start with a BOS token, but none is named");
    sprig_string chat_template = header_string(h, "tokenizer.", "chat_template");
    if (chat_template.data) out->chat_template = chat_template;
    int32_t stops[] = {read_id(h, "eot_token_id", out), read_id(h, "eom_token_id", out)};
    return vocabulary_set_stops(file, out, stops, COUNT_OF(stops));
}
