/* HTTP to one OpenAI-compatible server. Redirects are not followed, so its key goes nowhere else. */
#ifndef SPRIG_COMPARE_ENDPOINT_H
#define SPRIG_COMPARE_ENDPOINT_H

#include <curl/curl.h>
#include <jansson.h>
#include <sprig/base.h>

enum { ENDPOINT_URL_MAX = 2048 };

typedef struct endpoint {
    CURL *curl;
    struct curl_slist *headers;
    char base[ENDPOINT_URL_MAX];
    long code; /* The last answer's HTTP status, or 0. */
} endpoint;

/* `url` may end in /v1 or /chat/completions. `key` may be NULL. SPRIG_INVALID if either is malformed. */
sprig_status endpoint_open(endpoint *e, const char *url, const char *key, long timeout_seconds, sprig_error *err);
void endpoint_close(endpoint *e);

/* Gets each event of a stream, or else the whole answer, with the seconds since the connection was made. */
typedef sprig_status (*endpoint_event_fn)(void *user, json_t *event, double seconds, sprig_error *err);
/* Posts `body` and reads an event stream; with no body, gets one JSON value. */
sprig_status endpoint_call(endpoint *e, const char *path, const json_t *body, endpoint_event_fn on_event, void *user,
                           sprig_error *err);

#endif
