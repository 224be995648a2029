/* The emulator must catch what a card would punish. */
#include "dividing.h"
#include "fragments.h"
#include "planted.h"
#include "stand_in.h"
#include "support.h"

#include <signal.h>
#include <sprig/tensor.h>
#include <stdlib.h>

enum { WORDS = 4 * PLANTED_THREADS, BYTES = 4 * WORDS };

#define WORKS(call) ck_assert_msg((call) == 0, "%s: %s", #call, last_refusal())
#define REFUSED(call, words)                                                                                           \
    ck_assert_msg((call) != 0 && strstr(last_refusal(), words), "%s: \"%s\" lacks \"%s\"", #call, last_refusal(), words)

static CUstream stream;
static CUfunction kernel;
static CUdeviceptr in, out;
static uint32_t *host;

static const char *last_refusal(void)
{
    const char *text = NULL;
    (void)cuGetErrorString(DRIVER_INVALID_VALUE, &text);
    return text;
}

static void start(void)
{
    static const uint64_t image = 0xba55ed50;
    CUcontext context = NULL;
    CUmodule module = NULL;
    void *pinned = NULL;
    WORKS(cuInit(0));
    WORKS(cuDevicePrimaryCtxRetain(&context, 0));
    WORKS(cuCtxSetCurrent(context));
    WORKS(cuModuleLoadData(&module, &image));
    WORKS(cuModuleGetFunction(&kernel, module, "reverse"));
    WORKS(cuStreamCreate(&stream, DRIVER_NON_BLOCKING));
    WORKS(cuMemAlloc_v2(&in, BYTES));
    WORKS(cuMemAlloc_v2(&out, BYTES));
    WORKS(cuMemHostAlloc(&pinned, BYTES, 0));
    host = pinned;
    for (uint32_t i = 0; host && i < WORDS; i++)
        host[i] = i;
    WORKS(cuMemcpyHtoDAsync_v2(in, host, BYTES, stream));
}

static CUresult launch(planted_bug bug, uint32_t grid_y, uint32_t threads)
{
    reverse_args args = {in, out, bug};
    const CUlaunchConfig config = {1, grid_y, 1, threads, 1, 1, 0, stream, NULL, 0};
    return cuLaunchKernelEx(&config, kernel, (void *[]){&args}, NULL);
}

static CUresult read_back(void)
{
    WORKS(cuMemcpyDtoHAsync_v2(host, out, BYTES, stream));
    return cuStreamSynchronize(stream);
}

START_TEST(a_sound_kernel_runs_from_a_graph_and_only_by_the_wait)
{
    CUgraph graph = NULL;
    CUgraphExec replay = NULL;
    emulated.backwards = _i;
    WORKS(cuStreamBeginCapture_v2(stream, DRIVER_CAPTURE_THIS_THREAD));
    WORKS(launch(NO_BUG, 1, PLANTED_THREADS));
    WORKS(cuStreamEndCapture(stream, &graph));
    WORKS(cuGraphInstantiateWithFlags(&replay, graph, 0));
    WORKS(cuGraphDestroy(graph));
    WORKS(cuGraphLaunch(replay, stream));
    WORKS(cuMemcpyDtoHAsync_v2(host, out, BYTES, stream));
    ck_assert_uint_eq(host[0], 0);
    WORKS(cuStreamSynchronize(stream));
    for (uint32_t i = 0; i < WORDS; i++)
        ck_assert_uint_eq(host[i], WORDS - 4 - i / 4 * 4 + i % 4);
    WORKS(cuGraphExecDestroy(replay));
}
END_TEST

static const struct {
    planted_bug bug;
    const char *words;
} bugs[] = {{NO_BARRIER, "uninitialised"},         {NO_WAIT, "uninitialised"},
            {GROUP_NOT_ENDED, "uninitialised"},    {SPARED_GROUP, "uninitialised"},
            {RESULT_NOT_WRITTEN, "uninitialised"}, {MISALIGNED, "misaligned"},
            {DIVERGENT_SHUFFLE, "diverge"},        {EARLY_EXIT, "never reach"},
            {EARLY_READ, "does not await"},        {NEVER_AWAITS, "without awaiting"}};

START_TEST(a_planted_bug_is_caught_in_both_orders)
{
    emulated.backwards = _i % 2;
    WORKS(launch(bugs[_i / 2].bug, 1, PLANTED_THREADS));
    REFUSED(read_back(), bugs[_i / 2].words);
}
END_TEST

START_TEST(a_read_past_the_end_is_fatal)
{
    (void)signal(SIGSEGV, SIG_DFL);
    WORKS(launch(READ_PAST_THE_END, 1, PLANTED_THREADS));
    (void)read_back();
}
END_TEST

START_TEST(the_drivers_rules_are_enforced)
{
    uint32_t pageable[WORDS] = {0};
    CUdeviceptr more = NULL;
    CUgraph graph = NULL;
    REFUSED(launch(NO_BUG, 1, 2 * PLANTED_THREADS), "threads");
    REFUSED(launch(NO_BUG, 0, PLANTED_THREADS), "grid");
    REFUSED(launch(NO_BUG, 65536, PLANTED_THREADS), "grid");
    REFUSED(cuMemcpyHtoDAsync_v2(in, pageable, BYTES, stream), "pinned");
    REFUSED(cuMemcpyDtoDAsync_v2(out + 4, in, BYTES, stream), "within one allocation");
    REFUSED(cuMemFree_v2(in), "queued");
    ck_assert_uint_eq(cuMemAlloc_v2(&more, emulated.memory_bytes), DRIVER_OUT_OF_MEMORY);

    WORKS(cuStreamBeginCapture_v2(stream, DRIVER_CAPTURE_THIS_THREAD));
    REFUSED(cuMemAlloc_v2(&more, BYTES), "capture");
    REFUSED(cuStreamSynchronize(stream), "capture");
    WORKS(cuStreamEndCapture(stream, &graph));
    WORKS(cuGraphDestroy(graph));

    WORKS(cuCtxSetCurrent(NULL));
    REFUSED(launch(NO_BUG, 1, PLANTED_THREADS), "no context");
}
END_TEST

/* Small whole numbers as BF16, so that sums are exact in any order. */
static uint32_t random_word(machine_step step, uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    if (step != STEP_MMA_BF16) return *seed ^ *seed >> 16;
    return sprig_to_bf16((float)(*seed >> 24) - 128) | (uint32_t)sprig_to_bf16((float)(*seed >> 16 & 255) - 128) << 16;
}

static int element(const uint32_t *words, int i, machine_step step)
{
    if (step == STEP_MMA_BF16) return (int)sprig_from_bf16((uint16_t)(words[i / 2] >> i % 2 * 16));
    int byte = (int)(words[i / 4] >> i % 4 * 8 & 255);
    return step == STEP_MMA_S8 && byte > 127 ? byte - 256 : byte;
}

static void add_product(int (*c)[8], const mma_operands *operands, int m, int k, machine_step step)
{
    int a[16][32] = {0}, b[32][8] = {0}, bits = step == STEP_MMA_BF16 ? 16 : 8;
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < 128 / bits; i++) {
            fragment_place in_a = place_in_a(lane, i, bits), in_b = place_in_b(lane, i, bits);
            a[in_a.row][in_a.column] = element(operands->a[m][k][lane], i, step);
            if (i < 64 / bits)
                b[in_b.row][in_b.column] = element(operands->b[k][lane], i, step == STEP_MMA_U8 ? STEP_MMA_S8 : step);
        }
    }
    for (int i = 0; i < 16 * 8 * 32; i++)
        c[i / 256][i / 32 % 8] += a[i / 256][i % 32] * b[i % 32][i / 32 % 8];
}

START_TEST(mma_follows_the_fragment_layouts)
{
    static mma_operands operands;
    uint32_t seed = 1, *words = (uint32_t *)&operands;
    for (size_t i = 0; i < sizeof operands / sizeof *words; i++)
        words[i] = i < offsetof(mma_operands, c) / sizeof *words ? random_word(_i, &seed) : 0;
    multiply_fragments(&operands, _i, MOST_DOWN, MOST_ACROSS);
    for (int m = 0; m < MOST_DOWN; m++) {
        int want[16][8] = {0};
        for (int k = 0; k < MOST_ACROSS; k++)
            add_product(want, &operands, m, k, _i);
        for (int i = 0; i < 4 * LANES; i++) {
            fragment_place at = place_in_c(i / 4, i % 4);
            uint32_t got = operands.c[m][i / 4][i % 4];
            ck_assert_int_eq(_i == STEP_MMA_BF16 ? (int)sprig_float_from_bits(got) : (int)got, want[at.row][at.column]);
        }
    }
}
END_TEST

/* The emulator's reciprocal is exact, and a card's is not. A power of two changes no rounding, so every mantissa at
 * both ends of the range and in its middle stands for all floats. */
START_TEST(quantising_divides_exactly_with_any_cards_reciprocal)
{
    const uint32_t mantissas = 1U << 23, first = sprig_float_bits((float[]){1e-30F, 1, 0x1p127F}[_i]);
    uint32_t wrong = 0;
    for (uint32_t bits = first; bits < first + mantissas; bits++) {
        float largest = sprig_float_from_bits(bits);
        wrong += kernel_scale(largest) != largest / 127;
        for (int error = -1; error <= 1; error++)
            wrong += kernel_factor(largest, error) != 127 / largest;
    }
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("emulator");
    TCase *cases = tcase_create("emulator");
    tcase_add_checked_fixture(cases, start, NULL);
    tcase_set_timeout(cases, 60);
    tcase_add_loop_test(cases, a_sound_kernel_runs_from_a_graph_and_only_by_the_wait, 0, 2);
    tcase_add_loop_test(cases, a_planted_bug_is_caught_in_both_orders, 0, 2 * sizeof bugs / sizeof bugs[0]);
    tcase_add_test_raise_signal(cases, a_read_past_the_end_is_fatal, SIGSEGV);
    tcase_add_test(cases, the_drivers_rules_are_enforced);
    tcase_add_loop_test(cases, mma_follows_the_fragment_layouts, STEP_MMA_U8, STEP_MMA_BF16 + 1);
    tcase_add_loop_test(cases, quantising_divides_exactly_with_any_cards_reciprocal, 0, 3);
    suite_add_tcase(suite, cases);
    return suite;
}
