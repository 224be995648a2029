/* A stand-in for the core: just enough to open a file through the built format plugins. */
#ifndef SPRIG_TEST_FORMAT_HOST_H
#define SPRIG_TEST_FORMAT_HOST_H

#include <sprig/format.h>

typedef struct opened {
    const sprig_format *format;
    sprig_file *file;
} opened;

/* Whether what plugins log goes to standard error. */
extern bool host_logs;

/* Opens `path` with the plugin that recognises it. */
sprig_status host_open(const char *path, opened *out, sprig_error *err);
/* Every weight as a float, read `slice` rows at a time into planes with no spare bytes. `values` may be NULL. */
sprig_status host_read(const sprig_tensor *tensor, uint32_t slice, float *values, sprig_error *err);

#endif
