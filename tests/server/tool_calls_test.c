#include "support.h"

#include <sprig/tool_calls.h>

static const char TOOLS[] =
    "[{\"function\": {\"name\": \"f\", \"parameters\": {\"$defs\": {\"n\": {\"type\": \"integer\"}, \"loop\": "
    "{\"$ref\": \"#/$defs/loop\"}}, \"properties\": {\"s\": {\"type\": \"string\"}, \"i\": {\"type\": \"integer\"}, "
    "\"x\": {\"type\": \"number\"}, \"b\": {\"type\": \"boolean\"}, \"o\": {\"type\": \"object\"}, \"a\": {\"type\": "
    "\"array\"}, \"maybe\": {\"anyOf\": [{\"type\": \"string\"}, {\"type\": \"null\"}]}, \"ref\": {\"$ref\": "
    "\"#/$defs/n\"}, \"loop\": {\"$ref\": \"#/$defs/loop\"}, \"e\": {\"enum\": [\"1\", 2]}, \"any\": {}}}}}, "
    "{\"function\": {\"name\": \"refs\", \"parameters\": {\"properties\": {\"a/b c\": {\"type\": \"string\"}, "
    "\"list\": {\"anyOf\": [{\"type\": \"string\"}]}, \"escaped\": {\"$ref\": \"#/properties/a~1b%20c\"}, "
    "\"indexed\": {\"$ref\": \"#/properties/list/anyOf/0\"}}}}}, "
    "{\"function\": {\"name\": \"either\", \"parameters\": "
    "{\"anyOf\": [{\"properties\": {\"n\": {\"type\": \"integer\"}}}, {}]}}}, "
    "{\"function\": {\"name\": \"g\"}}]";

#define CALL(name, body) "<tool_call>\n<function=" name ">\n" body "</function>\n</tool_call>"
#define ARG(key, value) "<parameter=" key ">\n" value "\n</parameter>\n"
#define OPEN "<tool_call>\n<function=f>\n"

/* In the input, '|' ends the reasoning. In the output, reasoning is in parentheses and a call is NAME{...}; with the
 * semicolon for its end. */
static const struct {
    const char *input, *output;
    bool cut_short;
} cases[] = {
    {"Just <b>text</b> <tool \n", .output = "Just <b>text</b> <tool \n"},
    {CALL("g", ""), .output = "g{};"},
    {"Let me look.\n\n" CALL("g", "") "\n" CALL("f", ARG("i", "1")) "\n", .output = "Let me look.g{};f{\"i\":1};"},
    {CALL("g", "") "\nDone.", .output = "g{};\nDone."},
    {CALL("f", ARG("s", "123") ARG("i", "123") ARG("e", "1")), .output = "f{\"s\":\"123\",\"i\":123,\"e\":\"1\"};"},
    {CALL("f", ARG("e", "2")), .output = "f{\"e\":2};"},
    {CALL("f", ARG("b", "True") ARG("s", "True") ARG("maybe", "None")),
     .output = "f{\"b\":true,\"s\":\"True\",\"maybe\":null};"},
    {CALL("f", ARG("maybe", "12") ARG("ref", "12") ARG("loop", "12")),
     .output = "f{\"maybe\":\"12\",\"ref\":12,\"loop\":12};"},
    {CALL("refs", ARG("escaped", "12") ARG("indexed", "12")), .output = "refs{\"escaped\":\"12\",\"indexed\":\"12\"};"},
    {CALL("f", ARG("x", "0.1") ARG("i", "123456789012345678901234567890")),
     .output = "f{\"x\":0.1,\"i\":123456789012345678901234567890};"},
    {CALL("f", ARG("o", "{\"k\": [1]}") ARG("a", " [] ") ARG("any", "[1]")),
     .output = "f{\"o\":{\"k\": [1]},\"a\":[],\"any\":[1]};"},
    {CALL("f", ARG("i", "many") ARG("b", "1") ARG("undeclared", "1")),
     .output = "f{\"i\":\"many\",\"b\":\"1\",\"undeclared\":\"1\"};"},
    {CALL("f", ARG("s", "\n  \"é\\\n")), .output = "f{\"s\":\"\\n  \\\"é\\\\\\n\"};"},
    {CALL("f", ARG("s", "") "<parameter=maybe>\n</parameter>\n"), .output = "f{\"s\":\"\",\"maybe\":\"\"};"},
    {CALL("f", ARG("s", "a\n</parameter>\nb</parameter><parameter=c></tool_call>") ARG("i", "2")),
     .output = "f{\"s\":\"a\\n</parameter>\\nb</parameter><parameter=c></tool_call>\",\"i\":2};"},
    {CALL("f", ARG("s", "</parameter>")), .output = "f{\"s\":\"</parameter>\"};"},
    {"<tool_call><function=f><parameter=s>a</parameter><parameter=i>1</parameter></function></tool_call>",
     .output = "f{\"s\":\"a\",\"i\":1};"},
    {OPEN "<parameter=s>\na</parameter>\n</function>\n</tool_call>", .output = "f{\"s\":\"a\"};"},
    {OPEN ARG("s", "a"), .output = "f{\"s\":\"a\"};"},
    {OPEN ARG("s", "a") "</tool_call>", .output = "f{\"s\":\"a\"};"},
    {OPEN "<parameter=s>\nhalf", "f{\"s\":\"half", true},
    {OPEN "<parameter=s>\nOslo\n</param", "f{\"s\":\"Oslo", true},
    {OPEN ARG("s", "a") "<parameter=i>\n1", "f{\"s\":\"a\"", true},
    {"<tool_call>\n<function=either>\n" ARG("n", "1") "<parameter=s>\nhalf", "either{\"n\":1", true},
    {"<tool_call>\n<function=", "<tool_call>\n<function=", true},
    {"Use <tool_call> tags, or <tool_call>{x}</tool_call>.",
     .output = "Use <tool_call> tags, or <tool_call>{x}</tool_call>."},
    {CALL("unknown", ARG("k", "1")), .output = "unknown{\"k\":\"1\"};"},
    {"I will call.\n" CALL("g", "") "|", .output = "(I will call.)g{};"},
    {"Hm.\n|Yes.", .output = "(Hm.\n)Yes."},
    {CALL("example", "") "|", .output = "(" CALL("example", "") ")"},
    {"A\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"</tool_call>\"}}\n</tool_call>",
     .output = "Af{\"s\":\"</tool_call>\"};"},
    {"<tool_call>{\"name\": \"f\", \"arguments\": {\"s\": \"</tool_call>\\u00e9\", \"a\": [-1.5e1, true]}}</tool_call>",
     .output = "f{\"s\":\"</tool_call>é\",\"a\":[-15.0,true]};"},
    {"<tool_call>\n{\"name\": \"g\"}", .output = "g{};"},
    {"<tool_call>\n{\"name\": \"f\", \"argu", "<tool_call>\n{\"name\": \"f\", \"argu", true},
};

typedef struct transcript {
    char text[1024];
    bool in_reasoning;
} transcript;

static void note(void *user, sprig_piece_kind kind, sprig_string text)
{
    transcript *t = user;
    bool reasoning = kind == SPRIG_PIECE_REASONING;
    size_t length = strlen(t->text);
    const char *bracket = reasoning == t->in_reasoning ? "" : reasoning ? "(" : ")";
    (void)snprintf(t->text + length, sizeof t->text - length, "%s%.*s%s", bracket, (int)text.length, text.data,
                   kind == SPRIG_PIECE_CALL_END ? ";" : "");
    t->in_reasoning = reasoning;
}

static sprig_calls *open_calls(transcript *t)
{
    sprig_calls *calls = NULL;
    ASSERT_OK(sprig_calls_open((sprig_string){TOOLS, strlen(TOOLS)}, note, t, &calls, &test_error));
    return calls;
}

START_TEST(reads_the_same_in_pieces_of_any_size)
{
    const char *input = cases[_i].input;
    for (size_t size = 1; size <= strlen(input); size += 1 + size / 8) {
        transcript t = {0};
        sprig_calls *calls = open_calls(&t);
        for (const char *at = input; *at;) {
            size_t length = strcspn(at, "|") < size ? strcspn(at, "|") : size;
            while ((at[length] & 0xc0) == 0x80)
                length++;
            ck_assert(sprig_calls_push(calls, strchr(at, '|'), (sprig_string){at, length}));
            at += length + (at[length] == '|');
        }
        ck_assert(sprig_calls_finish(calls, cases[_i].cut_short));
        sprig_calls_close(calls);
        note(&t, SPRIG_PIECE_ANSWER, (sprig_string){"", 0});
        ck_assert_str_eq(t.text, cases[_i].output);
    }
}
END_TEST

START_TEST(a_string_flows_out_before_it_ends)
{
    static const char start[] = OPEN "<parameter=s>\nline one\n</para";
    transcript t = {0};
    sprig_calls *calls = open_calls(&t);
    ck_assert(!sprig_calls_inside(calls));
    ck_assert(sprig_calls_push(calls, false, (sprig_string){start, strlen(start)}));
    ck_assert(sprig_calls_inside(calls));
    ck_assert_str_eq(t.text, "f{\"s\":\"line one");
    sprig_calls_close(calls);
}
END_TEST

START_TEST(refuses_malformed_tools)
{
    sprig_calls *calls = NULL;
    ASSERT_FAILS(sprig_calls_open((sprig_string){"{}", 2}, note, NULL, &calls, &test_error), "not a JSON array");
    ASSERT_FAILS(sprig_calls_open((sprig_string){"[1]", 3}, note, NULL, &calls, &test_error), "tool 1 has no");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tool calls");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, reads_the_same_in_pieces_of_any_size, 0, sizeof cases / sizeof *cases);
    tcase_add_test(all, a_string_flows_out_before_it_ends);
    tcase_add_test(all, refuses_malformed_tools);
    suite_add_tcase(suite, all);
    return suite;
}
