#include "../common/console.h"
#include "../common/shown.h"
#include "commands.h"
#include "hub/catalog.h"
#include "hub/hub.h"
#include "language.h"

static const flag pull_flags[] = {
    {"--list", .help = "List the names that are known"},
    {"--no-check", .help = "Do not run a known model to see that it reads as language"},
    {0},
};

static sprig_status list_names(bool as_json, sprig_error *err)
{
    json_t *list = as_json ? json_array() : NULL;
    for (const catalog_entry *e = catalog; e->name; e++) {
        if (as_json)
            json_array_append_new(list, json_pack("{ss ss? ss ss? sI ss?}", "name", e->name, "alias", e->alias,
                                                  "repository", e->repository, "file", e->file, "bytes",
                                                  (json_int_t)e->bytes, "sha256", e->sha256));
        else
            printf("%-13s %-25s %8s  %s\n", e->alias ? e->alias : "", e->name, format_bytes(e->bytes).text,
                   e->repository);
    }
    return as_json ? console_json(json_pack("{so}", "models", list), err) : SPRIG_OK;
}

/* The download is sound even if this machine cannot run it, so only noise is a failure. */
static sprig_status check_once(session *s, const char *name, const char *path, sprig_error *err)
{
    if (hub_was_checked(name)) return SPRIG_OK;
    fprintf(stderr, "Checking that %s reads as language\n", name);
    language_verdict verdict;
    sprig_status status = session_open_runtime(s, err);
    if (status == SPRIG_OK) status = session_open_model(s, path, err);
    if (status == SPRIG_OK) status = language_check(s, &verdict, err);
    if (status != SPRIG_OK) {
        fprintf(stderr, "warning: the check could not be run: %s\n", err->message);
        return SPRIG_OK;
    }
    if (!verdict.passed) return sprig_fail(err, SPRIG_BAD_FILE, "%s: %s", path, verdict.summary);
    fprintf(stderr, "%s %s\n", name, verdict.summary);
    hub_mark_checked(name);
    return SPRIG_OK;
}

static sprig_status pull_main(arguments *args, sprig_error *err)
{
    bool as_json = arguments_find(args, "--json") != NULL;
    if (arguments_find(args, "--list")) return list_names(as_json, err);
    const char *name = args->operand;
    if (!name) return usage_error(args, err, "pull needs a NAME; see `sprig pull --list`");
    session s = {0};
    char path[PATH_MAX];
    sprig_status status = session_configure(&s, args, err);
    if (status == SPRIG_OK) status = hub_pull(name, path, err);
    if (status == SPRIG_OK && catalog_find(name) && !catalog_is_head(catalog_find(name)) &&
        !arguments_find(args, "--no-check"))
        status = check_once(&s, name, path, err);
    session_close(&s);
    if (status != SPRIG_OK) return status;
    if (as_json) return console_json(json_pack("{so}", "path", json_label(path)), err);
    puts(path);
    return SPRIG_OK;
}

const command pull_command = {
    "pull",
    "[NAME]",
    "Download a model, and print its path",
    "NAME is hf:OWNER/REPO[/FILE] or one from --list. Downloads resume, and are checked by their hashes.\n"
    "Models are kept in $SPRIG_CACHE, or else in sprig/ under $XDG_CACHE_HOME or ~/.cache.",
    {pull_flags, json_flags, config_flags, engine_flags},
    pull_main,
};
