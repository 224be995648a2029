#include "call_arguments.h"

static json_t *parse_with_ending(failure *f, sprig_string text, const char *ending)
{
    failure ignored = {0};
    buffer whole = {0};
    append(f, &whole, text);
    append(f, &whole, literal(ending));
    json_t *object = parse_body(&ignored, buffer_view(&whole));
    buffer_free(&whole);
    return object;
}

static json_t *parse_whole_members(failure *f, sprig_string text)
{
    json_t *object = parse_with_ending(f, text, "");
    return object ? object : parse_with_ending(f, text, "}");
}

json_t *call_arguments_parse(failure *f, sprig_string text)
{
    json_t *object = parse_whole_members(f, text);
    return object ? object : parse_with_ending(f, text, "\"}");
}

json_t *call_arguments_finished(failure *f, sprig_string text)
{
    json_t *object = parse_whole_members(f, text);
    if (object) return object;
    object = parse_with_ending(f, text, "\"}");
    if (!object) return json_object();
    const char *last = NULL;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        last = json_object_iter_key(at);
    json_object_del(object, last);
    return object;
}
