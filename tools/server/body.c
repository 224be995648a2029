/* A request's JSON is measured before it is parsed, since a parsed value takes far more memory than its text. */
#include "fields.h"

#include <ctype.h>
#include <errno.h>

enum { MOST_DEPTH = 100, MOST_VALUES = 1 << 20 };

static size_t skip_string(sprig_string body, size_t at)
{
    for (at++; at < body.length && body.data[at] != '"'; at++)
        at += body.data[at] == '\\';
    return at + 1;
}

static bool is_wide_integer(const char *number, size_t length)
{
    char *end = NULL;
    errno = 0;
    (void)strtoll(number, &end, 10);
    return errno == ERANGE && end == number + length;
}

/* Jansson refuses integers past 64 bits, which schemas use as bounds. If there are any, `widened` gets the text with
 * those written as floats. */
static void measure(failure *f, sprig_string body, buffer *widened)
{
    size_t depth = 0, values = 0, copied = 0;
    for (size_t at = 0; at < body.length && !f->status;) {
        char byte = body.data[at];
        size_t start = at++;
        if (byte == '"') at = skip_string(body, start);
        if (byte == '-' || isdigit((unsigned char)byte)) {
            at += strspn(body.data + at, "0123456789.eE+-");
            if (!is_wide_integer(body.data + start, at - start)) continue;
            append(f, widened, (sprig_string){body.data + copied, at - copied});
            append(f, widened, literal(".0"));
            copied = at;
        }
        bool opens = byte == '[' || byte == '{';
        depth += opens;
        depth -= depth && (byte == ']' || byte == '}');
        values += opens || byte == ',';
        if (depth > MOST_DEPTH) refuse(f, NULL, "the body's JSON is nested more than %d deep", MOST_DEPTH);
        if (values > MOST_VALUES) refuse(f, NULL, "the body's JSON has more than %d values", MOST_VALUES);
    }
    if (copied) append(f, widened, (sprig_string){body.data + copied, body.length - copied});
}

json_t *parse_body(failure *f, sprig_string body)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(body.data, byte_order_mark, 3) == 0) body = (sprig_string){body.data + 3, body.length - 3};
    buffer widened = {0};
    measure(f, body, &widened);
    if (widened.length) body = buffer_view(&widened);
    json_error_t error = {0};
    json_t *root = f->status ? NULL : json_loadb(body.data, body.length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    buffer_free(&widened);
    if (json_is_object(root)) return root;
    /* The message is logged, and Jansson ends it with a piece of the body. */
    char *quotation = strstr(error.text, " near '");
    if (quotation) *quotation = '\0';
    if (!root) refuse(f, NULL, "the body is not JSON: %s, at byte %d", error.text, error.position);
    refuse(f, NULL, "the body must be a JSON object");
    json_decref(root);
    return NULL;
}
