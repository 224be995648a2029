#include "fuzz.h"

#include <jansson.h>
#include <unistd.h>

struct fixture tiny;
sprig_error error;
uint64_t accepted_inputs;

bool worked(sprig_status status)
{
    EXPECT(status == SPRIG_OK || (error.message[0] && !strchr(error.message, '\n')));
    error.message[0] = '\0';
    return status == SPRIG_OK;
}

static sprig_string take_until(sprig_string *rest, const char *separator)
{
    const char *found = memmem(rest->data, rest->length, separator, strlen(separator));
    sprig_string first = {rest->data, found ? (size_t)(found - rest->data) : rest->length};
    size_t taken = first.length + (found ? strlen(separator) : 0);
    *rest = (sprig_string){rest->data + taken, rest->length - taken};
    return first;
}

sprig_string next_part(sprig_string *rest)
{
    return take_until(rest, "\n@@");
}

sprig_string next_line(sprig_string *rest)
{
    return take_until(rest, "\n");
}

sprig_string exact_copy(sprig_string text, bool terminated)
{
    char *copy = calloc(text.length + (terminated || !text.length), 1);
    EXPECT(copy);
    return (sprig_string){memcpy(copy, text.data, text.length), text.length};
}

bool is_utf8(sprig_string text)
{
    json_t *checked = json_stringn(text.data, text.length);
    json_decref(checked);
    return checked != NULL;
}

static void remove_folder(void)
{
    (void)rmdir(tiny.folder);
}

static sprig_status open_fixture(void)
{
    const char *temporary = getenv("TMPDIR");
    (void)snprintf(tiny.folder, sizeof tiny.folder, "%s/sprig-fuzz-XXXXXX", temporary ? temporary : "/tmp");
    EXPECT(mkdtemp(tiny.folder) && atexit(remove_folder) == 0 && (tiny.config = sprig_config_new()));
    static const char *const settings[][2] = {{"backend", "{plugin: cpu, threads: 1}"}, {"context", "512"}};
    sprig_status status = SPRIG_OK;
    for (size_t i = 0; i < sizeof settings / sizeof *settings && !status; i++)
        status = sprig_config_set(tiny.config, settings[i][0], settings[i][1], &error);
    if (!status) status = sprig_runtime_open(tiny.config, NULL, NULL, &tiny.runtime, &error);
    if (!status) status = sprig_model_open(tiny.runtime, TINY_MODEL, &tiny.model, &error);
    if (!status) status = sprig_model_vocabulary(tiny.model, &tiny.vocabulary, &error);
    return status ? status : sprig_tokenizer_open(tiny.vocabulary, &tiny.tokenizer, &error);
}

target *target_open(const char *name)
{
    static const struct {
        const char *name;
        target *run;
    } targets[] = {
        {"gguf", fuzz_model},          {"ninfer", fuzz_model},          {"npz", fuzz_model},
        {"safetensors", fuzz_model},   {"pipeline", fuzz_pipeline},     {"jinja", fuzz_jinja},
        {"tokenizer", fuzz_tokenizer}, {"tool_calls", fuzz_tool_calls}, {"schema", fuzz_schema},
        {"request", fuzz_request},
    };
    sprig_error_set(&error, "there is no fuzz target named \"%s\"", name);
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++)
        if (strcmp(name, targets[i].name) == 0 && open_fixture() == SPRIG_OK) return targets[i].run;
    fprintf(stderr, "%s\n", error.message);
    exit(EXIT_FAILURE);
}
