/* A model in Hugging Face's cache, for when the hub cannot say what a repository holds. */
#ifndef SPRIG_CLI_SNAPSHOT_H
#define SPRIG_CLI_SNAPSHOT_H

#include "listing.h"

/* False unless all of the model is there. `path` has room for PATH_MAX bytes. */
bool snapshot_find(const hub_request *request, char *path);

#endif
