/* GET requests to the hub, set up from the variables that Hugging Face's own client reads. */
#ifndef SPRIG_CLI_HTTP_H
#define SPRIG_CLI_HTTP_H

#include <sprig/base.h>

enum { HTTP_URL_MAX = 8192 };

typedef struct http_request {
    const char *url;
    uint64_t offset; /* Where to start in the body. */
    /* Gets the body in pieces. `from_start` marks the first piece of a whole body: a server may ignore `offset`. */
    sprig_status (*on_data)(void *user, const char *data, size_t length, bool from_start, sprig_error *err);
    void *user;
    char next_page[HTTP_URL_MAX]; /* Set from the answer's Link header, or left empty. */
} http_request;

/* Joins the hub's address and the pieces into `url`, of HTTP_URL_MAX bytes. `file` is escaped. */
sprig_status http_hub_url(char *url, const char *before, const char *repository, const char *after, const char *file,
                          sprig_error *err);
/* Follows redirects, and sends the token to the hub's own origin only. SPRIG_UNAVAILABLE if the network failed. */
sprig_status http_get(http_request *request, sprig_error *err);

#endif
