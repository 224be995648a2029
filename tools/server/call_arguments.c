#include "call_arguments.h"

call_arguments call_arguments_parse(failure *f, sprig_string text)
{
    static const char *const endings[] = {"", "}", "\"}"};
    call_arguments parsed = {0};
    for (size_t i = 0; i < COUNT(endings) && !parsed.object; i++) {
        failure ignored = {0};
        buffer whole = {0};
        append(f, &whole, text);
        append(f, &whole, literal(endings[i]));
        parsed = (call_arguments){parse_body(&ignored, buffer_view(&whole)), endings[i]};
        buffer_free(&whole);
    }
    return parsed;
}

json_t *call_arguments_finished(failure *f, sprig_string text)
{
    call_arguments parsed = call_arguments_parse(f, text);
    if (!parsed.object) return json_object();
    if (parsed.ending[0] != '"') return parsed.object;
    const char *last = NULL;
    for (void *at = json_object_iter(parsed.object); at; at = json_object_iter_next(parsed.object, at))
        last = json_object_iter_key(at);
    json_object_del(parsed.object, last);
    return parsed.object;
}
