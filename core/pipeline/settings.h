/* Applies a parsed document to a config. After a failure the config is half changed, for the caller to roll back. */
#ifndef SPRIG_CORE_SETTINGS_H
#define SPRIG_CORE_SETTINGS_H

#include "pipeline/config.h"
#include "pipeline/document.h"

sprig_status settings_apply(sprig_config *config, const entry *root, sprig_error *err);
/* The value of `backend`, `drafter` or `formats`. */
sprig_status choices_apply(arena *memory, choice_list *list, sprig_plugin_kind kind, const entry *value,
                           sprig_error *err);
/* Checks the value's text as a plugin's name, and gives it in lower case. */
sprig_status plugin_name(arena *memory, const entry *value, char **name, sprig_error *err);

#endif
