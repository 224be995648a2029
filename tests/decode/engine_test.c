#include "fixture.h"

#include <math.h>

static const sprig_sampling hot = {
    .size = sizeof hot, .temperature = 2.5F, .top_k = 30, .presence_penalty = 1, .seed = 7};
static const char *const models[] = {TINY_MODEL, TINY_DIR "/mlx-4bit"};

START_TEST(jobs_that_share_passes_reply_as_they_would_alone)
{
    enum { JOBS = 4 };
    static reply alone[JOBS], together[JOBS];
    int32_t prompts[JOBS][150];
    sprig_job *jobs[JOBS];
    fixture f;
    ASSERT_OK(fixture_open(&f, (const char *[]){"model", models[_i], NULL},
                           (sprig_engine_limits){.jobs = JOBS, .chunk = 32}));
    for (uint32_t j = 0; j < JOBS; j++) {
        random_prompt(prompts[j], 150, j);
        sprig_request request = request_for(&alone[j], prompts[j], 150 - 45 * j, 20 + j, &hot);
        run_request(&f, &request);
    }
    for (uint32_t j = 0; j < JOBS; j++) {
        sprig_request request = request_for(&together[j], prompts[j], 150 - 45 * j, 20 + j, &hot);
        request.want_logits = j % 2;
        ASSERT_OK(sprig_job_start(f.engine, &request, &jobs[j], &test_error));
        for (int step = 0; step < 3; step++)
            ASSERT_OK(sprig_engine_step(f.engine, &test_error));
    }
    sprig_job *extra = NULL;
    sprig_request fifth = {.size = sizeof fifth, .prompt = prompts[0], .prompt_count = 1};
    ASSERT_FAILS(sprig_job_start(f.engine, &fifth, &extra, &test_error), "all 4 jobs");
    for (uint32_t j = 0; j < JOBS; j++) {
        ASSERT_OK(sprig_job_finish(jobs[j], &test_error));
        ck_assert_uint_eq(together[j].count, 20 + j);
        assert_same_reply(&alone[j], &together[j]);
        sprig_job_close(jobs[j]);
    }
    fixture_close(&f);
}
END_TEST

START_TEST(a_reused_prompt_gives_the_same_bits)
{
    static reply first, cold, warm;
    int32_t prompt[300];
    fixture plain, cached;
    ASSERT_OK(fixture_open(&plain, NULL, (sprig_engine_limits){0}));
    ASSERT_OK(fixture_open(&cached, NULL, (sprig_engine_limits){.checkpoint_bytes = 64 << 20}));
    random_prompt(prompt, 300, 1);
    sprig_request request = request_for(&first, prompt, 200, 10, &hot);
    request.checkpoints = (uint32_t[]){64, 150};
    request.checkpoint_count = 2;
    run_request(&cached, &request);
    memcpy(prompt + 200, first.tokens, 10 * sizeof *prompt);

    /* The next turn, and then edits ever nearer the start. */
    const struct {
        uint32_t edit, reused;
    } turns[] = {{250, 209}, {180, 150}, {100, 64}, {10, 0}};
    for (size_t i = 0; i < 4; i++) {
        prompt[turns[i].edit] ^= 1;
        request = request_for(&cold, prompt, 260, 8, &hot);
        run_request(&plain, &request);
        request = request_for(&warm, prompt, 260, 8, &hot);
        run_request(&cached, &request);
        ck_assert_uint_eq(cold.result.cached_tokens, 0);
        ck_assert_uint_eq(warm.result.cached_tokens, turns[i].reused);
        assert_same_reply(&cold, &warm);
    }
    fixture_close(&plain);
    fixture_close(&cached);
}
END_TEST

START_TEST(the_oldest_checkpoints_give_way_to_the_budget)
{
    static reply r;
    int32_t prompt[101];
    fixture f;
    ASSERT_OK(fixture_open(&f, NULL, (sprig_engine_limits){.checkpoint_bytes = 8 << 20}));
    for (uint64_t seed = 0; seed < 20; seed++) {
        random_prompt(prompt, 101, seed);
        sprig_request request = request_for(&r, prompt, 100, 0, NULL);
        run_request(&f, &request);
        ck_assert_uint_eq(r.result.finish, SPRIG_FINISH_LENGTH);
    }
    for (int newest = 1; newest >= 0; newest--) {
        random_prompt(prompt, 101, newest ? 19 : 0);
        sprig_request request = request_for(&r, prompt, 101, 1, NULL);
        run_request(&f, &request);
        ck_assert_uint_eq(r.result.cached_tokens, newest ? 100 : 0);
    }
    fixture_close(&f);
}
END_TEST

START_TEST(a_reply_never_evicts_its_own_checkpoint)
{
    static reply r;
    int32_t prompt[40];
    fixture f;
    ASSERT_OK(fixture_open(&f, NULL, (sprig_engine_limits){.checkpoints = 1}));
    random_prompt(prompt, 40, 4);
    for (uint32_t stable = 10; stable < 40; stable += 10) {
        sprig_request request = request_for(&r, prompt, stable + 2, 3, NULL);
        request.checkpoints = &stable;
        request.checkpoint_count = 1;
        run_request(&f, &request);
        ck_assert_uint_eq(r.result.cached_tokens, stable - 10);
    }
    fixture_close(&f);
}
END_TEST

/* With no checkpoint named and room for one or two, and then as `sprig chat` does it. */
START_TEST(each_turn_resumes_after_the_last_reply)
{
    enum { FIRST = 200, REPLY = 8, QUESTION = 5, TURNS = 5 };
    static reply r;
    int32_t prompt[FIRST + TURNS * (REPLY + QUESTION)];
    fixture f;
    ASSERT_OK(fixture_open(&f, NULL, (sprig_engine_limits){.checkpoints = _i ? 2 : 1}));
    random_prompt(prompt, sizeof prompt / sizeof *prompt, 5);
    for (uint32_t turn = 0, length = FIRST; turn < TURNS; turn++, length += REPLY + QUESTION) {
        uint32_t stable = length - 2;
        sprig_request request = request_for(&r, prompt, length, REPLY, NULL);
        request.checkpoints = &stable;
        request.checkpoint_count = _i == 2;
        run_request(&f, &request);
        ck_assert_uint_eq(r.result.cached_tokens, turn ? length - QUESTION - 1 : 0);
        memcpy(prompt + length, r.tokens, REPLY * sizeof *prompt);
    }
    fixture_close(&f);
}
END_TEST

START_TEST(only_a_much_shorter_prompt_overtakes_a_long_one)
{
    enum { CHUNK = 16, LONG = 20 * CHUNK };
    /* The second prompt's length, and the pass in which each of the two gets its first token. */
    static const uint32_t cases[][3] = {{CHUNK, 21, 1}, {3 * CHUNK, 23, 5}, {LONG - CHUNK, 20, 39}};
    static reply replies[2];
    int32_t prompt[LONG];
    sprig_job *jobs[2];
    uint32_t passes[2] = {0};
    fixture f;
    ASSERT_OK(fixture_open(&f, NULL, (sprig_engine_limits){.jobs = 2, .chunk = CHUNK}));
    for (uint32_t j = 0; j < 2; j++) {
        random_prompt(prompt, LONG, j);
        sprig_request request = request_for(&replies[j], prompt, j ? cases[_i][0] : LONG, 1, NULL);
        ASSERT_OK(sprig_job_start(f.engine, &request, &jobs[j], &test_error));
    }
    while (!replies[0].count || !replies[1].count) {
        for (uint32_t j = 0; j < 2; j++)
            passes[j] += !replies[j].count;
        ASSERT_OK(sprig_engine_step(f.engine, &test_error));
    }
    for (uint32_t j = 0; j < 2; j++) {
        ck_assert_uint_eq(passes[j], cases[_i][1 + j]);
        sprig_job_close(jobs[j]);
    }
    fixture_close(&f);
}
END_TEST

START_TEST(a_reply_ends_with_the_context)
{
    static reply r;
    int32_t prompt[70];
    fixture f;
    sprig_job *job = NULL;
    ASSERT_OK(fixture_open(&f, (const char *[]){"context", "70", NULL}, (sprig_engine_limits){0}));
    random_prompt(prompt, 70, 2);
    sprig_request request = request_for(&r, prompt, 60, 500, NULL);
    run_request(&f, &request);
    ck_assert_uint_eq(r.count, 10);
    ck_assert_uint_eq(r.result.finish, SPRIG_FINISH_CONTEXT);
    request.prompt_count = 70;
    ck_assert_int_eq(sprig_job_start(f.engine, &request, &job, &test_error), SPRIG_TOO_LONG);
    request.prompt_count = 0;
    ASSERT_FAILS(sprig_job_start(f.engine, &request, &job, &test_error), "no tokens");
    request.prompt_count = 5;
    prompt[3] = TINY_VOCABULARY;
    ASSERT_FAILS(sprig_job_start(f.engine, &request, &job, &test_error), "token 4 has the id 768");
    fixture_close(&f);
}
END_TEST

static void favour_padding(void *user, float *logits, uint32_t count)
{
    (void)user;
    for (uint32_t i = 0; i < count; i++)
        logits[i] = i >= 737 ? 1000 : i == 5 ? 0 : -INFINITY;
}

static void forbid_all(void *user, float *logits, uint32_t count)
{
    (void)user;
    for (uint32_t i = 0; i < count; i++)
        logits[i] = -INFINITY;
}

START_TEST(masks_are_obeyed_and_padding_is_never_sampled)
{
    static reply r;
    fixture f;
    sprig_job *job = NULL;
    ASSERT_OK(fixture_open(&f, NULL, (sprig_engine_limits){0}));
    sprig_request request = request_for(&r, (int32_t[]){1, 2}, 2, 3, &hot);
    request.mask = favour_padding;
    run_request(&f, &request);
    ck_assert(r.tokens[0] == 5 && r.tokens[1] == 5 && r.tokens[2] == 5);
    request.mask = forbid_all;
    ASSERT_OK(sprig_job_start(f.engine, &request, &job, &test_error));
    ASSERT_FAILS(sprig_job_finish(job, &test_error), "no token can be sampled");
    sprig_job_close(job);
    fixture_close(&f);
}
END_TEST

START_TEST(sampling_defaults_follow_the_mode_and_the_config)
{
    fixture f;
    sprig_sampling plain = {.size = sizeof plain}, thinking = plain, greedy = plain;
    ASSERT_OK(fixture_open(&f, (const char *[]){"sampling.frequency_penalty", "0.25", NULL}, (sprig_engine_limits){0}));
    sprig_sampling_defaults(f.engine, false, -1, &plain);
    sprig_sampling_defaults(f.engine, true, -1, &thinking);
    sprig_sampling_defaults(f.engine, false, 0, &greedy);
    ck_assert(plain.temperature == 0.7F && plain.top_p == 0.8F && plain.top_k == 20 && plain.presence_penalty == 1.5F);
    ck_assert(thinking.temperature == 1 && thinking.top_p == 0.95F && thinking.presence_penalty == 1);
    ck_assert(greedy.temperature == 0 && greedy.presence_penalty == 0 && greedy.frequency_penalty == 0.25F);
    ck_assert_uint_ne(plain.seed, thinking.seed);
    fixture_close(&f);
}
END_TEST

START_TEST(too_many_jobs_are_refused)
{
    fixture f;
    ASSERT_FAILS(fixture_open(&f, NULL, (sprig_engine_limits){.jobs = 65}), "the limit is 64");
    fixture_close(&f);
}
END_TEST

struct sprig_file {
    sprig_file_info info;
    int closings;
};

static const sprig_file_info *held_info(const sprig_file *file)
{
    return &file->info;
}

static void held_close(sprig_file *file)
{
    file->closings++;
}

START_TEST(an_adopted_model_is_checked_and_closed_once)
{
    const sprig_format whole = {.size = sizeof whole, .info = held_info, .close = held_close},
                       unclosed = {.size = sizeof unclosed, .info = held_info},
                       blind = {.size = sizeof blind, .close = held_close};
    fixture f;
    ASSERT_OK(fixture_open(&f, NULL, (sprig_engine_limits){0}));
    sprig_file held = {*sprig_model_info(f.model), 0}, empty = {{.size = sizeof empty.info}, 0};
    sprig_model *model;
    ASSERT_FAILS(sprig_model_adopt(f.runtime, "mine", &blind, &empty, &model, &test_error), "no `info` call");
    ASSERT_FAILS(sprig_model_adopt(f.runtime, "mine", &whole, &empty, &model, &test_error), "neither a model nor");
    ck_assert_int_eq(empty.closings, 2);
    for (int i = 0; i < 2; i++) {
        ASSERT_OK(sprig_model_adopt(f.runtime, "mine", i ? &whole : &unclosed, &held, &model, &test_error));
        sprig_model_close(model);
        ck_assert_int_eq(held.closings, i);
    }
    fixture_close(&f);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("engine");
    TCase *cases = tcase_create("engine");
    tcase_add_loop_test(cases, jobs_that_share_passes_reply_as_they_would_alone, 0, 2);
    tcase_add_test(cases, a_reused_prompt_gives_the_same_bits);
    tcase_add_test(cases, the_oldest_checkpoints_give_way_to_the_budget);
    tcase_add_test(cases, a_reply_ends_with_the_context);
    tcase_add_test(cases, masks_are_obeyed_and_padding_is_never_sampled);
    tcase_add_test(cases, sampling_defaults_follow_the_mode_and_the_config);
    tcase_add_test(cases, a_reply_never_evicts_its_own_checkpoint);
    tcase_add_loop_test(cases, each_turn_resumes_after_the_last_reply, 0, 3);
    tcase_add_loop_test(cases, only_a_much_shorter_prompt_overtakes_a_long_one, 0, 3);
    tcase_add_test(cases, too_many_jobs_are_refused);
    tcase_add_test(cases, an_adopted_model_is_checked_and_closed_once);
    suite_add_tcase(suite, cases);
    return suite;
}
