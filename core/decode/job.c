/* One request's life, from its prompt to its last token. */
#include "decode/engine.h"

static sprig_status check_request(const sprig_engine *e, const sprig_request *r, sprig_error *err)
{
    if (e->failure != SPRIG_OK) return sprig_fail(err, e->failure, "%s", e->failure_reason.message);
    if (e->limits.scoring) return sprig_fail(err, SPRIG_INVALID, "an engine opened for scoring does not generate");
    if (e->job_count == e->limits.jobs)
        return sprig_fail(err, SPRIG_UNAVAILABLE, "all %u jobs are in use", e->job_count);
    if (r->prompt_count > e->info.context - (r->max_tokens > 0))
        return prompt_too_long(r->prompt_count, e->info.context, err);
    return engine_check_tokens(e, r->prompt, r->prompt_count, err);
}

static sprig_status begin(sprig_job *job, sprig_error *err)
{
    sprig_engine *e = job->engine;
    const sprig_request *r = &job->request;
    const uint8_t *kinds = e->vocabulary ? e->vocabulary->kinds : NULL;
    sprig_status status = sampler_open(&job->sampler, r->sampling, e->columns, kinds, err);
    if (status != SPRIG_OK) return status;
    job->checkpoints = calloc((size_t)r->checkpoint_count + 1, sizeof *job->checkpoints);
    if (!job->checkpoints) return out_of_memory(err);
    if (r->checkpoint_count) memcpy(job->checkpoints, r->checkpoints, r->checkpoint_count * sizeof *job->checkpoints);

    job->last_time = engine_clock();
    job->token_count = r->prompt_count;
    job->most_tokens = min_u32(r->max_tokens, e->info.context - r->prompt_count);
    job->sequence = sequence_begin(e, r->prompt, r->prompt_count, r->prompt_count + job->most_tokens);
    if (!job->sequence) return out_of_memory(err);
    if (!r->ignore_cache) sequence_resume(e, job->sequence, r->prompt_count);
    job->result = (sprig_result){.size = sizeof job->result,
                                 .tokens = job->sequence->tokens + r->prompt_count,
                                 .cached_tokens = job->sequence->length};
    e->jobs[e->job_count++] = job;
    return SPRIG_OK;
}

sprig_status sprig_job_start(sprig_engine *engine, const sprig_request *request, sprig_job **out, sprig_error *err)
{
    *out = NULL;
    sprig_job *job = calloc(1, sizeof *job);
    if (!job) return out_of_memory(err);
    job->engine = engine;
    read_sized(&job->request, sizeof job->request, request);
    sprig_status status = check_request(engine, &job->request, err);
    if (status == SPRIG_OK) status = begin(job, err);
    if (status == SPRIG_OK)
        *out = job;
    else
        sprig_job_close(job);
    return status;
}

void sprig_job_close(sprig_job *job)
{
    if (!job) return;
    sprig_engine *e = job->engine;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < e->job_count; i++)
        if (e->jobs[i] != job) e->jobs[kept++] = e->jobs[i];
    e->job_count = kept;
    uint32_t named = job->request.checkpoint_count;
    if (job->sequence)
        sequence_end(e, job->sequence, job->result.finish != SPRIG_FINISH_ERROR,
                     named ? job->checkpoints[named - 1] : 0);
    sampler_close(&job->sampler);
    free(job->checkpoints);
    free(job);
}

const sprig_result *sprig_job_result(const sprig_job *job)
{
    return &job->result;
}

sprig_status sprig_job_finish(sprig_job *job, sprig_error *err)
{
    while (job->result.finish == SPRIG_RUNNING) {
        sprig_status status = sprig_engine_step(job->engine, err);
        if (status != SPRIG_OK) return status;
    }
    return job->result.finish == SPRIG_FINISH_ERROR ? sprig_fail(err, SPRIG_INVALID, "%s", job->error.message)
                                                    : SPRIG_OK;
}

void job_fail(sprig_job *job, const char *reason)
{
    if (job->result.finish != SPRIG_RUNNING) return;
    sprig_error_set(&job->error, "%s", reason);
    job->result.error = job->error.message;
    job->result.finish = SPRIG_FINISH_ERROR;
}

static bool is_stop(const sprig_job *job, int32_t token)
{
    const sprig_vocabulary *v = job->engine->vocabulary;
    for (uint32_t i = 0; v && !job->request.ignore_stops && i < v->stop_count; i++)
        if (v->stops[i] == token) return true;
    return false;
}

void job_emit(sprig_job *job, int32_t token, bool drafted, const float *logits)
{
    const sprig_request *r = &job->request;
    job->sequence->tokens[job->token_count++] = token;
    job->result.token_count++;
    sampler_accept(&job->sampler, token);

    sprig_token_event event = {sizeof event, token, is_stop(job, token), drafted, r->want_logits ? logits : NULL};
    bool goes_on = !r->on_token || r->on_token(r->user, &event);
    if (event.is_stop)
        job->result.finish = SPRIG_FINISH_STOP;
    else if (!goes_on)
        job->result.finish = SPRIG_FINISH_CALLER;
    else if (job->result.token_count == job->most_tokens)
        job->result.finish = job->most_tokens == r->max_tokens ? SPRIG_FINISH_LENGTH : SPRIG_FINISH_CONTEXT;
}
