/* The tokens, merges, special ids and chat template of a Hugging Face tokenizer. */
#include "hf.h"
#include "vocabulary.h"

#include <stdlib.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

typedef struct reader {
    sprig_file *file;
    const hf_tokenizer_files *files;
    sprig_vocabulary *out;
    json_t *tokenizer, *settings, *generation;
    sprig_string *tokens; /* Room for `capacity`, of which only the pages in use are ever touched. */
    uint8_t *kinds;
    uint32_t capacity;
    char *pool; /* As long as the documents: decoding never lengthens a string, and none is kept twice. */
} reader;

static sprig_string keep(reader *r, const char *data, size_t length)
{
    sprig_string kept = {r->pool, length};
    memcpy(r->pool, data, length);
    r->pool += length;
    return kept;
}

static sprig_string keep_value(reader *r, const json_t *string)
{
    return keep(r, json_string_value(string), json_string_length(string));
}

static bool set_token(reader *r, int64_t id, sprig_string text, uint8_t kind)
{
    if (id < 0 || !text.length) return damaged(r->file, "a token is empty or has a bad id");
    if (id >= r->capacity) return damaged(r->file, "token %d is past the embedding's %u rows", (int)id, r->capacity);
    sprig_string old = r->tokens[id];
    if (old.data && (old.length != text.length || memcmp(old.data, text.data, old.length) != 0) &&
        (kind == SPRIG_TOKEN_NORMAL || r->kinds[id] != SPRIG_TOKEN_NORMAL))
        return damaged(r->file, "two tokens have the id %d", (int)id);
    r->tokens[id] = text;
    r->kinds[id] = kind;
    if (id >= r->out->count) r->out->count = (uint32_t)id + 1;
    return true;
}

static bool set_added_token(reader *r, int64_t id, const json_t *token)
{
    sprig_file *file = r->file;
    const json_t *content = field(token, "content");
    if (!json_is_string(content)) return damaged(file, "an added token has no content");
    if (field_flag(file, token, "lstrip", false) || field_flag(file, token, "rstrip", false) ||
        field_flag(file, token, "single_word", false))
        return unsupported(file, "the added token %s sets lstrip, rstrip or single_word, which are not supported",
                           json_string_value(content));
    bool special = field_flag(file, token, "special", false);
    return set_token(r, id, keep_value(r, content), special ? SPRIG_TOKEN_CONTROL : SPRIG_TOKEN_ADDED);
}

static bool read_tokens(reader *r)
{
    json_t *vocab = field(field(r->tokenizer, "model"), "vocab"), *value;
    const char *key;
    if (!json_object_size(vocab)) return damaged(r->file, "model.vocab is missing or empty");
    json_object_foreach(vocab, key, value)
    {
        if (!set_token(r, whole_number(value, INT32_MAX), keep(r, key, strlen(key)), SPRIG_TOKEN_NORMAL)) return false;
    }
    const json_t *added = field(r->tokenizer, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        if (!set_added_token(r, whole_number(field(token, "id"), INT32_MAX), token)) return false;
    }
    return file_ok(r->file);
}

static bool read_merges(reader *r)
{
    const json_t *list = field(field(r->tokenizer, "model"), "merges");
    if (!json_is_array(list)) return damaged(r->file, "model.merges is missing");
    sprig_string *merges = file_alloc(r->file, 2 * json_array_size(list), sizeof *merges);
    if (!merges) return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *merge = json_array_get(list, i), *left = json_array_get(merge, 0),
                     *right = json_array_get(merge, 1);
        if (json_array_size(merge) == 2 && json_is_string(left) && json_is_string(right)) {
            merges[2 * i] = keep_value(r, left);
            merges[2 * i + 1] = keep_value(r, right);
            continue;
        }
        sprig_string text = json_is_string(merge) ? keep_value(r, merge) : (sprig_string){0};
        if (!vocabulary_split_merge(r->file, text, i, &merges[2 * i])) return false;
    }
    r->out->merge_count = (uint32_t)json_array_size(list);
    r->out->merges = merges;
    return true;
}

/* Some tokenizers list their last added tokens only in tokenizer_config.json. */
static bool read_late_tokens(reader *r)
{
    json_t *decoder = field(r->settings, "added_tokens_decoder"), *token;
    const char *key;
    json_object_foreach(decoder, key, token)
    {
        char *end;
        long id = strtol(key, &end, 10);
        if (!set_added_token(r, *key && !*end && id <= INT32_MAX ? id : -1, token)) return false;
    }
    for (uint32_t id = 0; id < r->out->count; id++) {
        if (r->tokens[id].data) continue;
        r->tokens[id].data = "";
        r->kinds[id] = SPRIG_TOKEN_PADDING;
    }
    return true;
}

static int32_t named_token(reader *r, const char *key)
{
    const json_t *token = field(r->settings, key);
    const char *text = json_string_value(json_is_object(token) ? field(token, "content") : token);
    for (uint32_t id = r->out->count; text && *text && id-- > 0;)
        if (string_is(r->tokens[id], text)) return (int32_t)id;
    return -1;
}

static bool read_template(reader *r)
{
    sprig_string own = document_text(r->files->chat_template);
    const json_t *source = field(r->settings, "chat_template"), *named = source;
    for (size_t i = 0; i < json_array_size(named); i++) {
        const json_t *entry = json_array_get(named, i);
        if (strcmp(field_word(r->file, entry, "name", ""), "default") == 0) source = field(entry, "template");
    }
    if (own.data)
        r->out->chat_template = keep(r, own.data, own.length);
    else if (json_is_string(source))
        r->out->chat_template = keep_value(r, source);
    else if (source)
        return damaged(r->file, "chat_template is neither a string nor a list with a default");
    return true;
}

static bool read_stops(reader *r)
{
    const json_t *config = r->files->config, *ids = field(r->generation, "eos_token_id");
    r->file->subject = ids ? r->files->generation_config.name : r->file->path;
    if (!ids) ids = field(config, "eos_token_id");
    if (!ids) ids = field(hf_text_config(config), "eos_token_id");
    size_t count = json_is_array(ids) ? json_array_size(ids) : ids != NULL;
    if (count > MAX_STOPS) return unsupported(r->file, "has more than %d stop tokens", MAX_STOPS);
    int32_t stops[MAX_STOPS];
    for (size_t i = 0; i < count; i++) {
        stops[i] = (int32_t)whole_number(json_is_array(ids) ? json_array_get(ids, i) : ids, INT32_MAX);
        if (stops[i] < 0) return damaged(r->file, "eos_token_id must be a token's id, or a list of them");
    }
    if (r->out->eos < 0 && count) r->out->eos = stops[0];
    return vocabulary_set_stops(r->file, r->out, stops, count);
}

static bool read_all(reader *r)
{
    sprig_file *file = r->file;
    sprig_vocabulary *out = r->out;
    r->tokenizer = document_parse(file, r->files->tokenizer);
    if (!r->tokenizer || !hf_read_pipeline(file, r->tokenizer, out) || !read_tokens(r) || !read_merges(r)) return false;
    if (out->add_bos && (uint32_t)out->bos >= out->count) return damaged(file, "its BOS token does not exist");

    r->settings = document_parse(file, r->files->tokenizer_config);
    if (!r->settings || !read_late_tokens(r) || !read_template(r)) return false;
    if (!out->add_bos) out->bos = named_token(r, "bos_token");
    out->eos = named_token(r, "eos_token");

    r->generation = document_parse(file, r->files->generation_config);
    return r->generation && read_stops(r);
}

bool hf_read_tokenizer(sprig_file *file, const hf_tokenizer_files *files, sprig_vocabulary *out)
{
    uint32_t rows = file->shape.vocabulary;
    reader r = {.file = file, .files = files, .out = out, .capacity = rows && rows < MAX_TOKENS ? rows : MAX_TOKENS};
    size_t text = files->tokenizer.text.length + files->tokenizer_config.text.length + files->chat_template.text.length;
    out->tokens = r.tokens = file_alloc(file, r.capacity, sizeof *r.tokens);
    out->kinds = r.kinds = file_alloc(file, r.capacity, 1);
    r.pool = file_alloc(file, text, 1);
    bool read = file_ok(file) && r.tokens && r.kinds && r.pool && read_all(&r);
    json_decref(r.tokenizer);
    json_decref(r.settings);
    json_decref(r.generation);
    document_release(files->tokenizer);
    document_release(files->tokenizer_config);
    document_release(files->generation_config);
    document_release(files->chat_template);
#ifdef __GLIBC__
    /* The parsed JSON was a million small blocks, which glibc would otherwise keep from the system. */
    (void)malloc_trim(0);
#endif
    return read && file_ok(file);
}
