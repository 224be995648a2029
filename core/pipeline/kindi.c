/* Kindi's drafting variables, so that its users' scripts keep their meaning. */
#include "pipeline/kindi.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DRAFTS = 7 };

static const char *variable(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

sprig_status kindi_settings(variable_setting settings[KINDI_SETTINGS], sprig_error *err)
{
    static const char *const digits[MOST_DRAFTS + 1] = {"0", "1", "2", "3", "4", "5", "6", "7"};
    const char *mode = variable("KINDI_SPEC"), *count = variable("KINDI_SPEC_K"),
               *cutoff = variable("KINDI_SPEC_MTP_K2_MAX");
    bool mtp = mode && !strcmp(mode, "mtp"), automatic = mode && !strcmp(mode, "auto");
    bool lookup = mode && (!strcmp(mode, "ngram") || !strcmp(mode, "both"));
    if (mode && (!strcmp(mode, "draft2b") || !strcmp(mode, "dspine")))
        return sprig_fail(err, SPRIG_UNSUPPORTED, "KINDI_SPEC: Sprig has no %s drafter; use mtp, auto, ngram or 0",
                          mode);
    if (mode && !mtp && !automatic && !lookup) {
        settings[0] = (variable_setting){"KINDI_SPEC", "drafter", "none"};
        return SPRIG_OK;
    }
    if (count && !count[strspn(count, "0123456789")]) {
        unsigned long asked = strtoul(count, NULL, 10);
        count = digits[asked < MOST_DRAFTS ? asked : MOST_DRAFTS];
    }
    if (automatic && (!count || strcmp(count, "0") != 0)) count = "2";
    settings[0] = (variable_setting){"KINDI_SPEC", "drafter", !mode ? NULL : lookup ? "lookup" : "mtp"};
    settings[1] = (variable_setting){"KINDI_SPEC_K", "drafter.draft_tokens", mtp && !count ? "1" : count};
    settings[2] = (variable_setting){"KINDI_MTP_HEAD", "drafter.head", lookup ? NULL : variable("KINDI_MTP_HEAD")};
    settings[3] = (variable_setting){"KINDI_SPEC_MTP_K2_MAX", "drafter.cutoff",
                                     mtp || lookup          ? "none"
                                     : automatic && !cutoff ? "8192"
                                                            : cutoff};
    return SPRIG_OK;
}
