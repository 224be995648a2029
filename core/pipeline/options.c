#include "pipeline/options.h"

#include "pipeline/words.h"

static const sprig_options *find_option(const sprig_options *options, const char *key)
{
    while (options && !word_equal(options->key, key))
        options = options->older;
    return options && options->text ? options : NULL;
}

const char *option_text(const sprig_options *options, const char *key)
{
    const sprig_options *found = find_option(options, key);
    return found ? found->text : NULL;
}

sprig_status option_integer(const sprig_options *options, const char *key, int64_t least, int64_t most, int64_t *value,
                            sprig_error *err)
{
    const sprig_options *found = find_option(options, key);
    if (!found || word_equal(found->text, "auto")) return SPRIG_OK;
    return read_integer(found->text, found->where, key, least, most, value, err);
}

sprig_status option_flag(const sprig_options *options, const char *key, bool *value, sprig_error *err)
{
    const sprig_options *found = find_option(options, key);
    return found ? read_flag(found->text, found->where, key, value, err) : SPRIG_OK;
}
