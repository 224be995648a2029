#include "compare/arrivals.h"
#include "support.h"

typedef struct stream {
    const char *name;
    double wait, read_gap, piece_gap; /* Seconds: to the first read, between reads, and within one. */
    uint32_t reads, first_pieces, later_pieces;
    bool is_burst;
} stream;

static const stream streams[] = {
    {"one read, at once", 0.001, 0, 0, 1, 16, 0, true},
    {"one read of many HTTP chunks", 0.16, 0, 5e-6, 1, 16, 0, true},
    {"one short read of HTTP chunks", 0.16, 0, 5e-6, 1, 2, 0, true},
    {"a write for each held piece", 0.16, 3e-5, 0, 16, 1, 1, true},
    {"a burst over five reads", 0.16, 0.002, 0, 5, 3, 3, true},
    {"one piece, and the rest a round trip later", 0.64, 0.05, 5e-6, 2, 1, 63, true},
    {"a long burst on a slow link", 40, 0.002, 0, 585, 7, 7, true},
    {"an ordinary server", 0.1, 0.02, 0, 64, 1, 1, false},
    {"20,000 tokens a second", 0.002, 5e-5, 0, 64, 1, 1, false},
    {"1,000 tokens a second after a long prompt", 30, 0.001, 0, 16, 1, 1, false},
    {"a good drafter after a long prompt", 30, 0.01, 5e-6, 10, 1, 7, false},
    {"a drafter that is always right", 0.05, 0.02, 5e-6, 5, 1, 16, false},
    {"two tokens after a long prompt", 30, 0.01, 0, 2, 1, 1, false},
};

START_TEST(bursts_are_told_from_streams)
{
    const stream *s = &streams[_i];
    arrivals a = {0};
    for (uint32_t read = 0; read < s->reads; read++)
        for (uint32_t piece = 0; piece < (read ? s->later_pieces : s->first_pieces); piece++)
            arrivals_add(&a, s->wait + read * s->read_gap + piece * s->piece_gap);
    ck_assert_msg(arrivals_are_a_burst(&a, a.last_seconds) == s->is_burst, "%s", s->name);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("arrivals");
    TCase *cases = tcase_create("all");
    tcase_add_loop_test(cases, bursts_are_told_from_streams, 0, sizeof streams / sizeof *streams);
    suite_add_tcase(suite, cases);
    return suite;
}
