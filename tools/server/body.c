/* A request's JSON is measured before it is parsed, since a parsed value takes far more memory than its text. */
#include "../common/client_json.h"
#include "fields.h"

enum { MOST_DEPTH = 100 };

static size_t skip_string(sprig_string body, size_t at)
{
    for (at++; at < body.length && body.data[at] != '"'; at++)
        at += body.data[at] == '\\';
    return at + 1;
}

json_size measure_json(sprig_string body)
{
    json_size size = {0};
    for (size_t at = 0, depth = 0; at < body.length;) {
        char byte = body.data[at];
        size_t start = at++;
        if (byte == '"') at = skip_string(body, start);
        bool opens = byte == '[' || byte == '{';
        depth += opens;
        depth -= depth && (byte == ']' || byte == '}');
        if (depth > size.depth) size.depth = depth;
        size.values += opens || byte == ',';
    }
    return size;
}

json_t *parse_body(failure *f, sprig_string body)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(body.data, byte_order_mark, 3) == 0) body = (sprig_string){body.data + 3, body.length - 3};
    json_size size = measure_json(body);
    if (size.depth > MOST_DEPTH) refuse(f, NULL, "the body's JSON is nested more than %d deep", MOST_DEPTH);
    if (size.values > MOST_JSON_VALUES) refuse(f, NULL, "the body's JSON has more than %d values", MOST_JSON_VALUES);
    json_error_t error = {0};
    json_t *root = f->status ? NULL : client_json_load(body, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    if (client_json_is_object(root)) return root;
    /* The message is logged, and Jansson ends it with a piece of the body. */
    char *quotation = strstr(error.text, " near '");
    if (quotation) *quotation = '\0';
    if (!root) refuse(f, NULL, "the body is not JSON: %s, at byte %d", error.text, error.position);
    refuse(f, NULL, "the body must be a JSON object");
    json_decref(root);
    return NULL;
}
