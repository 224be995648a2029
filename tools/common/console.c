#include "console.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const flag json_flags[] = {{"--json", .help = "Print the result as one JSON object"}, {0}};

static volatile sig_atomic_t noted_signal;
static int write_error;

void console_error(const sprig_error *err)
{
    fprintf(stderr, "sprig: %s\n", err->message);
}

sprig_status blame(const char *name, sprig_status status, sprig_error *err)
{
    if (status == SPRIG_OK) return status;
    /* A short name may turn up in the message by chance, so it has to be followed as a name is. */
    const char *found = strstr(err->message, name);
    if (found && found[strlen(name)] && strchr(":/", found[strlen(name)])) return status;
    return sprig_fail(err, status, "%s: %s", name, err->message);
}

bool console_write(sprig_string text)
{
    bool written = fwrite(text.data, 1, text.length, stdout) == text.length && fflush(stdout) == 0 && !ferror(stdout);
    if (!written && !write_error && errno != EINTR) write_error = errno;
    clearerr(stdout);
    return !write_error;
}

sprig_status console_finish(sprig_error *err)
{
    if (console_write((sprig_string){"", 0}) || write_error == EPIPE) return SPRIG_OK;
    return sprig_fail(err, SPRIG_IO, "standard output: %s", strerror(write_error));
}

sprig_status console_json(json_t *object, sprig_error *err)
{
    char *line = object ? json_dumps(object, JSON_REAL_PRECISION(9)) : NULL;
    json_decref(object);
    if (!line) return sprig_fail(err, SPRIG_NO_MEMORY, "out of memory for the JSON result");
    console_write((sprig_string){line, strlen(line)});
    console_write((sprig_string){"\n", 1});
    free(line);
    return SPRIG_OK;
}

static void note_signal(int number)
{
    if (noted_signal) _exit(128 + number);
    noted_signal = number;
}

void console_catch_interrupts(void)
{
    /* Without SA_RESTART, so that waiting for a line ends too. */
    struct sigaction action = {.sa_handler = note_signal};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int console_interrupt(void)
{
    return noted_signal;
}

void console_clear_interrupt(void)
{
    noted_signal = 0;
}

short_text format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    size_t unit = 0;
    while (value >= 999.5) {
        value /= 1000;
        unit++;
    }
    short_text out;
    (void)snprintf(out.text, sizeof out.text, "%.3g %s", value, units[unit]);
    return out;
}

short_text printable(const char *text)
{
    sprig_error clean;
    sprig_error_set(&clean, "%s", text ? text : "");
    short_text out = {{0}};
    memcpy(out.text, clean.message, sizeof out.text - 1);
    return out;
}

json_t *json_figure(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

/* The bytes of the character that `text` starts with, or 0 if Jansson would refuse them. */
static size_t character_length(const char *text)
{
    unsigned char lead = (unsigned char)*text;
    size_t length = strnlen(text, 1U + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0));
    json_t *character = json_stringn(text, length);
    if (!character) return 0;
    json_decref(character);
    return length;
}

json_t *json_label(const char *text)
{
    if (!text) return json_null();
    json_t *label = json_string(text);
    char *mended = label ? NULL : strdup(text);
    if (!mended) return label;
    for (char *c = mended; *c;) {
        size_t length = character_length(c);
        if (!length) *c++ = '?';
        c += length;
    }
    label = json_string(mended);
    free(mended);
    return label;
}

json_t *json_ids(const int32_t *ids, uint32_t count)
{
    json_t *array = json_array();
    for (uint32_t i = 0; array && i < count; i++) {
        if (json_array_append_new(array, json_integer(ids[i])) == 0) continue;
        json_decref(array);
        return NULL;
    }
    return array;
}
