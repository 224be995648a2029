/* An open model or head: a format's view, checked, and quantised further if that was asked for. */
#ifndef SPRIG_CORE_MODEL_H
#define SPRIG_CORE_MODEL_H

#include "pipeline/runtime.h"

struct sprig_model {
    char *path;
    format_file source;
    sprig_file_info info;
    const sprig_tensor **tensors;
    sprig_tensor *requantised;
    sprig_shape shape, head_shape;
};

/* Takes over `source`, also on failure. */
sprig_status model_adopt(const format_file *source, const char *path, weights_mode weights, sprig_model **out,
                         sprig_error *err);
/* Fails, naming `path`, unless every dimension is within the stated limits. */
sprig_status shape_check(const sprig_shape *shape, bool is_head, const char *path, sprig_error *err);
sprig_status encoding_check(const sprig_tensor *tensor, const char *path, sprig_error *err);

#endif
