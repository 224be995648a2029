#include "documents.h"

static size_t block_count(const json_t *content)
{
    return json_is_array(content) ? json_array_size(content) : content && !is_word(content, "");
}

static json_t *block_at(json_t *content, size_t index)
{
    return json_is_array(content) ? json_array_get(content, index) : content;
}

/* What a text document or a search result holds. NULL for any other block. */
static json_t *body_of(failure *f, const json_t *block)
{
    const json_t *source = field(block, "source");
    if (has_word(block, "type", "search_result")) return field_required(f, block, "content", JSON_ARRAY);
    if (has_word(source, "type", "text")) return field_required(f, source, "data", JSON_STRING);
    if (!has_word(source, "type", "content")) return NULL;
    return field_required(f, source, "content", json_is_string(field(source, "content")) ? JSON_STRING : JSON_ARRAY);
}

static void add_document(failure *f, json_t *parts, const json_t *block, json_t *body)
{
    static const char *const headings[][2] = {{"title", "Title"}, {"source", "Source"}, {"context", "Context"}};
    for (size_t i = 0; i < COUNT(headings); i++) {
        sprig_string value = text_of(field(block, headings[i][0]));
        if (value.length) push(f, parts, json_sprintf("%s: %s\n", headings[i][1], value.data));
    }
    for (size_t i = 0; i < block_count(body); i++) {
        if (i) push(f, parts, json_string("\n"));
        push(f, parts, json_incref(block_at(body, i)));
    }
}

void documents_unfold(failure *f, json_t *parts, json_t *content)
{
    bool wants_gap = true;
    for (size_t i = 0; i < block_count(content) && !f->status; i++) {
        json_t *block = block_at(content, i), *body = body_of(f, block);
        if ((wants_gap || body) && json_array_size(parts)) push(f, parts, json_string("\n\n"));
        wants_gap = body != NULL;
        if (body)
            add_document(f, parts, block, body);
        else
            push(f, parts, json_incref(block));
    }
}
