#include "pipeline/config.h"
#include "pipeline/options.h"
#include "support.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static sprig_config *config;

static void open_config(void)
{
    config = sprig_config_new();
    ck_assert_ptr_nonnull(config);
}

static void close_config(void)
{
    sprig_config_close(config);
}

static sprig_status load_bytes(const char *bytes, size_t length)
{
    return sprig_config_load(config, test_write("p.yaml", bytes, length), &test_error);
}

static sprig_status load(const char *text)
{
    return load_bytes(text, strlen(text));
}

static sprig_status set(const char *key, const char *value)
{
    return sprig_config_set(config, key, value, &test_error);
}

static const char *threads_of(uint32_t backend)
{
    return option_text(config->backend_list.items[backend].plugin.options, "threads");
}

static void assert_beside_file(const char *path, const char *name)
{
    char folder[PATH_MAX], expected[2 * PATH_MAX];
    ck_assert_ptr_nonnull(realpath(test_path(""), folder));
    (void)snprintf(expected, sizeof expected, "%s/%s", folder, name);
    ck_assert_str_eq(path, expected);
}

START_TEST(the_default_file_says_what_is_built_in)
{
    const sprig_config built_in = *config;
    const drafter_choice drafter = config->drafter_list.items[0];
    ck_assert(!built_in.model && built_in.backend_list.count == 0 && built_in.context == CONFIG_AUTO);
    ck_assert(drafter.cutoff == 8192 && drafter.draft_tokens == CONFIG_AUTO && !drafter.head);
    ck_assert(isnan(built_in.sampling.temperature) && isnan(built_in.sampling.repetition_penalty));

    ASSERT_OK(sprig_config_load(config, SOURCE_DIR "/configs/default.yaml", &test_error));
    ck_assert(!config->model && config->backend_list.count == 0 && config->drafter_list.count == 1);
    ck_assert_str_eq(config->drafter_list.items[0].plugin.name, drafter.plugin.name);
    ck_assert(config->drafter_list.items[0].cutoff == drafter.cutoff && !config->drafter_list.items[0].head);
    ck_assert(config->drafter_list.items[0].draft_tokens == drafter.draft_tokens &&
              config->context == built_in.context);
    ck_assert(config->kv_type == built_in.kv_type && config->weights == built_in.weights);
    ck_assert_mem_eq(&config->sampling, &built_in.sampling, sizeof built_in.sampling);
    ck_assert_str_eq(config->server.host, built_in.server.host);
    ck_assert(config->server.port == built_in.server.port && config->server.parallel == built_in.server.parallel);
}
END_TEST

static const char clean[] = "backend:\n  - cuda\n  - {plugin: cpu, threads: 4}\n"
                            "drafter:\n  plugin: mtp\n  cutoff: none\n  draft_tokens: 3\n"
                            "context: 8192\nkv_dtype: int8\nweights: q4\n"
                            "sampling: {temperature: 0.5, top_k: 20}\nserver: {port: 99}\n";

static void assert_as_clean(void)
{
    ck_assert_uint_eq(config->backend_list.count, 2);
    ck_assert_str_eq(config->backend_list.items[0].plugin.name, "cuda");
    ck_assert_str_eq(config->backend_list.items[1].plugin.name, "cpu");
    ck_assert_ptr_null(threads_of(0));
    ck_assert_str_eq(threads_of(1), "4");
    ck_assert_str_eq(config->drafter_list.items[0].plugin.name, "mtp");
    ck_assert(config->drafter_list.items[0].cutoff == CONFIG_NO_CUTOFF &&
              config->drafter_list.items[0].draft_tokens == 3);
    ck_assert(config->context == 8192 && config->kv_type == SPRIG_KV_INT8 && config->weights == WEIGHTS_Q4);
    ck_assert(config->sampling.temperature == 0.5F && config->sampling.top_k == 20 && isnan(config->sampling.top_p));
    ck_assert_uint_eq(config->server.port, 99);
}

static const struct {
    const char *mark;
    int width, low_byte;
    bool crlf;
} encodings[] = {
    {"", 1, 0, false},        {"", 1, 0, true},          {"\xEF\xBB\xBF", 1, 0, true},
    {"\xFF\xFE", 2, 0, true}, {"\xFE\xFF", 2, 1, false}, {"", 2, 0, false},
    {"", 2, 1, false},
};

START_TEST(every_encoding_reads_the_same)
{
    char bytes[4 * sizeof clean] = {0};
    size_t length = (size_t)snprintf(bytes, sizeof bytes, "%s", encodings[_i].mark);
    for (const char *c = clean; *c; c++) {
        if (*c == '\n' && encodings[_i].crlf) {
            bytes[length + encodings[_i].low_byte] = '\r';
            length += encodings[_i].width;
        }
        bytes[length + encodings[_i].low_byte] = *c;
        length += encodings[_i].width;
    }
    ASSERT_OK(load_bytes(bytes, length));
    assert_as_clean();
}
END_TEST

START_TEST(other_spellings_read_the_same)
{
    ASSERT_OK(load("---\nBackend: [CUDA, {options: {Threads: '4'}, Plugin: Cpu}]\ncontext: &size 8k\n"
                   "drafter: [{plugin: MTP, cutoff: None, draft-tokens: 3, size: *size}]\n"
                   "KV_DTYPE: INT8\nweights: \"Q4\"\nsampling:\n    temperature: .5\n    top_k: 20\n    top_p:\n"
                   "server: {port: +99}\n---\n"));
    assert_as_clean();
    ck_assert_str_eq(option_text(config->drafter_list.items[0].plugin.options, "size"), "8k");
}
END_TEST

static const char *const mistakes[][2] = {
    {"weights: q8\ncontxet: 1\n", "p.yaml:2: unknown key \"contxet\"; did you mean \"context\"?"},
    {"sampling:\n  temprature: 1\n", "p.yaml:2: unknown key \"temprature\"; did you mean \"temperature\"?"},
    {"server: {colour: red}", "(known: host, port, parallel, api_key)"},
    {"server: {parallel: 65}", "p.yaml:1: parallel must be a whole number from 1 to 64"},
    {"kv_dtype: fp16", "p.yaml:1: unknown kv_dtype \"fp16\""},
    {"context: 0", "context must be a whole number from 1 to"},
    {"context: 8,192", "not \"8,192\"; it may also be \"auto\""},
    {"context: 8.000", "whole number"},
    {"context: 99999999999999999999", "whole number"},
    {"context: 9007199254740992G", "whole number"},
    {"context:", "context needs a value"},
    {"context: [1]", "takes one value, not a list"},
    {"sampling:\n  top_p: 0,5", "write decimals with a point"},
    {"sampling: {top_p: 1.5}", "from 0 to 1"},
    {"sampling: {temperature: nan}", "must be a number"},
    {"sampling: {top_k: 1.5}", "whole number"},
    {"sampling: hot", "sampling takes \"key: value\" pairs"},
    {"drafter: {plugin: mtp, draft_tokens: 16}", "from 0 to 15"},
    {"drafter: [{cutoff: 1}]", "needs the key \"plugin\""},
    {"backend: []", "list is empty"},
    {"backend: cuda, cpu", "a list is written"},
    {"backend: ../cpu", "is not a plugin's name"},
    {"backend: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q]", "more than 16 plugins"},
    {"backend: {plugin: cpu, threads: [1]}", "threads takes one value"},
    {"context: 1\nContext: 2\n", "p.yaml:2: \"Context\" is given twice"},
    {"drafter:\n\tplugin: none\n", "p.yaml:2: YAML does not allow a tab"},
    {"drafter:\n  plugin: none\n\tcutoff: 1\n", "p.yaml:3: YAML does not allow a tab"},
    {"backend: [cpu\ncontext: 1\n", "starts on line 1"},
    {"context:8192", "the top level takes \"key: value\" pairs"},
    {"context: 1\n---\ncontext: 2\n", "second YAML document"},
    {"model: D:/a.gguf", "is a Windows path; under WSL2, write /mnt/d/"},
    {"backend: &a [*a]", "refers to no earlier anchor"},
    {"model: !env HOME", "tag !env"},
    {"model: \"a\\0b\"", "NUL"},
    {"context: 1\n# caf\xE9 au lait\n", "p.yaml:2: not YAML text"},
    {"model:\xC2\xA0m\ncontext: 1\n", "p.yaml:1: a no-break space"},
    {"```yaml\n", "Markdown fence"},
    {"[a]: 1", "a key must be a word"},
    {"a: [[[[[[[[[[[[[[[[1]]]]]]]]]]]]]]]]", "nested more than 16 deep"},
};

START_TEST(a_mistake_is_named_and_changes_nothing)
{
    ASSERT_OK(load(clean));
    ASSERT_FAILS(load(mistakes[_i][0]), mistakes[_i][1]);
    assert_as_clean();
}
END_TEST

START_TEST(files_have_limits)
{
    static char text[(1 << 20) + 1];
    memset(text, '\n', sizeof text);
    ASSERT_OK(load_bytes(text, sizeof text - 1));
    ASSERT_FAILS(load_bytes(text, sizeof text), "larger than 1 MB");
    for (size_t i = 0; i < 5000; i++)
        text[4 * i] = '-', text[4 * i + 1] = ' ', text[4 * i + 2] = 'a';
    ASSERT_FAILS(load_bytes(text, 20000), "more than 4096 keys and values");
    ASSERT_FAILS(sprig_config_load(config, test_path("absent.yaml"), &test_error), "absent.yaml: No such file");
    ASSERT_FAILS(sprig_config_load(config, test_path(""), &test_error), "Is a directory");
    ck_assert_int_eq(mkfifo(test_path("pipe"), 0600), 0);
    ASSERT_FAILS(sprig_config_load(config, test_path("pipe"), &test_error), "pipe with nothing in it");
}
END_TEST

START_TEST(paths_in_a_file_are_relative_to_it)
{
    setenv("HOME", "/home/u", 1);
    ASSERT_OK(load("model: a.gguf\ndrafter: {plugin: mtp, head: ~/h.npz}\nplugin_path: [more, /opt/p]\n"));
    assert_beside_file(sprig_config_model(config), "a.gguf");
    ck_assert_str_eq(config->drafter_list.items[0].head, "/home/u/h.npz");
    assert_beside_file(config->plugin_path[0], "more");
    ck_assert_str_eq(config->plugin_path[1], "/opt/p");

    ASSERT_OK(load("model: hf:owner/repo/a.gguf"));
    ck_assert_str_eq(config->model, "hf:owner/repo/a.gguf");
    ASSERT_OK(load("model: qwen3.5-2b"));
    ck_assert_str_eq(config->model, "qwen3.5-2b");
    ck_assert_int_eq(mkdir(test_path("qwen3.5-2b"), 0700), 0);
    ASSERT_OK(load("model: qwen3.5-2b"));
    assert_beside_file(config->model, "qwen3.5-2b");
}
END_TEST

START_TEST(paths_in_flags_are_literal)
{
    ASSERT_OK(set("model", "[new] a: b #1.gguf"));
    ck_assert_str_eq(config->model, "[new] a: b #1.gguf");
    ASSERT_OK(set("drafter.0.head", "*'h"));
    ck_assert_str_eq(config->drafter_list.items[0].head, "*'h");
    ASSERT_OK(set("drafter.head", "auto"));
    ck_assert_ptr_null(config->drafter_list.items[0].head);
}
END_TEST

START_TEST(keys_reach_everything)
{
    const char *const keys[][2] = {
        {"drafter.cutoff", "none"},  {"drafter", "mtp"},
        {"backend", "[cuda,x]"},     {"drafter.0.draft_tokens", "3"},
        {"backend.1.plugin", "cpu"}, {"backend.1.options.threads", "4"},
        {"context", "8K"},           {"kv_dtype", "int8"},
        {"weights", "q4"},           {"sampling", "{temperature: 0.5, top_p: 1}"},
        {"sampling.top_k", "20"},    {"sampling.top_p", "auto"},
        {"server.port", "99"},       {"drafter.options.x", "y"},
    };
    for (int i = 0; i < COUNT(keys); i++)
        ASSERT_OK(set(keys[i][0], keys[i][1]));
    ck_assert_str_eq(option_text(config->drafter_list.items[0].plugin.options, "x"), "y");
    ASSERT_FAILS(set("backend.2.threads", "1"), "backend.2.threads=1: there is no item 2");
    ASSERT_FAILS(set("sampling..top_k", "1"), "part of the key is empty");
    ASSERT_FAILS(set("context.size", "1"), "context takes one value");
    ASSERT_FAILS(set("backend", "[cpu"), "not valid YAML");
    assert_as_clean();
}
END_TEST

START_TEST(options_follow_a_plugin_that_is_named_again)
{
    ASSERT_OK(load(clean));
    ASSERT_OK(set("backend", "cuda"));
    ASSERT_OK(set("backend", "CPU"));
    ck_assert_str_eq(threads_of(0), "4");
    ASSERT_OK(set("backend", "cuda"));
    ASSERT_OK(set("backend.threads", "2"));
    ASSERT_OK(set("backend", "[cpu, new, {plugin: third, threads: 3}]"));
    ck_assert_str_eq(threads_of(0), "2");
    ck_assert_str_eq(threads_of(1), "2");
    ck_assert_str_eq(threads_of(2), "3");
    ASSERT_OK(set("drafter", "[lookup, mtp]"));
    ck_assert(config->drafter_list.items[0].cutoff == 8192 && config->drafter_list.items[1].cutoff == CONFIG_NO_CUTOFF);
}
END_TEST

START_TEST(the_environment_overrides_the_file)
{
    ASSERT_OK(load(clean));
    ck_assert_int_eq(clearenv(), 0);
    setenv("SPRIG_MODEL", "m: 1", 1);
    setenv("SPRIG_BACKEND", "cpu", 1);
    setenv("SPRIG_THREADS", "7", 1);
    setenv("SPRIG_DRAFTER", "", 1);
    setenv("SPRIG_CONTEXT", "lots", 1);
    ASSERT_FAILS(sprig_config_load_environment(config, &test_error), "SPRIG_CONTEXT: context must be");
    assert_as_clean();
    setenv("SPRIG_CONTEXT", "1K", 1);
    ASSERT_OK(sprig_config_load_environment(config, &test_error));
    ck_assert_str_eq(config->model, "m: 1");
    ck_assert(config->backend_list.count == 1 && config->context == 1024);
    ck_assert_str_eq(threads_of(0), "7");
    ck_assert_str_eq(config->drafter_list.items[0].plugin.name, "mtp");
}
END_TEST

Suite *test_suite(void)
{
    TCase *cases = tcase_create("config");
    tcase_add_checked_fixture(cases, open_config, close_config);
    tcase_add_test(cases, the_default_file_says_what_is_built_in);
    tcase_add_loop_test(cases, every_encoding_reads_the_same, 0, COUNT(encodings));
    tcase_add_test(cases, other_spellings_read_the_same);
    tcase_add_loop_test(cases, a_mistake_is_named_and_changes_nothing, 0, COUNT(mistakes));
    tcase_add_test(cases, files_have_limits);
    tcase_add_test(cases, paths_in_a_file_are_relative_to_it);
    tcase_add_test(cases, paths_in_flags_are_literal);
    tcase_add_test(cases, keys_reach_everything);
    tcase_add_test(cases, options_follow_a_plugin_that_is_named_again);
    tcase_add_test(cases, the_environment_overrides_the_file);
    Suite *suite = suite_create("config");
    suite_add_tcase(suite, cases);
    return suite;
}
