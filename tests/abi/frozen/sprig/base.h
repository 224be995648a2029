/* What every other header shares: statuses, errors and the rules by which structs grow.
 *
 * A struct that starts with `size` holds its sizeof as its maker was built, and grows only past that, never into its
 * padding. A field past `size` counts as absent, and zero is every later field's default: ask SPRIG_HAS before using
 * a field that is newer than the oldest Sprig you support. In an array of such structs the first element's `size` is
 * the stride: index it with SPRIG_AT. Structs without `size` never change, and enums grow at the end. */
#ifndef SPRIG_BASE_H
#define SPRIG_BASE_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
#define SPRIG_API extern "C" __attribute__((visibility("default")))
#else
#define SPRIG_API __attribute__((visibility("default")))
#endif

#define SPRIG_AT(array, index) ((__typeof__(&(array)[0]))((const char *)(array) + (size_t)(index) * (array)->size))
#define SPRIG_HAS(object, field) ((object)->size > offsetof(__typeof__(*(object)), field))

typedef enum sprig_status {
    SPRIG_OK,
    SPRIG_INVALID,     /* A wrong argument or setting. */
    SPRIG_BAD_FILE,    /* A file is damaged, or is not what it claims to be. */
    SPRIG_UNSUPPORTED, /* Well formed, but not implemented. */
    SPRIG_NO_MEMORY,
    SPRIG_IO,          /* The system or the network refused. */
    SPRIG_UNAVAILABLE, /* What was asked for is not on this machine, or is in use. */
    SPRIG_DEVICE,      /* A device failed; its backend cannot be used again. */
    SPRIG_TOO_LONG,    /* The prompt does not fit the context. */
} sprig_status;

/* One line that names the thing and the cause. Written only on failure. */
typedef struct sprig_error {
    char message[1024];
} sprig_error;

/* Bytes that need not end in NUL. */
typedef struct sprig_string {
    const char *data;
    size_t length;
} sprig_string;

typedef enum sprig_log_level { SPRIG_LOG_DEBUG, SPRIG_LOG_INFO, SPRIG_LOG_WARNING } sprig_log_level;

/* Control characters become spaces, since messages quote names from untrusted files. `err` may be NULL, and its old
 * message may be one of the arguments. */
__attribute__((format(printf, 2, 3))) static inline void sprig_error_set(sprig_error *err, const char *format, ...)
{
    if (!err) return;
    sprig_error line = {{0}};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    for (char *c = line.message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f) *c = ' ';
    *err = line;
}

/* Sets the message and yields `status`. A macro, so that static analysis sees which status comes back. */
#define sprig_fail(err, status, ...) (sprig_error_set((err), __VA_ARGS__), (status))

#endif
