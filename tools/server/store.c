#include "store.h"

#include <pthread.h>

/* Kept as text, whose size is known and which no two threads share. */
typedef struct record {
    struct record *older;
    char id[64];
    char *json;
    size_t bytes;
} record;

struct store {
    pthread_mutex_t lock;
    record *newest;
    size_t most_records, most_bytes;
};

store *store_open(size_t most_records, size_t most_bytes)
{
    store *s = malloc(sizeof *s);
    if (s) *s = (store){PTHREAD_MUTEX_INITIALIZER, NULL, most_records, most_bytes};
    return s;
}

static void drop(record **link)
{
    record *r = *link;
    *link = r->older;
    free(r->json);
    free(r);
}

void store_close(store *s)
{
    while (s && s->newest)
        drop(&s->newest);
    free(s);
}

static record **find(store *s, const char *id)
{
    record **link = &s->newest;
    while (*link && strcmp((*link)->id, id) != 0)
        link = &(*link)->older;
    return link;
}

bool store_put(store *s, const char *id, const json_t *value)
{
    record *r = calloc(1, sizeof *r);
    if (!r) return false;
    (void)snprintf(r->id, sizeof r->id, "%s", id);
    r->json = json_dumps(value, JSON_COMPACT);
    r->bytes = r->json ? strlen(r->json) : 0;
    if (!r->json || r->bytes > s->most_bytes || !s->most_records) {
        drop(&r);
        return false;
    }
    pthread_mutex_lock(&s->lock);
    r->older = s->newest;
    s->newest = r;
    record **link = &s->newest;
    for (size_t count = 0, bytes = 0; *link && count < s->most_records; count++, link = &(*link)->older) {
        bytes += (*link)->bytes;
        if (bytes > s->most_bytes) break;
    }
    while (*link)
        drop(link);
    pthread_mutex_unlock(&s->lock);
    return true;
}

json_t *store_get(store *s, const char *id)
{
    pthread_mutex_lock(&s->lock);
    record **link = find(s, id), *r = *link;
    json_t *value = r ? json_loadb(r->json, r->bytes, JSON_ALLOW_NUL, NULL) : NULL;
    if (r) {
        *link = r->older;
        r->older = s->newest;
        s->newest = r;
    }
    pthread_mutex_unlock(&s->lock);
    return value;
}

bool store_delete(store *s, const char *id)
{
    pthread_mutex_lock(&s->lock);
    record **link = find(s, id);
    bool found = *link;
    if (found) drop(link);
    pthread_mutex_unlock(&s->lock);
    return found;
}
