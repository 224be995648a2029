#include "model/architecture.h"

#include "common.h"

static const architecture *const architectures[] = {&qwen35_architecture, &qwen3_architecture, &llama_architecture,
                                                    NULL};

const architecture *architecture_find(const char *name)
{
    for (const architecture *const *a = architectures; *a; a++)
        if (name && !strcmp((*a)->name, name)) return *a;
    return NULL;
}

sprig_status architecture_check(const char *name, const char *path, sprig_error *err)
{
    if (architecture_find(name)) return SPRIG_OK;
    char known[256] = "";
    for (const architecture *const *a = architectures; *a; a++)
        list_append(known, sizeof known, ", ", (*a)->name);
    return sprig_fail(err, SPRIG_UNSUPPORTED, "%s: unknown architecture \"%.64s\"; Sprig runs %s", path,
                      name ? name : "", known);
}
