/* HTTP itself. Each connection has a thread, which prepares its own prompt and then waits for the engine. */
#include "routes.h"
#include "store.h"

#include <errno.h>
#include <math.h>
#include <microhttpd.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <semaphore.h>
#include <signal.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_CONNECTIONS = 512,
    MOST_PREPARING = 4,    /* Parsing and rendering take many times a body's size. */
    MOST_WHOLE_BODIES = 8, /* Times the largest body: the bytes that all requests may hold together. */
    DISCARDED_BYTES = 64 << 20,
    KEEP_ALIVE_SECONDS = 5,
    FAREWELL_MILLISECONDS = 2000,
    STACK_BYTES = 8 << 20,
};

typedef struct server {
    const server_options *options;
    service service;
    sem_t preparing;
    atomic_size_t visits, held_bytes;
} server;

typedef struct visit {
    server *server;
    struct MHD_Connection *connection;
    const route *route;
    buffer body;
    size_t received, held, sent;
    exchange exchange;
} visit;

static const char *header(const visit *v, const char *name)
{
    const char *value = MHD_lookup_connection_value(v->connection, MHD_HEADER_KIND, name);
    return value ? value : "";
}

/* Digests are compared, so that the time taken tells neither the key's bytes nor its length. */
static bool is_key(const char *given, const char *key)
{
    unsigned char a[SHA256_DIGEST_LENGTH], b[SHA256_DIGEST_LENGTH];
    return SHA256((const unsigned char *)given, strlen(given), a) &&
           SHA256((const unsigned char *)key, strlen(key), b) && CRYPTO_memcmp(a, b, sizeof a) == 0;
}

static bool is_authorised(const visit *v)
{
    const char *key = v->server->options->api_key, *bearer = header(v, "Authorization");
    if (!key || v->route->is_public) return true;
    bearer = strncasecmp(bearer, "Bearer ", strlen("Bearer ")) == 0 ? bearer + strlen("Bearer ") : "";
    return is_key(bearer, key) || is_key(header(v, "x-api-key"), key);
}

static enum MHD_Result send_response(visit *v, unsigned status, const char *type, struct MHD_Response *response)
{
    if (!response) return MHD_NO;
    const exchange *x = &v->exchange;
    bool cors = v->server->options->cors;
    const char *const headers[][2] = {
        {"Content-Type", type},
        {"Cache-Control", "no-store"},
        {"X-Content-Type-Options", "nosniff"},
        {"X-Accel-Buffering", x->request.streamed ? "no" : ""},
        {x->protocol->id_header, x->id.text},
        {"Retry-After", status == HTTP_BUSY ? "1" : ""},
        {"WWW-Authenticate", status == HTTP_UNAUTHORISED ? "Bearer" : ""},
        {"Access-Control-Allow-Origin", cors ? "*" : ""},
        {"Access-Control-Allow-Methods", cors ? "GET, POST, DELETE" : ""},
        {"Access-Control-Allow-Headers", cors ? header(v, "Access-Control-Request-Headers") : ""},
        {"Access-Control-Expose-Headers", cors ? "*" : ""},
    };
    for (size_t i = 0; i < COUNT(headers); i++)
        if (*headers[i][1]) MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = MHD_queue_response(v->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* Sends and frees `body`, or the exchange's failure in its place. */
static enum MHD_Result send_whole(visit *v, unsigned status, buffer *body)
{
    const failure *f = &v->exchange.failure;
    const char *type = v->route->content_type;
    if (f->status) {
        json_t *error = v->exchange.protocol->error(f);
        body->length = 0;
        append_json(&(failure){0}, body, error);
        json_decref(error);
        status = f->status;
        type = NULL;
    }
    struct MHD_Response *response = MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_COPY);
    buffer_free(body);
    return send_response(v, status, type ? type : "application/json", response);
}

/* Well inside the idle time-out, which counts a silent stream as idle. */
static double keep_alive_seconds(const visit *v)
{
    return fmin(KEEP_ALIVE_SECONDS, v->server->options->idle_seconds / 3.0);
}

static ssize_t read_stream(void *user, uint64_t position, char *to, size_t room)
{
    (void)position;
    visit *v = user;
    exchange *x = &v->exchange;
    if (v->sent == x->out.length) {
        if (x->ended) return MHD_CONTENT_READER_END_OF_STREAM;
        v->sent = x->out.length = 0;
        double deadline = monotonic_seconds() + keep_alive_seconds(v);
        while (!x->out.length && !x->ended && monotonic_seconds() < deadline)
            exchange_advance(x, deadline - monotonic_seconds());
        if (!x->out.length) append(&x->failure, &x->out, literal(": keep-alive\n\n"));
        if (!x->out.length) return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t count = x->out.length - v->sent < room ? x->out.length - v->sent : room;
    memcpy(to, x->out.data + v->sent, count);
    v->sent += count;
    return (ssize_t)count;
}

static enum MHD_Result send_generated(visit *v)
{
    exchange *x = &v->exchange;
    /* A stream's status waits for its start, if that comes soon or may never come, so that it can still be an error. */
    bool streamed = x->request.streamed, may_time_out = v->server->options->wait_milliseconds > 0;
    do
        exchange_advance(x, keep_alive_seconds(v));
    while (!x->ended && (!streamed || (may_time_out && !x->begun)));
    if (streamed && !x->failure.status)
        return send_response(v, HTTP_OK, "text/event-stream",
                             MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 1 << 14, read_stream, v, NULL));
    buffer body = {0};
    if (!x->failure.status) {
        json_t *reply = x->protocol->whole(x);
        append_json(&x->failure, &body, reply);
        json_decref(reply);
    }
    return send_whole(v, HTTP_OK, &body);
}

static enum MHD_Result answer(visit *v)
{
    exchange *x = &v->exchange;
    buffer body = {0};
    unsigned status = HTTP_OK;
    bool has_body = strcmp(v->route->method, "POST") == 0 && !x->failure.status;
    while (has_body && sem_wait(&v->server->preparing) != 0)
        continue;
    if (has_body) x->body = parse_body(&x->failure, buffer_view(&v->body));
    buffer_free(&v->body);
    if (!x->failure.status && v->route->answer) {
        status = v->route->answer(x, &body);
    } else if (!x->failure.status) {
        exchange_prepare(x);
        exchange_submit(x, MHD_get_connection_info(v->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    }
    if (has_body) sem_post(&v->server->preparing);
    return x->submitted ? send_generated(v) : send_whole(v, status, &body);
}

static void check_size(visit *v, unsigned long long bytes)
{
    size_t limit = v->server->options->body_bytes;
    if (bytes > limit)
        fail_with(&v->exchange.failure, HTTP_TOO_LARGE, "request_too_large", "the body is larger than %zu MiB",
                  limit >> 20);
}

/* A refused body is still read and thrown away, up to a point: many clients look at no reply until theirs is sent. */
static bool is_worth_reading(const visit *v, unsigned long long bytes)
{
    return bytes <= v->server->options->body_bytes + DISCARDED_BYTES;
}

static bool receive(visit *v, sprig_string part)
{
    failure *f = &v->exchange.failure;
    v->received += part.length;
    check_size(v, v->received);
    if (!f->status) {
        v->held += part.length;
        size_t others = atomic_fetch_add(&v->server->held_bytes, part.length);
        if (others + part.length > MOST_WHOLE_BODIES * v->server->options->body_bytes)
            fail_with(f, HTTP_BUSY, "queue_full", "the server is busy with other large requests");
    }
    if (!f->status) append(f, &v->body, part);
    return is_worth_reading(v, v->received);
}

static enum MHD_Result greet(visit *v, const char *method, const char *path)
{
    exchange *x = &v->exchange;
    v->route = route_find(method, path, &x->path_rest);
    x->service = &v->server->service;
    x->protocol = v->route->protocol;
    x->path = v->route->path;
    x->id = make_identifier(x->protocol->id_prefix);
    x->created = time(NULL);
    if (v->server->options->cors && strcmp(method, "OPTIONS") == 0) return send_whole(v, MHD_HTTP_NO_CONTENT, &v->body);
    if (!is_authorised(v))
        fail_with(&x->failure, HTTP_UNAUTHORISED, "invalid_api_key", "the API key is missing or wrong");
    unsigned long long declared = strtoull(header(v, "Content-Length"), NULL, 10);
    check_size(v, declared);
    bool at_once = x->failure.status && (!is_worth_reading(v, declared) || *header(v, "Expect"));
    return at_once ? answer(v) : MHD_YES;
}

/* Called once for the headers, once for each part of the body, and once more at its end. */
static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *part, size_t *part_length, void **state)
{
    (void)version;
    visit *v = *state;
    if (!v) {
        if (!(*state = v = calloc(1, sizeof *v))) return MHD_NO;
        v->server = user;
        v->connection = connection;
        v->server->visits++;
        return greet(v, method, path);
    }
    if (!*part_length) return answer(v);
    bool goes_on = receive(v, (sprig_string){part, *part_length});
    *part_length = 0;
    return goes_on ? MHD_YES : MHD_NO;
}

static void on_completed(void *user, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode how)
{
    (void)connection;
    (void)how;
    server *s = user;
    visit *v = *state;
    if (!v) return;
    exchange_close(&v->exchange);
    buffer_free(&v->body);
    s->held_bytes -= v->held;
    s->visits--;
    free(v);
    *state = NULL;
}

/* Its threads inherit a mask that leaves signals to the caller's thread. It closes the socket that it is given. */
static struct MHD_Daemon *start_daemon(server *s, const listener *from)
{
    int copy = listen(from->socket, SOMAXCONN) == 0 ? dup(from->socket) : -1;
    if (copy < 0) return NULL;
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
                         on_request, s, MHD_OPTION_LISTEN_SOCKET, copy, MHD_OPTION_NOTIFY_COMPLETED, on_completed, s,
                         MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
                         s->options->idle_seconds, MHD_OPTION_THREAD_STACK_SIZE, (size_t)STACK_BYTES, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return daemon;
}

static void announce(const server *s, const listener *from)
{
    const server_options *o = s->options;
    const sprig_engine_info *engine = &s->service.model.engine;
    if (!from->is_loopback && !o->api_key)
        fprintf(stderr, "warning: anyone who can reach this address can use the model; set a key with --api-key\n");
    fprintf(stderr, "[%s] %s, drafter %s, %u x %u tokens of context\nlistening on %s\n", engine->backend, o->model_id,
            engine->drafter, o->parallel, engine->context, from->url);
}

sprig_status server_run(const server_options *options, const listener *from, sprig_error *err)
{
    server s = {.options = options, .service.started = time(NULL)};
    s.service.store = store_open(options->store_records, options->store_bytes);
    if (!s.service.store) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    model_study(&s.service.model, options);
    scheduler_init(&s.service.scheduler, options);
    sem_init(&s.preparing, 0, MOST_PREPARING);

    sprig_status status = SPRIG_OK;
    struct MHD_Daemon *daemon = start_daemon(&s, from);
    if (daemon) {
        announce(&s, from);
        scheduler_run(&s.service.scheduler);
        for (int waited = 0; s.visits && waited < FAREWELL_MILLISECONDS; waited++)
            usleep(1000);
        MHD_stop_daemon(daemon);
    } else {
        status = sprig_fail(err, SPRIG_IO, "cannot listen on %s: %s", from->url, strerror(errno));
    }
    sem_destroy(&s.preparing);
    scheduler_destroy(&s.service.scheduler);
    store_close(s.service.store);
    return status;
}
