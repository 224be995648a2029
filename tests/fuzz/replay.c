/* fuzz_replay TARGET ROUNDS FILE...: runs each file, and then ROUNDS changed copies of it, the same on every run.
 * Prints how many of the files were accepted, and how many of the copies. The input being run is in ./input. */
#include "fuzz.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { CAPACITY = 1 << 16 };

static bool is_accepted(target *run, int record, const uint8_t *data, size_t length)
{
    EXPECT(pwrite(record, data, length, 0) == (ssize_t)length && ftruncate(record, (off_t)length) == 0);
    uint64_t before = accepted_inputs;
    sprig_string input = exact_copy((sprig_string){(const char *)data, length}, false);
    run(input);
    free((char *)input.data);
    return accepted_inputs > before;
}

int main(int count, char **words)
{
    EXPECT(count > 3);
    target *run = target_open(words[1]);
    long rounds = strtol(words[2], NULL, 10);
    int record = open("input", O_WRONLY | O_CREAT, 0600);
    uint64_t files = 0, copies = 0;
    for (int i = 3; i < count; i++) {
        static uint8_t seed[CAPACITY], copy[CAPACITY];
        FILE *file = fopen(words[i], "rb");
        EXPECT(file);
        size_t length = fread(seed, 1, sizeof seed, file);
        EXPECT(feof(file) && fclose(file) == 0);
        files += is_accepted(run, record, seed, length);
        uint64_t random = (uint64_t)i;
        for (long round = 0; round < rounds; round++) {
            size_t changed = length;
            memcpy(copy, seed, length);
            for (long changes = 0; changes <= round % 3; changes++)
                changed = mutate(copy, changed, sizeof copy, &random);
            copies += is_accepted(run, record, copy, changed);
        }
    }
    printf("%" PRIu64 " %" PRIu64 "\n", files, copies);
    return close(record);
}
