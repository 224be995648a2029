/* What the tokenizer readers share. */
#ifndef SPRIG_FORMATS_VOCABULARY_H
#define SPRIG_FORMATS_VOCABULARY_H

#include "container.h"

#define GPT2_PATTERN "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define DIGIT_PATTERN "\\p{N}"

enum { MAX_STOPS = 64 };

/* Cuts merge number `index`, written as "left right", into its two parts. */
bool vocabulary_split_merge(sprig_file *file, sprig_string text, size_t index, sprig_string parts[2]);
/* Sets the stops: those `declared`, the end token, and the control tokens that end a turn in the known families. */
bool vocabulary_set_stops(sprig_file *file, sprig_vocabulary *vocabulary, const int32_t *declared, size_t count);

#endif
