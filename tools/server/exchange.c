#include "exchange.h"

#include <inttypes.h>
#include <sys/random.h>

identifier make_identifier(const char *prefix)
{
    static atomic_uint made;
    uint64_t random = 0;
    if (getrandom(&random, sizeof random, 0) != sizeof random) random = (uint64_t)(monotonic_seconds() * 1e9);
    identifier id;
    (void)snprintf(id.text, sizeof id.text, "%s%016" PRIx64 "%08x", prefix, random, made++);
    return id;
}

void exchange_prepare(exchange *x)
{
    failure *f = &x->failure;
    x->notes = json_object();
    request_init(f, &x->request);
    if (!f->status) request_read_common(f, &x->request, x->body);
    if (!f->status) x->protocol->read(x);
    if (!f->status) prompt_make(f, &x->service->model, &x->request, &x->prompt);
}

void exchange_submit(exchange *x, int socket)
{
    failure *f = &x->failure;
    if (!f->status) generation_open(f, &x->generation, &x->service->model, &x->request, &x->prompt);
    if (!f->status) x->submitted = scheduler_submit(f, &x->service->scheduler, &x->ticket, &x->generation, socket);
}

static void close_block(exchange *x, bool finished)
{
    if (!x->block_is_open) return;
    block *b = &x->blocks[x->block_count - 1];
    b->finished = finished;
    x->block_is_open = false;
    if (x->request.streamed && x->protocol->close) x->protocol->close(x, b);
}

static void open_block(exchange *x, sprig_piece_kind kind, sprig_string name)
{
    close_block(x, true);
    block *blocks = realloc(x->blocks, (x->block_count + 1) * sizeof *blocks);
    if (!blocks) {
        fail_for_memory(&x->failure);
        return;
    }
    x->blocks = blocks;
    block *b = &blocks[x->block_count];
    const char *prefix = x->protocol->block_prefixes[kind];
    *b = (block){kind, x->block_count++, x->call_count, .id = make_identifier(prefix ? prefix : "")};
    append(&x->failure, &b->name, name);
    x->call_count += kind == SPRIG_PIECE_CALL;
    x->block_is_open = true;
    if (x->request.streamed && x->protocol->open) x->protocol->open(x, b);
}

static void take_event(exchange *x, const event *e)
{
    sprig_string text = {e->text, e->length};
    switch (e->kind) {
    case EVENT_ODDS: append(&x->failure, &x->odds, text); return;
    case SPRIG_PIECE_CALL: open_block(x, SPRIG_PIECE_CALL, text); return;
    case SPRIG_PIECE_CALL_END: close_block(x, true); return;
    case SPRIG_PIECE_ARGUMENTS: break;
    default:
        if (!x->block_is_open || (int)x->blocks[x->block_count - 1].kind != e->kind)
            open_block(x, e->kind, literal(""));
    }
    if (x->failure.status) return;
    block *b = &x->blocks[x->block_count - 1];
    append(&x->failure, &b->text, text);
    if (x->request.streamed) x->protocol->grow(x, b, text, e->drafted);
}

/* A stream's last event has to be written whatever went wrong before it. */
static void fail_stream(exchange *x)
{
    failure why = x->failure;
    x->failure = (failure){0};
    x->protocol->fail(x, &why);
    x->failure = why;
}

void exchange_advance(exchange *x, double seconds)
{
    progress *p = &x->progress;
    scheduler_wait(&x->service->scheduler, &x->ticket, seconds, p);
    bool streamed = x->request.streamed;
    if (streamed && p->started && !x->begun && x->protocol->begin) x->protocol->begin(x);
    x->begun = p->started;
    for (const event *e = p->events.first; e && !x->failure.status; e = e->next)
        take_event(x, e);
    events_free(&p->events);

    if (p->done && !x->failure.status) x->failure = x->generation.failure;
    if (p->done && !x->failure.status) {
        close_block(x, x->generation.ending != ENDED_LENGTH);
        if (streamed) x->protocol->end(x);
    }
    if (streamed && x->failure.status) fail_stream(x);
    x->ended = p->done || x->failure.status;
}

void exchange_close(exchange *x)
{
    if (x->submitted) scheduler_withdraw(&x->service->scheduler, &x->ticket);
    if (x->submitted && !x->failure.status) x->failure = x->generation.failure;
    x->progress.figures = x->generation.figures;
    if (x->submitted || x->failure.status) exchange_log_outcome(x);
    generation_close(&x->generation);
    free(x->prompt.tokens.ids);
    request_free(&x->request);
    json_decref(x->body);
    json_decref(x->notes);
    for (size_t i = 0; i < x->block_count; i++) {
        buffer_free(&x->blocks[i].name);
        buffer_free(&x->blocks[i].text);
    }
    free(x->blocks);
    buffer_free(&x->odds);
    buffer_free(&x->out);
}

void exchange_send(exchange *x, const char *name, json_t *data)
{
    failure *f = &x->failure;
    size_t start = x->out.length;
    char head[128] = "data: ";
    if (name) (void)snprintf(head, sizeof head, "event: %s\ndata: ", name);
    append(f, &x->out, literal(head));
    append_json(f, &x->out, data);
    append(f, &x->out, literal("\n\n"));
    json_decref(data);
    if (f->status) x->out.length = start;
    x->events_sent++;
}

json_t *exchange_text(exchange *x, sprig_piece_kind kind)
{
    buffer all = {0};
    for (size_t i = 0; i < x->block_count; i++)
        if (x->blocks[i].kind == kind) append(&x->failure, &all, buffer_view(&x->blocks[i].text));
    json_t *text = json_text(buffer_view(&all));
    buffer_free(&all);
    return text;
}
