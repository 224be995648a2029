/* Finished responses, for `previous_response_id`. The least recently used go first. Any thread may call. */
#ifndef SPRIG_SERVER_STORE_H
#define SPRIG_SERVER_STORE_H

#include "fields.h"

typedef struct store store;

/* NULL when out of memory. */
store *store_open(size_t most_records, size_t most_bytes);
void store_close(store *s);
/* False if the record is not kept. */
bool store_put(store *s, const char *id, const json_t *value);
/* A copy, or NULL. */
json_t *store_get(store *s, const char *id);
bool store_delete(store *s, const char *id);

#endif
