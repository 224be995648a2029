/* The machine's frames, the outline of an answer, and the choice of a value's shape. */
#include "machine.h"

enum { MAX_INDENT = 32 };

void machine_add(machine *m, frame f)
{
    if (!m->starved && m->readings.count - m->newest < MAX_READINGS && !LIST_ADD(m->readings, f)) m->starved = true;
}

void machine_merge(machine *m, frame f)
{
    for (uint32_t i = m->newest; i < m->readings.count; i++)
        if (memcmp((const char *)&m->readings.items[i], (const char *)&f, sizeof f) == 0) return;
    machine_add(m, f);
}

uint32_t machine_hold(machine *m, frame f)
{
    if (!LIST_ADD(m->held, f)) m->starved = true;
    return m->starved ? 0 : m->held.count - 1;
}

/* A gap is one space, or a line feed and an indent. */
bool machine_skip_space(machine *m, frame f, uint8_t byte)
{
    if (f.spaces == 0 && (byte == ' ' || byte == '\n'))
        f.spaces = byte == ' ' ? MAX_INDENT + 1 : 1;
    else if (f.spaces > 0 && f.spaces <= MAX_INDENT && (byte == ' ' || byte == '\t'))
        f.spaces++;
    else
        return false;
    machine_add(m, f);
    return true;
}

/* What follows <tool_call>. */
static uint32_t hold_call(machine *m)
{
    uint32_t end = machine_hold(m, (frame){.kind = m->grammar->parallel ? FRAME_CALLED : FRAME_END});
    uint32_t name = machine_hold(m, (frame){.kind = FRAME_TOOL_NAME, .parent = end, .words = m->grammar->tools});
    return machine_hold(m, frame_for_word(WORD_FUNCTION, name));
}

static frame frame_for_root(uint32_t rule_index, uint32_t parent)
{
    return (frame){.kind = FRAME_VALUE, .parent = parent, .node = rule_index, .room = MAX_REPLY_DEPTH};
}

void machine_begin(machine *m, bool after_reasoning)
{
    const sprig_grammar *g = m->grammar;
    if (g->prose) {
        machine_add(m, (frame){.kind = FRAME_PROSE, .parent = hold_call(m)});
        return;
    }
    if (g->answer != NO_RULE) machine_add(m, frame_for_root(g->answer, machine_hold(m, (frame){.kind = FRAME_END})));
    if (g->tools.end > g->tools.first) machine_add(m, frame_for_word(WORD_CALL, hold_call(m)));
    if (after_reasoning) {
        uint32_t begin = machine_hold(m, (frame){.kind = FRAME_BEGIN});
        machine_add(m, (frame){.kind = FRAME_WORDS, .parent = begin, .words = {WORD_LINE, WORD_TWO_LINES + 1}});
    }
}

/* Raw text has no opening byte. It gets readings of its own at once, so that masking sees it for what it is. */
static void begin_raw(machine *m, const frame *value)
{
    const rule *r = &m->grammar->rules.items[value->node];
    for (uint32_t i = r->shapes.first; r->role == ROLE_ARGUMENT && i < r->shapes.end; i++) {
        const shape *s = &m->grammar->shapes.items[i];
        if (s->kind != SHAPE_RAW || s->height == IMPOSSIBLE) continue;
        uint16_t step = r->has_container ? RAW_GUARDED : RAW_OPEN;
        machine_add(m, (frame){.kind = FRAME_RAW, .parent = value->parent, .node = i, .step = step});
    }
}

void machine_resume(machine *m, uint32_t held)
{
    if (m->starved) return;
    frame f = m->held.items[held];
    if (f.kind == FRAME_BEGIN) {
        machine_begin(m, false);
    } else if (f.kind == FRAME_KEY_START) {
        begin_key(m, f.parent);
    } else {
        if (f.kind == FRAME_VALUE) begin_raw(m, &f);
        machine_merge(m, f);
    }
}

/* The first of the frame's words whose next byte is at least `byte`. */
static uint32_t first_from(const sprig_grammar *g, const frame *f, unsigned byte)
{
    uint32_t low = f->words.first, high = f->words.end;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if ((uint8_t)g->text.items[g->words.items[middle].start + f->count] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const word *words_advance(const sprig_grammar *g, frame *f, uint8_t byte)
{
    f->words.first = first_from(g, f, byte);
    f->words.end = first_from(g, f, byte + 1U);
    f->count++;
    bool complete = f->words.first < f->words.end && g->words.items[f->words.first].length == f->count;
    return complete ? &g->words.items[f->words.first++] : NULL;
}

static void feed_words(machine *m, frame f, uint8_t byte)
{
    const word *complete = words_advance(m->grammar, &f, byte);
    if (f.words.first < f.words.end) machine_add(m, f);
    if (complete && f.kind == FRAME_TOOL_NAME)
        machine_add(m, frame_for_root(complete->meaning, f.parent));
    else if (complete)
        machine_resume(m, f.parent);
}

static void open_shape(machine *m, const frame *value, uint32_t index, uint8_t byte)
{
    const shape *s = &m->grammar->shapes.items[index];
    frame f = {.parent = value->parent, .node = index};
    if (s->height > value->room || s->kind == SHAPE_RAW) return;
    if (s->kind != SHAPE_WORDS && m->grammar->rules.items[value->node].role == ROLE_ARGUMENT)
        f.parent = machine_hold(m, frame_for_word(WORD_LINE, f.parent));
    if (s->kind == SHAPE_WORDS) {
        feed_words(m, (frame){.kind = FRAME_WORDS, .parent = f.parent, .words = s->words}, byte);
    } else if (s->kind == SHAPE_INTEGER || s->kind == SHAPE_NUMBER) {
        f.kind = FRAME_NUMBER;
        feed_number(m, f, byte);
    } else if (s->kind == SHAPE_STRING) {
        f.kind = FRAME_STRING;
        if (byte == '"') machine_add(m, f);
    } else {
        f.room = value->room - 1;
        f.kind = s->kind == SHAPE_ARRAY ? FRAME_ARRAY : s->kind == SHAPE_OBJECT ? FRAME_OBJECT : FRAME_PARAMETERS;
        if (f.kind == FRAME_PARAMETERS)
            feed_parameters(m, f, byte);
        else if (byte == (f.kind == FRAME_ARRAY ? '[' : '{'))
            machine_add(m, f);
    }
}

static void feed_value(machine *m, frame f, uint8_t byte)
{
    if (f.step == VALUE_AFTER_COLON && machine_skip_space(m, f, byte)) return;
    span shapes = m->grammar->rules.items[f.node].shapes;
    for (uint32_t i = shapes.first; i < shapes.end; i++)
        open_shape(m, &f, i, byte);
}

void machine_feed(machine *m, frame f, uint8_t byte)
{
    switch ((frame_kind)f.kind) {
    case FRAME_CALLED:
        if (byte == '\n') machine_add(m, frame_for_word(WORD_CALL, hold_call(m)));
        break;
    case FRAME_VALUE: feed_value(m, f, byte); break;
    case FRAME_WORDS:
    case FRAME_TOOL_NAME: feed_words(m, f, byte); break;
    case FRAME_NUMBER: feed_number(m, f, byte); break;
    case FRAME_STRING:
    case FRAME_FREE_KEY: feed_quoted(m, f, byte); break;
    case FRAME_RAW:
    case FRAME_PROSE:
    case FRAME_FREE_PARAMETER: feed_raw(m, f, byte); break;
    case FRAME_ARRAY:
    case FRAME_OBJECT: feed_container(m, f, byte); break;
    case FRAME_PARAMETERS: feed_parameters(m, f, byte); break;
    case FRAME_KEY: feed_key(m, f, byte); break;
    case FRAME_BEGIN:
    case FRAME_KEY_START:
    case FRAME_END: break;
    }
}

bool frame_is_complete(const frame *f)
{
    return f->kind == FRAME_END || f->kind == FRAME_CALLED || (f->kind == FRAME_PROSE && f->left == 0);
}
