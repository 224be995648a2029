/* Numbers, JSON strings and raw text, a byte at a time. */
#include "machine.h"

/* Whole numbers fit 64 bits, and no number overflows a double. */
enum { MAX_DIGITS = 18, MAX_EXPONENT_DIGITS = 2 };

enum { NUMBER_START, NUMBER_WHOLE, NUMBER_ZERO, NUMBER_FRACTION, NUMBER_EXPONENT_START, NUMBER_EXPONENT };
enum { QUOTED_PLAIN, QUOTED_ESCAPE, QUOTED_HEX, QUOTED_PAIR_BACKSLASH, QUOTED_PAIR_U, QUOTED_PAIR_HEX };

static bool take_digit(frame *f, uint8_t digit)
{
    if (f->step == NUMBER_ZERO) return false;
    if (f->step <= NUMBER_WHOLE) f->step = digit == '0' && f->count == 0 ? NUMBER_ZERO : NUMBER_WHOLE;
    if (f->step == NUMBER_EXPONENT_START) f->step = NUMBER_EXPONENT;
    return ++f->count <= (f->step == NUMBER_EXPONENT ? MAX_EXPONENT_DIGITS : MAX_DIGITS);
}

/* A sign, a point or an exponent's letter. */
static bool take_mark(frame *f, uint8_t mark, bool fractions)
{
    bool after_digits = fractions && f->count > 0;
    if (f->step == NUMBER_START && mark == '-')
        f->step = NUMBER_WHOLE;
    else if (f->step == NUMBER_EXPONENT_START && (mark == '-' || mark == '+'))
        f->step = NUMBER_EXPONENT;
    else if (after_digits && f->step < NUMBER_FRACTION && mark == '.')
        f->step = NUMBER_FRACTION;
    else if (after_digits && f->step <= NUMBER_FRACTION && (mark == 'e' || mark == 'E'))
        f->step = NUMBER_EXPONENT_START;
    else
        return false;
    f->count = 0;
    return true;
}

void feed_number(machine *m, frame f, uint8_t byte)
{
    bool digit = byte >= '0' && byte <= '9';
    if (!(digit ? take_digit(&f, byte) : take_mark(&f, byte, frame_shape(m, &f)->kind == SHAPE_NUMBER))) return;
    machine_add(m, f);
    if (digit) machine_resume(m, f.parent);
}

static uint32_t characters_left(const machine *m, const frame *f)
{
    return f->kind == FRAME_STRING || f->kind == FRAME_RAW ? frame_shape(m, f)->most - f->count : UNBOUNDED;
}

bool frame_in_text(const machine *m, const frame *f, text_kind *kind, uint32_t *room)
{
    bool quoted = (f->kind == FRAME_STRING || f->kind == FRAME_FREE_KEY) && f->step == QUOTED_PLAIN;
    bool raw = f->kind == FRAME_RAW || f->kind == FRAME_PROSE || f->kind == FRAME_FREE_PARAMETER;
    if (f->left || !(quoted || raw)) return false;
    *kind = quoted ? TEXT_QUOTED : f->step == RAW_GUARDED ? TEXT_GUARDED : TEXT_RAW;
    *room = characters_left(m, f);
    return true;
}

static bool take_text_byte(const machine *m, frame *f, text_kind kind, uint8_t byte)
{
    if (f->left == 0) {
        if (characters_left(m, f) == 0 || is_forbidden(kind, byte)) return false;
        f->count++;
    }
    return character_feed(&f->code, &f->left, byte);
}

static void begin_hex(frame *f, uint16_t step)
{
    f->step = step;
    f->left = 4;
    f->code = 0;
}

static bool take_escape(frame *f, uint8_t letter)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (letter == 'u') {
        begin_hex(f, QUOTED_HEX);
        return f->kind == FRAME_STRING; /* A key could spell another with it. */
    }
    const char *found = letter ? strchr(letters, letter) : NULL;
    if (found) f->hash = key_hash(f->hash, (uint8_t)meanings[found - letters]);
    f->step = QUOTED_PLAIN;
    return found;
}

/* Surrogates come only in pairs. U+0000 is left out, as many readers of JSON refuse it. */
static bool take_hex_digit(frame *f, uint8_t digit)
{
    uint32_t letter = (digit | 0x20U) - 'a', value = digit - (uint32_t)'0';
    if (value > 9 && letter > 5) return false;
    f->code = f->code << 4 | (value <= 9 ? value : letter + 10);
    f->left--;
    uint32_t lowest = f->code << 4 * f->left, highest = lowest + (1U << 4 * f->left) - 1;
    bool valid = f->step == QUOTED_PAIR_HEX ? highest >= 0xdc00 && lowest <= 0xdfff
                                            : highest > 0 && (lowest < 0xdc00 || highest > 0xdfff);
    if (f->left == 0) f->step = f->code >= 0xd800 && f->code < 0xdc00 ? QUOTED_PAIR_BACKSLASH : QUOTED_PLAIN;
    return valid;
}

static bool take_quoted_byte(const machine *m, frame *f, uint8_t byte)
{
    switch (f->step) {
    case QUOTED_PLAIN:
        if (byte == '\\')
            f->step = QUOTED_ESCAPE;
        else
            f->hash = key_hash(f->hash, byte);
        return take_text_byte(m, f, TEXT_QUOTED, byte);
    case QUOTED_ESCAPE: return take_escape(f, byte);
    case QUOTED_PAIR_BACKSLASH: f->step = QUOTED_PAIR_U; return byte == '\\';
    case QUOTED_PAIR_U: begin_hex(f, QUOTED_PAIR_HEX); return byte == 'u';
    default: return take_hex_digit(f, byte);
    }
}

void feed_quoted(machine *m, frame f, uint8_t byte)
{
    if (byte != '"' || f.step != QUOTED_PLAIN || f.left) {
        if (take_quoted_byte(m, &f, byte)) machine_add(m, f);
    } else if (f.kind == FRAME_FREE_KEY) {
        end_free_key(m, &f);
    } else if (f.count >= frame_shape(m, &f)->least) {
        machine_resume(m, f.parent);
    }
}

/* Whether `byte` completes the tag, which has no `<` but its first. */
static bool completes_tag(frame *f, const char *tag, uint8_t byte)
{
    f->matched = byte == (uint8_t)tag[f->matched] ? f->matched + 1 : byte == '<';
    return tag[f->matched] == 0;
}

void feed_raw(machine *m, frame f, uint8_t byte)
{
    /* A line feed may be the argument's last byte or part of its text; what follows tells. */
    if (f.kind == FRAME_RAW && byte == '\n' && !f.left && f.count >= frame_shape(m, &f)->least)
        machine_resume(m, f.parent);
    if (!take_text_byte(m, &f, f.step == RAW_GUARDED ? TEXT_GUARDED : TEXT_RAW, byte)) return;
    f.step = RAW_OPEN;
    if (f.kind == FRAME_FREE_PARAMETER) {
        if (byte == '>' && f.count > 1) end_free_key(m, &f);
        f.hash = key_hash(f.hash, byte);
        if (!is_special(TEXT_RAW, byte)) machine_add(m, f);
    } else if (!completes_tag(&f, f.kind == FRAME_PROSE ? CALL_OPENING : ARGUMENT_CLOSING, byte)) {
        machine_add(m, f);
    } else if (f.kind == FRAME_PROSE) {
        machine_resume(m, f.parent);
    }
}
