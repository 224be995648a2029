/* Each is defined in the file of its name. */
#ifndef SPRIG_CLI_COMMANDS_H
#define SPRIG_CLI_COMMANDS_H

#include "../common/arguments.h"

extern const command run_command, chat_command, score_command, tokenize_command, inspect_command, plugins_command,
    bench_command, compare_command, pull_command, check_command, serve_command;

/* Under this name, the program is `sprig serve`. */
#define NINFER_SERVE "ninfer-serve"

#endif
