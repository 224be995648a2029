/* The `model` drafter and the test plugin `block`, with several jobs at once and reused prompts. */
#include "../decode/fixture.h"

enum { PROMPT = 100, REPLY = 90, JOBS = 3, SHARED = 70 };

static const char plugin_folder[] = BUILD_DIR "/test-plugins";
static const sprig_sampling hot = {
    .size = sizeof hot, .temperature = 3, .top_k = 20, .top_p = 0.9F, .presence_penalty = 1.5F, .seed = 5};
static const sprig_engine_limits busy = {.jobs = JOBS, .chunk = 48, .checkpoint_bytes = 32 << 20};

static void open_with(fixture *f, const char *drafter, const char *head, sprig_engine_limits limits)
{
    const char *settings[] = {"plugin_path", plugin_folder, "drafter", drafter, "drafter.head", head, NULL};
    ASSERT_OK(fixture_open(f, settings, limits));
}

/* Replies to prompts that share their start: first to one, and then to the others at once from its checkpoint. */
static void converse(fixture *f, reply *replies)
{
    sprig_job *jobs[1 + JOBS];
    int32_t prompt[PROMPT];
    for (uint32_t i = 0; i <= JOBS; i++) {
        random_prompt(prompt, SHARED, 1);
        random_prompt(prompt + SHARED, PROMPT - SHARED, 2 + i);
        sprig_request request =
            request_for(&replies[i], prompt, PROMPT - 7 * i, REPLY / (i ? 2 : 1), i % 2 ? NULL : &hot);
        request.checkpoints = (uint32_t[]){SHARED};
        request.checkpoint_count = 1;
        if (i)
            ASSERT_OK(sprig_job_start(f->engine, &request, &jobs[i], &test_error));
        else
            run_request(f, &request);
    }
    for (uint32_t i = 1; i <= JOBS; i++) {
        ASSERT_OK(sprig_job_finish(jobs[i], &test_error));
        replies[i].result = *sprig_job_result(jobs[i]);
        ck_assert_uint_eq(replies[i].result.cached_tokens, SHARED);
        sprig_job_close(jobs[i]);
    }
    fixture_close(f);
}

/* Leaves the replies with this drafter in `drafted`, having checked them against plain decoding. */
static void assert_no_change(const char *drafter, const char *head, reply *drafted)
{
    static reply plain[1 + JOBS];
    fixture f;
    open_with(&f, "none", "auto", busy);
    converse(&f, plain);
    open_with(&f, drafter, head, busy);
    converse(&f, drafted);
    for (uint32_t i = 0; i <= JOBS; i++) {
        assert_same_reply(&plain[i], &drafted[i]);
        ck_assert_uint_eq(drafted[i].result.invalid_proposals + drafted[i].result.drafting_stopped, 0);
    }
}

/* Logits depend only on the tokens before them, so a twin is wrong only if its cache, its state or its sampling is. */
START_TEST(a_twin_of_the_model_is_always_right)
{
    static reply drafted[1 + JOBS];
    assert_no_change("{plugin: model, draft_tokens: 4}", TINY_MODEL, drafted);
    for (uint32_t i = 0; i <= JOBS; i++) {
        ck_assert_uint_eq(drafted[i].result.accepted, drafted[i].result.drafted);
        ck_assert_uint_ge(drafted[i].result.accepted, 3 * drafted[i].result.rounds);
    }
}
END_TEST

START_TEST(a_block_of_random_guesses_changes_nothing)
{
    static reply drafted[1 + JOBS];
    assert_no_change("{plugin: block, draft_tokens: 15}", "auto", drafted);
    for (uint32_t i = 0; i <= JOBS; i++)
        ck_assert_uint_gt(drafted[i].result.drafted, 10 * drafted[i].result.rounds);
}
END_TEST

static uint64_t cache_bytes(const char *drafter, const char *context)
{
    fixture f;
    ASSERT_OK(fixture_open(&f, (const char *[]){"drafter", drafter, "context", context, NULL},
                           (sprig_engine_limits){.jobs = JOBS, .chunk = 48}));
    uint64_t bytes = sprig_engine_describe(f.engine)->cache_bytes;
    fixture_close(&f);
    return bytes;
}

START_TEST(a_drafters_cache_does_not_grow_past_its_cutoff)
{
    uint64_t models_own = cache_bytes("none", "2K") - cache_bytes("none", "1K");
    const char *cut = "{plugin: mtp, cutoff: 200}", *whole = "{plugin: mtp, cutoff: none}";
    ck_assert_uint_eq(cache_bytes(cut, "2K") - cache_bytes(cut, "1K"), models_own);
    ck_assert_uint_gt(cache_bytes(whole, "2K") - cache_bytes(whole, "1K"), models_own);
}
END_TEST

/* Long sequences put the model's pages far beyond the drafter's few, which are all taken, saved and taken again. Some
 * prompts end just before the cutoff and some far past it, and so do the checkpoints that they start from. */
START_TEST(a_twin_stays_right_while_its_few_pages_change_hands)
{
    enum { CUTOFF = 120, LONG = 330 };
    static reply replies[JOBS];
    fixture f;
    sprig_job *jobs[JOBS];
    int32_t prompt[LONG];
    uint32_t reused = 0;
    open_with(&f, "{plugin: model, draft_tokens: 15, cutoff: 120}", TINY_MODEL,
              (sprig_engine_limits){.jobs = JOBS, .chunk = 48, .checkpoints = 4});
    for (uint32_t round = 0; round < 5; round++) {
        for (uint32_t i = 0; i < JOBS; i++) {
            uint32_t length = (round + i) % JOBS ? CUTOFF - 10 * i : LONG;
            random_prompt(prompt, LONG, round / 2);
            random_prompt(prompt + length - 20, 20, 10 + round * JOBS + i);
            sprig_request request = request_for(&replies[i], prompt, length, 30, NULL);
            request.checkpoints = (uint32_t[]){SHARED, LONG - 30};
            request.checkpoint_count = 2;
            ASSERT_OK(sprig_job_start(f.engine, &request, &jobs[i], &test_error));
        }
        for (uint32_t i = 0; i < JOBS; i++) {
            ASSERT_OK(sprig_job_finish(jobs[i], &test_error));
            const sprig_result *result = sprig_job_result(jobs[i]);
            ck_assert_uint_eq(result->accepted, result->drafted);
            ck_assert_int_eq(result->drafted > 0, (round + i) % JOBS > 0);
            reused += result->cached_tokens > 0;
            sprig_job_close(jobs[i]);
        }
    }
    ck_assert_uint_ge(reused, JOBS);
    fixture_close(&f);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("network drafters");
    TCase *cases = tcase_create("network drafters");
    tcase_add_test(cases, a_twin_of_the_model_is_always_right);
    tcase_add_test(cases, a_block_of_random_guesses_changes_nothing);
    tcase_add_test(cases, a_drafters_cache_does_not_grow_past_its_cutoff);
    tcase_add_test(cases, a_twin_stays_right_while_its_few_pages_change_hands);
    suite_add_tcase(suite, cases);
    return suite;
}
