/* The plain C version of every op, behind the backend table. It is the oracle for backends: it follows the words of
 * <sprig/ops.h>, sums in double, and is never tuned. */
#ifndef SPRIG_REFERENCE_H
#define SPRIG_REFERENCE_H

#include <sprig/backend.h>

extern const sprig_backend reference_backend;

struct sprig_weight {
    uint32_t rows, columns;
    sprig_encoding encoding;
    sprig_rows planes;
};

struct sprig_buffer {
    uint8_t *bytes;
};

/* A page is [layer][position][keys, then values], already rounded. Rather than logging tentative rows, a slot keeps
 * a whole snapshot after each: [layer][snapshot][the state, then the convolution's history]. */
struct sprig_cache {
    sprig_cache_shape shape;
    size_t page_floats, snapshot_floats, slot_floats;
    float *pages, *slots;
};

/* A quantised value is held as the floats that its codes stand for. */
struct sprig_executable {
    const sprig_program *program;
    float **values;
    const sprig_segment *segments;
    uint32_t segment_count, rows, outputs;
};

static inline const sprig_value *value_of(const sprig_executable *x, sprig_value_id id)
{
    return SPRIG_AT(x->program->values, id);
}

void reference_run_op(const sprig_executable *pass, const sprig_op *op);

#endif
