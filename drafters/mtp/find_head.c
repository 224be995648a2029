/* Where the head comes from: the path that was given, the model's own file, or a file known for the model. */
#include "mtp.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

/* A model is known by its shape, so that its head serves every quantisation and container. */
typedef struct known_head {
    const char *architecture;
    uint32_t layers, width, vocabulary;
    const char *repository, *file, *advice;
} known_head;

static const known_head known_heads[] = {
    {"qwen35", 24, 2048, 248320, "ahtx/kindi-mtp-heads", "kindi-mtp-2b-v1.npz", "`sprig pull kindi-mtp-2b` fetches it"},
    {"llama", 30, 576, 49152, "", "smollm2-135m-mtp.npz", "it is installed with Sprig"},
};

static const known_head *known_for(const sprig_file_info *file)
{
    for (const known_head *k = known_heads; k < known_heads + sizeof known_heads / sizeof *k; k++)
        if (!strcmp(k->architecture, file->architecture) && k->layers == file->model->layers &&
            k->width == file->model->width && k->vocabulary == file->model->vocabulary)
            return k;
    return NULL;
}

__attribute__((format(printf, 2, 3))) static bool exists(char *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length < PATH_MAX && access(path, F_OK) == 0;
}

/* The length of `path` up to and including its last slash. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

static bool locate(char *path, const sprig_target *target, const known_head *k)
{
    const char *model = target->path;
    char cache[PATH_MAX];
    struct stat status;
    Dl_info plugin;
    bool beside = stat(model, &status) == 0 &&
                  (S_ISDIR(status.st_mode) ? exists(path, "%s/%s", model, k->file)
                                           : exists(path, "%.*s%s", folder_length(model), model, k->file));
    /* A link would let the model's folder choose a file outside it. */
    if (beside && lstat(path, &status) == 0 && S_ISREG(status.st_mode)) return true;
    if (*k->repository)
        return target->host->cache_folder(cache, sizeof cache) &&
               exists(path, "%s/models/%s/%s", cache, k->repository, k->file);
    return dladdr(known_heads, &plugin) &&
           exists(path, "%.*s../../share/sprig/heads/%s", folder_length(plugin.dli_fname), plugin.dli_fname, k->file);
}

static sprig_status check_fit(const sprig_drafting *self, sprig_error *err)
{
    const sprig_shape *head = self->file->head, *model = self->target->file->model;
    if (self->file->head_problem) return sprig_fail(err, SPRIG_BAD_FILE, "%s", self->file->head_problem);
    if (!head) return sprig_fail(err, SPRIG_BAD_FILE, "%s holds no MTP head", self->path);
    if (head->width != model->width)
        return sprig_fail(err, SPRIG_BAD_FILE,
                          "%s was made for another model: its hidden size is %u, and the model's is %u", self->path,
                          head->width, model->width);
    if (head->vocabulary && head->vocabulary != model->vocabulary)
        return sprig_fail(err, SPRIG_BAD_FILE,
                          "%s was made for another model: its vocabulary is %u, and the model's is %u", self->path,
                          head->vocabulary, model->vocabulary);
    return SPRIG_OK;
}

sprig_status find_head(sprig_drafting *self, const char *head, sprig_error *err)
{
    const sprig_target *target = self->target;
    (void)snprintf(self->path, sizeof self->path, "%s", head ? head : target->path);
    if (!head && (target->file->head || target->file->head_problem)) {
        self->file = target->file;
        return check_fit(self, err);
    }
    if (!head) {
        const known_head *known = known_for(target->file);
        if (!known)
            return sprig_fail(err, SPRIG_UNAVAILABLE, "%s has no MTP head, and none is known for it", target->path);
        if (!locate(self->path, target, known))
            return sprig_fail(err, SPRIG_UNAVAILABLE, "the head %s is missing; %s", known->file, known->advice);
    }
    sprig_status status = target->open_file(target, self->path, &self->file, err);
    return status == SPRIG_OK ? check_fit(self, err) : status;
}
