/* The forms that values are shown in, as text and as JSON. */
#ifndef SPRIG_CLI_SHOWN_H
#define SPRIG_CLI_SHOWN_H

#include <jansson.h>
#include <stdint.h>

typedef struct short_text {
    char text[128];
} short_text;

/* Such as "1.27 GB", in powers of 1000. */
short_text format_bytes(uint64_t bytes);
/* Text from an untrusted file, cut short and without control characters. */
short_text printable(const char *text);

/* null for what JSON cannot hold. */
json_t *json_figure(double value);
/* Any bytes, such as a path; null for NULL. Those that are not UTF-8 become '?'. */
json_t *json_label(const char *text);
json_t *json_ids(const int32_t *ids, uint32_t count);

#endif
