/* Builds the tree from libyaml's events, so that limits apply before anything large has been built. */
#include "pipeline/document.h"

#include "pipeline/words.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <yaml.h>

/* How much a document holds, with each alias counted as a copy. */
typedef struct tally {
    size_t nodes, text_bytes;
} tally;

typedef struct anchor {
    const char *name;
    const entry *value;
    tally size;
    struct anchor *next;
} anchor;

typedef struct open_entry {
    entry *parent;
    entry **tail;
    const entry *key; /* In a map, the key that waits for its value. */
    const char *anchor;
    tally before;
} open_entry;

typedef struct builder {
    arena *memory;
    const char *source;
    const char *folder; /* NULL unless the source is a file. */
    const unsigned char *bytes;
    size_t length;
    entry *root;
    anchor *anchors;
    open_entry stack[DOCUMENT_MAX_DEPTH];
    unsigned depth;
    tally held;
    sprig_error *err;
} builder;

static const char *locate(const builder *b, size_t line)
{
    const char *where = b->folder ? arena_format(b->memory, "%s:%zu", b->source, line + 1) : NULL;
    return where ? where : b->source;
}

static const char *locate_byte(const builder *b, size_t offset)
{
    size_t line = 0;
    for (size_t i = 0; i < offset && i < b->length; i++)
        line += b->bytes[i] == '\n';
    return locate(b, line);
}

static sprig_status explain_syntax(const builder *b, const yaml_parser_t *parser)
{
    if (parser->error == YAML_MEMORY_ERROR) return fail_no_memory(b->err, b->source);
    if (parser->error == YAML_READER_ERROR)
        return sprig_fail(b->err, SPRIG_INVALID, "%s: not YAML text (%s); save it as UTF-8",
                          locate_byte(b, parser->problem_offset), parser->problem);
    const char *where = locate(b, parser->problem_mark.line);
    int stopped_at = parser->error == YAML_SCANNER_ERROR && parser->unread ? *parser->buffer.pointer : 0;
    if (stopped_at == '\t')
        return sprig_fail(b->err, SPRIG_INVALID, "%s: YAML does not allow a tab here; use spaces", where);
    if (stopped_at == '`')
        return sprig_fail(b->err, SPRIG_INVALID, "%s: YAML does not allow ` here; is it a Markdown fence?", where);
    if (stopped_at == '\\' || (parser->problem && strstr(parser->problem, "hexdecimal")))
        return sprig_fail(b->err, SPRIG_INVALID,
                          "%s: a backslash in double quotes starts an escape; paths take slashes", where);
    /* Text copied from a web page has these, and libyaml stumbles only on a later line. */
    const unsigned char *space = memmem(b->bytes, b->length, ":\xC2\xA0", 3);
    if (space)
        return sprig_fail(b->err, SPRIG_INVALID, "%s: a no-break space follows the colon; use a plain space",
                          locate_byte(b, (size_t)(space - b->bytes)));
    if (b->folder && parser->context && parser->context_mark.line != parser->problem_mark.line)
        return sprig_fail(b->err, SPRIG_INVALID, "%s: not valid YAML: %s, %s that starts on line %zu", where,
                          parser->problem, parser->context, parser->context_mark.line + 1);
    return sprig_fail(b->err, SPRIG_INVALID, "%s: not valid YAML: %s", where, parser->problem);
}

static sprig_status accept_key(builder *b, open_entry *map, const entry *key)
{
    if (key->kind != ENTRY_TEXT) return sprig_fail(b->err, SPRIG_INVALID, "%s: a key must be a word", key->where);
    const entry *earlier = entry_find(map->parent, key->text);
    if (earlier)
        return sprig_fail(b->err, SPRIG_INVALID, "%s: \"%.80s\" is given twice (first at %s)", key->where, key->text,
                          earlier->where);
    map->key = key;
    return SPRIG_OK;
}

static sprig_status attach(builder *b, entry *value)
{
    if (!b->depth) {
        if (b->root && value->kind == ENTRY_EMPTY) return SPRIG_OK;
        if (b->root && b->root->kind != ENTRY_EMPTY)
            return sprig_fail(b->err, SPRIG_INVALID, "%s: a second YAML document starts here", value->where);
        b->root = value;
        return SPRIG_OK;
    }
    open_entry *top = &b->stack[b->depth - 1];
    if (top->parent->kind == ENTRY_LIST) {
        value->key = top->parent->key;
    } else if (top->key) {
        value->key = top->key->text;
        value->where = top->key->where;
        top->key = NULL;
    } else {
        return accept_key(b, top, value);
    }
    *top->tail = value;
    top->tail = &value->next;
    return SPRIG_OK;
}

/* An anchor counts only once its value is complete, so no value can hold itself. */
static sprig_status remember(builder *b, const char *name, const entry *value, tally before)
{
    if (!name) return SPRIG_OK;
    anchor *added = arena_allocate(b->memory, sizeof *added);
    const char *copy = arena_format(b->memory, "%s", name);
    if (!added || !copy) return fail_no_memory(b->err, b->source);
    *added = (anchor){copy, value, {b->held.nodes - before.nodes, b->held.text_bytes - before.text_bytes}, b->anchors};
    b->anchors = added;
    return SPRIG_OK;
}

static sprig_status count(builder *b, const entry *value, tally more)
{
    b->held = (tally){b->held.nodes + more.nodes, b->held.text_bytes + more.text_bytes};
    if (b->held.nodes > DOCUMENT_MAX_NODES)
        return sprig_fail(b->err, SPRIG_INVALID, "%s: more than %d keys and values", value->where, DOCUMENT_MAX_NODES);
    if (b->held.text_bytes > DOCUMENT_MAX_BYTES)
        return sprig_fail(b->err, SPRIG_INVALID, "%s: more than %d MB of text, counting each alias", value->where,
                          DOCUMENT_MAX_BYTES >> 20);
    return SPRIG_OK;
}

static sprig_status add_alias(builder *b, const char *name, entry *value)
{
    for (const anchor *known = b->anchors; known; known = known->next) {
        if (strcmp(known->name, name) != 0) continue;
        value->kind = known->value->kind;
        value->text = known->value->text;
        value->first = known->value->first;
        sprig_status status = count(b, value, known->size);
        return status ? status : attach(b, value);
    }
    return sprig_fail(b->err, SPRIG_INVALID, "%s: *%.80s refers to no earlier anchor", value->where, name);
}

static sprig_status add_scalar(builder *b, const yaml_event_t *event, entry *value)
{
    static const char *const nulls[] = {"", "~", "null", NULL};
    const char *text = (const char *)event->data.scalar.value, *tag = (const char *)event->data.scalar.tag;
    if (strlen(text) != event->data.scalar.length)
        return sprig_fail(b->err, SPRIG_INVALID, "%s: a value holds a NUL character", value->where);
    if (tag && *tag == '!')
        return sprig_fail(b->err, SPRIG_INVALID, "%s: the YAML tag %.80s is not supported; quote it if it is text",
                          value->where, tag);
    value->text = arena_format(b->memory, "%s", text);
    if (!value->text) return fail_no_memory(b->err, b->source);
    bool empty = !*text || (event->data.scalar.plain_implicit && word_index(text, nulls) >= 0);
    value->kind = empty ? ENTRY_EMPTY : ENTRY_TEXT;
    tally before = b->held;
    sprig_status status = count(b, value, (tally){1, event->data.scalar.length});
    if (!status) status = attach(b, value);
    return status ? status : remember(b, (const char *)event->data.scalar.anchor, value, before);
}

static sprig_status add_collection(builder *b, entry_kind kind, const yaml_char_t *name, entry *value)
{
    if (b->depth == DOCUMENT_MAX_DEPTH)
        return sprig_fail(b->err, SPRIG_INVALID, "%s: nested more than %d deep", value->where, DOCUMENT_MAX_DEPTH);
    const char *copy = name ? arena_format(b->memory, "%s", (const char *)name) : NULL;
    if (name && !copy) return fail_no_memory(b->err, b->source);
    value->kind = kind;
    sprig_status status = attach(b, value);
    b->stack[b->depth++] = (open_entry){value, &value->first, NULL, copy, b->held};
    return status ? status : count(b, value, (tally){1, 0});
}

static entry *new_entry(const builder *b, size_t line)
{
    entry *value = arena_allocate(b->memory, sizeof *value);
    if (value) *value = (entry){.key = "the top level", .where = locate(b, line), .folder = b->folder};
    return value;
}

static sprig_status add_event(builder *b, const yaml_event_t *event)
{
    yaml_event_type_t type = event->type;
    if (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT) {
        if (!b->depth) return SPRIG_OK;
        const open_entry *ended = &b->stack[--b->depth];
        return remember(b, ended->anchor, ended->parent, ended->before);
    }
    if (type == YAML_STREAM_START_EVENT || type == YAML_STREAM_END_EVENT || type == YAML_DOCUMENT_START_EVENT ||
        type == YAML_DOCUMENT_END_EVENT)
        return SPRIG_OK;

    entry *value = new_entry(b, event->start_mark.line);
    if (!value) return fail_no_memory(b->err, b->source);
    if (type == YAML_ALIAS_EVENT) return add_alias(b, (const char *)event->data.alias.anchor, value);
    if (type == YAML_SCALAR_EVENT) return add_scalar(b, event, value);
    if (type == YAML_SEQUENCE_START_EVENT)
        return add_collection(b, ENTRY_LIST, event->data.sequence_start.anchor, value);
    return add_collection(b, ENTRY_MAP, event->data.mapping_start.anchor, value);
}

static sprig_status build(builder *b, entry **root)
{
    if (b->length > DOCUMENT_MAX_BYTES)
        return sprig_fail(b->err, SPRIG_INVALID, "%s: larger than %d MB, so not a settings file", b->source,
                          DOCUMENT_MAX_BYTES >> 20);
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) return fail_no_memory(b->err, b->source);
    yaml_parser_set_input_string(&parser, b->bytes, b->length);
    /* libyaml knows UTF-16 only by its byte-order mark. */
    if (b->length >= 2 && !b->bytes[0] != !b->bytes[1])
        yaml_parser_set_encoding(&parser, b->bytes[0] ? YAML_UTF16LE_ENCODING : YAML_UTF16BE_ENCODING);

    sprig_status status = SPRIG_OK;
    for (bool done = false; !done && !status;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) {
            status = explain_syntax(b, &parser);
            break;
        }
        status = add_event(b, &event);
        done = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    if (status) return status;
    *root = b->root ? b->root : new_entry(b, 0);
    return *root ? SPRIG_OK : fail_no_memory(b->err, b->source);
}

sprig_status document_parse(arena *memory, const char *text, const char *where, entry **root, sprig_error *err)
{
    builder b = {.memory = memory, .source = where, .err = err};
    b.bytes = (const unsigned char *)text;
    b.length = strlen(text);
    return build(&b, root);
}

/* Reads one byte past the limit, so that `build` can tell. A pipe is welcome, but none is waited for. */
static sprig_status read_bytes(const char *path, unsigned char *bytes, size_t *length, sprig_error *err)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return sprig_fail(err, SPRIG_IO, "%s: %s", path, strerror(errno));
    struct stat about = {0};
    int problem = fstat(file, &about) || fcntl(file, F_SETFL, 0) ? errno : 0;
    while (!problem && *length <= DOCUMENT_MAX_BYTES) {
        ssize_t got = read(file, bytes + *length, DOCUMENT_MAX_BYTES + 1 - *length);
        if (got == 0) break;
        if (got > 0)
            *length += (size_t)got;
        else if (errno != EINTR)
            problem = errno;
    }
    close(file);
    if (problem) return sprig_fail(err, SPRIG_IO, "%s: %s", path, strerror(problem));
    if (S_ISFIFO(about.st_mode) && !*length) return sprig_fail(err, SPRIG_IO, "%s: is a pipe with nothing in it", path);
    return SPRIG_OK;
}

static const char *folder_of(arena *memory, const char *path)
{
    char *copy = arena_format(memory, "%s", path);
    if (!copy) return NULL;
    const char *folder = dirname(copy);
    char *absolute = realpath(folder, NULL);
    if (absolute) folder = arena_format(memory, "%s", absolute);
    free(absolute);
    return folder;
}

sprig_status document_read(arena *memory, const char *path, entry **root, sprig_error *err)
{
    unsigned char *bytes = malloc(DOCUMENT_MAX_BYTES + 1);
    builder b = {.memory = memory, .folder = folder_of(memory, path), .bytes = bytes, .err = err};
    b.source = arena_format(memory, "%s", path);
    sprig_status status = bytes && b.folder && b.source ? SPRIG_OK : fail_no_memory(err, path);
    if (!status) status = read_bytes(path, bytes, &b.length, err);
    if (!status) status = build(&b, root);
    free(bytes);
    return status;
}
