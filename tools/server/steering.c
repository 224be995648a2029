#include "steering.h"

#include "constraint.h"

#include <math.h>

static void read_biases(failure *f, steering *s, const request *r)
{
    s->biases = calloc(json_object_size(r->logit_bias) + 1, sizeof *s->biases);
    if (!s->biases) {
        fail_for_memory(f);
        return;
    }
    json_t *given = (json_t *)r->logit_bias;
    uint32_t count = s->model->options->vocabulary->count;
    for (void *at = json_object_iter(given); at; at = json_object_iter_next(given, at)) {
        const char *key = json_object_iter_key(at);
        const json_t *amount = json_object_iter_value(at);
        unsigned long id = strtoul(key, NULL, 10);
        if (!*key || key[strspn(key, "0123456789")] || id >= count || !json_is_number(amount) ||
            fabs(json_number_value(amount)) > 100)
            refuse(f, "logit_bias", "'logit_bias' must map token ids below %u to numbers from -100 to 100", count);
        s->biases[s->bias_count++] = (token_bias){(int32_t)id, (float)json_number_value(amount)};
    }
    /* The tools stay in the prompt, so that turning them off for one turn does not spoil its reuse. */
    if (r->tool_choice == CHOOSE_NONE && json_array_size(r->tools) && s->model->call_open != UNSET)
        s->biases[s->bias_count++] = (token_bias){s->model->call_open, -INFINITY};
}

static void force(steering *s, int32_t token)
{
    if (token != UNSET) s->forced[s->forced_count++] = token;
}

static void follow_grammar(failure *f, steering *s, const request *r, const prompt *p)
{
    if (r->ignore_stops) refuse(f, "ignore_eos", "'ignore_eos' cannot be used with a constrained reply");
    if (p->is_continued) refuse(f, "messages", "a constrained reply cannot continue the assistant's last message");
    /* A model that is left to open its own reasoning has to, or the grammar would not know where it starts. */
    if (p->thinking && !s->reasoning) force(s, s->model->think_open);
    sprig_error err;
    sprig_reply_mode mode = p->thinking ? SPRIG_REPLY_THINKING : SPRIG_REPLY_ANSWER;
    check_status(f, NULL, sprig_matcher_open(s->model->options->token_index, s->grammar, mode, &s->matcher, &err),
                 &err);
}

void steering_open(failure *f, steering *s, const model *m, const request *r, const prompt *p)
{
    *s = (steering){.model = m,
                    .budget = p->thinking ? r->thinking_budget : UNSET,
                    .may_open_reasoning = p->mode == SPRIG_REPLY_ANSWER && m->think_close != UNSET,
                    .reasoning = p->mode == SPRIG_REPLY_THINKING};
    read_biases(f, s, r);
    s->grammar = constraint_compile(f, r);
    if (s->grammar) follow_grammar(f, s, r, p);
}

void steering_close(steering *s)
{
    sprig_matcher_close(s->matcher);
    sprig_grammar_close(s->grammar);
    free(s->biases);
}

bool steering_is_needed(const steering *s)
{
    return s->bias_count || s->matcher || s->budget != UNSET;
}

/* As the model would have ended it. The line feed before the tag is the budget's last token. */
static void end_reasoning(steering *s)
{
    s->forced_count = s->forced_at = 0;
    if (s->reasoning_tokens < s->budget) force(s, s->model->line_feed);
    force(s, s->model->think_close);
    force(s, s->model->blank_line);
}

void steering_mask(steering *s, float *logits, uint32_t count, bool inside_call)
{
    bool spent = s->reasoning && s->budget != UNSET && s->reasoning_tokens + 1 >= s->budget;
    if (spent && !inside_call && s->forced_at == s->forced_count) end_reasoning(s);
    for (size_t i = 0; i < s->bias_count; i++)
        logits[s->biases[i].id] += s->biases[i].amount;
    if (s->matcher) sprig_matcher_mask(s->matcher, logits, count);
    if (s->forced_at == s->forced_count) return;
    int32_t token = s->forced[s->forced_at++];
    if (logits[token] == -INFINITY) return;
    for (uint32_t i = 0; i < count; i++)
        logits[i] = -INFINITY;
    logits[token] = 0;
}

bool steering_accept(steering *s, int32_t token)
{
    bool opens = !s->has_chosen && s->may_open_reasoning && token == s->model->think_open, inside = s->reasoning;
    s->has_chosen = true;
    if (s->matcher) (void)sprig_matcher_accept(s->matcher, token); /* The mask has left no other kind. */
    s->reasoning = opens || (inside && token != s->model->think_close);
    s->reasoning_tokens += inside && s->reasoning;
    return opens || inside;
}
