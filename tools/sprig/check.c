#include "commands.h"
#include "console.h"
#include "language.h"

typedef struct checklist {
    json_t *cases;
    uint32_t passed, failed;
    bool as_json, verbose;
    sprig_error first_failure;
} checklist;

/* Cases that pass are printed only if they have something to say, or with --verbose. */
static void record(checklist *list, const char *name, bool passed, const char *detail)
{
    if (!passed && !list->failed) sprig_error_set(&list->first_failure, "%s: %s", name, detail);
    *(passed ? &list->passed : &list->failed) += 1;
    json_array_append_new(
        list->cases, json_pack("{so sb so}", "name", json_label(name), "ok", passed, "detail", json_label(detail)));
    if (!list->as_json && (detail || list->verbose))
        printf("%-6s %s%s%s\n", passed ? "ok" : "FAILED", name, detail ? ": " : "", detail ? detail : "");
}

static void record_backend_case(void *user, const char *name, const char *failure)
{
    record(user, name, !failure, failure);
}

static sprig_status check_language(session *s, checklist *list, sprig_error *err)
{
    language_verdict verdict;
    sprig_status status = language_check(s, &verdict, err);
    if (status == SPRIG_OK) record(list, s->path, verdict.passed, verdict.summary);
    return status;
}

static const struct {
    const char *name;
    float temperature;
} drafter_cases[] = {{"the drafter leaves a greedy reply as it was", 0},
                     {"the drafter leaves a sampled reply as it was", 1}};

enum { DRAFTER_CASES = sizeof drafter_cases / sizeof drafter_cases[0], DRAFTER_REPLY_TOKENS = 48 };

/* Appends each case's reply to `replies`, as an array of ids. */
static sprig_status collect_replies(session *s, json_t *replies, sprig_error *err)
{
    static const char text[] = "One, two, three, four. One, two, three, four. One, two,";
    sprig_tokens prompt = {0};
    sprig_status status = session_tokenize(s, s->path, (sprig_string){text, sizeof text - 1}, &prompt, err);
    if (status == SPRIG_OK) status = session_open_engine(s, (sprig_engine_limits){0}, err);
    for (size_t i = 0; status == SPRIG_OK && i < DRAFTER_CASES; i++) {
        sprig_sampling sampling = {
            .size = sizeof sampling, .temperature = drafter_cases[i].temperature, .top_p = 1, .repetition_penalty = 1};
        sprig_request request = {.size = sizeof request, .prompt = prompt.ids, .prompt_count = prompt.count};
        request.max_tokens = DRAFTER_REPLY_TOKENS;
        request.ignore_stops = true;
        request.sampling = &sampling;
        sprig_job *job = NULL;
        status = sprig_job_start(s->engine, &request, &job, err);
        if (status == SPRIG_OK) status = sprig_job_finish(job, err);
        if (status == SPRIG_OK)
            json_array_append_new(replies, json_ids(sprig_job_result(job)->tokens, sprig_job_result(job)->token_count));
        sprig_job_close(job);
    }
    sprig_tokens_free(&prompt);
    sprig_engine_close(s->engine);
    s->engine = NULL;
    return blame(s->path, status, err);
}

static sprig_status check_drafter(session *drafted, arguments *args, checklist *list, sprig_error *err)
{
    json_t *replies = json_array();
    session plain = {0};
    sprig_status status = collect_replies(drafted, replies, err);
    if (status == SPRIG_OK) status = session_configure(&plain, args, err);
    if (status == SPRIG_OK) status = sprig_config_set(plain.config, "drafter", "none", err);
    if (status == SPRIG_OK) status = session_open_runtime(&plain, err);
    if (status == SPRIG_OK) status = session_open_model(&plain, drafted->path, err);
    if (status == SPRIG_OK) status = collect_replies(&plain, replies, err);
    for (size_t i = 0; status == SPRIG_OK && i < DRAFTER_CASES; i++) {
        bool same = json_equal(json_array_get(replies, i), json_array_get(replies, DRAFTER_CASES + i));
        record(list, drafter_cases[i].name, same, same ? NULL : "the tokens differ from those with no drafter");
    }
    session_close(&plain);
    json_decref(replies);
    return status;
}

static sprig_status run_checks(session *s, arguments *args, checklist *list, sprig_error *err)
{
    const char *backend = arguments_text(args, "--backend"), *drafter = arguments_text(args, "--drafter");
    bool language = args->operand || (!backend && !drafter);
    sprig_status status = session_configure(s, args, err);
    if (status == SPRIG_OK) status = session_open_runtime(s, err);
    if (status == SPRIG_OK && (language || drafter)) status = session_open_model(s, NULL, err);
    if (status == SPRIG_OK && backend)
        status = sprig_check_backend(s->runtime, backend, record_backend_case, list, err);
    if (status == SPRIG_OK && language) status = check_language(s, list, err);
    if (status == SPRIG_OK && drafter) status = check_drafter(s, args, list, err);
    return status;
}

static sprig_status check_main(arguments *args, sprig_error *err)
{
    checklist list = {
        .cases = json_array(),
        .as_json = arguments_find(args, "--json") != NULL,
        .verbose = arguments_find(args, "--verbose") != NULL,
    };
    session s = {0};
    sprig_status status = run_checks(&s, args, &list, err);
    session_close(&s);
    if (status == SPRIG_OK && list.as_json)
        status = console_json(json_pack("{sI sI sO}", "passed", (json_int_t)list.passed, "failed",
                                        (json_int_t)list.failed, "cases", list.cases),
                              err);
    else if (status == SPRIG_OK)
        printf("%u passed, %u failed\n", list.passed, list.failed);
    json_decref(list.cases);
    if (status != SPRIG_OK || !list.failed) return status;
    (void)fflush(stdout);
    return sprig_fail(err, SPRIG_BAD_FILE, "%s", list.first_failure.message);
}

const command check_command = {
    "check",
    "[MODEL]",
    "Test a model, a backend or a drafter",
    "With MODEL, scores a built-in paragraph and fails a model that reads as noise.\n"
    "With --backend, runs every op against the plain C reference.\n"
    "With --drafter, checks that the model's replies are the same as without it.",
    {json_flags, config_flags, engine_flags},
    check_main,
};
