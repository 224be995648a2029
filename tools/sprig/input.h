/* The user's text, from a flag, a file or standard input, as UTF-8 without a byte-order mark. */
#ifndef SPRIG_CLI_INPUT_H
#define SPRIG_CLI_INPUT_H

#include "../common/arguments.h"
#include "../common/buffer.h"

extern const flag prompt_flags[];

typedef struct input {
    const char *name; /* For messages: the file's path, "standard input" or "the prompt". */
    buffer text;
} input;

/* "-" is standard input. The caller frees `text`, even after a failure. */
sprig_status input_read_file(input *in, const char *path, sprig_error *err);
/* From the file that `file_flag` names, if given, or else from -p, --prompt-file or standard input. */
sprig_status input_read(input *in, arguments *args, const char *file_flag, sprig_error *err);
sprig_status input_check_utf8(const input *in, sprig_error *err);
/* For a chat message: refuses a NUL, and any other sign of UTF-16 or UTF-32 that was not decoded. */
sprig_status input_check_narrow(const input *in, sprig_error *err);
/* Makes each line end a line feed, so that a message means the same whichever editor saved it. */
void input_unify_line_ends(input *in);

#endif
