/* The prism.hadamard.* keys: which matrices are stored in a rotated basis, and which basis. */
#include "gguf.h"

#include <inttypes.h>

#define KEYS "prism.hadamard."
#define EMBEDDING "token_embd.weight"
#define OUTPUT "output.weight"

static bool expect_word(const gguf *g, const char *name, const char *expected)
{
    const char *word = header_word(g->header, KEYS, name, "");
    if (!header_require(g->header, KEYS, name)) return false;
    return strcmp(word, expected) == 0 ||
           unsupported(g->file, KEYS "%s is \"%s\", but only \"%s\" is supported", name, word, expected);
}

static bool has_signs_for(const sprig_rotation *rotation, uint32_t width)
{
    for (uint32_t i = 0; i < rotation->count; i++)
        if (rotation->widths[i] == width) return true;
    return false;
}

static bool read_signs(const gguf *g, sprig_rotation *rotation)
{
    sprig_file *file = g->file;
    const gguf_key *listed = header_integers(g->header, KEYS, "sign_widths");
    const gguf_key *values = header_integers(g->header, KEYS, "sign_values");
    if (!listed || !values) return damaged(file, "explicit signs need " KEYS "sign_widths and sign_values");
    if (!listed->count || listed->count > MAX_SIGN_VECTORS)
        return damaged(file, "%s must hold 1 to %d widths", listed->name, MAX_SIGN_VECTORS);
    uint32_t *widths = file_alloc(file, listed->count, sizeof *widths);
    const int8_t **vectors = file_alloc(file, listed->count, sizeof(const int8_t *));
    int8_t *signs = file_alloc(file, values->count, 1);
    if (!widths || !vectors || !signs) return false;
    rotation->widths = widths;
    rotation->signs = vectors;

    uint64_t total = 0;
    for (uint32_t i = 0; i < listed->count; i++) {
        int64_t width = header_integer_at(g->header, listed, i);
        if (width <= 0 || width > MAX_SIZE || width % rotation->block || has_signs_for(rotation, (uint32_t)width))
            return damaged(file, "%s holds %" PRId64 ", but must hold distinct multiples of the block size, %u",
                           listed->name, width, rotation->block);
        widths[rotation->count++] = (uint32_t)width;
        vectors[i] = total <= values->count ? signs + total : NULL;
        total += (uint64_t)width;
    }
    if (total != values->count)
        return damaged(file, "%s holds %" PRIu64 " signs, but the widths add up to %" PRIu64, values->name,
                       values->count, total);
    for (size_t i = 0; i < total; i++) {
        int64_t sign = header_integer_at(g->header, values, i);
        if (sign != 1 && sign != -1) return damaged(file, "%s holds %" PRId64 ", not +1 or -1", values->name, sign);
        signs[i] = (int8_t)sign;
    }
    return true;
}

static bool is_rotatable_matrix(const char *name)
{
    static const char *const endings[] = {
        ".attn_q.weight",      ".attn_k.weight",   ".attn_v.weight", ".attn_qkv.weight", ".attn_gate.weight",
        ".attn_output.weight", ".ffn_gate.weight", ".ffn_up.weight", ".ffn_down.weight", ".ssm_out.weight"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (starts_with(name, "blk.") && ends_with(name, endings[i])) return true;
    return strcmp(name, OUTPUT) == 0;
}

static bool is_embedding(const char *name)
{
    return strcmp(name, EMBEDDING) == 0;
}

static bool mark_rotated(const gguf *g, const sprig_rotation *rotation, const gguf_key *list,
                         bool (*allowed)(const char *))
{
    sprig_file *file = g->file;
    size_t at = list->at;
    for (uint64_t i = 0; i < list->count; i++) {
        sprig_string entry = header_next_string(g->header, &at);
        char name[NAME_BYTES] = {0};
        memcpy(name, entry.data, entry.length < sizeof name ? entry.length : sizeof name - 1);
        if (!allowed(name)) return damaged(file, "%s may not list %s", list->name, name);
        stored_tensor *stored = file_find(file, name);
        if (!stored) return damaged(file, "%s lists %s, which is missing", list->name, name);
        uint32_t width = stored->tensor.columns;
        if (stored->tensor.rotated) return damaged(file, "%s lists %s twice", list->name, name);
        if (width % rotation->block)
            return damaged(file, "the rotation's block size, %u, does not divide the %u columns of %s", rotation->block,
                           width, name);
        if (rotation->count && !has_signs_for(rotation, width))
            return damaged(file, "the rotation has no signs for the %u columns of %s", width, name);
        stored->tensor.rotated = true;
    }
    return true;
}

static bool check_output(const gguf *g, uint32_t version)
{
    sprig_file *file = g->file;
    const stored_tensor *embedding = file_find(file, EMBEDDING);
    bool rotated = embedding && embedding->tensor.rotated, tied = !file_find(file, OUTPUT);
    if (header_flag(g->header, KEYS, "tied_output", false) != (version == 2))
        return damaged(file, KEYS "tied_output must be %s in rotation version %u", version == 2 ? "true" : "false",
                       version);
    if (version == 1 && rotated && tied)
        return damaged(file, "rotation version 1 needs " OUTPUT " when the embedding is rotated");
    if (version == 2 && !tied) return damaged(file, "rotation version 2 ties the output, but " OUTPUT " is present");
    if (version == 2 && !rotated)
        return damaged(file, "rotation version 2 needs " EMBEDDING " in " KEYS "inverse_weight_names");
    return true;
}

static bool mentions_rotation(const gguf_header *header)
{
    for (uint32_t i = 0; i < header->key_count; i++)
        if (starts_with(header->keys[i].name, KEYS)) return true;
    return false;
}

bool gguf_read_rotation(gguf *g)
{
    sprig_file *file = g->file;
    const gguf_header *h = g->header;
    if (!mentions_rotation(h)) return true;
    sprig_rotation *rotation = file_alloc(file, 1, sizeof *rotation);
    if (!rotation || !header_require(h, KEYS, "version")) return false;
    rotation->size = sizeof *rotation;
    rotation->version = header_integer(h, KEYS, "version", 0);
    if (rotation->version != 1 && rotation->version != 2)
        return unsupported(file, "rotation version %u (" KEYS "version) is not supported, only 1 and 2",
                           rotation->version);

    rotation->block = header_integer(h, KEYS, "block_size", 0);
    if (!header_require(h, KEYS, "block_size") || !rotation->block || rotation->block & (rotation->block - 1))
        return damaged(file, KEYS "block_size is %u, which is not a power of two", rotation->block);
    if (!expect_word(g, "transform", "normalized-sylvester-walsh-hadamard") ||
        !expect_word(g, "axis", "input-last-dimension") || !header_require(h, KEYS, "sign_mode"))
        return false;
    const char *mode = header_word(h, KEYS, "sign_mode", "");
    if (strcmp(mode, "identity") != 0 && strcmp(mode, "explicit") != 0)
        return unsupported(file, KEYS "sign_mode is \"%s\", not \"identity\" or \"explicit\"", mode);
    if (strcmp(mode, "explicit") == 0 && !read_signs(g, rotation)) return false;

    const gguf_key *matrices = header_strings(h, KEYS, "weight_names");
    const gguf_key *tables = header_strings(h, KEYS, "inverse_weight_names");
    if (!matrices || !matrices->count) return damaged(file, KEYS "weight_names is missing or empty");
    if (!mark_rotated(g, rotation, matrices, is_rotatable_matrix)) return false;
    if (tables && !mark_rotated(g, rotation, tables, is_embedding)) return false;
    g->rotated_out_grouped = header_flag(h, KEYS, "gdn_v_grouped", false);
    file->info.rotation = rotation;
    return check_output(g, rotation->version) && file_ok(file);
}
