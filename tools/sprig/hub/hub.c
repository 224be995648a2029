/* The cache keeps a repository's files in models/OWNER/REPO, and in records/OWNER/REPO a lock and one record for each
 * request that was met. A record is written last, so it is what makes a model count as present. */
#include "hub.h"

#include "../../common/arguments.h"
#include "../../common/atomic_file.h"
#include "download.h"
#include "listing.h"
#include "paths.h"
#include "snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <sprig/sprig.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

typedef struct pull {
    hub_request request;
    char folder[PATH_MAX], record[PATH_MAX], checked[PATH_MAX], lock[PATH_MAX];
} pull;

static bool names_hub_model(const char *name)
{
    return strncmp(name, "hf:", 3) == 0 || catalog_find(name);
}

static sprig_status unknown_name(const char *name, const char *what, sprig_error *err)
{
    nearest_word nearest = {.word = name};
    for (const catalog_entry *e = catalog; e->name; e++) {
        if (e->alias) nearest_offer(&nearest, e->alias);
        nearest_offer(&nearest, e->name);
    }
    if (nearest.best) return sprig_fail(err, SPRIG_INVALID, "%s: %s; did you mean %s?", name, what, nearest.best);
    return sprig_fail(err, SPRIG_INVALID, "%s: %s; give hf:OWNER/REPO[/FILE] or see `sprig pull --list`", name, what);
}

static sprig_status parse_request(const char *name, hub_request *request, sprig_error *err)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    *request = (hub_request){.known = catalog_find(name)};
    if (request->known) {
        (void)snprintf(request->repository, HUB_NAME_MAX, "%s", request->known->repository);
        (void)snprintf(request->file, HUB_NAME_MAX, "%s", request->known->file ? request->known->file : "");
        return SPRIG_OK;
    }
    if (!names_hub_model(name)) return unknown_name(name, "not a known model", err);
    const char *text = name + strlen("hf:");
    size_t owner = strspn(text, letters),
           length = text[owner] == '/' ? owner + 1 + strspn(text + owner + 1, letters) : 0;
    if (!length || (text[length] && text[length] != '/') || !name_is_safe(text))
        return sprig_fail(err, SPRIG_INVALID, "%s: not of the form hf:OWNER/REPO[/FILE]", name);
    memcpy(request->repository, text, length);
    if (text[length]) (void)snprintf(request->file, HUB_NAME_MAX, "%s", text + length + 1);
    return SPRIG_OK;
}

static sprig_status plan_pull(const char *name, pull *p, sprig_error *err)
{
    sprig_status status = parse_request(name, &p->request, err);
    if (status != SPRIG_OK) return status;
    char root[PATH_MAX];
    const char *repository = p->request.repository, *file = p->request.file;
    if (sprig_cache_folder(root, sizeof root) && path_format(p->folder, "%s/models/%s", root, repository) &&
        path_format(p->record, "%s/records/%s/%s.json", root, repository, file) &&
        path_format(p->checked, "%s/records/%s/%s.checked", root, repository, file) &&
        path_format(p->lock, "%s/records/%s/.lock", root, repository))
        return SPRIG_OK;
    return sprig_fail(err, SPRIG_IO, "%s: there is nowhere to keep it; set SPRIG_CACHE", name);
}

static bool path_in_folder(const pull *p, const char *name, char *path)
{
    return path_format(path, "%s%s%s", p->folder, name[0] ? "/" : "", name);
}

/* Hashes were checked when the record was written; sizes catch what has been cut or removed since. */
static bool find_recorded(const pull *p, char *path)
{
    json_t *record = json_load_file(p->record, 0, NULL), *files = json_object_get(record, "files");
    const char *entry = json_string_value(json_object_get(record, "entry"));
    const char *pinned = p->request.known ? p->request.known->sha256 : NULL;
    bool present = entry && json_object_size(files) > 0;
    for (void *at = json_object_iter(files); present && at; at = json_object_iter_next(files, at)) {
        const json_t *file = json_object_iter_value(at);
        present = path_in_folder(p, json_object_iter_key(at), path) && listed_hash(file) &&
                  path_file_bytes(path) == (int64_t)listed_bytes(file) &&
                  (!pinned || strcmp(pinned, listed_hash(file)) == 0);
    }
    present = present && path_in_folder(p, entry, path);
    json_decref(record);
    return present;
}

static sprig_status write_record(const pull *p, json_t *files, const char *entry, sprig_error *err)
{
    json_t *record = json_pack("{ss sO}", "entry", entry, "files", files);
    char *text = json_dumps(record, JSON_INDENT(2));
    json_decref(record);
    if (!text) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    unlink(p->checked);
    atomic_file file = {0};
    sprig_status status = atomic_file_open(&file, p->record, err);
    if (status == SPRIG_OK) status = atomic_file_write(&file, text, strlen(text), err);
    if (status == SPRIG_OK) status = atomic_file_commit(&file, err);
    atomic_file_close(&file);
    free(text);
    return status;
}

/* So that the name which a request led to works offline too. */
static void record_entry_too(const pull *p, json_t *files, const char *entry)
{
    pull direct;
    char name[2 * HUB_NAME_MAX + sizeof "hf:/"];
    (void)snprintf(name, sizeof name, "hf:%s%s%s", p->request.repository, entry[0] ? "/" : "", entry);
    if (strcmp(entry, p->request.file) != 0 && plan_pull(name, &direct, NULL) == SPRIG_OK &&
        path_make_parents(direct.record, NULL) == SPRIG_OK)
        (void)write_record(&direct, files, entry, NULL);
}

static sprig_status take_lock(const pull *p, int *descriptor, sprig_error *err)
{
    sprig_status status = path_make_parents(p->record, err);
    if (status != SPRIG_OK) return status;
    *descriptor = open(p->lock, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*descriptor >= 0 && flock(*descriptor, LOCK_EX | LOCK_NB) == 0) return SPRIG_OK;
    if (*descriptor >= 0 && errno == EWOULDBLOCK) {
        fprintf(stderr, "Waiting for another download from %s\n", p->request.repository);
        if (flock(*descriptor, LOCK_EX) == 0) return SPRIG_OK;
    }
    return sprig_fail(err, SPRIG_IO, "cannot lock %s: %s", p->lock, strerror(errno));
}

static sprig_status download_all(const pull *p, json_t *files, sprig_error *err)
{
    for (void *at = json_object_iter(files); at; at = json_object_iter_next(files, at)) {
        const json_t *listed = json_object_iter_value(at);
        hub_file file = {p->request.repository, json_object_iter_key(at), listed_hash(listed), listed_bytes(listed)};
        char path[PATH_MAX];
        sprig_status status = path_in_folder(p, file.name, path) ? download_file(&file, path, err)
                                                                 : sprig_fail(err, SPRIG_IO, "the path is too long");
        if (status != SPRIG_OK) return sprig_fail(err, status, "%s: %s", file.name, err->message);
    }
    return SPRIG_OK;
}

static sprig_status fetch_listed(const pull *p, json_t *listing, char *path, sprig_error *err)
{
    json_t *files = json_object();
    char entry[HUB_NAME_MAX];
    int lock = -1;
    sprig_status status = listing_choose(listing, &p->request, files, entry, err);
    if (status == SPRIG_OK) status = take_lock(p, &lock, err);
    /* Whoever held the lock may have been fetching the same model. */
    if (status == SPRIG_OK && !find_recorded(p, path)) {
        status = download_all(p, files, err);
        if (status == SPRIG_OK) status = write_record(p, files, entry, err);
        if (status == SPRIG_OK) record_entry_too(p, files, entry);
        path_in_folder(p, entry, path);
    }
    if (lock >= 0) close(lock);
    json_decref(files);
    return status;
}

static sprig_status pull_one(const char *name, char *path, sprig_error *err)
{
    pull p;
    sprig_status status = plan_pull(name, &p, err);
    if (status != SPRIG_OK || find_recorded(&p, path)) return status;

    json_t *listing = json_object();
    const catalog_entry *known = p.request.known;
    if (!known || !known->sha256)
        status = listing_fetch(listing, p.request.repository, err);
    else if (!listing_add(listing, known->file, known->bytes, known->sha256))
        status = sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    if (status == SPRIG_OK)
        status = fetch_listed(&p, listing, path, err);
    else if (snapshot_find(&p.request, path))
        status = SPRIG_OK;
    json_decref(listing);
    return status == SPRIG_OK ? status : sprig_fail(err, status, "%s: %s", name, err->message);
}

sprig_status hub_pull(const char *name, char *path, sprig_error *err)
{
    sprig_status status = pull_one(name, path, err);
    const char *head = catalog_head_for(catalog_find(name));
    char head_path[PATH_MAX];
    sprig_error reason;
    if (status == SPRIG_OK && head && pull_one(head, head_path, &reason) != SPRIG_OK)
        fprintf(stderr, "warning: going on without the draft head %s\n", reason.message);
    return status;
}

sprig_status hub_fetch(const char *name, char *path, sprig_error *err)
{
    pull p;
    return plan_pull(name, &p, NULL) == SPRIG_OK && find_recorded(&p, path) ? SPRIG_OK : hub_pull(name, path, err);
}

sprig_status hub_locate(const char *name, char *path, sprig_error *err)
{
    bool missing = access(name, F_OK) != 0 && (errno == ENOENT || errno == ENAMETOOLONG);
    if (missing && names_hub_model(name)) return hub_fetch(name, path, err);
    if (missing && !strpbrk(name, "/.")) return unknown_name(name, "no such file or known model", err);
    return path_format(path, "%s", name) ? SPRIG_OK
                                         : sprig_fail(err, SPRIG_INVALID, "%.200s: the path is too long", name);
}

bool hub_was_checked(const char *name)
{
    pull p;
    return plan_pull(name, &p, NULL) == SPRIG_OK && access(p.checked, F_OK) == 0;
}

void hub_mark_checked(const char *name)
{
    pull p;
    if (plan_pull(name, &p, NULL) != SPRIG_OK || path_make_parents(p.checked, NULL) != SPRIG_OK) return;
    FILE *mark = fopen(p.checked, "we");
    if (mark) (void)fclose(mark);
}
