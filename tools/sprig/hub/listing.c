#include "listing.h"

#include "../../common/buffer.h"
#include "digest.h"
#include "http.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PAGES = 100 };

#define PART_NUMBER "[0-9][0-9][0-9][0-9][0-9]"
#define PART_SUFFIX_LENGTH (sizeof "00001-of-00002.gguf" - 1)

bool name_is_safe(const char *name)
{
    if (strlen(name) >= HUB_NAME_MAX) return false;
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f || *c == '\\') return false;
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") >= length) return false;
        part += length;
        if (!*part) return true;
    }
}

bool listing_add(json_t *listing, const char *name, uint64_t bytes, const char *hash)
{
    return json_object_set_new(listing, name, json_pack("{sI ss}", "bytes", (json_int_t)bytes, "hash", hash)) == 0;
}

uint64_t listed_bytes(const json_t *entry)
{
    return (uint64_t)json_integer_value(json_object_get(entry, "bytes"));
}

const char *listed_hash(const json_t *entry)
{
    return json_string_value(json_object_get(entry, "hash"));
}

static sprig_status add_item(json_t *listing, json_t *item, sprig_error *err)
{
    const char *type = NULL, *name = NULL, *hash = NULL;
    json_int_t bytes = -1;
    if (json_unpack(item, "{ss ss}", "type", &type, "path", &name) != 0)
        return sprig_fail(err, SPRIG_BAD_FILE, "the hub's listing has an entry with no type or path");
    if (strcmp(type, "file") != 0) return SPRIG_OK;
    if (!name_is_safe(name)) return sprig_fail(err, SPRIG_BAD_FILE, "the hub lists an unsafe file name, '%s'", name);
    json_t *large = json_object_get(item, "lfs");
    size_t digits = json_is_object(large) ? SHA256_DIGITS : SHA1_DIGITS;
    if (json_unpack(item, "{sI}", "size", &bytes) != 0 || bytes < 0 ||
        json_unpack(json_is_object(large) ? large : item, "{ss}", "oid", &hash) != 0)
        return sprig_fail(err, SPRIG_BAD_FILE, "the hub lists no size or hash for %s", name);
    /* The hub masks the hashes of a gated repository until its terms are accepted. */
    if (strlen(hash) != digits || strspn(hash, "0123456789abcdef") != digits) hash = "";
    return listing_add(listing, name, (uint64_t)bytes, hash) ? SPRIG_OK
                                                             : sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
}

static sprig_status collect(void *user, const char *data, size_t length, bool from_start, sprig_error *err)
{
    (void)from_start;
    return buffer_append(user, data, length) ? SPRIG_OK
                                             : sprig_fail(err, SPRIG_BAD_FILE, "the hub's listing is too long");
}

sprig_status listing_fetch(json_t *listing, const char *repository, sprig_error *err)
{
    char url[HTTP_URL_MAX];
    sprig_status status = http_hub_url(url, "api/models/", repository, "/tree/main?recursive=true", "", err);
    for (int page = 0; status == SPRIG_OK && url[0]; page++) {
        if (page == MOST_PAGES)
            return sprig_fail(err, SPRIG_BAD_FILE, "the hub's listing has over %d pages", MOST_PAGES);
        buffer body = {0};
        http_request request = {.url = url, .on_data = collect, .user = &body};
        status = http_get(&request, err);
        json_t *items = status == SPRIG_OK ? json_loadb(buffer_view(&body).data, body.length, 0, NULL) : NULL;
        if (status == SPRIG_OK && !json_is_array(items))
            status =
                sprig_fail(err, SPRIG_UNAVAILABLE, "cannot reach the hub: what answered did not send a list of files");
        for (size_t i = 0; status == SPRIG_OK && i < json_array_size(items); i++)
            status = add_item(listing, json_array_get(items, i), err);
        json_decref(items);
        buffer_free(&body);
        memcpy(url, request.next_page, sizeof url);
    }
    return status;
}

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, 0) == 0;
}

static bool is_part(const char *name)
{
    return matches("*-" PART_NUMBER "-of-" PART_NUMBER ".gguf", name);
}

unsigned part_count(const char *name)
{
    return is_part(name) ? (unsigned)strtoul(name + strlen(name) - strlen("00002.gguf"), NULL, 10) : 0;
}

void rename_part(char *name, unsigned part)
{
    char *number = name + strlen(name) - PART_SUFFIX_LENGTH;
    for (int digit = 4; digit >= 0; digit--, part /= 10)
        number[digit] = (char)('0' + part % 10);
}

/* A split GGUF brings all of its parts, whichever was named. */
static sprig_status choose_file(json_t *listing, const char *name, json_t *chosen, char *entry, sprig_error *err)
{
    (void)snprintf(entry, HUB_NAME_MAX, "%s", name);
    if (!is_part(name)) {
        json_object_set(chosen, name, json_object_get(listing, name));
        return SPRIG_OK;
    }
    /* Downwards, so that the first part, which is the one to open, arrives last and stays in `entry`. */
    for (unsigned part = part_count(name); part > 0; part--) {
        rename_part(entry, part);
        if (json_object_set(chosen, entry, json_object_get(listing, entry)) != 0)
            return sprig_fail(err, SPRIG_BAD_FILE, "the repository lacks the part %s", entry);
    }
    return part_count(name) ? SPRIG_OK : sprig_fail(err, SPRIG_BAD_FILE, "%s is numbered as one of no parts", name);
}

/* What follows `folder` in a name, or NULL if the name is outside it. */
static const char *inside(const char *folder, const char *name)
{
    size_t length = strlen(folder);
    if (!length) return name;
    return strncmp(name, folder, length) == 0 && name[length] == '/' ? name + length + 1 : NULL;
}

static size_t choose_matching(json_t *listing, const char *folder, const char *pattern, json_t *chosen)
{
    size_t count = 0;
    for (void *at = json_object_iter(listing); at; at = json_object_iter_next(listing, at)) {
        const char *name = json_object_iter_key(at), *rest = inside(folder, name);
        if (rest && fnmatch(pattern, rest, FNM_PATHNAME) == 0)
            count += json_object_set(chosen, name, json_object_iter_value(at)) == 0;
    }
    return count;
}

/* config.json comes last, since a folder without it is not taken for a model. */
static bool choose_checkpoint(json_t *listing, const char *folder, json_t *chosen)
{
    static const char *const companions[] = {"*.safetensors.index.json", "tokenizer.json",
                                             "tokenizer_config.json",    "chat_template.*",
                                             "generation_config.json",   "hadamard_packing.json"};
    for (size_t i = 0; i < sizeof companions / sizeof companions[0]; i++)
        choose_matching(listing, folder, companions[i], chosen);
    if (choose_matching(listing, folder, "*.safetensors", chosen) &&
        choose_matching(listing, folder, "config.json", chosen))
        return true;
    json_object_clear(chosen);
    return false;
}

static sprig_status choose_only_file(json_t *listing, const char *folder, json_t *chosen, char *entry, sprig_error *err)
{
    const char *found = NULL;
    size_t count = 0;
    sprig_error names = {{0}};
    for (void *at = json_object_iter(listing); at; at = json_object_iter_next(listing, at)) {
        const char *name = json_object_iter_key(at);
        bool is_model = matches("*.gguf", name) || matches("*.ninfer", name);
        if (!inside(folder, name) || !is_model || matches("*mmproj*", name)) continue;
        if (is_part(name) && !matches("*-00001-of-*", name)) continue;
        sprig_error_set(&names, "%s%s%s", names.message, count++ ? ", " : "", name);
        found = name;
    }
    if (count == 1) return choose_file(listing, found, chosen, entry, err);
    if (count)
        return sprig_fail(err, SPRIG_INVALID, "holds %zu models; add /FILE with one of: %s", count, names.message);
    if (folder[0]) return sprig_fail(err, SPRIG_INVALID, "the repository has no file or model folder named %s", folder);
    return sprig_fail(err, SPRIG_INVALID, "the repository has no GGUF, .ninfer or safetensors model");
}

/* These files are of no use without the rest of their folder. Weights by any other name may be a head. */
static bool choose_checkpoint_around(json_t *listing, const char *name, json_t *chosen, char *entry)
{
    const char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name;
    (void)snprintf(entry, HUB_NAME_MAX, "%.*s", slash ? (int)(slash - name) : 0, name);
    return (matches("model.safetensors*", base) || matches("model-*-of-*.safetensors", base) ||
            matches("config.json", base)) &&
           choose_checkpoint(listing, entry, chosen);
}

sprig_status listing_choose(json_t *listing, const hub_request *request, json_t *chosen, char *entry, sprig_error *err)
{
    if (json_object_get(listing, request->file))
        return choose_checkpoint_around(listing, request->file, chosen, entry)
                   ? SPRIG_OK
                   : choose_file(listing, request->file, chosen, entry, err);
    memcpy(entry, request->file, HUB_NAME_MAX);
    if (choose_checkpoint(listing, request->file, chosen)) return SPRIG_OK;
    return choose_only_file(listing, request->file, chosen, entry, err);
}
