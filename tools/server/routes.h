/* Which path does what. */
#ifndef SPRIG_SERVER_ROUTES_H
#define SPRIG_SERVER_ROUTES_H

#include "exchange.h"

typedef struct route {
    const char *method;
    const char *path;         /* With a '*' at its end, it takes any longer path. */
    const protocol *protocol; /* For its errors too. */
    /* NULL for a route that generates. Otherwise it writes the reply's body, and returns its status. */
    unsigned (*answer)(exchange *x, buffer *body);
    const char *content_type; /* NULL for JSON. */
    bool is_public;           /* It needs no key. */
} route;

/* Never NULL: for an unknown path or a wrong method, the route's answer is the failure. */
const route *route_find(const char *method, const char *path, const char **rest);

#endif
