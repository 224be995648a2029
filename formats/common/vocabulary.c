#include "vocabulary.h"

static const char *const turn_ends[] = {"<|im_end|>", "<|endoftext|>", "<|eot_id|>"};

bool vocabulary_split_merge(sprig_file *file, sprig_string text, size_t index, sprig_string parts[2])
{
    const char *space = text.length > 2 ? memchr(text.data + 1, ' ', text.length - 2) : NULL;
    if (!space) return damaged(file, "the tokenizer's merge %zu is not a pair of tokens", index);
    parts[0] = (sprig_string){text.data, (size_t)(space - text.data)};
    parts[1] = (sprig_string){space + 1, text.length - parts[0].length - 1};
    return true;
}

static bool add_stop(sprig_file *file, sprig_vocabulary *vocabulary, int32_t *stops, int32_t id)
{
    if (id < 0) return true;
    if ((uint32_t)id >= vocabulary->count) return damaged(file, "the stop token %d is not in the tokenizer", id);
    for (uint32_t i = 0; i < vocabulary->stop_count; i++)
        if (stops[i] == id) return true;
    if (vocabulary->stop_count == MAX_STOPS) return unsupported(file, "has more than %d stop tokens", MAX_STOPS);
    stops[vocabulary->stop_count++] = id;
    return true;
}

bool vocabulary_set_stops(sprig_file *file, sprig_vocabulary *vocabulary, const int32_t *declared, size_t count)
{
    int32_t *stops = file_alloc(file, MAX_STOPS, sizeof *stops);
    vocabulary->stops = stops;
    if (!stops || !add_stop(file, vocabulary, stops, vocabulary->eos)) return false;
    for (size_t i = 0; i < count; i++)
        if (!add_stop(file, vocabulary, stops, declared[i])) return false;
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        if (vocabulary->kinds[id] != SPRIG_TOKEN_CONTROL) continue;
        for (size_t i = 0; i < COUNT_OF(turn_ends); i++)
            if (string_is(vocabulary->tokens[id], turn_ends[i]) && !add_stop(file, vocabulary, stops, (int32_t)id))
                return false;
    }
    return true;
}
