/* Time per op, on a visit of its own because timing the ops slows them down. */
#include "comparison.h"
#include "local.h"
#include "notes.h"

/* "layers.3.ffn_down" is summed with the other layers', as "ffn_down". */
static const char *without_layer(const char *name)
{
    if (!name) return "";
    if (strncmp(name, "layers.", 7) != 0) return name;
    const char *dot = strchr(name + 7, '.');
    return dot ? dot + 1 : name;
}

static json_t *find_op(json_t *profile, const sprig_op_time *op)
{
    json_t *fresh = json_pack("{so ss}", "op", json_label(without_layer(op->name)), "kind", op->kind);
    for (size_t i = 0; i < json_array_size(profile); i++) {
        json_t *entry = json_array_get(profile, i);
        if (!json_equal(json_object_get(entry, "op"), json_object_get(fresh, "op")) ||
            !json_equal(json_object_get(entry, "kind"), json_object_get(fresh, "kind")))
            continue;
        json_decref(fresh);
        return entry;
    }
    return json_array_append_new(profile, fresh) == 0 ? fresh : NULL;
}

static void add_times(json_t *profile, const sprig_engine *engine, const char *key, uint32_t tokens)
{
    sprig_op_time op = {.size = sizeof op};
    for (uint32_t i = 0; sprig_engine_op_time(engine, i, &op); i++) {
        json_t *entry = find_op(profile, &op);
        double sum = json_number_value(json_object_get(entry, key)) + 1e6 * op.seconds / tokens;
        json_object_set_new(entry, key, json_figure(sum));
    }
}

static sprig_status time_ops(side *s, uint32_t index, const batch *b, json_t *profile, sprig_error *err)
{
    static const char *const keys[SIDES][2] = {{"a_prefill_us", "a_decode_us"}, {"b_prefill_us", "b_decode_us"}};
    sprig_engine *engine = s->session.engine;
    sprig_request request = local_request(s, 0, b->new_tokens);
    sprig_job *job = NULL;
    sprig_status status = sprig_engine_profile(engine, true, err);
    if (status == SPRIG_UNAVAILABLE) {
        notes_add(s->notes, SPRIG_LOG_INFO, "%s has no profile: %s", s->name, err->message);
        return SPRIG_OK;
    }
    if (status == SPRIG_OK) status = sprig_job_start(engine, &request, &job, err);
    if (status != SPRIG_OK) return status;
    const sprig_result *result = sprig_job_result(job);
    while (status == SPRIG_OK && result->finish == SPRIG_RUNNING && !result->token_count && !console_interrupt())
        status = sprig_engine_step(engine, err);
    add_times(profile, engine, keys[index][0], request.prompt_count - result->cached_tokens);
    if (status == SPRIG_OK) status = sprig_engine_profile(engine, true, err);
    if (status == SPRIG_OK) status = session_finish_job(&s->session, job, err);
    add_times(profile, engine, keys[index][1], b->new_tokens - 1);
    sprig_job_close(job);
    return status;
}

sprig_status profile_row(comparison *c, depth_row *row, sprig_error *err)
{
    batch b;
    row->profile = json_array();
    sprig_status status = prompts_build(c, row, 0, &b, err);
    for (uint32_t i = 0; status == SPRIG_OK && i < SIDES; i++) {
        side *s = &c->sides[i];
        if (s->remote) {
            notes_add(c->notes, SPRIG_LOG_INFO, "%s has no profile: it is a server", s->name);
            continue;
        }
        status = side_load(s, &b, err);
        if (status == SPRIG_OK) status = side_warm_up(s, &b, err);
        if (status == SPRIG_OK) status = side_blame(s, time_ops(s, i, &b, row->profile, err), err);
        side_unload(s);
    }
    batch_free(&b);
    return status;
}
