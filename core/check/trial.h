/* The backend conformance suite. A case is a small program, run over two sequences of seeded inputs: once on the
 * reference, and then on the backend in passes of several widths. */
#ifndef SPRIG_CORE_TRIAL_H
#define SPRIG_CORE_TRIAL_H

#include "check/random_tensor.h"
#include "model/graph.h"

enum { TRIAL_PORTS = 4, TRIAL_TENSORS = 4 };

typedef struct trial trial;
typedef struct check_case check_case;

struct check_case {
    const char *name;
    void (*build)(trial *t, const check_case *c);
    bool quick;       /* Part of the short form. */
    uint32_t length;  /* Of the longer sequence. */
    double tolerance; /* For a row's distance from the reference's, over the size of the reference's. */
    /* What they mean is up to `build`. */
    uint32_t width, rows, block;
    sprig_encoding encoding;
    sprig_cache_shape cache;
    sprig_attention_op attention;
    uint32_t first_visible;
    bool variant, no_epsilon;
    bool spoiled; /* Wrong drafts are not finite. */
};

/* Ended by a case with no name. */
extern const check_case check_cases[];

/* Fills one input row. */
typedef void (*fill_fn)(float *row, uint32_t width, uint64_t seed);

typedef struct port {
    sprig_value_id value;
    uint32_t width;
    sprig_buffer *buffer;
    fill_fn fill;
    float *host; /* A pass's rows. */
} port;

/* A case, built on one backend. */
struct trial {
    const check_case *is;
    device_store store;
    sprig_graph *g;
    sprig_cache_shape cache_shape;
    sprig_cache *cache;
    uint32_t most_rows;
    port inputs[TRIAL_PORTS], outputs[TRIAL_PORTS];
    uint32_t input_count, output_count;
    random_tensor tensors[TRIAL_TENSORS];
    uint32_t tensor_count;
    uint32_t allocations; /* So far, which seeds the next floats. */
};

/* For a case's `build`. Failures are left in the graph. */
sprig_value_id trial_input(trial *t, sprig_value_kind kind, uint32_t width, fill_fn fill);
void trial_output(trial *t, sprig_value_id value);
const sprig_tensor *trial_tensor(trial *t, uint32_t rows, uint32_t columns, sprig_encoding encoding);
const float *trial_floats(trial *t, size_t count, float mean, float spread);
void *trial_allocate(trial *t, size_t bytes);
sprig_buffer *trial_buffer(trial *t, size_t bytes);

/* Close its store even after a failure. */
sprig_status trial_open(trial *t, const check_case *c, const backend_device *on, sprig_error *err);

typedef enum schedule {
    SCHEDULE_WHOLE,  /* Each sequence in one pass. */
    SCHEDULE_SINGLE, /* The first rows and the last rows one at a time. */
    SCHEDULE_RAGGED, /* Both sequences at once in uneven segments, with wrong drafts, and moving between slots. */
    SCHEDULE_DRAFTS, /* Each sequence in one pass, with wrong drafts at its end. */
} schedule;

/* For each sequence and position, every output's row side by side. */
typedef struct trial_results {
    float *rows;
    size_t width, count;
} trial_results;

/* Rows that the schedule gives no output for stay as they are in `results`. */
sprig_status trial_run(trial *t, schedule how, trial_results *results, sprig_error *err);

/* Runs every case that the backend says it implements, or only the quick ones, and returns how many failed. */
uint32_t check_device(const backend_device *on, const backend_device *oracle, bool quick, sprig_check_fn on_case,
                      void *user);

#endif
