/* Tokens become text, the text gives up its tool calls, and what is left of the answer is searched for stop strings.
 * All of it happens inside the engine's step, so that a reply ends at the same token however it is batched. */
#include "generation.h"

#include "odds.h"

#include <float.h>
#include <math.h>

void events_move(event_list *to, event_list *from)
{
    if (!from->first) return;
    *(to->last ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    *from = (event_list){0};
}

void events_free(event_list *list)
{
    for (event *e = list->first, *next = NULL; e; e = next) {
        next = e->next;
        free(e);
    }
    *list = (event_list){0};
}

static void emit(generation *g, int kind, sprig_string text)
{
    if (!text.length && kind != SPRIG_PIECE_CALL_END) return;
    event *e = malloc(sizeof *e + text.length);
    if (!e) {
        fail_for_memory(&g->failure);
        return;
    }
    *e = (event){.kind = kind, .drafted = g->drafted, .length = text.length};
    memcpy(e->text, text.data, text.length);
    events_move(&g->events, &(event_list){e, e});
}

static void release_answer(generation *g, size_t count)
{
    if (!count) return;
    emit(g, SPRIG_PIECE_ANSWER, (sprig_string){g->unsure.data, count});
    g->unsure.length -= count;
    memmove(g->unsure.data, g->unsure.data + count, g->unsure.length + 1);
}

static void take_answer(generation *g, sprig_string more)
{
    append(&g->failure, &g->unsure, more);
    sprig_string text = buffer_view(&g->unsure);
    size_t sure = text.length;
    for (size_t at = 0; at < text.length; at++) {
        for (const sprig_string *stop = g->request->stops; stop < g->request->stops + g->request->stop_count; stop++) {
            size_t left = text.length - at;
            if (memcmp(text.data + at, stop->data, left < stop->length ? left : stop->length) != 0) continue;
            if (at < sure) sure = at;
            if (left < stop->length) continue;
            release_answer(g, at);
            g->stop = *stop;
            g->ending = ENDED_STOP_STRING;
            return;
        }
    }
    release_answer(g, sure);
}

static void take_piece(void *user, sprig_piece_kind kind, sprig_string text)
{
    generation *g = user;
    if (g->ending) return;
    if (kind == SPRIG_PIECE_ANSWER) {
        take_answer(g, text);
        return;
    }
    release_answer(g, g->unsure.length);
    emit(g, kind, text);
    g->call_count += kind == SPRIG_PIECE_CALL_END;
    if (g->call_count && g->request->one_call) g->ending = ENDED_CALLS;
}

static void take_text(void *user, bool is_reasoning, sprig_string text)
{
    generation *g = user;
    for (size_t i = 0; i < text.length && !is_reasoning; i++)
        g->characters += ((unsigned char)text.data[i] & 0xc0) != 0x80;
    if (!g->calls)
        take_piece(g, is_reasoning ? SPRIG_PIECE_REASONING : SPRIG_PIECE_ANSWER, text);
    else if (!sprig_calls_push(g->calls, is_reasoning, text))
        fail_for_memory(&g->failure);
}

/* The line feeds after the reasoning are no part of the answer. */
static bool is_in_answer(generation *g, int32_t token)
{
    sprig_string bytes = sprig_token_bytes(g->steering.model->options->tokenizer, token);
    g->has_answer |= !g->prompt->thinking;
    for (size_t i = 0; i < bytes.length && !g->has_answer; i++)
        g->has_answer = bytes.data[i] != '\n';
    return g->has_answer;
}

/* The reply gives a control token no text, but a stop string that spells one has to see it. */
static void show_if_in_a_stop(generation *g, int32_t token)
{
    const model *m = g->steering.model;
    if (m->options->vocabulary->kinds[token] != SPRIG_TOKEN_CONTROL) return;
    if (token == m->think_open || token == m->think_close || (g->calls && sprig_calls_inside(g->calls))) return;
    sprig_string marker = sprig_token_bytes(m->options->tokenizer, token);
    for (const sprig_string *stop = g->request->stops; stop < g->request->stops + g->request->stop_count; stop++) {
        if (!memmem(stop->data, stop->length, marker.data, marker.length)) continue;
        sprig_reply_finish(g->reply);
        take_text(g, false, marker);
        return;
    }
}

static bool take_token(void *user, const sprig_token_event *chosen)
{
    generation *g = user;
    bool in_reasoning = steering_accept(&g->steering, chosen->token);
    g->drafted = chosen->drafted;
    if (chosen->is_stop) return false;
    if (chosen->logits && !in_reasoning && is_in_answer(g, chosen->token)) {
        token_odds record[1 + MOST_ALTERNATIVES];
        int alternatives = g->request->alternatives;
        odds_measure(g->steering.model->options->vocabulary, chosen->logits, chosen->token, alternatives, record);
        record->text_offset = g->characters;
        emit(g, EVENT_ODDS, (sprig_string){(const char *)record, (1 + (size_t)alternatives) * sizeof *record});
    }
    sprig_reply_push(g->reply, chosen->token);
    if (!in_reasoning) show_if_in_a_stop(g, chosen->token);
    return !g->ending && !g->failure.status;
}

static void mask(void *user, float *logits, uint32_t count)
{
    generation *g = user;
    steering_mask(&g->steering, logits, count, g->calls && sprig_calls_inside(g->calls));
}

void generation_open(failure *f, generation *g, const model *m, const request *r, const prompt *p)
{
    *g = (generation){.request = r, .prompt = p, .figures.prompt = p->tokens.count};
    uint32_t context = m->engine.context, room = context - (r->max_tokens != 0);
    /* Agents recognise these very words, and then shorten their history. */
    if (p->tokens.count > room)
        fail_with(f, HTTP_BAD_REQUEST, "context_length_exceeded",
                  "prompt is too long: %u tokens > %u maximum. This model's maximum context length is %u tokens, reply "
                  "included",
                  p->tokens.count, room, context);
    if (!f->status) steering_open(f, &g->steering, m, r, p);
    if (f->status) return;

    sprig_error err;
    check_status(f, NULL, sprig_reply_open(m->options->tokenizer, p->mode, take_text, g, &g->reply, &err), &err);
    if (!json_array_size(r->tools) || r->tool_choice == CHOOSE_NONE) return;
    buffer tools = {0};
    append_json(f, &tools, r->tools);
    check_status(f, "tools", sprig_calls_open(buffer_view(&tools), take_piece, g, &g->calls, &err), &err);
    buffer_free(&tools);
}

void generation_close(generation *g)
{
    events_free(&g->events);
    buffer_free(&g->unsure);
    sprig_calls_close(g->calls);
    sprig_reply_close(g->reply);
    steering_close(&g->steering);
}

static void override(float *setting, double chosen)
{
    if (!isnan(chosen)) *setting = (float)chosen;
}

static sprig_sampling choose_sampling(const generation *g, const server_options *o)
{
    const sampling_choice *c = &g->request->sampling;
    sprig_sampling s = {.size = sizeof s};
    float temperature = -1;
    override(&temperature, o->greedy ? 0 : c->temperature);
    sprig_sampling_defaults(o->engine, g->prompt->thinking, temperature, &s);
    override(&s.top_p, c->top_p);
    override(&s.min_p, c->min_p);
    override(&s.presence_penalty, c->presence_penalty);
    override(&s.frequency_penalty, c->frequency_penalty);
    override(&s.repetition_penalty, c->repetition_penalty);
    if (!isnan(c->top_k)) s.top_k = (uint32_t)c->top_k;
    s.top_p = fmaxf(s.top_p, FLT_MIN); /* To the engine, a top_p of 0 is off. */
    if (o->seed != UNSET) s.seed = (uint64_t)o->seed;
    if (g->request->seed) s.seed = (uint64_t)json_integer_value(g->request->seed);
    return s;
}

void generation_start(generation *g)
{
    const server_options *o = g->steering.model->options;
    const request *r = g->request;
    sprig_sampling sampling = choose_sampling(g, o);
    sprig_request wanted = {.size = sizeof wanted,
                            .prompt = g->prompt->tokens.ids,
                            .prompt_count = g->prompt->tokens.count,
                            .max_tokens = r->max_tokens == UNSET ? o->max_tokens : (uint32_t)r->max_tokens,
                            .ignore_stops = r->ignore_stops,
                            .want_logits = r->alternatives != UNSET,
                            .ignore_cache = r->ignore_cache,
                            .sampling = &sampling,
                            .checkpoints = g->prompt->checkpoints,
                            .checkpoint_count = g->prompt->checkpoint_count,
                            .user = g,
                            .on_token = take_token,
                            .mask = steering_is_needed(&g->steering) ? mask : NULL};
    sprig_error err;
    check_status(&g->failure, NULL, sprig_job_start(o->engine, &wanted, &g->job, &err), &err);
}

bool generation_update(generation *g)
{
    if (!g->job) return !g->failure.status;
    const sprig_result *result = sprig_job_result(g->job);
    g->figures = (figures){.prompt = g->prompt->tokens.count,
                           .cached = result->cached_tokens,
                           .generated = result->token_count,
                           .reasoning = g->steering.reasoning_tokens,
                           .drafted = result->drafted,
                           .accepted = result->accepted,
                           .prompt_seconds = result->prefill_seconds,
                           .reply_seconds = result->decode_seconds};
    if (result->finish == SPRIG_FINISH_ERROR) fail_with(&g->failure, HTTP_FAILED, "engine_error", "%s", result->error);
    return result->finish == SPRIG_RUNNING && !g->failure.status;
}

void generation_finish(generation *g)
{
    bool cut_short = !g->job || sprig_job_result(g->job)->finish != SPRIG_FINISH_STOP;
    sprig_job_close(g->job);
    g->job = NULL;
    sprig_reply_finish(g->reply);
    if (g->calls && !sprig_calls_finish(g->calls, cut_short)) fail_for_memory(&g->failure);
    if (!g->ending) {
        release_answer(g, g->unsure.length);
        g->ending = cut_short ? ENDED_LENGTH : g->call_count ? ENDED_CALLS : ENDED_TURN;
    }
    if (g->failure.status) g->ending = ENDED_FAILURE;
}
