/* A plain read of memory: the limit that decoding is measured against. */
#include "level.h"

int32_t AT_LEVEL(stream)(const uint8_t *data, size_t bytes, uint32_t streams, size_t ahead)
{
    enum { STEP = 128 };
    size_t length = bytes / streams;
    vi mixed = vi_all(0);
    for (size_t at = 0; at + STEP <= length; at += STEP) {
        for (const uint8_t *from = data + at; from < data + streams * length; from += length) {
            vi line = vi_all(0);
            UNROLLED_FOR (size_t i = 0; i < STEP; i += sizeof line) {
                if (ahead && i % UNIT_BYTES == 0) __builtin_prefetch(from + i + ahead);
                line ^= vi_load(from + i);
            }
            mixed ^= line;
        }
    }
    int32_t result = 0;
    for (int i = 0; i < LANES; i++)
        result ^= mixed[i];
    return result;
}
