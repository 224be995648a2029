/* The head's mathematics, as two programs: one that only fills its cache, and one that guesses. */
#include "mtp.h"

/* A file that holds only a head carries copies of its model's tables, which are borrowed instead. Beside a model,
 * they are the head's own. */
const sprig_tensor *own_table(const sprig_drafting *self, const char *name)
{
    for (uint32_t i = 0; self->file->model && i < self->file->tensor_count; i++)
        if (!strcmp(self->file->tensors[i]->name, name)) return self->file->tensors[i];
    return NULL;
}

/* The hidden state after the head's final norm, or 0 if it only appends. */
static sprig_value_id head_row(const sprig_drafting *self, sprig_graph *g, sprig_attention_mode mode)
{
    const sprig_graph_calls *f = self->target->graph;
    const sprig_scope head = {self->file, &self->shape, "mtp."}, layer = {self->file, &self->shape, "mtp.layer."};
    const sprig_attention_style style = {.size = sizeof style, .mode = mode, .head_norms = true, .gated = true};

    sprig_value_id tokens = f->input(g, SPRIG_VALUE_INTEGER, 1, self->tokens);
    sprig_value_id e = own_table(self, "mtp.embedding") ? f->embed(g, &head, "embedding", tokens)
                                                        : self->target->embed(g, self->target->file, tokens);
    e = f->norm(g, &head, "embedding_norm", e);
    sprig_value_id h =
        f->norm(g, &head, "hidden_norm", f->input(g, SPRIG_VALUE_FLOAT, self->shape.width, self->hidden));
    sprig_value_id x = f->project(g, &head, "join", self->shape.width, f->join(g, e, h));

    sprig_value_id attended = f->attention(g, &layer, &style, f->norm(g, &layer, "mixer_norm", x));
    if (mode == SPRIG_ATTEND_NONE) return 0;
    x = f->add(g, x, attended);
    x = f->add(g, x, f->feed_forward(g, &layer, f->norm(g, &layer, "ffn_norm", x)));
    return f->norm(g, &head, "final_norm", x);
}

static sprig_value_id best_tokens(const sprig_drafting *self, sprig_graph *g, sprig_value_id hidden,
                                  sprig_value_id *best_logits)
{
    const sprig_target *target = self->target;
    if (self->list.rows && !self->candidates) return target->best_in_shortlist(g, self->list.rows, hidden);
    if (self->list.rows) return target->pick_in_shortlist(g, self->list.rows, hidden, self->candidates, best_logits);
    const sprig_scope head = {self->file, &self->shape, "mtp."};
    sprig_value_id logits = own_table(self, "mtp.output")
                                ? target->graph->project(g, &head, "output", self->shape.vocabulary, hidden)
                                : target->logits(g, target->file, hidden);
    return target->graph->pick(g, logits, token_count(self), guesses_a_row(self), NULL, best_logits);
}

sprig_status build_programs(sprig_drafting *self, const sprig_drafter_memory *memory, sprig_error *err)
{
    const sprig_target *target = self->target;
    sprig_graph *append = target->new_graph(target), *draft = target->new_graph(target);
    head_row(self, append, SPRIG_ATTEND_NONE);
    sprig_value_id hidden = head_row(self, draft, SPRIG_ATTEND_CAUSAL), logits = 0;
    target->graph->output(draft, hidden, self->guessed);
    target->graph->output(draft, best_tokens(self, draft, hidden, &logits), self->guesses);
    if (self->candidates) target->graph->output(draft, logits, self->logits);

    sprig_status status = target->compile(target, append, memory->rows, 0, &self->append, err);
    return status == SPRIG_OK ? target->compile(target, draft, memory->jobs, 0, &self->draft, err) : status;
}
