#include "pipeline/settings.h"

#include "pipeline/words.h"

#include <math.h>

static sprig_status apply_sampling_key(sampling_settings *sampling, const entry *value, sprig_error *err)
{
    static const char *const keys[] = {
        "temperature", "top_k", "top_p", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty", NULL};
    const struct {
        float *field;
        double least, most;
    } ranges[] = {
        {&sampling->temperature, 0, 100},
        {&sampling->top_k, 0, 1 << 24},
        {&sampling->top_p, 0, 1},
        {&sampling->min_p, 0, 1},
        {&sampling->presence_penalty, -2, 2},
        {&sampling->frequency_penalty, -2, 2},
        {&sampling->repetition_penalty, 0.01, 100},
    };
    int key = 0;
    sprig_status status = entry_key(value, keys, &key, err);
    if (status) return status;
    float *field = ranges[key].field;
    *field = NAN;
    if (value->kind == ENTRY_EMPTY) return SPRIG_OK;
    status = entry_need_text(value, err);
    if (status || word_equal(value->text, "auto")) return status;
    if (field != &sampling->top_k)
        return read_real(value->text, value->where, value->key, ranges[key].least, ranges[key].most, field, err);
    uint32_t count = 0;
    status = entry_count(value, (uint32_t)ranges[key].least, (uint32_t)ranges[key].most, NULL, &count, err);
    *field = (float)count;
    return status;
}

static sprig_status apply_server_key(server_settings *server, const entry *value, sprig_error *err)
{
    enum { HOST, PORT, PARALLEL, API_KEY };
    static const char *const keys[] = {"host", "port", "parallel", "api_key", NULL};
    int key = 0;
    sprig_status status = entry_key(value, keys, &key, err);
    if (status) return status;
    if (key == PORT) return entry_count(value, 0, UINT16_MAX, NULL, &server->port, err);
    if (key == PARALLEL) return entry_count(value, 1, CONFIG_MAX_JOBS, NULL, &server->parallel, err);
    *(key == HOST ? &server->host : &server->api_key) = value->text;
    return entry_need_text(value, err);
}

static sprig_status apply_plugin_path(sprig_config *config, const entry *value, sprig_error *err)
{
    config->plugin_path_count = 0;
    if (value->kind == ENTRY_EMPTY) return SPRIG_OK;
    bool is_list = value->kind == ENTRY_LIST;
    for (const entry *item = is_list ? value->first : value; item; item = is_list ? item->next : NULL) {
        if (config->plugin_path_count == CONFIG_MAX_LIST)
            return sprig_fail(err, SPRIG_INVALID, "%s: plugin_path has more than %d folders", item->where,
                              CONFIG_MAX_LIST);
        char **folder = &config->plugin_path[config->plugin_path_count++];
        sprig_status status = entry_path(&config->memory, item, folder, err);
        if (status) return status;
    }
    return SPRIG_OK;
}

static sprig_status apply_key(sprig_config *config, const entry *value, sprig_error *err)
{
    enum { MODEL, BACKEND, DRAFTER, FORMATS, CONTEXT, KV_DTYPE, WEIGHTS, PLUGIN_PATH, SAMPLING, SERVER };
    static const char *const keys[] = {"model",   "backend",     "drafter",  "formats", "context", "kv_dtype",
                                       "weights", "plugin_path", "sampling", "server",  NULL};
    static const char *const kv_types[] = {[SPRIG_KV_BF16] = "bf16", [SPRIG_KV_INT8] = "int8", NULL};
    static const char *const modes[] = {[WEIGHTS_STORED] = "stored", [WEIGHTS_Q8] = "q8", [WEIGHTS_Q4] = "q4", NULL};
    int key = 0, word = 0;
    sprig_status status = entry_key(value, keys, &key, err);
    if (status) return status;
    arena *memory = &config->memory;
    switch (key) {
    case MODEL:
        config->model = NULL;
        return value->kind == ENTRY_EMPTY ? SPRIG_OK : entry_model(memory, value, &config->model, err);
    case BACKEND: return choices_apply(memory, &config->backend_list, SPRIG_BACKEND, value, err);
    case DRAFTER: return choices_apply(memory, &config->drafter_list, SPRIG_DRAFTER, value, err);
    case FORMATS: return choices_apply(memory, &config->format_list, SPRIG_FORMAT, value, err);
    case CONTEXT: return entry_count(value, 1, INT32_MAX, "auto", &config->context, err);
    case KV_DTYPE:
        status = entry_word(value, kv_types, &word, err);
        config->kv_type = (sprig_kv_type)word;
        return status;
    case WEIGHTS:
        status = entry_word(value, modes, &word, err);
        config->weights = (weights_mode)word;
        return status;
    case PLUGIN_PATH: return apply_plugin_path(config, value, err);
    default:
        status = entry_need_map(value, err);
        for (const entry *item = value->first; item && !status; item = item->next)
            status = key == SAMPLING ? apply_sampling_key(&config->sampling, item, err)
                                     : apply_server_key(&config->server, item, err);
        return status;
    }
}

sprig_status settings_apply(sprig_config *config, const entry *root, sprig_error *err)
{
    sprig_status status = entry_need_map(root, err);
    for (const entry *value = root->first; value && !status; value = value->next)
        status = apply_key(config, value, err);
    return status;
}
