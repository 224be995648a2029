/* Models of the published shapes with random weights, for timing where no file is at hand. */
#ifndef SPRIG_CLI_RANDOM_MODEL_H
#define SPRIG_CLI_RANDOM_MODEL_H

#include <sprig/sprig.h>

/* Ternary Bonsai 2 "2B", "4B", "9B" or "27B", with a head and no tokenizer. Any other `size` is SPRIG_INVALID. */
sprig_status random_model_open(sprig_runtime *runtime, const char *size, sprig_model **out, sprig_error *err);

#endif
