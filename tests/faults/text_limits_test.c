/* The tokenizer's limits that no format or command reaches, under a cap on memory and time. */
#include "support.h"

#include <sprig/text.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { TOKEN_BYTES = 4096, TOKENS = (256 << 20) / TOKEN_BYTES + 1 };

static const char spelling[TOKEN_BYTES];
static const uint8_t kinds[TOKENS];
static sprig_string tokens[TOKENS];

static void set_up(void)
{
    ck_assert_int_eq(setrlimit(RLIMIT_CPU, &(struct rlimit){60, 60}), 0);
    if (!getenv("SPRIG_SANITIZED")) ck_assert_int_eq(setrlimit(RLIMIT_DATA, &(struct rlimit){64 << 20, 64 << 20}), 0);
    for (size_t i = 0; i < TOKENS; i++)
        tokens[i] = (sprig_string){spelling, TOKEN_BYTES};
}

static sprig_status open_with(uint32_t count, uint32_t merge_count, sprig_tokenizer **out)
{
    static sprig_vocabulary vocabulary;
    vocabulary = (sprig_vocabulary){
        .size = sizeof vocabulary, .count = count, .tokens = tokens, .kinds = kinds, .merge_count = merge_count};
    return sprig_tokenizer_open(&vocabulary, out, &test_error);
}

START_TEST(sizes_are_checked_before_anything_is_read)
{
    sprig_tokenizer *tokenizer = NULL;
    ASSERT_FAILS(open_with((1 << 24) + 1, 0, &tokenizer), "1 to 16777216 of each");
    ASSERT_FAILS(open_with(1, (1 << 24) + 1, &tokenizer), "1 to 16777216 of each");
    ASSERT_FAILS(open_with(TOKENS, 0, &tokenizer), "hold more than 268435456 bytes");
    ASSERT_OK(open_with(1, 0, &tokenizer));
    sprig_tokens ids;
    ASSERT_FAILS(sprig_tokenize(tokenizer, (sprig_string){spelling, (256 << 20) + 1}, 0, &ids, &test_error), "256 MiB");
    sprig_tokenizer_close(tokenizer);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("text limits");
    TCase *cases = tcase_create("limits");
    tcase_add_checked_fixture(cases, set_up, NULL);
    tcase_add_test(cases, sizes_are_checked_before_anything_is_read);
    suite_add_tcase(suite, cases);
    return suite;
}
