#include "download.h"

#include "../../common/shown.h"
#include "digest.h"
#include "http.h"
#include "paths.h"
#include "progress.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 20 };

typedef struct download {
    const hub_file *file;
    const char *partial;
    int descriptor;
    uint64_t held; /* The bytes in the partial file. */
    progress bar;
} download;

static sprig_status cannot_write(const char *path, sprig_error *err)
{
    return sprig_fail(err, SPRIG_IO, "cannot write %s: %s", path, strerror(errno));
}

/* A hard link outlives a cleaning of the other cache, but cannot cross file systems. */
static bool adopt(const hub_file *file, const char *candidate, const char *path)
{
    char source[PATH_MAX];
    if (!realpath(candidate, source) || !file_matches(source, file->bytes, file->hash)) return false;
    unlink(path);
    return link(source, path) == 0 || symlink(source, path) == 0;
}

static bool adopt_from_hugging_face(const hub_file *file, const char *path)
{
    char folder[PATH_MAX], candidate[PATH_MAX];
    if (hugging_face_folder(folder, file->repository) && path_format(candidate, "%s/blobs/%s", folder, file->hash) &&
        adopt(file, candidate, path))
        return true;
    /* Where links are not to be had, the snapshot holds the files themselves. */
    return hugging_face_snapshot(folder, file->repository) && path_format(candidate, "%s/%s", folder, file->name) &&
           adopt(file, candidate, path);
}

static sprig_status start_again(download *d, sprig_error *err)
{
    d->held = 0;
    return ftruncate(d->descriptor, 0) == 0 ? SPRIG_OK : cannot_write(d->partial, err);
}

static sprig_status store(void *user, const char *data, size_t length, bool from_start, sprig_error *err)
{
    download *d = user;
    if (from_start && start_again(d, err) != SPRIG_OK) return SPRIG_IO;
    if (length > d->file->bytes - d->held)
        return sprig_fail(err, SPRIG_BAD_FILE, "the hub sent more than the %llu bytes expected",
                          (unsigned long long)d->file->bytes);
    for (size_t written = 0; written < length;) {
        ssize_t count = write(d->descriptor, data + written, length - written);
        if (count < 0) return cannot_write(d->partial, err);
        written += (size_t)count;
    }
    d->held += length;
    progress_update(&d->bar, d->held);
    return SPRIG_OK;
}

static sprig_status check_room(const download *d, sprig_error *err)
{
    struct statvfs disk;
    if (fstatvfs(d->descriptor, &disk) != 0 || !disk.f_blocks) return SPRIG_OK;
    uint64_t needed = d->file->bytes - d->held, room = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (needed <= room) return SPRIG_OK;
    return sprig_fail(err, SPRIG_IO, "needs %s, and only %s is free for %s; set SPRIG_CACHE to a larger disk",
                      format_bytes(needed).text, format_bytes(room).text, d->partial);
}

/* Connects again for as long as each connection brings more of the file. */
static sprig_status fetch_rest(download *d, sprig_error *err)
{
    char url[HTTP_URL_MAX];
    sprig_status status = http_hub_url(url, "", d->file->repository, "/resolve/main/", d->file->name, err);
    if (status == SPRIG_OK) status = check_room(d, err);
    for (int connection = 1; status == SPRIG_OK && d->held < d->file->bytes; connection++) {
        http_request request = {.url = url, .offset = d->held, .on_data = store, .user = d};
        status = http_get(&request, err);
        if (status == SPRIG_OK && d->held < d->file->bytes)
            status = sprig_fail(err, SPRIG_UNAVAILABLE, "the download was cut short at %llu of %llu bytes",
                                (unsigned long long)d->held, (unsigned long long)d->file->bytes);
        if (status == SPRIG_UNAVAILABLE && d->held > request.offset && connection < MOST_CONNECTIONS) status = SPRIG_OK;
    }
    progress_end(&d->bar);
    if (status == SPRIG_UNAVAILABLE && d->held) return sprig_fail(err, status, "%s; try again to resume", err->message);
    return status;
}

static sprig_status fetch_and_verify(download *d, sprig_error *err)
{
    sprig_status status = fetch_rest(d, err);
    if (status != SPRIG_OK || file_matches(d->partial, d->file->bytes, d->file->hash)) return status;
    return sprig_fail(err, SPRIG_BAD_FILE, "the download does not match its %s %s, and was deleted",
                      strlen(d->file->hash) == SHA256_DIGITS ? "SHA-256" : "SHA-1", d->file->hash);
}

sprig_status download_file(const hub_file *file, const char *path, sprig_error *err)
{
    if (!file->hash[0])
        return sprig_fail(err, SPRIG_IO, "the hub refused to give its hash; if it is gated, set HF_TOKEN");
    /* With the hash in its name, a partial file is never continued with another version's bytes. */
    char partial[PATH_MAX];
    if (!path_format(partial, "%s.%.12s.part", path, file->hash))
        return sprig_fail(err, SPRIG_IO, "the path is too long");
    sprig_status status = path_make_parents(path, err);
    if (status != SPRIG_OK) return status;
    if (file_matches(path, file->bytes, file->hash) || adopt_from_hugging_face(file, path)) {
        unlink(partial);
        return SPRIG_OK;
    }

    download d = {.file = file, .partial = partial, .bar = {.name = file->name, .total = file->bytes}};
    d.descriptor = open(partial, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (d.descriptor < 0) return cannot_write(partial, err);
    d.held = (uint64_t)path_file_bytes(partial);
    bool resumed = d.held > 0;
    status = d.held > file->bytes ? SPRIG_BAD_FILE : fetch_and_verify(&d, err);
    /* The damage may lie in what an earlier run left. */
    if (status == SPRIG_BAD_FILE && resumed && (status = start_again(&d, err)) == SPRIG_OK)
        status = fetch_and_verify(&d, err);
    if (status == SPRIG_OK && (fsync(d.descriptor) != 0 || rename(partial, path) != 0))
        status = cannot_write(path, err);
    close(d.descriptor);
    if (status == SPRIG_BAD_FILE || !d.held) unlink(partial);
    return status;
}
