#include "model/model.h"

#include "common.h"
#include "model/architecture.h"
#include "model/forward.h"
#include "model/tensors.h"

static sprig_status copy_tensors(sprig_model *m, weights_mode weights, sprig_error *err)
{
    m->tensors = calloc(m->info.tensor_count + 1, sizeof(const sprig_tensor *));
    m->requantised = calloc(m->info.tensor_count + 1, sizeof *m->requantised);
    if (!m->tensors || !m->requantised) return out_of_memory(err);
    const sprig_tensor *head = forward_head(&m->info);
    for (uint32_t i = 0; i < m->info.tensor_count; i++) {
        const sprig_tensor *tensor = m->tensors[i] = m->info.tensors[i];
        sprig_status status = encoding_check(tensor, m->path, err);
        if (status != SPRIG_OK) return status;
        if (weights == WEIGHTS_STORED || !sprig_is_float(tensor->encoding) || !tensor_can_requantise(tensor)) continue;
        /* Errors in the output head reach the logits undamped, so it keeps 8 bits. */
        m->requantised[i] =
            tensor_requantised(tensor, weights == WEIGHTS_Q4 && tensor != head ? SPRIG_INT4 : SPRIG_INT8);
        m->tensors[i] = &m->requantised[i];
    }
    m->info.tensors = m->tensors;
    return SPRIG_OK;
}

/* Describing the forward pass visits every tensor that it needs, with the shape that it needs. */
static sprig_status check_tensors(const sprig_model *m, sprig_error *err)
{
    device_store no_device = {0};
    sprig_graph *g = graph_open(&no_device);
    sprig_value_id tokens = graph_input(g, SPRIG_VALUE_INTEGER, 1, NULL);
    forward_logits(g, &m->info, forward_hidden(g, &m->info, tokens, NULL, false));
    sprig_status status = g->status;
    if (status != SPRIG_OK) sprig_error_set(err, "%s: %s", m->path, g->error.message);
    store_close(&no_device);
    return status;
}

static sprig_status adopt_shape(const sprig_model *m, const sprig_shape **shape, sprig_shape *copy, sprig_error *err)
{
    if (!*shape) return SPRIG_OK;
    read_sized(copy, sizeof *copy, *shape);
    *shape = copy;
    return shape_check(copy, copy == &m->head_shape, m->path, err);
}

static sprig_status check_view(sprig_model *m, weights_mode weights, sprig_error *err)
{
    const sprig_format *format = m->source.format;
    if (!SPRIG_HAS(format, info) || !format->info)
        return sprig_fail(err, SPRIG_INVALID, "%s: its format has no `info` call", m->path);
    read_sized(&m->info, sizeof m->info, format->info(m->source.file));
    if (!m->info.model && !m->info.head)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: holds neither a model nor a draft head", m->path);
    const sprig_rotation *rotation = m->info.rotation;
    if (rotation &&
        (!rotation->block || rotation->block > SPRIG_MAX_HADAMARD || rotation->block & (rotation->block - 1)))
        return sprig_fail(err, SPRIG_UNSUPPORTED, "%s: the Hadamard block %u is not a power of two up to %u", m->path,
                          rotation->block, SPRIG_MAX_HADAMARD);
    sprig_status status = m->info.model ? architecture_check(m->info.architecture, m->path, err) : SPRIG_OK;
    if (status == SPRIG_OK) status = adopt_shape(m, &m->info.model, &m->shape, err);
    if (status == SPRIG_OK) status = adopt_shape(m, &m->info.head, &m->head_shape, err);
    if (status == SPRIG_OK) status = copy_tensors(m, weights, err);
    return status == SPRIG_OK && m->info.model ? check_tensors(m, err) : status;
}

static void close_source(const format_file *source)
{
    if (SPRIG_HAS(source->format, close) && source->format->close) source->format->close(source->file);
}

sprig_status model_adopt(const format_file *source, const char *path, weights_mode weights, sprig_model **out,
                         sprig_error *err)
{
    *out = NULL;
    sprig_model *m = calloc(1, sizeof *m);
    if (!m) {
        close_source(source);
        return out_of_memory(err);
    }
    m->source = *source;
    m->path = strdup(path);
    sprig_status status = m->path ? check_view(m, weights, err) : out_of_memory(err);
    if (status == SPRIG_OK)
        *out = m;
    else
        sprig_model_close(m);
    return status;
}

sprig_status sprig_model_open(sprig_runtime *runtime, const char *path, sprig_model **out, sprig_error *err)
{
    *out = NULL;
    format_file source;
    sprig_status status = runtime_open_file(runtime, path, &source, err);
    return status == SPRIG_OK ? model_adopt(&source, path, runtime_config(runtime)->weights, out, err) : status;
}

sprig_status sprig_model_adopt(sprig_runtime *runtime, const char *path, const sprig_format *format, sprig_file *file,
                               sprig_model **out, sprig_error *err)
{
    return model_adopt(&(format_file){"adopted", format, file}, path, runtime_config(runtime)->weights, out, err);
}

void sprig_model_close(sprig_model *model)
{
    if (!model) return;
    close_source(&model->source);
    free(model->requantised);
    free(model->tensors);
    free(model->path);
    free(model);
}

const sprig_file_info *sprig_model_info(const sprig_model *model)
{
    return &model->info;
}

const char *sprig_model_format(const sprig_model *model)
{
    return model->source.name;
}

sprig_status sprig_model_vocabulary(sprig_model *model, const sprig_vocabulary **out, sprig_error *err)
{
    *out = NULL;
    const sprig_vocabulary *vocabulary = NULL;
    const sprig_format *format = model->source.format;
    if (!SPRIG_HAS(format, vocabulary) || !format->vocabulary)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "%s: has no tokenizer", model->path);
    sprig_status status = format->vocabulary(model->source.file, &vocabulary, err);
    if (status != SPRIG_OK) return status;
    if (model->info.model && vocabulary->count > model->shape.vocabulary)
        return sprig_fail(err, SPRIG_BAD_FILE, "%s: the tokenizer has %u tokens, but the embedding has %u rows",
                          model->path, vocabulary->count, model->shape.vocabulary);
    *out = vocabulary;
    return SPRIG_OK;
}
