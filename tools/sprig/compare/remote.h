/* A side that is a server's streamed chat completions. Calls that share a name with one in side.h do as it says. */
#ifndef SPRIG_COMPARE_REMOTE_H
#define SPRIG_COMPARE_REMOTE_H

#include "side.h"

extern const flag remote_flags[];

sprig_status remote_open(side *s, arguments *args, uint32_t index, sprig_error *err);
void remote_close(remote *r);
sprig_status remote_count_tokens(side *s, sprig_string text, uint32_t *count, sprig_error *err);
sprig_status remote_warm_up(side *s, sprig_error *err);
sprig_status remote_time(side *s, const batch *b, uint32_t index, timing *out, sprig_error *err);
sprig_status remote_transcribe(side *s, const batch *b, uint32_t index, transcript *out, sprig_error *err);

#endif
