/* Whatever a drafter does, tokens and state are those of plain decoding. */
#include "../decode/fixture.h"
#include "common.h"
#include "scripted.h"

#include <dlfcn.h>

#define PLUGINS BUILD_DIR "/test-plugins"

static const char plugin_folder[] = PLUGINS;

enum { PROMPT = 50, REPLY = 130, MORE = 6 };

static const sprig_sampling samplings[] = {
    {.size = sizeof(sprig_sampling)},
    {.size = sizeof(sprig_sampling), .repetition_penalty = 1.4F, .frequency_penalty = 0.5F},
    {.size = sizeof(sprig_sampling), .temperature = 3, .top_k = 20, .top_p = 0.9F, .presence_penalty = 1.5F, .seed = 1},
    {.size = sizeof(sprig_sampling), .temperature = 2, .min_p = 0.01F, .seed = 2},
};
static const sprig_engine_limits with_cache = {.checkpoint_bytes = 16 << 20};

static drafter_script *open_scripted(fixture *f, const char *drafter)
{
    ASSERT_OK(fixture_open(f, (const char *[]){"plugin_path", plugin_folder, "drafter", drafter, NULL}, with_cache));
    return dlsym(dlopen(PLUGINS "/scripted.so", RTLD_NOW), "script");
}

static void reply_to(fixture *f, reply *r, const int32_t *prompt, uint32_t count, uint32_t tokens, uint32_t stop_after,
                     const sprig_sampling *sampling)
{
    sprig_request request = request_for(r, prompt, count, tokens, sampling);
    r->stop_after = stop_after;
    run_request(f, &request);
}

/* Each reply is stopped by the caller at a seeded length, so that some stops fall inside an accepted run. The state
 * that it leaves is then seen through a prompt that goes on from there. */
START_TEST(scripted_drafts_change_nothing)
{
    static reply truth, plain, drafted;
    int32_t text[PROMPT + REPLY + MORE];
    fixture without, with;
    ASSERT_OK(fixture_open(&without, NULL, (sprig_engine_limits){0}));
    drafter_script *script = open_scripted(&with, _i >= WITH_LOGITS ? "scripted"
                                                  : _i == ALL_WRONG ? "{plugin: scripted, draft_tokens: 3}"
                                                                    : "{plugin: scripted, draft_tokens: 15}");
    uint32_t rounds = 0, drafts = 0, accepted = 0;
    for (uint64_t seed = 0; seed < 4 || rounds < 100; seed++) {
        const sprig_sampling *sampling = &samplings[seed % 4];
        random_prompt(text, PROMPT + REPLY + MORE, seed);
        reply_to(&without, &truth, text, PROMPT, REPLY, 0, sampling);
        memcpy(text + PROMPT, truth.tokens, REPLY * sizeof *text);
        *script = (drafter_script){.kind = _i, .truth = text, .truth_count = PROMPT + REPLY, .seed = seed};

        truth.count = REPLY - (uint32_t)(mix64(seed) % 40);
        reply_to(&with, &drafted, text, PROMPT, REPLY, truth.count, sampling);
        assert_same_reply(&truth, &drafted);
        rounds += drafted.result.rounds;
        drafts += drafted.result.drafted;
        accepted += drafted.result.accepted;
        ck_assert_uint_eq(drafted.result.drafting_stopped,
                          _i == FAILING ? SPRIG_DRAFTING_FAILED : SPRIG_DRAFTING_GOES_ON);

        uint32_t length = PROMPT + truth.count;
        text[length] ^= 1;
        reply_to(&without, &plain, text, length + 1, MORE, 0, sampling);
        reply_to(&with, &drafted, text, length + 1, MORE, 0, sampling);
        ck_assert_uint_eq(drafted.result.cached_tokens, length - 1);
        assert_same_reply(&plain, &drafted);
    }
    ck_assert_int_eq(drafts > 0, _i != EMPTY);
    ck_assert_int_eq(accepted > 0, _i != EMPTY && _i != ALL_WRONG);
    if (_i == ALL_RIGHT) ck_assert_uint_gt(accepted, 12 * rounds);
    ck_assert_int_eq(strstr(with.log, "going on without drafter scripted: scripted to fail") != NULL, _i == FAILING);
    fixture_close(&with);
    fixture_close(&without);
}
END_TEST

START_TEST(only_auto_leaves_doubtful_drafts_unchecked)
{
    static reply truth, drafted;
    int32_t text[PROMPT + REPLY];
    fixture f;
    drafter_script *script = open_scripted(&f, _i ? "scripted" : "{plugin: scripted, draft_tokens: 1}");
    random_prompt(text, PROMPT, 2);
    *script = (drafter_script){.kind = EMPTY};
    reply_to(&f, &truth, text, PROMPT, REPLY, 0, NULL);
    memcpy(text + PROMPT, truth.tokens, REPLY * sizeof *text);
    *script = (drafter_script){.kind = WITH_LOGITS, .truth = text, .truth_count = PROMPT + REPLY};
    reply_to(&f, &drafted, text, PROMPT, REPLY, 0, NULL);
    assert_same_reply(&truth, &drafted);
    ck_assert_uint_gt(drafted.result.accepted, 0);
    ck_assert_uint_eq(drafted.result.drafted - drafted.result.accepted, _i ? 0 : script->wrong);
    if (!_i) ck_assert_uint_gt(script->wrong, 10);
    fixture_close(&f);
}
END_TEST

START_TEST(the_noise_foretells_the_sampler)
{
    static reply r;
    int32_t prompt[PROMPT];
    fixture f;
    drafter_script *script = open_scripted(&f, "{plugin: scripted, draft_tokens: 3}");
    random_prompt(prompt, PROMPT, 1);
    for (int sampled = 0; sampled < 2; sampled++) {
        *script = (drafter_script){.kind = WITH_LOGITS};
        reply_to(&f, &r, prompt, PROMPT, 40, 0, &samplings[3 * sampled]);
        ck_assert_int_eq(script->against_noise == 0, sampled);
    }
    fixture_close(&f);
}
END_TEST

START_TEST(the_cutoff_stops_drafting_and_upkeep_within_a_reply)
{
    static reply r;
    int32_t prompt[PROMPT];
    fixture f;
    drafter_script *script = open_scripted(&f, "{plugin: scripted, draft_tokens: 2, cutoff: 60}");
    random_prompt(prompt, PROMPT, 1);
    *script = (drafter_script){.kind = EMPTY};
    reply_to(&f, &r, prompt, PROMPT, 40, 0, NULL);
    ck_assert_uint_eq(script->last_position, 60);
    ck_assert_uint_eq(script->committed, 61);
    ck_assert_uint_eq(r.result.drafting_stopped, SPRIG_DRAFTING_CUT_OFF);
    ck_assert_uint_eq(r.result.drafting_stopped_at, 61);
    fixture_close(&f);
}
END_TEST

/* An `auto` drafter has plain steps timed first, but a pass that holds a prompt cannot be one of those. */
START_TEST(a_prompt_being_read_holds_up_no_drafter)
{
    static reply first, second;
    int32_t prompt[400];
    fixture f;
    const char *settings[] = {"drafter", "[{plugin: mtp, draft_tokens: 2}, lookup]", NULL};
    ASSERT_OK(fixture_open(&f, settings, (sprig_engine_limits){.jobs = 2, .chunk = 32}));
    random_prompt(prompt, 400, 4);
    sprig_request brief = request_for(&first, prompt, 10, 8, NULL), slow = request_for(&second, prompt, 400, 1, NULL);
    sprig_job *replying, *reading;
    ASSERT_OK(sprig_job_start(f.engine, &brief, &replying, &test_error));
    ASSERT_OK(sprig_job_start(f.engine, &slow, &reading, &test_error));
    ASSERT_OK(sprig_job_finish(replying, &test_error));
    ck_assert_uint_eq(sprig_job_result(reading)->token_count, 0);
    ck_assert_uint_gt(sprig_job_result(replying)->drafted, 0);
    sprig_job_close(replying);
    sprig_job_close(reading);
    fixture_close(&f);
}
END_TEST

START_TEST(the_head_drafts_for_several_jobs_and_reused_prompts)
{
    enum { JOBS = 3 };
    static reply alone[JOBS], together[JOBS];
    int32_t prompt[100];
    fixture without, with;
    ASSERT_OK(fixture_open(&without, NULL, (sprig_engine_limits){0}));
    const char *settings[] = {"drafter",
                              "[{plugin: lookup, draft_tokens: 2}, {plugin: mtp, draft_tokens: 4, shortlist: 256}]",
                              "drafter.1.chain", _i ? "host" : "device", NULL};
    ASSERT_OK(fixture_open(&with, settings, (sprig_engine_limits){.jobs = JOBS, .checkpoint_bytes = 32 << 20}));
    random_prompt(prompt, 100, 3);
    for (int again = 0; again < 2; again++) {
        sprig_job *jobs[JOBS];
        for (uint32_t j = 0; j < JOBS; j++) {
            reply_to(&without, &alone[j], prompt, 80 + 5 * j, 30 + j, 0, &samplings[j]);
            sprig_request request = request_for(&together[j], prompt, 80 + 5 * j, 30 + j, &samplings[j]);
            request.checkpoints = (uint32_t[]){70};
            request.checkpoint_count = 1;
            ASSERT_OK(sprig_job_start(with.engine, &request, &jobs[j], &test_error));
        }
        for (uint32_t j = 0; j < JOBS; j++) {
            ASSERT_OK(sprig_job_finish(jobs[j], &test_error));
            assert_same_reply(&alone[j], &together[j]);
            ck_assert_uint_gt(sprig_job_result(jobs[j])->drafted, 0);
            ck_assert_uint_eq(sprig_job_result(jobs[j])->cached_tokens, again ? 70 : 0);
            sprig_job_close(jobs[j]);
        }
    }
    fixture_close(&with);
    fixture_close(&without);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("speculation");
    TCase *cases = tcase_create("speculation");
    tcase_add_loop_test(cases, scripted_drafts_change_nothing, 0, SCRIPT_KINDS);
    tcase_add_loop_test(cases, only_auto_leaves_doubtful_drafts_unchecked, 0, 2);
    tcase_add_test(cases, the_noise_foretells_the_sampler);
    tcase_add_test(cases, the_cutoff_stops_drafting_and_upkeep_within_a_reply);
    tcase_add_test(cases, a_prompt_being_read_holds_up_no_drafter);
    tcase_add_loop_test(cases, the_head_drafts_for_several_jobs_and_reused_prompts, 0, 2);
    suite_add_tcase(suite, cases);
    return suite;
}
