/* A path and a body, through all that the server does short of the network and the engine. */
#include "../../tools/server/routes.h"
#include "../../tools/server/store.h"
#include "fuzz.h"

static service served;

static void open_service(void)
{
    static server_options options = {.model_id = "tiny", .quiet = true, .thinking_budget = UNSET, .seed = UNSET};
    sprig_token_index *index = NULL;
    sprig_template *chat_template = NULL;
    EXPECT(worked(sprig_engine_open(tiny.runtime, tiny.model, NULL, &options.engine, &error)) &&
           worked(sprig_token_index_open(tiny.tokenizer, &index, &error)) &&
           worked(sprig_template_open(tiny.tokenizer, (sprig_string){0}, &chat_template, &error)));
    options.vocabulary = tiny.vocabulary;
    options.tokenizer = tiny.tokenizer;
    options.token_index = index;
    options.chat_template = chat_template;
    model_study(&served.model, &options);
}

/* An empty reply, since replies repeat parts of the request. */
static void reply(exchange *x)
{
    x->generation.ending = ENDED_TURN;
    if (x->request.streamed) {
        if (x->protocol->begin) x->protocol->begin(x);
        x->protocol->end(x);
        return;
    }
    json_t *whole = x->protocol->whole(x);
    append_json(&x->failure, &x->out, whole);
    json_decref(whole);
}

void fuzz_request(sprig_string input)
{
    if (!served.model.options) open_service();
    served.store = store_open(4, 1 << 20);
    /* A later request may name the one before it, since they all have this id. */
    while (input.length) {
        sprig_string part = next_part(&input), path = exact_copy(next_line(&part), true), body = exact_copy(part, true);
        exchange x = {.service = &served, .id = {"resp_1"}};
        const route *found = route_find("POST", path.data, &x.path_rest);
        x.protocol = found->protocol;
        x.path = found->path;
        failure *f = &x.failure;
        x.body = parse_body(f, body);
        if (!f->status && found->answer) {
            (void)found->answer(&x, &x.out);
        } else if (!f->status) {
            exchange_prepare(&x);
            if (!f->status) generation_open(f, &x.generation, &served.model, &x.request, &x.prompt);
            if (!f->status) reply(&x);
        }
        /* Nothing that a client sends is the server's fault. */
        json_t *explained = f->status ? x.protocol->error(f) : json_null();
        EXPECT(explained && f->status < HTTP_FAILED);
        accepted_inputs += !f->status;
        json_decref(explained);
        exchange_close(&x);
        free((char *)path.data);
        free((char *)body.data);
    }
    store_close(served.store);
}
