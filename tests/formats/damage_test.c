/* Damaged files, files that change, and reads from several threads. Most useful under the sanitizers. */
#include "host.h"
#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct victim {
    const char *name;
    size_t parsed_bytes; /* How much of its start to damage; 0 for all of it. */
} victim;

static const victim victims[] = {
    {"tiny-PQ2_0-MTP-Q8_0.gguf", 36000},   {"tiny-Q2_0_legacy.gguf", 36000},
    {"mlx-4bit/model.safetensors", 16000}, {"tiny.ninfer", 16384},
    {"mlx-4bit/config.json", 0},           {"mlx-4bit/tokenizer.json", 4000},
    {"head-deflated.npz", 3000},
};

static const char *copy_in(const char *name)
{
    char source[1024];
    size_t length;
    (void)snprintf(source, sizeof source, TINY_DIR "/%s", name);
    char *data = test_read(source, &length);
    const char *path = test_write(strchr(name, '/') ? strchr(name, '/') + 1 : name, data, length);
    free(data);
    return path;
}

/* Copies the victim and what belongs with it. Returns its copy, and in *model the path to open. */
static const char *set_up(const victim *v, const char **model)
{
    if (!strchr(v->name, '/')) return *model = copy_in(v->name);
    *model = copy_in("mlx-4bit/model.safetensors");
    (void)copy_in("mlx-4bit/config.json");
    (void)copy_in("mlx-4bit/tokenizer.json");
    return copy_in(v->name);
}

/* Uses all that a file offers. A failure must name the file. */
static sprig_status use(const char *path)
{
    opened model;
    sprig_status status = host_open(path, &model, &test_error);
    if (status == SPRIG_OK) {
        const sprig_file_info *info = model.format->info(model.file);
        for (uint32_t i = 0; i < info->tensor_count; i++)
            if (host_read(info->tensors[i], 200, NULL, &test_error) != SPRIG_OK) ck_abort_msg("%s", test_error.message);
        const sprig_vocabulary *vocabulary;
        status = model.format->vocabulary(model.file, &vocabulary, &test_error);
        if (!info->model && status == SPRIG_UNAVAILABLE) status = SPRIG_OK;
        model.format->close(model.file);
    }
    if (status != SPRIG_OK) ck_assert_msg(strstr(test_error.message, "/sprig-test-"), "%s", test_error.message);
    return status;
}

static uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(*state >> 33);
}

START_TEST(every_cut_is_reported)
{
    const char *model, *path = set_up(&victims[_i], &model);
    size_t length;
    free(test_read(path, &length));
    ASSERT_OK(use(model));
    uint64_t seed = (uint64_t)_i;
    for (length -= 40; length > 64; length -= 1 + next_random(&seed) % (length / 16)) {
        ck_assert_int_eq(truncate(path, (off_t)length), 0);
        ASSERT_FAILS(use(model), "is the download complete?");
        ck_assert_ptr_nonnull(strstr(test_error.message, path));
    }
}
END_TEST

START_TEST(corruption_never_crashes)
{
    static const char bytes[] = {0, 1, 9, 0x7f, -1, '0', '1', '9', '-', '"', '[', '}'};
    const victim *v = &victims[_i];
    const char *model, *path = set_up(v, &model);
    size_t length;
    char *original = test_read(path, &length);
    size_t span = v->parsed_bytes ? v->parsed_bytes : length;
    int descriptor = open(path, O_WRONLY), refused = 0, rounds = getenv("SPRIG_FULL") ? 8000 : 400;
    ck_assert_int_ge(descriptor, 0);
    uint64_t seed = (uint64_t)_i;
    for (int round = 0; round < rounds; round++) {
        /* Every other round aims at the first bytes, where the counts and the sizes are. */
        size_t at = next_random(&seed) % (round % 2 || span < 1500 ? span : 1500);
        ck_assert_int_eq(pwrite(descriptor, &bytes[next_random(&seed) % sizeof bytes], 1, (off_t)at), 1);
        refused += use(model) != SPRIG_OK;
        ck_assert_int_eq(pwrite(descriptor, original + at, 1, (off_t)at), 1);
    }
    ck_assert_int_gt(refused, rounds / 10);
    ASSERT_OK(use(model));
    ck_assert_int_eq(close(descriptor), 0);
    free(original);
}
END_TEST

START_TEST(a_file_that_shrinks_gives_an_error)
{
    const char *path;
    opened model;
    (void)set_up(&victims[_i], &path);
    ASSERT_OK(host_open(path, &model, &test_error));
    ck_assert_int_eq(truncate(path, 100), 0);
    const sprig_file_info *info = model.format->info(model.file);
    for (uint32_t i = 0; i < info->tensor_count; i++) {
        const sprig_tensor *tensor = info->tensors[i];
        ASSERT_FAILS(host_read(tensor, 64, NULL, &test_error), "became shorter");
        ASSERT_FAILS(tensor->read(tensor, tensor->rows, 1, &(sprig_rows){0}, &test_error), "rows");
    }
    model.format->close(model.file);
}
END_TEST

typedef struct job {
    const sprig_tensor *tensor;
    uint32_t slice;
    float *values;
    sprig_status status;
} job;

static void *run_job(void *context)
{
    job *j = context;
    j->status = host_read(j->tensor, j->slice, j->values, NULL);
    return NULL;
}

START_TEST(threads_and_slices_give_the_same_weights)
{
    const char *path;
    opened model;
    (void)set_up(&victims[_i], &path);
    ASSERT_OK(host_open(path, &model, &test_error));
    const sprig_file_info *info = model.format->info(model.file);
    for (uint32_t i = 0; i < info->tensor_count; i++) {
        const sprig_tensor *tensor = info->tensors[i];
        size_t bytes = (size_t)tensor->rows * tensor->columns * sizeof(float);
        job single = {tensor, 1, malloc(bytes), SPRIG_OK}, whole = {tensor, tensor->rows, malloc(bytes), SPRIG_OK};
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, NULL, run_job, &single), 0);
        (void)run_job(&whole);
        ck_assert_int_eq(pthread_join(thread, NULL), 0);
        ck_assert(single.status == SPRIG_OK && whole.status == SPRIG_OK);
        ck_assert_msg(memcmp(single.values, whole.values, bytes) == 0, "%s differs", tensor->name);
        free(single.values);
        free(whole.values);
    }
    model.format->close(model.file);
}
END_TEST

Suite *test_suite(void)
{
    enum { WEIGHT_FILES = 4, ALL_FILES = sizeof victims / sizeof victims[0] };
    Suite *suite = suite_create("formats");
    TCase *cases = tcase_create("damage");
    tcase_add_loop_test(cases, every_cut_is_reported, 0, ALL_FILES);
    tcase_add_loop_test(cases, corruption_never_crashes, 0, ALL_FILES);
    tcase_add_loop_test(cases, a_file_that_shrinks_gives_an_error, 0, WEIGHT_FILES);
    tcase_add_loop_test(cases, threads_and_slices_give_the_same_weights, 0, WEIGHT_FILES);
    suite_add_tcase(suite, cases);
    return suite;
}
