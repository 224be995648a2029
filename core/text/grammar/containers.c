/* Arrays, objects and a tool's parameters, a byte at a time. */
#include "machine.h"

enum { CONTAINER_OPENED, CONTAINER_AFTER_PART, CONTAINER_AFTER_COMMA };

static bool has_used(const machine *m, const frame *object, uint64_t hash)
{
    for (uint32_t key = object->keys; key; key = m->held.items[key].keys)
        if (m->held.items[key].hash == hash) return true;
    return false;
}

/* Whether one more optional part leaves room for all the required ones. */
static bool has_spare_place(const shape *s, const frame *f)
{
    return f->count + (s->required_count - f->required_seen) < s->most;
}

static bool takes_unnamed_part(const machine *m, const frame *f)
{
    const shape *s = frame_shape(m, f);
    return has_spare_place(s, f) && rule_fits(m->grammar, s->rest, f->room);
}

/* Whether minProperties can still be met after skipping ahead to a member. */
static bool leaves_enough(const machine *m, const frame *object, uint32_t index)
{
    const sprig_grammar *g = m->grammar;
    const shape *s = frame_shape(m, object);
    if (rule_fits(g, s->rest, object->room)) return true;
    uint32_t reachable = object->count + 1;
    for (uint32_t i = index + 1; i < s->members.end && reachable < s->least; i++)
        reachable += rule_fits(g, g->members.items[i].rule, object->room);
    return reachable >= s->least;
}

static bool takes_member(const machine *m, const frame *object, uint32_t index)
{
    const shape *s = frame_shape(m, object);
    const member *candidate = &m->grammar->members.items[index];
    if (!rule_fits(m->grammar, candidate->rule, object->room)) return false;
    if (!candidate->required && !has_spare_place(s, object)) return false;
    if (!s->ordered) return !has_used(m, object, candidate->hash);
    return index >= object->next_member && candidate->required_before == object->required_seen &&
           leaves_enough(m, object, index);
}

static bool takes_one_of(const machine *m, const frame *object, span keys)
{
    for (uint32_t i = keys.first; i < keys.end; i++)
        if (takes_member(m, object, m->grammar->words.items[i].meaning)) return true;
    return false;
}

static bool takes_more(const machine *m, const frame *f)
{
    return takes_unnamed_part(m, f) || takes_one_of(m, f, frame_shape(m, f)->words);
}

static bool may_close(const machine *m, const frame *f)
{
    const shape *s = frame_shape(m, f);
    return f->count >= s->least && f->required_seen == s->required_count;
}

/* The frame of a part's value, after which the container carries on. */
static frame begin_part(machine *m, frame container, uint32_t rule_index)
{
    container.count++;
    container.step = CONTAINER_AFTER_PART;
    container.spaces = 0;
    return (frame){
        .kind = FRAME_VALUE, .parent = machine_hold(m, container), .node = rule_index, .room = container.room};
}

void begin_key(machine *m, uint32_t object)
{
    if (m->starved) return;
    frame f = m->held.items[object];
    span keys = frame_shape(m, &f)->words;
    if (takes_one_of(m, &f, keys)) machine_add(m, (frame){.kind = FRAME_KEY, .parent = object, .words = keys});
    if (takes_unnamed_part(m, &f))
        machine_add(m,
                    (frame){.kind = f.kind == FRAME_OBJECT ? FRAME_FREE_KEY : FRAME_FREE_PARAMETER, .parent = object});
}

static void end_key(machine *m, frame object, uint64_t hash, uint32_t rule_index)
{
    object.keys = machine_hold(m, (frame){.hash = hash, .keys = object.keys});
    frame value = begin_part(m, object, rule_index);
    if (object.kind == FRAME_OBJECT)
        value.step = VALUE_AFTER_COLON;
    else
        value.parent = machine_hold(m, frame_for_word(WORD_PARAMETER_END, value.parent));
    machine_add(m, frame_for_word(object.kind == FRAME_OBJECT ? WORD_COLON : WORD_LINE, machine_hold(m, value)));
}

void feed_key(machine *m, frame f, uint8_t byte)
{
    const word *complete = words_advance(m->grammar, &f, byte);
    frame object = m->held.items[f.parent];
    if (takes_one_of(m, &object, f.words)) machine_add(m, f);
    if (!complete || !takes_member(m, &object, complete->meaning)) return;
    const member *chosen = &m->grammar->members.items[complete->meaning];
    object.next_member = complete->meaning + 1;
    object.required_seen += chosen->required;
    end_key(m, object, chosen->hash, chosen->rule);
}

void end_free_key(machine *m, const frame *key)
{
    frame object = m->held.items[key->parent];
    const shape *s = frame_shape(m, &object);
    for (uint32_t i = s->members.first; i < s->members.end; i++)
        if (m->grammar->members.items[i].hash == key->hash) return;
    if (!has_used(m, &object, key->hash)) end_key(m, object, key->hash, s->rest);
}

void feed_container(machine *m, frame f, uint8_t byte)
{
    if (machine_skip_space(m, f, byte)) return;
    if (byte == (f.kind == FRAME_ARRAY ? ']' : '}')) {
        if (f.step != CONTAINER_AFTER_COMMA && may_close(m, &f)) machine_resume(m, f.parent);
    } else if (f.step == CONTAINER_AFTER_PART) {
        f.step = CONTAINER_AFTER_COMMA;
        f.spaces = 0;
        if (byte == ',' && takes_more(m, &f)) machine_add(m, f);
    } else if (f.kind == FRAME_OBJECT) {
        if (byte == '"') begin_key(m, machine_hold(m, f));
    } else if (takes_unnamed_part(m, &f)) {
        machine_feed(m, begin_part(m, f, frame_shape(m, &f)->rest), byte);
    }
}

void feed_parameters(machine *m, frame f, uint8_t byte)
{
    if (byte != '<') return;
    if (may_close(m, &f)) machine_feed(m, frame_for_word(WORD_CALL_END, f.parent), byte);
    if (!takes_more(m, &f)) return;
    uint32_t key = machine_hold(m, (frame){.kind = FRAME_KEY_START, .parent = machine_hold(m, f)});
    machine_feed(m, frame_for_word(WORD_PARAMETER, key), byte);
}
