#include "endpoint.h"

#include "../../common/clock.h"

#include "../../common/buffer.h"
#include "../../common/console.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PENDING_BYTES = 4 << 20, MOST_ANSWER_BYTES = 64 << 20, MOST_KEY_BYTES = 4096, CONNECT_SECONDS = 30 };

static bool drop_ending(char *text, const char *ending)
{
    size_t length = strlen(text), tail = strlen(ending);
    bool found = length >= tail && strcmp(text + length - tail, ending) == 0;
    if (found) text[length - tail] = '\0';
    return found;
}

static bool has_part(CURLU *url, CURLUPart part, const char *value)
{
    char *text = NULL;
    bool found = curl_url_get(url, part, &text, 0) == CURLUE_OK && (!value || strcmp(text, value) == 0);
    curl_free(text);
    return found;
}

static sprig_status read_url(endpoint *e, const char *text, sprig_error *err)
{
    CURLU *url = curl_url();
    bool valid = url && strlen(text) < ENDPOINT_URL_MAX - sizeof "/v1" && !strpbrk(text, "?#") &&
                 curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK && !has_part(url, CURLUPART_USER, NULL);
    /* A proxy from the environment would add its own time, and would reach its own loopback. */
    if (valid && (has_part(url, CURLUPART_HOST, "127.0.0.1") || has_part(url, CURLUPART_HOST, "localhost") ||
                  has_part(url, CURLUPART_HOST, "[::1]")))
        curl_easy_setopt(e->curl, CURLOPT_NOPROXY, "*");
    curl_url_cleanup(url);
    if (!valid)
        return sprig_fail(err, SPRIG_INVALID, "a server's URL is http(s)://HOST[:PORT][/PATH], with no user or query");
    (void)snprintf(e->base, sizeof e->base, "%s", text);
    drop_ending(e->base, "/");
    if (!drop_ending(e->base, "/chat/completions")) {
        drop_ending(e->base, "/v1");
        memcpy(e->base + strlen(e->base), "/v1", sizeof "/v1");
    }
    return SPRIG_OK;
}

static int check_interrupt(void *user, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)user, (void)a, (void)b, (void)c, (void)d;
    return console_interrupt() != 0;
}

sprig_status endpoint_open(endpoint *e, const char *url, const char *key, long timeout_seconds, sprig_error *err)
{
    *e = (endpoint){.curl = curl_easy_init(), .headers = curl_slist_append(NULL, "Content-Type: application/json")};
    /* Waiting for leave to send a long prompt would count as the server's time. */
    if (!e->curl || !e->headers || !curl_slist_append(e->headers, "Expect:"))
        return sprig_fail(err, SPRIG_NO_MEMORY, "libcurl could not start");
    if (key && *key) {
        if (strlen(key) > MOST_KEY_BYTES || strpbrk(key, "\r\n"))
            return sprig_fail(err, SPRIG_INVALID, "an API key is one line of up to %d bytes", MOST_KEY_BYTES);
        char line[MOST_KEY_BYTES + 32];
        (void)snprintf(line, sizeof line, "Authorization: Bearer %s", key);
        if (!curl_slist_append(e->headers, line)) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    }
    curl_easy_setopt(e->curl, CURLOPT_HTTPHEADER, e->headers);
    /* Servers drop idle connections while the other side runs, and some drop each one after a stream. */
    curl_easy_setopt(e->curl, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(e->curl, CURLOPT_USERAGENT, "sprig");
    curl_easy_setopt(e->curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(e->curl, CURLOPT_TIMEOUT, timeout_seconds);
    curl_easy_setopt(e->curl, CURLOPT_XFERINFOFUNCTION, check_interrupt);
    curl_easy_setopt(e->curl, CURLOPT_NOPROGRESS, 0L);
    return read_url(e, url, err);
}

void endpoint_close(endpoint *e)
{
    curl_easy_cleanup(e->curl);
    curl_slist_free_all(e->headers);
}

typedef struct exchange {
    endpoint *endpoint;
    bool streamed;
    buffer pending; /* A stream's unfinished line, or else the answer so far. */
    size_t received, events;
    double start, read_at;
    endpoint_event_fn on_event;
    void *user;
    sprig_status status;
    sprig_error *err;
} exchange;

/* Servers put a failure's words in one of these places. */
static const char *complaint(const json_t *answer)
{
    const json_t *error = json_object_get(answer, "error");
    const json_t *places[] = {json_object_get(error, "message"), error, json_object_get(answer, "message")};
    for (size_t i = 0; i < sizeof places / sizeof(const json_t *); i++)
        if (json_is_string(places[i])) return json_string_value(places[i]);
    return "it gave no reason";
}

static sprig_status deliver(exchange *x, sprig_string text)
{
    double seconds = x->read_at - x->start;
    double connecting = 0;
    curl_easy_getinfo(x->endpoint->curl, CURLINFO_PRETRANSFER_TIME, &connecting);
    json_error_t why;
    json_t *event = json_loadb(text.data, text.length, JSON_ALLOW_NUL, &why);
    if (!event) return sprig_fail(x->err, SPRIG_BAD_FILE, "the server's answer is not JSON: %s", why.text);
    const json_t *error = json_object_get(event, "error");
    x->events++;
    sprig_status status = error && !json_is_null(error)
                              ? sprig_fail(x->err, SPRIG_IO, "the server failed: %.300s", complaint(event))
                              : x->on_event(x->user, event, seconds - connecting, x->err);
    json_decref(event);
    return status;
}

static sprig_status read_lines(exchange *x)
{
    char *line = x->pending.data, *end = line + x->pending.length, *stop = NULL;
    for (; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
        if (strncmp(line, "data:", 5) != 0) continue;
        const char *data = line + 5 + strspn(line + 5, " \r");
        if (data == stop || strncmp(data, "[DONE]", 6) == 0) continue;
        sprig_status status = deliver(x, (sprig_string){data, (size_t)(stop - data)});
        if (status != SPRIG_OK) return status;
    }
    x->pending.length = (size_t)(end - line);
    memmove(x->pending.data, line, x->pending.length + 1);
    return SPRIG_OK;
}

static size_t receive(char *data, size_t size, size_t count, void *user)
{
    exchange *x = user;
    size_t length = size * count;
    x->read_at = monotonic_seconds(); /* Once for all of its events, or parsing them would look like decoding. */
    curl_easy_getinfo(x->endpoint->curl, CURLINFO_RESPONSE_CODE, &x->endpoint->code);
    x->received += length;
    if (x->received > MOST_ANSWER_BYTES || x->pending.length > MOST_PENDING_BYTES ||
        !buffer_append(&x->pending, data, length))
        x->status = sprig_fail(x->err, SPRIG_NO_MEMORY, "the server's answer is too long");
    else if (x->streamed && x->endpoint->code == 200)
        x->status = read_lines(x);
    return x->status == SPRIG_OK ? length : 0;
}

static sprig_status conclude(exchange *x, CURLcode outcome)
{
    long code = x->endpoint->code;
    if (x->status != SPRIG_OK) return x->status;
    if (outcome != CURLE_OK)
        return sprig_fail(x->err, SPRIG_UNAVAILABLE, "%s: %s%s", code ? "the answer broke off" : "no answer",
                          curl_easy_strerror(outcome), outcome == CURLE_OPERATION_TIMEDOUT ? "; see --timeout" : "");
    sprig_string rest = buffer_view(&x->pending);
    if (code != 200) {
        json_t *answer = json_loadb(rest.data, rest.length, 0, NULL);
        sprig_error_set(x->err, "the server answered HTTP %ld: %.300s%s", code, complaint(answer),
                        code == 401 || code == 403 ? "; give its key with --api-key or SPRIG_API_KEY" : "");
        json_decref(answer);
        return SPRIG_IO;
    }
    if (!x->streamed) return deliver(x, rest);
    return x->events ? SPRIG_OK : sprig_fail(x->err, SPRIG_BAD_FILE, "the server's answer is not an event stream");
}

sprig_status endpoint_call(endpoint *e, const char *path, const json_t *body, endpoint_event_fn on_event, void *user,
                           sprig_error *err)
{
    char url[ENDPOINT_URL_MAX + 32], *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    if (body && !text) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory");
    (void)snprintf(url, sizeof url, "%s%s", e->base, path);
    exchange x = {.endpoint = e, .streamed = body != NULL, .on_event = on_event, .user = user, .err = err};
    curl_easy_setopt(e->curl, CURLOPT_URL, url);
    curl_easy_setopt(e->curl, CURLOPT_POSTFIELDS, text);
    if (!body) curl_easy_setopt(e->curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(e->curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(e->curl, CURLOPT_WRITEDATA, &x);
    x.start = monotonic_seconds();
    CURLcode outcome = curl_easy_perform(e->curl);
    curl_easy_getinfo(e->curl, CURLINFO_RESPONSE_CODE, &e->code);
    sprig_status status = conclude(&x, outcome);
    buffer_free(&x.pending);
    free(text);
    return status;
}
