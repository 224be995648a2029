/* One pass for all running jobs: a token and its drafts for each that is replying, and some of a prompt. */
#include "decode/engine.h"

static bool is_replying(const sprig_job *job)
{
    return job->result.token_count > 0;
}

static uint32_t plan_replies(sprig_engine *e)
{
    uint32_t count = 0, running = 0;
    for (uint32_t i = 0; i < e->job_count; i++) {
        if (e->jobs[i]->result.finish != SPRIG_RUNNING) continue;
        running++;
        if (is_replying(e->jobs[i])) e->turns[count++] = (turn){.job = e->jobs[i], .rows = 1};
    }
    speculate_propose(e, count, count == running);
    return count;
}

/* Where a prompt's next rows must stop, so that its state can be saved there. */
static uint32_t next_checkpoint(const sprig_job *job, uint32_t after)
{
    for (uint32_t i = 0; i < job->request.checkpoint_count && job->engine->sequences.most_saved; i++)
        if (job->checkpoints[i] > after) return job->checkpoints[i];
    return UINT32_MAX;
}

static uint32_t unread(const sprig_job *job)
{
    return job->token_count - job->sequence->length;
}

/* Gives the job's prompt a turn of up to `room` rows, and says how many it took. */
static uint32_t plan_prompt(sprig_engine *e, turn *t, sprig_job *job, uint32_t room)
{
    uint32_t length = job->sequence->length;
    *t = (turn){.job = job, .rows = min_u32(min_u32(unread(job), room), next_checkpoint(job, length) - length)};
    sequence_reserve(e, job->sequence, length + t->rows);
    return t->rows;
}

/* Prompts that fit go first, and then the oldest. That one gives half of its room to a prompt under half its size,
 * which gains more time than it loses. Replies in the pass shorten it, to keep their streams moving. */
static uint32_t plan_prompts(sprig_engine *e, uint32_t count)
{
    uint32_t room = count ? max_u32(e->info.chunk / 4, 1) : e->info.chunk, used = 0;
    for (uint32_t i = 0; i < count; i++)
        used += e->turns[i].rows;
    room = min_u32(room, e->max_rows - used);
    sprig_job *oldest = NULL, *shortest = NULL;
    for (uint32_t i = 0; i < e->job_count && room; i++) {
        sprig_job *job = e->jobs[i];
        if (job->result.finish != SPRIG_RUNNING || is_replying(job)) continue;
        if (unread(job) <= room) {
            room -= plan_prompt(e, &e->turns[count++], job, room);
            continue;
        }
        if (!oldest) oldest = job;
        if (!shortest || unread(job) < unread(shortest)) shortest = job;
    }
    if (!oldest || !room) return count;
    if (room > 1 && unread(shortest) < unread(oldest) / 2)
        room -= plan_prompt(e, &e->turns[count++], shortest, room / 2);
    plan_prompt(e, &e->turns[count], oldest, room);
    return count + 1;
}

static void read_logits(sprig_engine *e, uint32_t output, uint32_t count)
{
    size_t columns = e->model->shape.vocabulary;
    e->on.backend->read(e->on.device, e->host_logits + output * columns, e->logits, output * columns * sizeof(float),
                        count * columns * sizeof(float));
}

static uint32_t lay_out_rows(sprig_engine *e, uint32_t count)
{
    uint32_t rows = 0, outputs = 0;
    for (uint32_t i = 0; i < count; i++) {
        turn *t = &e->turns[i];
        const sequence *s = t->job->sequence;
        uint32_t drafts = t->proposal.count, known = t->rows - drafts;
        bool samples = known == unread(t->job) && t->job->most_tokens;
        e->segments[i] = sequence_segment(s, t->rows, samples ? 1 + drafts : 0, drafts);
        memcpy(e->host_tokens + rows, s->tokens + s->length, known * sizeof(int32_t));
        memcpy(e->host_tokens + rows + known, t->proposal.drafts, drafts * sizeof(int32_t));
        t->first_row = rows;
        t->first_output = outputs;
        rows += t->rows;
        outputs += e->segments[i].outputs;
    }
    e->on.backend->write(e->on.device, e->tokens, 0, e->host_tokens, rows * sizeof(int32_t));
    return outputs;
}

static sprig_status run_pass(sprig_engine *e, uint32_t count, sprig_error *err)
{
    const sprig_backend *backend = e->on.backend;
    size_t best_bytes = (size_t)lay_out_rows(e, count) * e->picks * 4;
    for (turn *t = e->turns; t < e->turns + count; t++) {
        sprig_proposal *p = &t->proposal;
        if (!p->count || !p->device_drafts) continue;
        size_t at = (t->first_row + 1) * sizeof(int32_t), bytes = p->count * sizeof(int32_t);
        backend->copy(e->on.device, e->tokens, at, p->device_drafts, p->device_offset, bytes);
        backend->read(e->on.device, p->drafts, e->tokens, at, bytes);
    }
    backend->run(e->on.device, e->graph->executable, e->segments, count);
    if (best_bytes) {
        backend->read(e->on.device, e->host_best_ids, e->best_ids, 0, best_bytes);
        backend->read(e->on.device, e->host_best_logits, e->best_logits, 0, best_bytes);
    }
    for (uint32_t i = 0; i < count; i++) {
        turn *t = &e->turns[i];
        const sprig_job *job = t->job;
        t->has_logits = job->request.want_logits || job->request.mask || !sampler_can_use_best(&job->sampler, e->picks);
        if (t->has_logits && e->segments[i].outputs) read_logits(e, t->first_output, e->segments[i].outputs);
    }
    return engine_wait(e, err);
}

static int32_t sample(sprig_engine *e, const turn *t, uint32_t output)
{
    sprig_job *job = t->job;
    size_t columns = e->model->shape.vocabulary, best = (size_t)output * e->picks;
    const float *row = e->host_logits + output * columns;
    if (!t->has_logits) {
        int32_t token = sampler_choose_from_best(&job->sampler, e->host_best_ids + best, e->host_best_logits + best,
                                                 e->picks, job->token_count);
        if (token != SAMPLER_NEEDS_ROW) return token;
        read_logits(e, output, 1);
        if (engine_wait(e, NULL) != SPRIG_OK) return SAMPLER_NO_TOKEN;
    }
    if (job->request.mask) {
        memcpy(e->masked_row, row, columns * sizeof *row);
        job->request.mask(job->request.user, e->masked_row, (uint32_t)columns);
        row = e->masked_row;
    }
    return sampler_choose(&job->sampler, row, job->token_count);
}

/* Samples each output row as plain decoding would have, for as long as the drafts were those very tokens. */
static void settle(sprig_engine *e, turn *t, const sprig_segment *segment)
{
    sprig_job *job = t->job;
    uint32_t drafts = t->proposal.count, accepted = 0, replied = job->result.token_count;
    t->committed = t->rows - drafts;
    for (uint32_t i = 0; i < segment->outputs && job->result.finish == SPRIG_RUNNING; i++) {
        int32_t token = sample(e, t, t->first_output + i);
        if (token < 0) {
            job_fail(job, "no token can be sampled: the best logit is not finite, or the mask forbids every token");
            break;
        }
        bool drafted = i < drafts && t->proposal.drafts[i] == token;
        job_emit(job, token, drafted, e->host_logits + (size_t)(t->first_output + i) * e->model->shape.vocabulary);
        accepted += drafted;
        if (!drafted) break;
        /* A reply's last token stays unread, as it does in plain decoding. */
        t->committed += job->result.finish == SPRIG_RUNNING;
    }
    sequence_advance(job->sequence, segment, t->committed);
    if (!job->most_tokens && !unread(job)) job->result.finish = SPRIG_FINISH_LENGTH;
    /* Drafts after the end of the reply were neither right nor wrong. */
    if (job->result.finish != SPRIG_RUNNING) drafts = min_u32(drafts, job->result.token_count - replied);
    if (drafts) pacer_note_outcome(&t->maker->pacer, drafts, accepted);
    for (uint32_t i = 0; i < drafts && i <= accepted; i++) {
        job->result.invalid_proposals += (uint32_t)t->proposal.drafts[i] >= e->model->shape.vocabulary;
        job->result.reached_at[i]++;
        job->result.accepted_at[i] += i < accepted;
    }
    job->result.drafted += drafts;
    job->result.accepted += accepted;
    job->result.rounds += replied > 0;

    double now = engine_clock();
    *(replied ? &job->result.decode_seconds : &job->result.prefill_seconds) += now - job->last_time;
    job->last_time = now;
}

sprig_status sprig_engine_step(sprig_engine *engine, sprig_error *err)
{
    sprig_engine *e = engine;
    if (e->failure != SPRIG_OK) return engine_wait(e, err);
    double start = engine_clock();
    uint32_t replies = plan_replies(e), count = plan_prompts(e, replies);
    if (!count) return SPRIG_OK;
    sprig_status status = run_pass(e, count, err);
    if (status != SPRIG_OK) return status;
    for (uint32_t i = 0; i < count; i++)
        settle(e, &e->turns[i], &e->segments[i]);
    if (e->failure != SPRIG_OK) return engine_wait(e, err);

    speculate_commit(e, count);
    for (uint32_t i = replies; i < count; i++) {
        const sprig_job *job = e->turns[i].job;
        if (next_checkpoint(job, e->segments[i].position) == job->sequence->length) sequence_save(e, job->sequence);
    }
    if (count == replies) speculate_note_round(e, count, engine_clock() - start);
    return SPRIG_OK;
}
