#include "routes.h"

#include "../common/shown.h"
#include "store.h"

static const unsigned char page[] = {
#include "page.inc"
};

static unsigned reply_with(exchange *x, buffer *body, json_t *value)
{
    append_json(&x->failure, body, value);
    json_decref(value);
    return HTTP_OK;
}

static unsigned show_page(exchange *x, buffer *body)
{
    append(&x->failure, body, (sprig_string){(const char *)page, sizeof page});
    return HTTP_OK;
}

static unsigned show_health(exchange *x, buffer *body)
{
    bool healthy = scheduler_totals(&x->service->scheduler).healthy;
    reply_with(x, body, json_pack("{ss}", "status", healthy ? "ok" : "unavailable"));
    return healthy ? HTTP_OK : HTTP_UNAVAILABLE;
}

static unsigned show_metrics(exchange *x, buffer *body)
{
    totals now = scheduler_totals(&x->service->scheduler);
    metrics_write(&x->failure, body, &now);
    return HTTP_OK;
}

static json_t *describe_model(const service *s)
{
    const sprig_engine_info *engine = &s->model.engine;
    return json_pack("{so ss sI ss si so so so}", "id", json_label(s->model.options->model_id), "object", "model",
                     "created", (json_int_t)s->started, "owned_by", "sprig", "max_model_len", engine->context,
                     "backend", json_label(engine->backend), "device", json_label(engine->device), "drafter",
                     json_label(engine->drafter));
}

static unsigned list_models(exchange *x, buffer *body)
{
    return reply_with(x, body, json_pack("{ss s[o]}", "object", "list", "data", describe_model(x->service)));
}

static unsigned show_model(exchange *x, buffer *body)
{
    const char *id = x->service->model.options->model_id;
    if (strcmp(x->path_rest, id) != 0)
        fail_with(&x->failure, HTTP_NOT_FOUND, "model_not_found", "the model is '%s'", id);
    return reply_with(x, body, describe_model(x->service));
}

static unsigned reply_with_tokens(exchange *x, buffer *body, sprig_tokens tokens)
{
    return reply_with(x, body,
                      json_pack("{so si si}", "tokens", json_ids(tokens.ids, tokens.count), "count", tokens.count,
                                "max_model_len", x->service->model.engine.context));
}

static unsigned tokenize(exchange *x, buffer *body)
{
    failure *f = &x->failure;
    if (field(x->body, "messages")) {
        exchange_prepare(x);
        return reply_with_tokens(x, body, x->prompt.tokens);
    }
    const json_t *text = field_required(f, x->body, field(x->body, "prompt") ? "prompt" : "content", JSON_STRING);
    uint32_t flags = (field_flag(f, x->body, "parse_special", true) ? SPRIG_READ_MARKERS : 0) |
                     (field_flag(f, x->body, "add_special", false) ? SPRIG_ADD_BOS : 0);
    refuse_fields(f, x->body, (const char *[]){"with_pieces", NULL});
    sprig_tokens tokens = {0};
    sprig_error err;
    check_status(f, "content",
                 sprig_tokenize(x->service->model.options->tokenizer, text_of(text), flags, &tokens, &err), &err);
    reply_with_tokens(x, body, tokens);
    sprig_tokens_free(&tokens);
    return HTTP_OK;
}

static unsigned count_tokens(exchange *x, buffer *body)
{
    exchange_prepare(x);
    const char *kind = x->protocol == &responses_protocol ? "response.input_tokens" : NULL;
    return reply_with(x, body, json_pack("{ss* si}", "object", kind, "input_tokens", x->prompt.tokens.count));
}

static unsigned not_found(exchange *x, buffer *body)
{
    (void)body;
    fail_with(&x->failure, HTTP_NOT_FOUND, "not_found", "'%.128s' was not found", x->path_rest);
    return HTTP_NOT_FOUND;
}

static unsigned wrong_method(exchange *x, buffer *body)
{
    (void)body;
    fail_with(&x->failure, HTTP_WRONG_METHOD, "method_not_allowed", "%.128s does not take this method", x->path_rest);
    return HTTP_WRONG_METHOD;
}

static unsigned show_response(exchange *x, buffer *body)
{
    json_t *record = store_get(x->service->store, x->path_rest);
    if (!record) return not_found(x, body);
    append_json(&x->failure, body, field(record, "response"));
    json_decref(record);
    return HTTP_OK;
}

static unsigned delete_response(exchange *x, buffer *body)
{
    if (!store_delete(x->service->store, x->path_rest)) return not_found(x, body);
    return reply_with(x, body, json_pack("{ss ss sb}", "id", x->path_rest, "object", "response", "deleted", true));
}

static const route routes[] = {
    {"GET", "/", &chat_protocol, show_page, "text/html; charset=utf-8", true},
    {"GET", "/health", &chat_protocol, show_health, NULL, true},
    {"GET", "/metrics", &chat_protocol, show_metrics, "text/plain; version=0.0.4; charset=utf-8", false},
    {"GET", "/v1/models", &chat_protocol, .answer = list_models},
    {"GET", "/v1/models/*", &chat_protocol, .answer = show_model},
    {"POST", "/tokenize", &chat_protocol, .answer = tokenize},
    {"POST", "/v1/chat/completions", .protocol = &chat_protocol},
    {"POST", "/v1/completions", .protocol = &completions_protocol},
    {"POST", "/v1/messages", .protocol = &messages_protocol},
    {"POST", "/v1/messages/count_tokens", &messages_protocol, .answer = count_tokens},
    {"POST", "/v1/responses", .protocol = &responses_protocol},
    {"POST", "/v1/responses/input_tokens", &responses_protocol, .answer = count_tokens},
    {"GET", "/v1/responses/*", &responses_protocol, .answer = show_response},
    {"DELETE", "/v1/responses/*", &responses_protocol, .answer = delete_response},
};

const route *route_find(const char *method, const char *path, const char **rest)
{
    static const route unknown = {"", "(unknown path)", &chat_protocol, .answer = not_found};
    static const route misused = {"", "(wrong method)", &chat_protocol, .answer = wrong_method};
    /* A base URL that ends in /v1 is often given to a client that adds it again. */
    if (strncmp(path, "/v1/v1/", strlen("/v1/v1/")) == 0) path += strlen("/v1");
    if (strcmp(method, "HEAD") == 0) method = "GET";
    const route *found = &unknown;
    *rest = path;
    for (const route *r = routes; r < routes + COUNT(routes); r++) {
        size_t length = strcspn(r->path, "*");
        if (strncmp(path, r->path, length) != 0 || (path[length] && !r->path[length])) continue;
        found = &misused;
        if (strcmp(method, r->method) != 0) continue;
        *rest = path + length;
        return r;
    }
    return found;
}
