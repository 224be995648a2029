/* The cases that `check` has run. */
#ifndef SPRIG_CLI_CHECKLIST_H
#define SPRIG_CLI_CHECKLIST_H

#include "session.h"

#include <jansson.h>

typedef struct checklist {
    json_t *report; /* What --json prints, less the counts. */
    uint32_t passed, failed;
    bool as_json, verbose;
    sprig_error first_failure;
} checklist;

/* Cases that pass are printed only if they have something to say, or with --verbose. */
void checklist_record(checklist *list, const char *name, bool passed, const char *detail);

/* `drafted` has its model open, and no engine. */
sprig_status check_drafter(session *drafted, arguments *args, checklist *list, sprig_error *err);

#endif
