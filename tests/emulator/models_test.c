/* The emulated kernels against the CPU's, on the random 2B. */
#include "op_by_op.h"
#include "support.h"

#include <stdlib.h>

START_TEST(every_op_agrees_with_the_cpu_and_whole_passes_give_the_same_bits)
{
    check_op_by_op("cuda-emulated", "2B");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("cuda models");
    TCase *cases = tcase_create("models");
    tcase_set_timeout(cases, 600);
    if (getenv("SPRIG_FULL"))
        tcase_add_test(cases, every_op_agrees_with_the_cpu_and_whole_passes_give_the_same_bits);
    else
        puts("SKIPPED the emulated 2B: it runs when SPRIG_FULL is set");
    suite_add_tcase(suite, cases);
    return suite;
}
