/* A request's figures, for its reply and for the logs. Neither log holds the text of a prompt or a reply. */
#include "exchange.h"

#include "../common/shown.h"

#include <sys/uio.h>
#include <unistd.h>

static double per(double amount, double over)
{
    return over > 0 ? amount / over : 0;
}

/* The first token of a reply comes with the prompt. */
static uint32_t intervals(const figures *n)
{
    return n->generated ? n->generated - 1 : 0;
}

json_t *exchange_timings(const exchange *x)
{
    const figures *n = &x->progress.figures;
    uint32_t read = n->prompt - n->cached;
    json_t *timings = json_pack(
        "{si si sf sf sf si sf sf sf}", "cache_n", n->cached, "prompt_n", read, "prompt_ms", 1e3 * n->prompt_seconds,
        "prompt_per_token_ms", per(1e3 * n->prompt_seconds, read), "prompt_per_second", per(read, n->prompt_seconds),
        "predicted_n", n->generated, "predicted_ms", 1e3 * n->reply_seconds, "predicted_per_token_ms",
        per(1e3 * n->reply_seconds, intervals(n)), "predicted_per_second", per(intervals(n), n->reply_seconds));
    if (strcmp(x->service->model.engine.drafter, "none") != 0)
        json_object_update_new(timings, json_pack("{si si}", "draft_n", n->drafted, "draft_n_accepted", n->accepted));
    return timings;
}

void exchange_log(const exchange *x, const char *format, ...)
{
    if (x->service->model.options->quiet) return;
    sprig_error line;
    va_list values;
    va_start(values, format);
    (void)vsnprintf(line.message, sizeof line.message, format, values);
    va_end(values);
    sprig_error_set(&line, "%s", line.message);
    fprintf(stderr, "%s %s: %s\n", x->path, x->id.text, line.message);
}

/* A line that a full disk cuts short is taken back, or the next would be joined to it. */
static bool append_line(FILE *log, char *line)
{
    struct iovec parts[] = {{line, strlen(line)}, {"\n", 1}};
    flockfile(log);
    ssize_t written = writev(fileno(log), parts, COUNT(parts));
    bool whole = written == (ssize_t)parts[0].iov_len + 1;
    if (!whole && written > 0) (void)!ftruncate(fileno(log), lseek(fileno(log), 0, SEEK_CUR) - written);
    funlockfile(log);
    return whole;
}

void exchange_log_outcome(exchange *x)
{
    const figures *n = &x->progress.figures;
    const failure *f = &x->failure;
    if (f->status)
        exchange_log(x, "%u %s", f->status, f->why.message);
    else
        exchange_log(x, "prompt: %u tokens (%u cached), %.1f/s; reply: %u tokens, %.1f/s; %u of %u drafts accepted",
                     n->prompt, n->cached, per(n->prompt - n->cached, n->prompt_seconds), n->generated,
                     per(intervals(n), n->reply_seconds), n->accepted, n->drafted);

    FILE *log = x->service->model.options->request_log;
    if (!log) return;
    json_t *record = json_pack("{ss sI ss si so* so}", "id", x->id.text, "created", (json_int_t)x->created, "path",
                               x->path, "status", f->status ? f->status : HTTP_OK, "error",
                               f->status ? json_label(f->why.message) : NULL, "timings", exchange_timings(x));
    char *line = json_dumps(record, JSON_COMPACT | JSON_REAL_PRECISION(6));
    if (!line || !append_line(log, line)) exchange_log(x, "the request log cannot be written");
    free(line);
    json_decref(record);
}
