/* The steps of opening a Hugging Face or MLX folder. */
#ifndef SPRIG_SAFETENSORS_FOLDER_H
#define SPRIG_SAFETENSORS_FOLDER_H

#include "hf.h"
#include "input.h"

#define SINGLE_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"

typedef struct folder {
    sprig_file *file;
    const char *path;
    const char *given;     /* The name of the weights file that was asked for, or NULL. */
    uint64_t header_bytes; /* Of the shards so far, which share one limit. */
    json_t *config;
    const architecture *architecture;
} folder;

/* The context of a stored tensor. */
typedef struct array {
    extent extent;
    uint32_t last_axis;
} array;

bool folder_has(const char *path, const char *name);
/* Reads a text file, for `document_release`. One that is not there fails the file only if it is `required`. */
document folder_read(const folder *f, const char *name, bool required);

/* Fills the stored tensors from every shard. */
bool shards_read(folder *f);
bool mlx_is_quantised(const folder *f);
/* Refuses any quantisation but MLX's. */
bool mlx_check_config(const folder *f);
/* The matrix of the module at `path`, such as "model.embed_tokens": its floats, or its MLX codes and scales. */
const sprig_tensor *mlx_take_matrix(const folder *f, const char *path);
bool folder_bind(const folder *f);

#endif
