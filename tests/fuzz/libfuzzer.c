/* libFuzzer's entry points. It passes over the first argument, --TARGET, because of the two dashes. */
#include "fuzz.h"

#include <signal.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t length, size_t capacity);

static target *chosen;

/* libFuzzer's own limit is in wall time. This is its signal to print its figures and stop. */
static void on_cpu_limit(int number)
{
    (void)number;
    (void)raise(SIGUSR1);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer sets the type. */
SPRIG_API int LLVMFuzzerInitialize(int *count, char ***words)
{
    (void)signal(SIGXCPU, on_cpu_limit);
    chosen = target_open(*count > 1 ? (*words)[1] + strspn((*words)[1], "-") : "");
    return 0;
}

SPRIG_API int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    chosen((sprig_string){length ? (const char *)data : "", length});
    return 0;
}

SPRIG_API size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed)
{
    uint64_t random = seed;
    return next_random(&random) % 2 && length ? mutate(data, length, capacity, &random)
                                              : LLVMFuzzerMutate(data, length, capacity);
}
