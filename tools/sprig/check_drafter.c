/* `check --drafter`: replies with and without a drafter, and how often it guesses right. */
#include "../common/shown.h"
#include "checklist.h"
#include "generate.h"

enum { PROMPTS = 5, REPLY_TOKENS = 96, PLACES = 15 };

static const struct {
    const char *name, *text;
} prompts[PROMPTS] = {
    {"prose", "Tell me a story."},
    {"code", "Write a Python function that merges two sorted lists, with a docstring."},
    {"quoting",
     "Repeat this exactly: The ferry leaves the north pier at nine, stops at both islands, and is back by noon."},
    {"French", "Explique en français pourquoi les feuilles changent de couleur en automne."},
    {"Russian", "Расскажи по-русски, почему летом дни длиннее, чем зимой."},
};

/* Each way is run with the drafter and without. The last two reuse the prompts of the first. */
static const struct {
    const char *name;
    float temperature;
    uint32_t jobs;
} ways[] = {{"greedy replies are the same as with no drafter", 0, 1},
            {"sampled replies are the same as with no drafter", 1, 1},
            {"replies that share passes are the same as with no drafter", 0, PROMPTS}};

enum { WAYS = sizeof ways / sizeof ways[0] };

typedef struct outcome {
    json_t *replies[WAYS];
    sprig_result results[WAYS][PROMPTS]; /* Their pointers are not kept alive. */
    bool started;
} outcome;

static sprig_status start_job(session *s, arguments *args, uint32_t prompt, float temperature, sprig_job **job,
                              sprig_error *err)
{
    json_t *variables = json_pack("{s[{ss ss}]}", "messages", "role", "user", "content", prompts[prompt].text);
    sprig_prompt *rendered = NULL;
    sprig_status status = render_conversation(s, args, variables, THINKING_OFF, &rendered, err);
    json_decref(variables);
    if (status != SPRIG_OK) return status;
    sprig_sampling sampling = {.size = sizeof sampling, .temperature = temperature, .top_k = 20, .seed = prompt};
    uint32_t checkpoint = rendered->tokens.count - 1;
    sprig_request request = {.size = sizeof request,
                             .prompt = rendered->tokens.ids,
                             .prompt_count = rendered->tokens.count,
                             .max_tokens = REPLY_TOKENS,
                             .sampling = &sampling,
                             .checkpoints = &checkpoint,
                             .checkpoint_count = 1};
    status = sprig_job_start(s->engine, &request, job, err);
    sprig_prompt_free(rendered);
    return status;
}

static sprig_status run_way(session *s, arguments *args, uint32_t way, outcome *o, sprig_error *err)
{
    sprig_job *jobs[PROMPTS] = {0};
    sprig_status status = SPRIG_OK;
    o->replies[way] = json_array();
    for (uint32_t first = 0; first < PROMPTS && status == SPRIG_OK; first += ways[way].jobs) {
        for (uint32_t i = first; i < first + ways[way].jobs && status == SPRIG_OK; i++)
            status = start_job(s, args, i, ways[way].temperature, &jobs[i], err);
        for (uint32_t i = first; i < first + ways[way].jobs; i++) {
            if (status == SPRIG_OK) status = session_finish_job(s, jobs[i], err);
            if (status == SPRIG_OK) {
                const sprig_result *result = sprig_job_result(jobs[i]);
                o->results[way][i] = *result;
                json_array_append_new(o->replies[way], json_ids(result->tokens, result->token_count));
            }
            sprig_job_close(jobs[i]);
        }
    }
    return status;
}

static sprig_status run_ways(session *s, arguments *args, outcome *o, sprig_error *err)
{
    sprig_status status = session_open_template(s, err);
    sprig_engine_limits limits = {.jobs = PROMPTS, .checkpoints = 3 * PROMPTS};
    if (status == SPRIG_OK) status = session_open_engine(s, limits, err);
    if (status == SPRIG_OK) o->started = strcmp(sprig_engine_describe(s->engine)->drafter, "none") != 0;
    for (uint32_t way = 0; way < WAYS && status == SPRIG_OK; way++)
        status = run_way(s, args, way, o, err);
    sprig_engine_close(s->engine);
    s->engine = NULL;
    return status;
}

static double share(uint32_t part, uint32_t whole)
{
    return whole ? (double)part / whole : 0;
}

static void report_acceptance(checklist *list, const sprig_result *results)
{
    json_t *by_prompt = json_array(), *by_place = json_array();
    for (uint32_t i = 0; i < PROMPTS; i++) {
        const sprig_result *r = &results[i];
        double a_round = share(r->token_count - 1, r->rounds), acceptance = share(r->accepted, r->drafted);
        json_array_append_new(by_prompt, json_pack("{ss si si so so}", "name", prompts[i].name, "drafted",
                                                   (int)r->drafted, "accepted", (int)r->accepted, "acceptance",
                                                   json_figure(acceptance), "tokens_per_round", json_figure(a_round)));
        if (!list->as_json)
            printf("prompt %-8s %.2f tokens a round, %3.0f%% of %u drafts accepted\n", prompts[i].name, a_round,
                   100 * acceptance, r->drafted);
    }
    for (uint32_t place = 0; place < PLACES; place++) {
        uint32_t reached = 0, accepted = 0;
        for (uint32_t i = 0; i < PROMPTS; i++) {
            reached += results[i].reached_at[place];
            accepted += results[i].accepted_at[place];
        }
        if (!reached) break;
        json_array_append_new(by_place, json_pack("{si si so}", "reached", (int)reached, "accepted", (int)accepted,
                                                  "acceptance", json_figure(share(accepted, reached))));
        if (!list->as_json)
            printf("draft %-9u %3.0f%% accepted, of the %u that were reached\n", place + 1,
                   100 * share(accepted, reached), reached);
    }
    json_object_set_new(list->report, "prompts", by_prompt);
    json_object_set_new(list->report, "positions", by_place);
}

static void judge(checklist *list, const outcome *with, const outcome *without, bool should_draft)
{
    uint32_t invalid = 0, failures = 0;
    for (uint32_t way = 0; way < WAYS; way++) {
        bool same = json_equal(with->replies[way], without->replies[way]);
        checklist_record(list, ways[way].name, same, same ? NULL : "the tokens differ");
        for (uint32_t i = 0; i < PROMPTS; i++) {
            invalid += with->results[way][i].invalid_proposals;
            failures += with->results[way][i].drafting_stopped == SPRIG_DRAFTING_FAILED;
        }
    }
    bool started = with->started || !should_draft;
    checklist_record(list, "the drafter starts", started, started ? NULL : "it has nothing to draft with");
    checklist_record(list, "its calls succeed", !failures, failures ? "one failed, and it was switched off" : NULL);
    checklist_record(list, "its proposals keep the contract", !invalid,
                     invalid ? "some had more tokens than were asked for, or ids that are no tokens" : NULL);
    if (with->started) report_acceptance(list, with->results[0]);
}

sprig_status check_drafter(session *drafted, arguments *args, checklist *list, sprig_error *err)
{
    static outcome with, without;
    session plain = {0};
    sprig_status status = session_refuse_piped_pipelines(args, err);
    if (status == SPRIG_OK) status = run_ways(drafted, args, &with, err);
    if (status == SPRIG_OK) status = session_configure(&plain, args, err);
    if (status == SPRIG_OK) status = sprig_config_set(plain.config, "drafter", "none", err);
    if (status == SPRIG_OK) status = session_open_runtime(&plain, err);
    if (status == SPRIG_OK) status = session_open_model(&plain, drafted->path, err);
    if (status == SPRIG_OK) status = run_ways(&plain, args, &without, err);
    if (status == SPRIG_OK) judge(list, &with, &without, strcasecmp(arguments_text(args, "--drafter"), "none") != 0);
    session_close(&plain);
    for (uint32_t way = 0; way < WAYS; way++) {
        json_decref(with.replies[way]);
        json_decref(without.replies[way]);
    }
    return status;
}
