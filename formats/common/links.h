/* Keeps a model from choosing files outside its folder. */
#ifndef SPRIG_FORMATS_LINKS_H
#define SPRIG_FORMATS_LINKS_H

#include "container.h"

/* Refuses one of a model's files unless its links end in the model's folder, or in the Hugging Face cache's copy of it.
 * The user chose the model's own path, so that may lead anywhere, and other files may lead to their namesakes there. */
bool check_links(sprig_file *file, const char *path);

#endif
