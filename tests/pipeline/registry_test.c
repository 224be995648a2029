#include "pipeline/runtime.h"
#include "support.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static sprig_config *config;
static sprig_runtime *runtime;
static char logged[8192];
static const char *chosen;

#define ASSERT_LOGGED(words) ck_assert_msg(strstr(logged, words), "the log \"%s\" lacks \"%s\"", logged, words)

static void keep_line(void *user, sprig_log_level level, const char *line)
{
    (void)user, (void)level;
    size_t used = strlen(logged);
    (void)snprintf(logged + used, sizeof logged - used, "%s\n", line);
}

static const char *write_text(const char *name, const char *text)
{
    return test_write(name, text, strlen(text));
}

static void install_in(const char *folder, const char *name, const char *kind, const char *more)
{
    char file[256], manifest[512];
    size_t length = 0;
    char *library = test_read(FAKE_PLUGIN, &length);
    (void)mkdir(test_path(folder), 0700);
    (void)snprintf(file, sizeof file, "%s/%s.so", folder, name);
    test_write(file, library, length);
    free(library);
    (void)snprintf(file, sizeof file, "%s/%s.yaml", folder, name);
    (void)snprintf(manifest, sizeof manifest, "name: %s\nkind: %s\nlibrary: %s.so\n%s\n", name, kind, name, more);
    write_text(file, manifest);
}

static void install(const char *name, const char *more)
{
    install_in("plugins", name, "backend", more);
}

static void stop(void)
{
    sprig_runtime_close(runtime);
    sprig_config_close(config);
    runtime = NULL, config = NULL;
}

static void start(const char *settings)
{
    stop();
    logged[0] = '\0';
    config = sprig_config_new();
    (void)mkdir(test_path("plugins"), 0700);
    ASSERT_OK(sprig_config_set(config, "plugin_path", test_path("plugins"), &test_error));
    ASSERT_OK(sprig_config_load(config, write_text("p.yaml", settings), &test_error));
    ASSERT_OK(sprig_runtime_open(config, keep_line, NULL, &runtime, &test_error));
}

static sprig_status open_named(const char *settings, const char *name)
{
    start(settings);
    backend_device opened;
    sprig_status status = runtime_open_device(runtime, name, NULL, &opened, &test_error);
    chosen = opened.name;
    if (!status) opened.backend->close(opened.device);
    return status;
}

static sprig_status open_device(const char *settings)
{
    return open_named(settings, NULL);
}

static const sprig_plugin_report *report_of(const char *name)
{
    const sprig_plugin_report *report = NULL;
    for (uint32_t i = 0; (report = sprig_runtime_plugin(runtime, i)); i++)
        if (!strcmp(report->name, name)) break;
    return report;
}

START_TEST(backends_are_tried_by_priority)
{
    install("good", "priority: 1000");
    install("software", "priority: 1001");
    install("absent", "priority: 1002");
    install("future", "priority: 1003");
    install("shy", "priority: 1004\nexplicit: true");
    write_text("plugins/torn.yaml", "name: [");
    ASSERT_OK(open_device("backend: {threads: 3}"));
    ck_assert_str_eq(chosen, "good");
    ASSERT_LOGGED("torn.yaml:");
    ASSERT_LOGGED("skipping the future backend: ");
    ASSERT_LOGGED("skipping the absent backend: no card was found\n");
    ASSERT_LOGGED("skipping the software backend: Fake is a software device");
    ASSERT_LOGGED("good has 3 threads\n");
    ck_assert(!strstr(logged, "shy"));
    ASSERT_OK(open_device("backend: shy"));
    ck_assert_str_eq(chosen, "shy");
}
END_TEST

START_TEST(one_name_means_no_fallback)
{
    install("good", ""), install("software", ""), install("absent", "");
    ASSERT_FAILS(open_device("backend: absent"), "the absent backend cannot start: no card was found");
    ASSERT_FAILS(open_device("backend: elsewhere"), "p.yaml:1: no backend named \"elsewhere\" is installed");
    ASSERT_OK(open_device("backend: software"));
    ASSERT_FAILS(open_device("backend: [absent, software]"), "software device");
    ASSERT_OK(open_device("backend: [elsewhere, software, GOOD]"));
    ck_assert_str_eq(chosen, "good");
    ASSERT_LOGGED("skipping the elsewhere backend");
    ASSERT_OK(open_named("backend: [good, {plugin: software, threads: 5}]", "software"));
    ASSERT_LOGGED("software has 5 threads");
}
END_TEST

START_TEST(a_slip_is_never_a_reason_to_skip)
{
    install("good", ""), install("older", ""), install("absent", "");
    ASSERT_FAILS(open_device("backend:\n- good\n- plugin: older\n  thraeds: 2\n"),
                 "p.yaml:4: unknown older key \"thraeds\"; did you mean \"threads\"?");
    ASSERT_FAILS(open_device("backend:\n- plugin: older\n  options:\n    threads: 1K\n- good\n"),
                 "p.yaml:4: threads must be a whole number from 1 to 64, not \"1K\"");
    ASSERT_FAILS(open_device("backend: [oldre, good]"), "unknown backend \"oldre\"; did you mean \"older\"?");
    ASSERT_FAILS(open_device("backend: [{plugin: good, device: 1}]"), "unknown good key \"device\"");
    ASSERT_FAILS(open_named("backend: {devcie: 1}", "good"), "unknown backend key \"devcie\"; did you mean \"device\"");
    ASSERT_OK(open_named("backend: {device: 1, threads: auto}", "older"));
    ASSERT_LOGGED("older has 0 threads");
}
END_TEST

static const char *const faults[][2] = {
    {"future", "future.so: built for plugin ABI 2, but this Sprig has ABI 1"},
    {"short", "short.so: its table lacks the call \"wait\""},
    {"holed", "lacks the call \"compile\""},
    {"renamed", "is the plugin \"other\""},
    {"reader", "is not a backend"},
    {"tableless", "has no name or table"},
    {"nothing", "returned NULL"},
    {"junk", "junk.so: "},
    {"gone", "gone.so: No such file"},
    {"typo", "typo.yaml:4: unknown key \"prority\"; did you mean \"priority\"?"},
    {"bare", "bare.yaml: the manifest has no \"kind\""},
};

START_TEST(a_broken_plugin_is_named_and_stops_no_other)
{
    const char *name = faults[_i][0], *words = faults[_i][1];
    install("good", "");
    install(name, strcmp(name, "typo") != 0 ? "" : "prority: 1");
    write_text("plugins/junk.so", "not a library");
    write_text("plugins/bare.yaml", "name: bare");
    (void)remove(test_path("plugins/gone.so"));
    ASSERT_FAILS(open_named("", name), words);
    ck_assert_ptr_nonnull(strstr(report_of(name)->problem, words));
    ck_assert_ptr_null(report_of(name)->description);
    char settings[64];
    (void)snprintf(settings, sizeof settings, "backend: [%s, good]", name);
    ASSERT_OK(open_device(settings));
    ASSERT_LOGGED(words);
}
END_TEST

START_TEST(reports_say_what_can_run)
{
    install("good", "priority: 7"), install("absent", "");
    start("");
    const sprig_plugin_report *good = report_of("good");
    ck_assert(good->kind == SPRIG_BACKEND && good->priority == 7 && !good->problem);
    ck_assert_str_eq(good->description, "A fake");
    ck_assert_ptr_nonnull(strstr(good->library, "/plugins/good.so"));
    ck_assert_str_eq(report_of("absent")->problem, "no card was found");
}
END_TEST

START_TEST(earlier_folders_win_a_name)
{
    (void)mkdir(test_path("sprig"), 0700);
    install_in("sprig/plugins.d", "good", "backend", "priority: 1");
    install_in("variable", "good", "backend", "priority: 2");
    install_in(".", "stray", "backend", "");
    ck_assert_int_eq(chdir(test_path("")), 0);
    setenv("XDG_CONFIG_HOME", test_path(""), 1);
    start("");
    ck_assert_int_eq(report_of("good")->priority, 1);
    char path[4096];
    (void)snprintf(path, sizeof path, "::%s:", test_path("variable"));
    setenv("SPRIG_PLUGIN_PATH", path, 1);
    start("");
    ck_assert_int_eq(report_of("good")->priority, 2);
    ck_assert_ptr_null(report_of("stray"));
    install("good", "priority: 3");
    start("plugin_path: [nowhere, plugins]");
    ck_assert_int_eq(report_of("good")->priority, 3);
    ASSERT_LOGGED("nowhere: cannot read this folder");
}
END_TEST

START_TEST(shipped_plugins_are_found_from_the_program)
{
    start("");
    ck_assert_ptr_nonnull(strstr(report_of("none")->manifest, "/lib/sprig/plugins.d/none.yaml"));
    const sprig_plugin *plugin = NULL;
    ASSERT_OK(runtime_load(runtime, SPRIG_DRAFTER, "none", NULL, &plugin, &test_error));
    start("drafter: {plugin: none, cutof: 1}");
    ASSERT_FAILS(runtime_load(runtime, SPRIG_DRAFTER, "none", config->drafter_list.items[0].plugin.options, &plugin,
                              &test_error),
                 "did you mean \"cutoff\"?");
}
END_TEST

static sprig_status open_file(const char *path)
{
    format_file opened;
    sprig_status status = runtime_open_file(runtime, path, &opened, &test_error);
    chosen = status ? NULL : opened.name;
    return status;
}

START_TEST(formats_are_chosen_by_content)
{
    install_in("plugins", "reader", "format", "explicit: true");
    start("");
    ASSERT_FAILS(open_file(write_text("a.gguf", "FAKE")), "a.gguf: no");
    start("formats: {reader: }");
    ASSERT_OK(open_file(test_path("a.gguf")));
    ck_assert_str_eq(chosen, "reader");
    (void)mkdir(test_path("fake-folder"), 0700);
    ASSERT_OK(open_file(test_path("fake-folder")));
    start("formats: {reader: {refuse: Yes}}");
    ASSERT_FAILS(open_file(test_path("a.gguf")), "refused as asked");
    start("formats: {reader: {refuse: maybe}}");
    ASSERT_FAILS(open_file(test_path("a.gguf")), "p.yaml:1: refuse must be true or false");
    start("formats: {reader: {refus: on}}");
    ASSERT_FAILS(open_file(test_path("a.gguf")), "did you mean \"refuse\"?");
}
END_TEST

START_TEST(what_is_not_a_model_is_explained)
{
    static const char zeros[5000];
    install_in("plugins", "reader", "format", "");
    install_in("plugins", "future", "format", "priority: 1000");
    start("");
    ASSERT_FAILS(open_file(test_path("a.gguf")), "a.gguf: no such file");
    ASSERT_FAILS(open_file(write_text("a.gguf", "")), "a.gguf: the file is empty");
    ASSERT_FAILS(open_file(write_text("a.gguf", "version 1\noid sha256:00\nsize 9\n")), "a.gguf: is a Git LFS pointer");
    ASSERT_FAILS(open_file(write_text("a.gguf", "\n<!DOCTYPE HTML>")), "a.gguf: is an HTML page");
    ASSERT_FAILS(open_file(test_write("a.gguf", zeros, sizeof zeros)), "nothing but zeros");
    ASSERT_FAILS(open_file(write_text("a.gguf", "something else")), "a.gguf: not a model in a known format");
    ASSERT_FAILS(open_file(test_path("a.gguf")), "built for plugin ABI 2");
    ck_assert_int_eq(mkfifo(test_path("pipe"), 0600), 0);
    ASSERT_FAILS(open_file(test_path("pipe")), "is a pipe");
    ck_assert_int_eq(symlink("nowhere", test_path("link")), 0);
    ASSERT_FAILS(open_file(test_path("link")), "is a link to a file that does not exist");
}
END_TEST

Suite *test_suite(void)
{
    TCase *cases = tcase_create("registry");
    tcase_add_checked_fixture(cases, NULL, stop);
    tcase_add_test(cases, backends_are_tried_by_priority);
    tcase_add_test(cases, one_name_means_no_fallback);
    tcase_add_test(cases, a_slip_is_never_a_reason_to_skip);
    tcase_add_loop_test(cases, a_broken_plugin_is_named_and_stops_no_other, 0, sizeof faults / sizeof *faults);
    tcase_add_test(cases, reports_say_what_can_run);
    tcase_add_test(cases, earlier_folders_win_a_name);
    tcase_add_test(cases, shipped_plugins_are_found_from_the_program);
    tcase_add_test(cases, formats_are_chosen_by_content);
    tcase_add_test(cases, what_is_not_a_model_is_explained);
    Suite *suite = suite_create("registry");
    suite_add_tcase(suite, cases);
    return suite;
}
