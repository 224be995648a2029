/* What the reader of a comparison should know, each thing once. */
#ifndef SPRIG_COMPARE_NOTES_H
#define SPRIG_COMPARE_NOTES_H

#include <jansson.h>
#include <sprig/base.h>

/* Adds a line to the array `notes` and prints it on standard error, unless it is there already. */
__attribute__((format(printf, 3, 4))) void notes_add(json_t *notes, sprig_log_level level, const char *format, ...);

#endif
