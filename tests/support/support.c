#include "support.h"

#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

sprig_error test_error;
static char root[1024];

const char *test_path(const char *name)
{
    static char paths[64][2048];
    static unsigned next;
    char *path = paths[next++ % 64];
    (void)snprintf(path, sizeof paths[0], "%s/%d", root, (int)getpid());
    (void)mkdir(path, 0700);
    (void)snprintf(path, sizeof paths[0], "%s/%d/%s", root, (int)getpid(), name);
    return path;
}

const char *test_write(const char *name, const void *data, size_t length)
{
    const char *path = test_path(name);
    FILE *file = fopen(path, "wb");
    ck_assert_msg(file, "cannot write %s", path);
    ck_assert_uint_eq(fwrite(data, 1, length, file), length);
    ck_assert_int_eq(fclose(file), 0);
    return path;
}

char *test_read(const char *path, size_t *length)
{
    struct stat status;
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot read %s", path);
    ck_assert_int_eq(fstat(fileno(file), &status), 0);
    size_t size = (size_t)status.st_size;
    char *data = calloc(size + 1, 1);
    ck_assert_ptr_nonnull(data);
    ck_assert_uint_eq(fread(data, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
    if (length) *length = size;
    return data;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int main(void)
{
    const char *temporary = getenv("TMPDIR");
    (void)snprintf(root, sizeof root, "%s/sprig-test-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(root)) return EXIT_FAILURE;
    /* Check's own limit of 4 seconds would make these timed tests. */
    setenv("CK_DEFAULT_TIMEOUT", "300", 0);
    /* The user's own plugins and caches must not change a result. */
    setenv("XDG_CONFIG_HOME", root, 1);
    setenv("XDG_CACHE_HOME", root, 1);
    unsetenv("SPRIG_PLUGIN_PATH");
    unsetenv("SPRIG_CACHE");

    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    (void)nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
