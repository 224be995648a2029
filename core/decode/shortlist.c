/* A small output head made of chosen rows of the model's, whose rows can be swapped while it is in use. */
#include "decode/engine.h"
#include "model/forward.h"
#include "model/tensors.h"

struct sprig_shortlist {
    sprig_engine *engine;
    const sprig_tensor *head;
    sprig_tensor chosen; /* The head's rows, in the order of `ids`. */
    sprig_tensor matrix; /* `chosen`, perhaps requantised. */
    sprig_weight *weight;
    sprig_buffer *id_map;
    int32_t ids[];
};

/* Copies the first `count` rows of `from` into `to`, from row `row` on. */
static void rows_copy(const sprig_tensor *tensor, const sprig_rows *to, size_t row, const sprig_rows *from,
                      size_t count)
{
    size_t codes = sprig_code_bytes(tensor->encoding, tensor->columns);
    size_t scales = sprig_scale_bytes(tensor->encoding, tensor->columns);
    memcpy((char *)to->codes + row * codes, from->codes, count * codes);
    if (scales) memcpy((char *)to->scales + row * scales, from->scales, count * scales);
    if (tensor->encoding.has_offset) memcpy((char *)to->offsets + row * scales, from->offsets, count * scales);
}

static sprig_status read_chosen(const sprig_tensor *tensor, uint32_t first, uint32_t count, const sprig_rows *out,
                                sprig_error *err)
{
    const sprig_shortlist *list = tensor->context;
    const int32_t *ids = list->ids + first;
    sprig_rows run_rows;
    sprig_status status = rows_allocate(tensor, count, &run_rows, err);
    if (status != SPRIG_OK) return status;
    for (uint32_t i = 0, run; i < count && status == SPRIG_OK; i += run) {
        for (run = 1; i + run < count && ids[i + run] == ids[i] + (int32_t)run;)
            run++;
        status = list->head->read(list->head, (uint32_t)ids[i], run, &run_rows, err);
        if (status == SPRIG_OK) rows_copy(tensor, out, i, &run_rows, run);
    }
    free(run_rows.codes);
    return status;
}

static sprig_status set_ids(sprig_shortlist *list, uint32_t first, const int32_t *ids, uint32_t count, sprig_error *err)
{
    const backend_device *on = &list->engine->on;
    if (first > list->chosen.rows || count > list->chosen.rows - first)
        return sprig_fail(err, SPRIG_INVALID, "the shortlist has only %u places", list->chosen.rows);
    sprig_status status = engine_check_tokens(list->engine, ids, count, err);
    if (status != SPRIG_OK) return status;
    memcpy(list->ids + first, ids, count * sizeof *ids);
    on->backend->write(on->device, list->id_map, first * sizeof *ids, ids, count * sizeof *ids);
    return SPRIG_OK;
}

sprig_status shortlist_new(const sprig_target *target, const int32_t *ids, uint32_t count, bool requantise,
                           sprig_shortlist **out, sprig_error *err)
{
    *out = NULL;
    if (!count) return sprig_fail(err, SPRIG_INVALID, "a shortlist needs at least one token");
    sprig_engine *e = ((const drafter *)target)->engine;
    sprig_shortlist *list = store_allocate(&e->store, 1, sizeof *list + count * sizeof *ids);
    if (!list) return out_of_memory(err);

    list->engine = e;
    list->head = forward_head(&e->model->info);
    read_sized(&list->chosen, sizeof list->chosen, list->head);
    list->chosen.name = "shortlist";
    list->chosen.rows = count;
    list->chosen.read = read_chosen;
    list->chosen.context = list;
    requantise &= sprig_type_bits(list->chosen.encoding.type) > 4 && tensor_can_requantise(&list->chosen);
    list->matrix = requantise ? tensor_requantised(&list->chosen, SPRIG_INT4) : list->chosen;

    sprig_status status = store_buffer(&e->store, count * sizeof *ids, &list->id_map, err);
    if (status == SPRIG_OK) status = set_ids(list, 0, ids, count, err);
    if (status == SPRIG_OK) status = store_matrix(&e->store, &list->matrix, &list->weight, err);
    if (status == SPRIG_OK) *out = list;
    return status;
}

sprig_status shortlist_edit(sprig_shortlist *list, uint32_t first, const int32_t *ids, uint32_t count, sprig_error *err)
{
    sprig_status status = count ? set_ids(list, first, ids, count, err) : SPRIG_OK;
    if (status != SPRIG_OK || !count) return status;
    uint32_t start = first / SPRIG_RELOAD_ROWS * SPRIG_RELOAD_ROWS;
    uint32_t end =
        min_u32((first + count + SPRIG_RELOAD_ROWS - 1) / SPRIG_RELOAD_ROWS * SPRIG_RELOAD_ROWS, list->matrix.rows);
    const backend_device *on = &list->engine->on;
    return on->backend->weight_reload(on->device, list->weight, &list->matrix, start, end - start, err);
}

sprig_value_id shortlist_pick(sprig_graph *g, const sprig_shortlist *list, sprig_value_id hidden, uint32_t count,
                              sprig_value_id *logits)
{
    sprig_value_id all = graph_multiply(g, &list->engine->model->info, &list->matrix, hidden);
    return graph_pick(g, all, list->matrix.rows, count, list->id_map, logits);
}

sprig_value_id shortlist_best(sprig_graph *g, const sprig_shortlist *list, sprig_value_id hidden)
{
    return shortlist_pick(g, list, hidden, 1, NULL);
}
