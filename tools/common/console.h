/* Talking to the user: standard output and error, and Ctrl-C. */
#ifndef SPRIG_CLI_CONSOLE_H
#define SPRIG_CLI_CONSOLE_H

#include "arguments.h"

#include <jansson.h>

extern const flag json_flags[];

void console_error(const sprig_error *err);
/* Puts `name` before the message of a failure, unless it is there already. Returns `status`. */
sprig_status blame(const char *name, sprig_status status, sprig_error *err);

/* Writes to standard output at once. False when that no longer works. */
bool console_write(sprig_string text);
/* Fails if any output was lost, except to a reader that has gone away. */
sprig_status console_finish(sprig_error *err);
/* Prints `object` on one line, and releases it. NULL counts as running out of memory. */
sprig_status console_json(json_t *object, sprig_error *err);

/* From now on SIGINT and SIGTERM are only noted. A second one, before the first is cleared, ends the program. */
void console_catch_interrupts(void);
/* The signal that was noted, or 0. */
int console_interrupt(void);
void console_clear_interrupt(void);

#endif
