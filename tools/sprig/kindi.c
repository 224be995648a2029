#include "kindi.h"

#include "../common/environment.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DRAFTS = 7 };

/* With no `value`, does nothing. */
static sprig_status set(sprig_config *config, const char *source, const char *key, const char *value, sprig_error *err)
{
    sprig_status status = value ? sprig_config_set(config, key, value, err) : SPRIG_OK;
    return status == SPRIG_OK ? status : sprig_fail(err, status, "%s: %s", source, err->message);
}

sprig_status kindi_configure(sprig_config *config, sprig_error *err)
{
    static const char *const digits[MOST_DRAFTS + 1] = {"0", "1", "2", "3", "4", "5", "6", "7"};
    const char *mode = environment("KINDI_SPEC"), *count = environment("KINDI_SPEC_K"),
               *cutoff = environment("KINDI_SPEC_MTP_K2_MAX");
    bool mtp = mode && !strcmp(mode, "mtp"), automatic = mode && !strcmp(mode, "auto");
    bool lookup = mode && (!strcmp(mode, "ngram") || !strcmp(mode, "both"));
    if (mode && (!strcmp(mode, "draft2b") || !strcmp(mode, "dspine")))
        return sprig_fail(err, SPRIG_UNSUPPORTED, "KINDI_SPEC: Sprig has no %s drafter; use mtp, auto, ngram or 0",
                          mode);
    if (mode && !mtp && !automatic && !lookup) return set(config, "KINDI_SPEC", "drafter", "none", err);
    if (count && !count[strspn(count, "0123456789")]) {
        unsigned long asked = strtoul(count, NULL, 10);
        count = digits[asked < MOST_DRAFTS ? asked : MOST_DRAFTS];
    }
    if (automatic && (!count || strcmp(count, "0") != 0)) count = "2";
    if (mtp && !count) count = "1";
    if (automatic && !cutoff) cutoff = "8192";
    if (mtp || lookup) cutoff = "none";

    sprig_status status = mode ? set(config, "KINDI_SPEC", "drafter", lookup ? "lookup" : "mtp", err) : SPRIG_OK;
    if (status == SPRIG_OK) status = set(config, "KINDI_SPEC_K", "drafter.draft_tokens", count, err);
    if (status == SPRIG_OK && !lookup)
        status = set(config, "KINDI_MTP_HEAD", "drafter.head", environment("KINDI_MTP_HEAD"), err);
    return status == SPRIG_OK ? set(config, "KINDI_SPEC_MTP_K2_MAX", "drafter.cutoff", cutoff, err) : status;
}
