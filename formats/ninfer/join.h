/* One tensor made of slices of others, whose encodings may differ. */
#ifndef SPRIG_NINFER_JOIN_H
#define SPRIG_NINFER_JOIN_H

#include "container.h"

/* Weights `first` to `first + count - 1`, counted along the first `columns` of each row. */
typedef struct slice {
    const sprig_tensor *source;
    uint32_t columns;
    uint64_t first, count;
} slice;

slice slice_whole(const sprig_tensor *source);
/* Whether the slice is whole rows of this width. */
bool slice_is_rows(const slice *s, uint64_t columns);
/* The slices in order, cut into rows of `columns`, in the smallest encoding that holds them all exactly. */
const sprig_tensor *join_slices(sprig_file *file, const char *name, const slice *slices, size_t count,
                                uint64_t columns);
/* The most bytes that reading a tensor takes from the file, whether it is joined or not. */
double join_read_cost(const sprig_tensor *tensor);

#endif
