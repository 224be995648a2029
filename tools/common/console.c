#include "console.h"

#include <errno.h>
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
