/* A plugin's own settings. */
#ifndef SPRIG_CORE_OPTIONS_H
#define SPRIG_CORE_OPTIONS_H

#include <sprig/plugin.h>

/* A list, newest first, whose tail other lists may share. NULL is the empty one. */
struct sprig_options {
    const char *key;
    const char *text; /* NULL unsets the key. */
    const char *where;
    bool shared; /* Given to every plugin of a kind, so this one need not take it. */
    sprig_options *older;
};

/* The host's calls of the same names. */
const char *option_text(const sprig_options *options, const char *key);
sprig_status option_integer(const sprig_options *options, const char *key, int64_t least, int64_t most, int64_t *value,
                            sprig_error *err);
sprig_status option_flag(const sprig_options *options, const char *key, bool *value, sprig_error *err);

#endif
