/* Keeps the files that a command writes apart from each other and from those that it reads. */
#ifndef SPRIG_CLI_OUTPUTS_H
#define SPRIG_CLI_OUTPUTS_H

#include "../common/arguments.h"

/* Fails if two outputs are one file, or one is an input that the command line names or redirects. */
sprig_status outputs_check(arguments *args, sprig_error *err);
/* Fails if an output is the model at `path`, which is open, or a part of it. */
sprig_status outputs_spare_model(arguments *args, const char *path, sprig_error *err);

#endif
