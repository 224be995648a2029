/* The head's logits, against Transformers'. Wrong wiring would leave the text intact, so only these can show it. */
#include "../decode/fixture.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define PLUGINS BUILD_DIR "/test-plugins"

static const char plugin_folder[] = PLUGINS;

enum { TOKENS = 200, NPY_HEADER = 128 };

static const struct {
    const char *model, *head, *reference;
    double limit;
} heads[] = {
    {"tiny-PQ2_0-MTP-Q8_0.gguf", NULL, "draft-logits.npy", 0.012},
    {"tiny-PTQ1_0.gguf", "tiny-PQ2_0-MTP-Q8_0.gguf", "draft-logits.npy", 0.012},
    {"tiny-PQ2_0.gguf", "head-deflated.npz", "draft-logits-window64.npy", 0.012},
    {"tiny-PQ2_0.gguf", "head.npz", "draft-logits-window64.npy", 0.012},
    {"tiny-PQ2_0.gguf", "head-mlx-4bit", "draft-logits.npy", 0.05},
    {"hf", NULL, "draft-logits.npy", 0.012},
    {"tiny.ninfer", "hf", "draft-logits.npy", 0.012},
    {"tiny-plain-Q8_0.gguf", NULL, "draft-logits.npy", 0.012},
};

static int32_t text[TOKENS];

static bool find(char *path, const char *name)
{
    const char *shared = getenv("SPRIG_SHARED");
    (void)snprintf(path, 1024, "%s/%s", TINY_DIR, name);
    if (access(path, F_OK) != 0)
        (void)snprintf(path, 1024, "%s/data/tiny/%s", shared ? shared : SOURCE_DIR "/../shared", name);
    if (access(path, F_OK) == 0) return true;
    printf("SKIPPED the head's logits with %s, which is only in the shared data\n", name);
    return false;
}

typedef struct forced {
    reply reply; /* First, as it is the request's `user`. */
    uint32_t prompt;
} forced;

static void force_the_text(void *user, float *logits, uint32_t count)
{
    const forced *f = user;
    uint32_t position = f->prompt + f->reply.count;
    for (uint32_t i = 0; i < count; i++)
        logits[i] = position >= TOKENS || (int32_t)i == text[position] ? 0 : -INFINITY;
}

/* The first run has a round at every position. Later ones replace some rows with those that follow accepted drafts,
 * a prompt read in chunks, or a reused checkpoint. */
static void draft_over_the_text(fixture *f)
{
    static forced run;
    char *ids = test_read(TINY_DIR "/scored-tokens.txt", NULL), *at = ids;
    for (int i = 0; i < TOKENS; i++)
        text[i] = (int32_t)strtol(at + strspn(at, ", \n"), &at, 10);
    free(ids);
    for (run.prompt = 1; run.prompt < TOKENS; run.prompt += 37) {
        sprig_request request = request_for(&run.reply, text, run.prompt, TOKENS + 2 - run.prompt, NULL);
        *(bool *)dlsym(dlopen(PLUGINS "/spy.so", RTLD_NOW), "withholds_drafts") = run.prompt == 1;
        request.mask = force_the_text;
        request.checkpoints = (uint32_t[]){70};
        request.checkpoint_count = 1;
        run_request(f, &request);
        ck_assert_uint_eq(run.reply.result.cached_tokens, run.prompt > 100 ? 70 : 0);
    }
}

START_TEST(draft_logits_match_the_reference)
{
    char model[1024], head[1024] = "auto", reference[1024];
    if (!find(model, heads[_i].model) || (heads[_i].head && !find(head, heads[_i].head)) ||
        !find(reference, heads[_i].reference))
        return;
    fixture f;
    const char *settings[] = {
        "plugin_path",  plugin_folder, "model",
        model,          "drafter",     "{plugin: spy, draft_tokens: 2, shortlist: 0, bits: stored}",
        "drafter.head", head,          NULL};
    ASSERT_OK(fixture_open(&f, settings, (sprig_engine_limits){.chunk = 25, .checkpoint_bytes = 32 << 20}));
    float(*spied)[TINY_VOCABULARY] = dlsym(dlopen(PLUGINS "/spy.so", RTLD_NOW), "spied");
    memset(spied, 0, (TOKENS + 1) * sizeof *spied);
    draft_over_the_text(&f);
    fixture_close(&f);

    char *file = test_read(reference, NULL);
    double size = 0, distance = 0;
    for (size_t row = 0; row + 1 < TOKENS; row++) {
        for (size_t i = 0; i < TINY_VOCABULARY; i++) {
            double want = sprig_load_float(SPRIG_F32, file + NPY_HEADER, row * TINY_VOCABULARY + i);
            size += want * want;
            distance += (spied[row + 2][i] - want) * (spied[row + 2][i] - want);
        }
    }
    free(file);
    ck_assert_msg(sqrt(distance / size) < heads[_i].limit, "%s: the distance is %g", heads[_i].head ? head : model,
                  sqrt(distance / size));
}
END_TEST

START_TEST(the_shortlist_learns_the_tokens_that_it_meets)
{
    static reply first, second;
    fixture f;
    ASSERT_OK(fixture_open(&f, (const char *[]){"drafter", "{plugin: mtp, draft_tokens: 1, shortlist: 400}", NULL},
                           (sprig_engine_limits){0}));
    random_prompt(text, 8, 1);
    sprig_request request = request_for(&first, text, 8, 40, NULL);
    run_request(&f, &request);
    request = request_for(&second, text, 8, 40, NULL);
    run_request(&f, &request);
    ck_assert_uint_gt(second.result.accepted, first.result.accepted);
    fixture_close(&f);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("mtp");
    TCase *cases = tcase_create("mtp");
    tcase_add_loop_test(cases, draft_logits_match_the_reference, 0, sizeof heads / sizeof heads[0]);
    tcase_add_test(cases, the_shortlist_learns_the_tokens_that_it_meets);
    suite_add_tcase(suite, cases);
    return suite;
}
