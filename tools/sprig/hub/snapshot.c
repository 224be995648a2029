#include "snapshot.h"

#include "paths.h"

/* The cache holds whichever files were asked for, so any one may be missing. */
static bool has_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return name && name_is_safe(name) && path_format(path, "%s/%s", folder, name) && path_file_bytes(path) >= 0;
}

static bool has_every_shard(const char *folder)
{
    char path[PATH_MAX];
    json_t *index = path_format(path, "%s/model.safetensors.index.json", folder) ? json_load_file(path, 0, NULL) : NULL;
    json_t *shards = json_object_get(index, "weight_map");
    bool complete = json_object_size(shards) > 0;
    for (void *at = json_object_iter(shards); complete && at; at = json_object_iter_next(shards, at))
        complete = has_file(folder, json_string_value(json_object_iter_value(at)));
    json_decref(index);
    return complete;
}

static bool is_whole_checkpoint(const char *folder)
{
    return has_file(folder, "config.json") && has_file(folder, "tokenizer.json") &&
           (has_file(folder, "model.safetensors") || has_every_shard(folder));
}

bool snapshot_find(const hub_request *request, char *path)
{
    char snapshot[PATH_MAX];
    if (!hugging_face_snapshot(snapshot, request->repository) ||
        !path_format(path, "%s%s%s", snapshot, request->file[0] ? "/" : "", request->file))
        return false;
    for (unsigned part = part_count(path); part > 0; part--) {
        rename_part(path, part);
        if (path_file_bytes(path) < 0) return false;
    }
    return path_file_bytes(path) >= 0 || is_whole_checkpoint(path);
}
