#include "server.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

static int bind_to(const struct addrinfo *address)
{
    int made = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), on = 1;
    if (made < 0) return -1;
    (void)setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(made, address->ai_addr, address->ai_addrlen) == 0) return made;
    int cause = errno;
    close(made);
    errno = cause;
    return -1;
}

/* Asks the system, which is the one to know what port 0 became. */
static void describe(listener *l)
{
    struct sockaddr_storage bound = {0};
    socklen_t length = sizeof bound;
    char host[INET6_ADDRSTRLEN + 16] = "", port[8] = "";
    (void)getsockname(l->socket, (struct sockaddr *)&bound, &length);
    (void)getnameinfo((struct sockaddr *)&bound, length, host, sizeof host, port, sizeof port,
                      NI_NUMERICHOST | NI_NUMERICSERV);
    l->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    (void)snprintf(l->url, sizeof l->url, bound.ss_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

sprig_status listener_open(listener *out, const char *host, uint32_t port, sprig_error *err)
{
    *out = (listener){.socket = -1};
    char service[16];
    (void)snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found = NULL;
    int problem = getaddrinfo(host, service, &hints, &found);
    if (problem) return sprig_fail(err, SPRIG_IO, "cannot listen on %s: %s", host, gai_strerror(problem));

    /* A name such as localhost has an address of each kind, and every client tries IPv4. */
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *a = found; a; a = a->ai_next)
        if (a->ai_family == AF_INET && chosen->ai_family != AF_INET) chosen = a;
    out->socket = chosen ? bind_to(chosen) : -1;
    int cause = errno;
    freeaddrinfo(found);
    if (out->socket < 0)
        return sprig_fail(err, SPRIG_IO, "cannot listen on %s port %u: %s", host, port, strerror(cause));
    describe(out);
    return SPRIG_OK;
}

void listener_close(listener *from)
{
    if (from->socket >= 0) close(from->socket);
    from->socket = -1;
}
