/* The head's logits, against Transformers'. Wrong wiring would leave the text intact, so only these can show it. */
#include "../decode/fixture.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define PLUGINS BUILD_DIR "/test-plugins"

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

/* Rounds start at the positions that the accepted drafts leave, so several prompt lengths share out the rows. Each
 * is read in chunks, and the later ones reuse a checkpoint. */
static void draft_over_the_text(fixture *f)
{
    static forced run;
    char *ids = test_read(TINY_DIR "/scored-tokens.txt", NULL), *at = ids;
    for (int i = 0; i < TOKENS; i++)
        text[i] = (int32_t)strtol(at + strspn(at, ", \n"), &at, 10);
    free(ids);
    for (run.prompt = 1; run.prompt < TOKENS; run.prompt += 37) {
        sprig_request request = request_for(&run.reply, text, run.prompt, TOKENS + 2 - run.prompt, NULL);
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
    const char *settings[] = {"plugin_path",  PLUGINS,   "model",
                              model,          "drafter", "{plugin: spy, draft_tokens: 2, shortlist: 0, bits: stored}",
                              "drafter.head", head,      NULL};
    ASSERT_OK(fixture_open(&f, settings, (sprig_engine_limits){.chunk = 25, .checkpoint_bytes = 32 << 20}));
    float(*spied)[TINY_VOCABULARY] = dlsym(dlopen(PLUGINS "/spy.so", RTLD_NOW), "spied");
    memset(spied, 0, (TOKENS + 1) * sizeof *spied);
    draft_over_the_text(&f);
    fixture_close(&f);

    char *file = test_read(reference, NULL);
    double size = 0, distance = 0;
    uint32_t rows = 0;
    for (size_t row = 0; row + 1 < TOKENS; row++) {
        if (spied[row + 2][0] == 0) continue;
        rows++;
        for (size_t i = 0; i < TINY_VOCABULARY; i++) {
            double want = sprig_load_float(SPRIG_F32, file + NPY_HEADER, row * TINY_VOCABULARY + i);
            size += want * want;
            distance += (spied[row + 2][i] - want) * (spied[row + 2][i] - want);
        }
    }
    free(file);
    ck_assert_uint_gt(rows, 100);
    ck_assert_msg(sqrt(distance / size) < heads[_i].limit, "%s: the distance is %g", heads[_i].head ? head : model,
                  sqrt(distance / size));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("mtp");
    TCase *cases = tcase_create("mtp");
    tcase_add_loop_test(cases, draft_logits_match_the_reference, 0, sizeof heads / sizeof heads[0]);
    suite_add_tcase(suite, cases);
    return suite;
}
