/* From messages as clients send them to messages as templates take them. */
#include "../common/client_json.h"
#include "call_arguments.h"
#include "model.h"

static bool has_role(const json_t *message, const char *role)
{
    return has_word(message, "role", role);
}

static bool is_system(const json_t *message)
{
    return has_role(message, "system") || has_role(message, "developer");
}

/* What a part holds if it is not text, or NULL if its type is unknown. */
static const char *medium_of(const json_t *part)
{
    static const char *const media[] = {"image", "video", "audio", "file", "document"};
    for (size_t i = 0; i < COUNT(media); i++)
        if (strstr(text_of(field(part, "type")).data, media[i])) return media[i];
    return NULL;
}

/* Agents send their whole history every turn, so only the newest question is refused for what cannot be read. */
static void append_part(failure *f, buffer *to, const json_t *part, bool is_newest)
{
    const json_t *text =
        json_is_string(part) ? part : field(part, has_word(part, "type", "refusal") ? "refusal" : "text");
    const char *medium = medium_of(part);
    if (medium && is_newest) {
        fail_with(f, HTTP_BAD_REQUEST, "vision_disabled", "%s input is not supported: Sprig reads only text", medium);
    } else if (medium) {
        char placeholder[64];
        (void)snprintf(placeholder, sizeof placeholder, "[%s omitted]", medium);
        append(f, to, literal(placeholder));
    } else if (json_is_string(text)) {
        append(f, to, text_of(text));
    } else {
        refuse(f, "messages", "a content part of type '%s' has no text", text_of(field(part, "type")).data);
    }
}

static void append_content(failure *f, buffer *to, const json_t *message, bool is_newest)
{
    const json_t *content = field(message, "content");
    if (content && !json_is_string(content) && !json_is_array(content))
        refuse(f, "messages", "a message's content must be a string, an array of parts or null");
    append(f, to, text_of(content));
    for (size_t i = 0; i < json_array_size(content) && !f->status; i++)
        append_part(f, to, json_array_get(content, i), is_newest);
}

/* Where the reasoning that ends at `close` starts, or NULL if the answer only mentions the tags. */
static const char *reasoning_start(const char *content, const char *close)
{
    const char *first = content + strspn(content, " \t\r\n");
    const char *open = memmem(first, (size_t)(close - first), "<think>", strlen("<think>"));
    if (open) return open == first ? open + strlen("<think>") : NULL;
    /* When the prompt opens the reasoning, a model writes only the closing tag, at the start of a line. */
    return close == first || close[-1] == '\n' ? content : NULL;
}

static void fold_reasoning(failure *f, const model *m, json_t *out, const json_t *given, sprig_string content)
{
    json_t *reasoning = field_of(f, given, "reasoning_content", JSON_STRING);
    if (!json_string_length(reasoning) && json_is_string(field(given, "reasoning")))
        reasoning = field(given, "reasoning");
    const char *close = memmem(content.data, content.length, "</think>", strlen("</think>"));
    const char *start = close && !reasoning && m->has_thinking ? reasoning_start(content.data, close) : NULL;
    if (!start) {
        /* An empty one stops templates from looking for it in the content. */
        if (reasoning || close) put(f, out, "reasoning_content", json_text(text_of(reasoning)));
        return;
    }
    const char *answer = close + strlen("</think>");
    answer += strspn(answer, "\n");
    put(f, out, "reasoning_content", json_stringn(start, (size_t)(close - start)));
    put(f, out, "content", json_stringn(answer, (size_t)(content.data + content.length - answer)));
}

/* A call that a token limit cut short comes back as it was sent, without its last quote and brace. */
static json_t *whole_arguments(failure *f, const json_t *given)
{
    if (client_json_is_object(given)) return json_incref((json_t *)given);
    sprig_string text = text_of(given);
    if (!given || (json_is_string(given) && strspn(text.data, " \t\r\n") == text.length)) return json_object();
    json_t *object = call_arguments_parse(f, text);
    if (!object) refuse(f, "messages", "a tool call's arguments must be a JSON object");
    return object;
}

/* Arguments that come as strings are parsed too, and the body's own limit does not see into them. */
static void limit_arguments(failure *f, const json_t *messages)
{
    size_t values = 0;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *calls = field(json_array_get(messages, i), "tool_calls");
        for (size_t j = 0; j < json_array_size(calls); j++)
            values += measure_json(text_of(field(field(json_array_get(calls, j), "function"), "arguments"))).values;
    }
    if (values > MOST_JSON_VALUES)
        refuse(f, "messages", "the tool calls' arguments have more than %d values in all", MOST_JSON_VALUES);
}

static void copy_calls(failure *f, json_t *out, const json_t *given)
{
    const json_t *calls = field_of(f, given, "tool_calls", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(calls) && !f->status; i++) {
        const json_t *call = json_array_get(calls, i), *function = field_required(f, call, "function", JSON_OBJECT);
        message_add_call(f, out, field(call, "id"), json_incref(field_required(f, function, "name", JSON_STRING)),
                         whole_arguments(f, field(function, "arguments")));
    }
}

static json_t *plain_message(failure *f, const model *m, const json_t *given, bool is_newest)
{
    const char *role = text_of(field(given, "role")).data;
    if (is_system(given))
        role = m->keeps_late_system ? "system" : "user";
    else if (!has_role(given, "user") && !has_role(given, "assistant") && !has_role(given, "tool"))
        refuse(f, "messages", "a message's role must be system, developer, user, assistant or tool, not '%s'", role);
    buffer content = {0};
    append_content(f, &content, given, is_newest);
    json_t *out = json_pack("{ss so sO* sO*}", "role", role, "content", json_text(buffer_view(&content)), "name",
                            field(given, "name"), "tool_call_id", field(given, "tool_call_id"));
    if (has_role(given, "assistant")) {
        fold_reasoning(f, m, out, given, buffer_view(&content));
        copy_calls(f, out, given);
    }
    buffer_free(&content);
    return out;
}

typedef struct ranked_result {
    json_int_t rank;
    size_t index;
    json_t *message;
} ranked_result;

static int by_rank(const void *a, const void *b)
{
    const ranked_result *x = a, *y = b;
    return x->rank != y->rank ? (x->rank > y->rank) - (x->rank < y->rank)
                              : (x->index > y->index) - (x->index < y->index);
}

/* By id, the place of each call in the run of assistant messages before `end`. NULL if two share an id. */
static json_t *rank_calls(failure *f, const json_t *messages, size_t end)
{
    size_t at = end, count = 0;
    while (at && has_role(json_array_get(messages, at - 1), "assistant"))
        at--;
    json_t *ranks = json_object();
    for (; at < end; at++) {
        const json_t *calls = field(json_array_get(messages, at), "tool_calls");
        for (size_t i = 0; i < json_array_size(calls); i++)
            put(f, ranks, text_of(field(json_array_get(calls, i), "id")).data, json_integer((json_int_t)count++));
    }
    if (json_object_size(ranks) == count) return ranks;
    json_decref(ranks);
    return NULL;
}

/* Templates write no ids, so only its place links a result to its call. Returns how many results start at `first`. */
static size_t order_results(failure *f, json_t *messages, size_t first)
{
    size_t count = 0;
    while (has_role(json_array_get(messages, first + count), "tool"))
        count++;
    if (count < 2) return count;
    ranked_result *results = calloc(count, sizeof *results);
    if (!results) {
        fail_for_memory(f);
        return count;
    }
    json_t *ranks = rank_calls(f, messages, first);
    for (size_t i = 0; i < count; i++) {
        json_t *message = json_array_get(messages, first + i);
        const json_t *rank = field(ranks, text_of(field(message, "tool_call_id")).data);
        results[i] = (ranked_result){rank ? json_integer_value(rank) : (json_int_t)i, i, json_incref(message)};
    }
    qsort(results, count, sizeof *results, by_rank);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(messages, first + i, results[i].message);
    json_decref(ranks);
    free(results);
    return count;
}

/* Returns how many there were. */
static size_t merge_leading_system(failure *f, json_t *out, const json_t *given)
{
    buffer text = {0};
    size_t count = 0;
    for (; is_system(json_array_get(given, count)); count++) {
        if (text.length) append(f, &text, literal("\n\n"));
        append_content(f, &text, json_array_get(given, count), false);
    }
    if (count) push(f, out, json_pack("{ss so}", "role", "system", "content", json_text(buffer_view(&text))));
    buffer_free(&text);
    return count;
}

void messages_normalise(failure *f, const model *m, request *r)
{
    json_t *given = r->messages, *out = json_array();
    size_t count = json_array_size(given), unanswered = count;
    if (!count) refuse(f, "messages", "there must be at least one message");
    limit_arguments(f, given);
    while (unanswered && !has_role(json_array_get(given, unanswered - 1), "assistant"))
        unanswered--;
    size_t newest = count;
    for (size_t i = unanswered; i < count; i++)
        if (has_role(json_array_get(given, i), "user")) newest = i;

    for (size_t i = merge_leading_system(f, out, given); i < count && !f->status; i++)
        push(f, out, plain_message(f, m, json_array_get(given, i), i == newest));
    for (size_t i = 0; i < json_array_size(out);)
        i += order_results(f, out, i) + 1;
    json_decref(given);
    r->messages = out;
}
