/* Building and cutting strings, with each byte's origin carried along. */
#include "value.h"

value make_string(jinja *j, sprig_string bytes, uint8_t origin)
{
    text *store = jinja_alloc(j, sizeof *store);
    *store = (text){.bytes = (char *)bytes.data, .length = bytes.length};
    return (value){.kind = V_STRING, .origin = origin, .length = (uint32_t)bytes.length, .text = store};
}

value make_word(jinja *j, const char *word)
{
    return make_string(j, string_of(word), ORIGIN_TEMPLATE);
}

value make_builder(jinja *j)
{
    return make_word(j, "");
}

static void copy_origins(uint8_t *out, value string)
{
    if (string.text->origins)
        memcpy(out, string.text->origins + string.start, string.length);
    else
        memset(out, string.origin, string.length);
}

/* Adds the bytes, and returns where their origins go. */
static uint8_t *extend(jinja *j, value *builder, sprig_string bytes)
{
    size_t length = builder->length + bytes.length;
    if (length > JINJA_MAX_TEXT) jinja_fail(j, "makes a text longer than %d MiB", JINJA_MAX_TEXT >> 20);
    jinja_scan(j, bytes.length);
    text *store = builder->text;
    if (!store->origins || builder->start + builder->length != store->length ||
        store->length + bytes.length > store->capacity) {
        size_t capacity = length + builder->length + 32;
        store = jinja_alloc(j, sizeof *store + 2 * capacity);
        char *room = (char *)(store + 1);
        *store = (text){room, (uint8_t *)room + capacity, builder->length, capacity};
        memcpy(store->bytes, bytes_of(*builder).data, builder->length);
        copy_origins(store->origins, *builder);
        builder->text = store;
        builder->start = 0;
    }
    memcpy(store->bytes + store->length, bytes.data, bytes.length);
    store->length += bytes.length;
    builder->length = (uint32_t)length;
    return store->origins + store->length - bytes.length;
}

void append_bytes(jinja *j, value *builder, sprig_string bytes, uint8_t origin)
{
    if (bytes.length > 0) memset(extend(j, builder, bytes), origin, bytes.length);
}

void append_word(jinja *j, value *builder, const char *word, uint8_t origin)
{
    append_bytes(j, builder, string_of(word), origin);
}

void append_code(jinja *j, value *builder, int32_t code, uint8_t origin)
{
    char bytes[4];
    append_bytes(j, builder, (sprig_string){bytes, (size_t)utf8proc_encode_char(code, (uint8_t *)bytes)}, origin);
}

void append_string(jinja *j, value *builder, value string)
{
    string.markup = builder->markup;
    if (builder->length == 0)
        *builder = string;
    else if (string.length > 0)
        copy_origins(extend(j, builder, bytes_of(string)), string);
}

value substring(value string, size_t start, size_t end)
{
    string.start += (uint32_t)start;
    string.length = (uint32_t)(end - start);
    return string;
}

ptrdiff_t find_part(jinja *j, value string, value part, size_t from)
{
    const char *bytes = bytes_of(string).data;
    const char *found = memmem(bytes + from, string.length - from, bytes_of(part).data, part.length);
    jinja_scan(j, (found ? (size_t)(found - bytes) + part.length : string.length) - from);
    return found ? found - bytes : -1;
}

bool is_space(int32_t code)
{
    if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
    utf8proc_category_t category = utf8proc_category(code);
    return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

static bool is_stripped(jinja *j, value set, int32_t code, value character)
{
    jinja_spend(j, 1);
    return is_absent(set) ? is_space(code) : find_part(j, need_string(j, set, "strip"), character, 0) >= 0;
}

value strip(jinja *j, value string, value set, int sides)
{
    sprig_string bytes = bytes_of(string);
    size_t start = 0, end = bytes.length;
    for (size_t at = start; (sides & STRIP_LEFT) && at < end; start = at) {
        int32_t code = utf8_next(bytes, &at);
        if (!is_stripped(j, set, code, substring(string, start, at))) break;
    }
    for (size_t at = end; (sides & STRIP_RIGHT) && at > start; end = at) {
        int32_t code = utf8_previous(bytes, &at);
        if (!is_stripped(j, set, code, substring(string, at, end))) break;
    }
    return substring(string, start, end);
}

static bool is_cased(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static bool starts_word(letter_case style, int32_t previous)
{
    if (style == CASE_LOWER || style == CASE_UPPER) return style == CASE_UPPER;
    if (previous < 0 || style == CASE_CAPITAL) return previous < 0;
    if (style == CASE_TITLE) return !is_cased(previous);
    return is_space(previous) || (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
}

value change_case(jinja *j, value string, letter_case style)
{
    enum { SHARP_S = 0xdf, DOTTED_I = 0x130, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };
    value out = make_builder(j);
    sprig_string bytes = bytes_of(string);
    bool title = style == CASE_CAPITAL || style == CASE_TITLE;
    int32_t previous = -1;
    for (size_t at = 0; at < bytes.length;) {
        uint8_t origin = origin_at(string, at);
        int32_t code = utf8_next(bytes, &at);
        size_t after = at;
        bool upper = starts_word(style, previous);
        if (upper && code == SHARP_S)
            append_word(j, &out, title ? "Ss" : "SS", origin);
        else if (upper)
            append_code(j, &out, title ? utf8proc_totitle(code) : utf8proc_toupper(code), origin);
        else if (code == DOTTED_I)
            append_word(j, &out, "i\xcc\x87", origin);
        else if (code == SIGMA && is_cased(previous) && (at == bytes.length || !is_cased(utf8_next(bytes, &after))))
            append_code(j, &out, FINAL_SIGMA, origin);
        else
            append_code(j, &out, utf8proc_tolower(code), origin);
        previous = code;
    }
    return out;
}

static bool ends_line(int32_t code)
{
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

value split_lines(jinja *j, value string, bool keep_ends)
{
    value lines = make_list(j, V_LIST);
    sprig_string bytes = bytes_of(string);
    jinja_spend(j, bytes.length);
    size_t start = 0;
    for (size_t at = 0; at < bytes.length;) {
        size_t end = at;
        int32_t code = utf8_next(bytes, &at);
        if (!ends_line(code)) continue;
        if (code == '\r' && at < bytes.length && bytes.data[at] == '\n') at++;
        list_add(j, &lines, substring(string, start, keep_ends ? at : end));
        start = at;
    }
    if (start < bytes.length) list_add(j, &lines, substring(string, start, bytes.length));
    return lines;
}

value join(jinja *j, value items, value separator)
{
    value out = make_builder(j);
    jinja_spend(j, items.length);
    for (size_t i = 0; i < items.length; i++) {
        if (i > 0) append_string(j, &out, separator);
        append_value(j, &out, item_at(items, i));
    }
    return out;
}

value escape_html(jinja *j, value string)
{
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (string.markup) return string;
    value out = make_builder(j);
    sprig_string bytes = bytes_of(string);
    for (size_t i = 0; i < bytes.length; i++) {
        const char *found = memchr(special, bytes.data[i], sizeof special - 1);
        append_bytes(j, &out, found ? string_of(entities[found - special]) : string_part(bytes, i, i + 1),
                     origin_at(string, i));
    }
    out.markup = true;
    return out;
}
