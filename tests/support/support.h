/* What every Check program shares. */
#ifndef SPRIG_TEST_SUPPORT_H
#define SPRIG_TEST_SUPPORT_H

#include <check.h>
#include <sprig/base.h>
#include <string.h>

#define TINY_DIR SOURCE_DIR "/tests/data/tiny"

/* Each program defines this; `main` is here. */
Suite *test_suite(void);

/* Holds the last error of a call made inside ASSERT_OK or ASSERT_FAILS. */
extern sprig_error test_error;

#define ASSERT_OK(call)                                                                                                \
    do {                                                                                                               \
        sprig_status status_ = (call);                                                                                 \
        ck_assert_msg(status_ == SPRIG_OK, "%s: %s", #call, test_error.message);                                       \
    } while (0)

/* The call must fail with a message that holds `words`. */
#define ASSERT_FAILS(call, words)                                                                                      \
    do {                                                                                                               \
        sprig_status status_ = (call);                                                                                 \
        ck_assert_msg(status_ != SPRIG_OK, "%s succeeded", #call);                                                     \
        ck_assert_msg(strstr(test_error.message, words), "\"%s\" lacks \"%s\"", test_error.message, words);            \
    } while (0)

/* A path in a folder that is removed when the program ends. Each test has its own folder, unless CK_FORK=no. */
const char *test_path(const char *name);
/* Writes a file at test_path(name), and returns that path. */
const char *test_write(const char *name, const void *data, size_t length);
/* The whole file with a NUL after it, for the caller to free. `length` may be NULL. */
char *test_read(const char *path, size_t *length);

#endif
