/* The random 4B against the CPU backend. */
#include "op_by_op.h"
#include "support.h"

START_TEST(every_op_agrees_with_the_cpu_and_whole_passes_give_the_same_bits)
{
    check_op_by_op("vulkan", "4B");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("vulkan");
    TCase *cases = tcase_create("full size");
    tcase_set_timeout(cases, 1500);
    tcase_add_test(cases, every_op_agrees_with_the_cpu_and_whole_passes_give_the_same_bits);
    suite_add_tcase(suite, cases);
    return suite;
}
